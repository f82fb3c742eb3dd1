"""Text elements, and escaping of user-supplied text for Streamlit's Markdown."""

import html
import re
from collections.abc import Iterable, Mapping
from typing import Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from faircore.formatting import capitalize_first
from faircore.reporting.text.glossary import GLOSSARY

type ButtonType = Literal["primary", "secondary", "tertiary"]
type Tone = Literal["adverse", "uncertain", "clear", "neutral"]

TONES_BY_VERDICT: frozendict[str | None, Tone] = frozendict(
    {
        "beyond": "adverse",
        "likely_beyond": "adverse",
        "cannot_tell": "uncertain",
        "within": "clear",
        None: "neutral",
    }
)

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Streamlit substitutes emoji, icons, arrows and links after it has processed backslash escapes. Inserting a
# word joiner (U+2060) after each match prevents that.
_SUBSTITUTED = re.compile(r":(?=[\w+/-]+:|//)|www(?=\.)|@(?=\w)|<(?=[-=])|[>~](?==)|-(?=[->])", re.IGNORECASE)


def escape_markdown(text: str) -> str:
    """Escape `text` so that it is shown literally in labels, captions, alerts and `st.table`."""
    return _PUNCTUATION.sub(r"\\\g<0>", _SUBSTITUTED.sub("\\g<0>\u2060", " ".join(text.split())))


def format_bullets(sentences: Iterable[str]) -> str:
    """Return plain-text `sentences` as a Markdown list."""
    return "\n".join(f"- {escape_markdown(sentence)}" for sentence in sentences)


def render_title(title: str) -> None:
    """Render the page heading, and title the browser tab."""
    st.set_page_config(page_title=f"{title} · faircore")
    st.title(title, anchor=False)


def render_finding(headline: str, badge: str = "", tone: Tone = "neutral", note: str = "") -> DeltaGenerator:
    """Render the opening of a result page, and return the container for its next-step button.

    All are plain text: `headline` has at most 40 words, `badge` is the verdict, and `note` is one short
    sentence below them, such as the next step.
    """
    with st.container(key="finding", horizontal=True, vertical_alignment="center"):
        st.html(
            f'<p class="finding finding-{tone}"><span class="finding-badge">{html.escape(badge)}</span> '
            f'<span class="finding-headline">{html.escape(headline)}</span></p>'
            f'<p class="finding-note">{html.escape(note)}</p>'
        )
        return st.container(key="finding-actions", width="content", gap="xxsmall")


def render_summary(*sentences: str, key: str = "finding") -> None:
    """Render plain-text `sentences` as the prominent opening paragraph of a page or section."""
    with st.container(key=key):
        st.html(f'<p class="summary">{html.escape(" ".join(sentences))}</p>')


def render_heading(heading: str, caption: str = "") -> None:
    """Render a section heading with an optional caption, both plain text."""
    with st.container(gap=None):
        st.subheader(escape_markdown(heading), anchor=False)
        if caption:
            render_caption(caption)


def render_caption(caption: str) -> None:
    """Render plain text as a caption."""
    st.caption(escape_markdown(caption))


def render_table(rows: Iterable[Mapping[str, str]]) -> None:
    """Render `rows`, each a mapping from column name to plain text."""
    escaped_rows = [
        {escape_markdown(column): escape_markdown(cell) for column, cell in row.items()} for row in rows
    ]
    st.table(escaped_rows, hide_index=True, border="horizontal")


def render_glossary(*terms: str) -> None:
    """Render the glossary definitions of `terms`."""
    st.caption(" ".join(f"**{capitalize_first(term)}:** {GLOSSARY[term]}" for term in terms))

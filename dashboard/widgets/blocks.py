"""Rendering `faircore.reporting` blocks, the same ones that the HTML report is built from."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import streamlit as st

from faircore.reporting.blocks import (
    Block,
    Bullets,
    Chart,
    Paragraph,
    Section,
    TableBlock,
    filter_empty_blocks,
)
from widgets import charts, text


def render_open_container(container: Any, render: Callable[..., object], *arguments: Any) -> None:
    """Call `render` in `container`, a tab or an expander with `on_change="rerun"`, only while it is open."""
    if container.open:
        with container:
            render(*arguments)


def render_tabs(renderers: Mapping[str, Callable[..., object]], key: str, *arguments: Any) -> None:
    """Render a tab for each title in `renderers`, and pass `arguments` to the open tab's renderer."""
    for tab, render in zip(
        st.tabs(list(renderers), key=key, on_change="rerun"), renderers.values(), strict=True
    ):
        render_open_container(tab, render, *arguments)


def render_blocks(blocks: Iterable[Block | None], key_prefix: str) -> None:
    """Render the non-empty `blocks`. `key_prefix` must be unique on the page."""
    for index, block in enumerate(filter_empty_blocks(blocks)):
        key = f"{key_prefix}-{index}"
        match block:
            case Paragraph(content, is_caption):
                (st.caption if is_caption else st.markdown)(text.escape_markdown(content))
            case Bullets(sentences):
                st.markdown(text.format_bullets(sentences))
            case TableBlock(rows):
                text.render_table(rows)
            case Chart(alt_text, build_figure):
                charts.render_chart(build_figure(), alt_text, key=key)
            case Section(title, children, collapsed=True):
                expander = st.expander(
                    text.escape_markdown(title), type="compact", key=key, on_change="rerun"
                )
                with expander:
                    render_blocks(children if expander.open else (), key)
            case Section(title, children):
                st.markdown(f"**{text.escape_markdown(title)}**")
                render_blocks(children, key)

"""A format-independent document model, rendered by the dashboard, the HTML report and the terminal.

Except in `HtmlBlock`, its text is unescaped: each renderer does its own escaping.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

lazy import plotly.graph_objects as go
lazy from markupsafe import Markup

type TextRows = Sequence[Mapping[str, str]]
"""Table rows, each mapping column headings to formatted cells."""
_NUMBER_PATTERN = re.compile(r"(p )?[<=+-]? ?\d[\d.,]*(%|\*| points?)?( \(.*\))?")


@dataclass(frozen=True)
class Paragraph:
    """A paragraph. A caption explains an adjacent block, and is less prominent. An alert is more so."""

    text: str
    is_caption: bool = False
    is_alert: bool = False


@dataclass(frozen=True)
class Bullets:
    """An unordered list."""

    sentences: Sequence[str]


@dataclass(frozen=True)
class TableBlock:
    """A table whose rows all have the same columns."""

    rows: TextRows

    @property
    def numeric_columns(self) -> list[str]:
        """The columns after the first that hold a number or an estimate."""
        return [
            column
            for column in list(self.rows[0])[1:]
            if any(_NUMBER_PATTERN.fullmatch(row[column]) for row in self.rows)
        ]


@dataclass(frozen=True)
class KeyValues:
    """A two-column table of names and values."""

    entries: Mapping[str, str]


@dataclass(frozen=True)
class Chart:
    """A chart with its alternative text. The figure is built only if it is rendered."""

    description: str
    build_figure: Callable[[], go.Figure]


@dataclass(frozen=True)
class HtmlBlock:
    """Markup that is already escaped. Only the HTML report renders it."""

    html: Markup


@dataclass(frozen=True)
class Section:
    """Titled blocks. `collapsed` applies to the dashboard only."""

    title: str
    blocks: Sequence[Block | None]
    collapsed: bool = False


type Block = Paragraph | Bullets | TableBlock | KeyValues | Chart | HtmlBlock | Section


def align_columns(rows: TextRows) -> TextRows:
    """Give every row the same columns, dropping those that are empty in all rows."""
    columns = [
        column for column in dict.fromkeys([*row for row in rows]) if any(row.get(column) for row in rows)
    ]
    return [{column: row.get(column, "") for column in columns} for row in rows]


def filter_empty_blocks(blocks: Iterable[Block | None]) -> list[Block]:
    """Return the blocks that are not None and have content."""
    return [block for block in blocks if block and not _is_empty(block)]


def iter_block_text(blocks: Iterable[Block | None]) -> Iterator[str]:
    """Yield the titles, sentences and headings of `blocks`, which may contain glossary terms."""
    for block in filter_empty_blocks(blocks):
        match block:
            case Paragraph(text) | Chart(text):
                yield text
            case HtmlBlock(html):
                yield re.sub(r"<[^>]*>", " ", html)
            case Bullets(sentences):
                yield from sentences
            case TableBlock([headings, *_]) | KeyValues(headings):
                yield from headings
            case Section(title, children):
                yield title
                yield from iter_block_text(children)


def _is_empty(block: Block) -> bool:
    match block:
        case (
            Paragraph(content)
            | Bullets(content)
            | TableBlock(content)
            | KeyValues(content)
            | HtmlBlock(content)
        ):
            return not content
        case Section(_, children):
            return not filter_empty_blocks(children)
    return False

"""Excel and OpenDocument workbooks.

calamine omits percentage formats and hidden rows, so those are read from the XML of an .xlsx file.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import cast

import numpy as np
from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum
lazy from defusedxml import DefusedXmlException, ElementTree

from faircore.data.limits import SHEET_CELL_LIMIT
from faircore.data.reading.formats.grid import TableOptions, TableReaders, extract_table
from faircore.data.reading.sources import ByteSource
from faircore.data.table import Table, to_text_cells
from faircore.formatting import format_count

BUILT_IN_PERCENT_FORMAT_IDS = frozenset({"9", "10"})
FORMAT_LITERAL_PATTERN = re.compile(r'"[^"]*"|\\.|\[[^]]*\]')
"""The parts of a number format in which "%" is only text, and does not multiply by 100."""
CELL_COLUMN_PATTERN = re.compile(rb' r="([A-Z]{1,3})\d+"[^>]*(?<!/)>')
CELL_ROW_PATTERN = re.compile(rb' r="[A-Z]{1,3}(\d+)"[^>]*(?<!/)>')
HIDDEN_ROW_PATTERN = re.compile(rb'row (?=[^>]*hidden="(?:1|true)")[^>]*?\br="(\d+)"')


def open_workbook(source: ByteSource, zip_members: list[ByteSource]) -> TableReaders:
    """Return a reader for each visible worksheet of an Excel or OpenDocument file."""
    _check_sheet_sizes(source.name, zip_members)
    with source.open() as stream:
        workbook = CalamineWorkbook.from_filelike(stream)
    return {
        sheet.name: partial(_read_sheet, workbook, zip_members, source.name, sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    }


def _read_sheet(
    workbook: CalamineWorkbook,
    zip_members: list[ByteSource],
    file_name: str,
    sheet_name: str,
    options: TableOptions,
) -> Table:
    """Read one worksheet, copying the value of a vertically merged cell to each of its rows."""
    try:
        sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=True)
        merged_ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument.
        sheet, merged_ranges = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False)
    options.row_limit.check(len(rows) - 1, file_name)
    percent_cells, hidden_rows = _read_sheet_styles(zip_members, sheet_name)
    for row_index, column_index in percent_cells:
        with suppress(IndexError):  # An empty cell may have a format too.
            if type(value := rows[row_index][column_index]) in (int, float):
                rows[row_index][column_index] = f"{100 * cast(float, value):.15g}%"
    for (top, left), (bottom, _) in merged_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    grid = [to_text_cells(cells) for cells in zip(*rows, strict=True)]
    table = extract_table(f"{file_name} (sheet {sheet_name})", grid, options)
    if hidden_count := int(np.isin(table.row_numbers, hidden_rows).sum()):
        message = (
            f"{table.name} has {format_count(hidden_count, 'hidden row')}, which the audit includes. "
            "To leave them out, repeat the spreadsheet's filter here (--where)."
        )
        return table.with_warning("hidden_rows", message)
    return table


def _check_sheet_sizes(name: str, zip_members: list[ByteSource]) -> None:
    """Check the extent of each .xlsx worksheet before it is loaded, since empty cells use memory too."""
    for member in zip_members:
        if "worksheets/" not in member.name:
            continue
        row_count = column_count = 0
        for chunk in _iter_whole_tags(member):
            row_count = max([row_count, *map(int, set(CELL_ROW_PATTERN.findall(chunk)))])
            column_count = max(
                [column_count, *map(_parse_column_letters, set(CELL_COLUMN_PATTERN.findall(chunk)))]
            )
            SHEET_CELL_LIMIT.check(row_count * column_count, name)


def _read_sheet_styles(
    zip_members: list[ByteSource], sheet_name: str
) -> tuple[list[tuple[int, int]], list[int]]:
    """Return the 0-based (row, column) of each percentage, and the 1-based hidden rows, of an .xlsx sheet."""
    members = {PurePosixPath(member.name).name: member for member in zip_members}
    try:
        worksheet = members[_find_worksheet_file(members, sheet_name)]
        style_ids = _find_percent_style_ids(members["styles.xml"]) if "styles.xml" in members else []
    except LookupError, ElementTree.ParseError, DefusedXmlException:
        return [], []
    percent_pattern = re.compile(
        rf'c (?=[^>]*\bs="(?:{"|".join(style_ids)})")[^>]*?\br="([A-Z]+)(\d+)"'.encode()
    )
    percent_cells: list[tuple[int, int]] = []
    hidden_rows: list[int] = []
    for chunk in _iter_whole_tags(worksheet):
        if b"hidden=" in chunk:
            hidden_rows.extend(map(int, HIDDEN_ROW_PATTERN.findall(chunk)))
        if style_ids:
            percent_cells.extend(
                (int(row) - 1, _parse_column_letters(letters) - 1)
                for letters, row in percent_pattern.findall(chunk)
            )
    return percent_cells, hidden_rows


def _find_worksheet_file(members: dict[str, ByteSource], sheet_name: str) -> str:
    workbook, relationships = (
        ElementTree.fromstring(members[name].read()) for name in ("workbook.xml", "workbook.xml.rels")
    )
    targets = {relationship.get("Id"): relationship.attrib["Target"] for relationship in relationships}
    relationship_ids = {
        sheet.get("name"): value
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }
    return PurePosixPath(targets[relationship_ids[sheet_name]]).name


def _find_percent_style_ids(styles_member: ByteSource) -> list[str]:
    root = ElementTree.fromstring(styles_member.read())
    format_ids = BUILT_IN_PERCENT_FORMAT_IDS | {
        number_format.get("numFmtId")
        for number_format in root.iterfind("{*}numFmts/{*}numFmt")
        if "%" in FORMAT_LITERAL_PATTERN.sub("", number_format.get("formatCode", ""))
    }
    styles = root.iterfind("{*}cellXfs/{*}xf")
    return [str(index) for index, style in enumerate(styles) if style.get("numFmtId") in format_ids]


def _iter_whole_tags(member: ByteSource) -> Iterator[bytes]:
    """Yield the XML in chunks that do not split a tag."""
    remainder = b""
    for chunk in member.iter_chunks():
        end = chunk.rfind(b">") + 1
        yield remainder + chunk[:end]
        remainder = chunk[end:]


def _parse_column_letters(letters: bytes) -> int:
    """Convert a spreadsheet column such as b"AB" to its 1-based number."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))

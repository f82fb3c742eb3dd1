"""Read the files in which a survey's answers come back: the list itself, or a survey tool's export."""

import re
from collections.abc import Sequence
from copy import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.graph import Graph
from faircore.data.options import ReadOptions
from faircore.data.reading.columns.ids import IdIndex, check_ids_not_rounded
from faircore.data.reading.files import read_tables
from faircore.data.reading.parsing.inference import split_column_name
from faircore.data.reading.proxies.alignment import LABEL_SYNONYMS, get_canonical_label
from faircore.data.reading.sources import EncodingError
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_count, format_quoted_list, quote_value
from faircore.stats.contingency import UNKNOWN
from faircore.survey.design import Survey

SUBHEADING_PATTERN = re.compile(r'\{"ImportId".*|(Open-Ended )?Response')
"""A cell of the last row of headings, in the exports of Qualtrics and SurveyMonkey."""
MAX_SUBHEADING_ROWS = 2
HEADING_SYNONYMS = frozendict(gender="sex", ethnicity="race", ethnic="race")


def read_answers(graph: Graph, survey: Survey, files: Sequence[Any]) -> Survey:
    """Return `survey` with the answers in `files`, which replace the same people's earlier ones.

    Parameters
    ----------
    graph
        The data, whose group names help to find the column of answers.
    files
        Paths, uploads or DataFrames, with the ids and each group column. A blank is no answer.

    Raises
    ------
    InputError
        If an id was not drawn or is repeated, if two files disagree, or if a column cannot be found.
    """
    answers: dict[str, tuple[str, ...]] = {}
    for file in files:
        try:
            table = _remove_subheadings(read_tables(file, options=ReadOptions(links_sheet="")).nodes)
        except EncodingError as error:
            raise InputError(
                f"{error.file_name} is not UTF-8 text. Save it as CSV UTF-8, or as an Excel workbook."
            ) from error
        for person, values in _read_table(graph, survey, table).items():
            if answers.setdefault(person, values) != values:
                raise InputError(
                    f"{table.name} and another file give different answers for {quote_value(person)}. "
                    "Keep one of them."
                )
    return replace(survey, answers=survey.answers | answers)


def _remove_subheadings(table: Table) -> Table:
    preview = table.get_preview(MAX_SUBHEADING_ROWS).to_numpy()
    counts = [count for count, row in enumerate(preview, 1) if any(map(SUBHEADING_PATTERN.fullmatch, row))]
    return table.take_rows(np.arange(max(counts, default=0), table.row_count))


def _read_table(graph: Graph, survey: Survey, table: Table) -> dict[str, tuple[str, ...]]:
    drawn_ids = survey.drawn_ids
    index = IdIndex(pa.chunked_array([drawn_ids]))
    # A list is saved with an apostrophe before any id that a spreadsheet would run as a formula.
    matches = {
        column: np.maximum(index.find_rows(text), index.find_rows(pc.utf8_ltrim(text, "'")))
        for column in table.columns
        for text in [table.get_text(column)]
    }
    heading = table.match_column(survey.id_column)
    id_column = max(matches, key=lambda column: (len(set(matches[column]) - {UNKNOWN}), column == heading))
    if np.all(matches[id_column] == UNKNOWN) and id_column != heading:
        raise InputError(
            f"No column of {table.name} holds the ids of the people who were drawn. It may be from another "
            f"study. Give a file with the column {quote_value(survey.id_column)}, as in the list."
        )
    columns = [_find_answer_column(graph, table, column, id_column) for column in survey.group_columns]
    cells = list(zip(*(table.get_text(column).fill_null("").to_pylist() for column in columns), strict=True))
    is_used = table.get_text(id_column).is_valid().to_numpy() | np.array(list(map(any, cells)), bool)
    rows = np.flatnonzero(is_used)
    _check_ids(table.take_rows(rows), id_column, matches[id_column][rows])
    return {drawn_ids[matches[id_column][row]]: cells[row] for row in rows if any(cells[row])}


def _check_ids(table: Table, column: str, person_codes: np.ndarray) -> None:
    """Raise `InputError` unless each row is a different drawn person. `UNKNOWN` marks an undrawn id."""
    ids = table.get_text(column).fill_null("").to_pylist()
    if len(undrawn := np.flatnonzero(person_codes == UNKNOWN)):
        check_ids_not_rounded(table, column)
        remedy = (
            "It may be a list from another study. Use the list that was drawn for this one."
            if len(undrawn) > len(ids) / 2
            else "Only the answers of those who were drawn can stand for the rest. Remove the others."
        )
        raise InputError(
            f"{table.name} has {format_count(len(undrawn), 'row')} for people who were not drawn, such as "
            f"{quote_value(ids[undrawn[0]])} in {table.format_row(undrawn[0])}. {remedy}"
        )
    if len(repeated := np.flatnonzero(np.bincount(person_codes)[person_codes] > 1)):
        first, second = np.flatnonzero(person_codes == person_codes[repeated[0]])[:2]
        raise InputError(
            f"The id {quote_value(ids[first])} is repeated in {table.name}, in {table.format_row(first)} and "
            f"{table.format_row(second)}. Keep one row for each person."
        )


def _find_answer_column(graph: Graph, table: Table, column: str, id_column: str) -> str:
    """Return the column named `column`, or else the only one whose values, or else whose heading, fit it."""
    if name := table.match_column(column):
        return name
    grouping = next((factor for factor in graph.group_factors if factor.column == column), graph.grouping)
    labels = set(map(get_canonical_label, grouping.names)) or LABEL_SYNONYMS.keys()

    def has_group_values(name: str) -> bool:
        values = table.get_text(name).drop_null().to_pylist()
        return sum(get_canonical_label(value) in labels for value in values) > len(values) / 2

    def get_words(name: str) -> set[str]:
        return {HEADING_SYNONYMS.get(word, word) for word in split_column_name(name)}

    others = [name for name in table.columns if name != id_column]
    by_values = list(filter(has_group_values, others))
    by_heading = [name for name in by_values or others if get_words(column) <= get_words(name)]
    for candidates in (by_values, by_heading, [] if graph.group_factors else others):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(
        f"It is not clear which column of {table.name} holds the answers for {quote_value(column)}. Give it "
        f"that heading. The columns are {format_quoted_list(table.columns, 15)}."
    )

"""The sampling frame: the people with no recorded group, in an order that does not depend on the file's."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faircore.data.graph import Graph
from faircore.data.options import DecisionColumn
from faircore.data.reading.columns.decisions import read_decisions
from faircore.data.reading.parsing.categories import parse_categories, take_by_code
from faircore.data.reading.parsing.inference import is_named_like_id
from faircore.data.schema import ColumnRole
from faircore.errors import InputError
from faircore.formatting import format_date, format_quoted_list, join_with_and, quote_value
from faircore.stats.contingency import UNKNOWN
from faircore.survey.design import Survey

ROW_NUMBER_HEADING, FILE_ROW_HEADING = "row number from 0", "row in the file"


def get_person_ids(graph: Graph) -> tuple[str, np.ndarray]:
    """Return the heading and the values of the id column: else of a left-out one, else the row numbers."""
    if graph.table and graph.encoding:
        if columns := graph.encoding.get_columns(ColumnRole.ID):
            return columns[-1], graph.ids
        for name, reason in graph.encoding.left_out.items():
            if reason == "identifier" and is_named_like_id(name):
                return name, graph.table.get_text(name).fill_null("").to_numpy()
    return ROW_NUMBER_HEADING, graph.ids


def get_list_ids(graph: Graph) -> tuple[str, np.ndarray]:
    """Return the result of `get_person_ids`, but with a file's rows numbered as a spreadsheet shows them."""
    heading, ids = get_person_ids(graph)
    line_numbers = graph.table.line_numbers if graph.table and graph.metadata.file_hashes else None
    if heading == ROW_NUMBER_HEADING and line_numbers is not None:
        return FILE_ROW_HEADING, line_numbers.astype(str)
    return heading, ids


@dataclass(frozen=True, eq=False)
class SurveyFrame:
    """The people who could be asked.

    Attributes
    ----------
    graph
        The data, without any answers.
    ids : str, (p,)
        Sorted and distinct.
    row_indices, person_codes : (m,)
        The rows with an id and a missing group, and each one's index in `ids`.
    """

    graph: Graph
    id_column: str
    ids: np.ndarray
    row_indices: np.ndarray
    person_codes: np.ndarray

    @classmethod
    def from_graph(cls, graph: Graph) -> SurveyFrame:
        id_column, ids = get_list_ids(graph)
        row_indices = np.flatnonzero((graph.groups == UNKNOWN) & (ids != ""))
        unique_ids, person_codes = np.unique(ids[row_indices].astype(str), return_inverse=True)
        return cls(graph.remove_answers(), id_column, unique_ids, row_indices, person_codes)

    @property
    def group_columns(self) -> tuple[str, ...]:
        return tuple(factor.column for factor in self.graph.group_factors or (self.graph.grouping,))

    @cached_property
    def codes_by_row(self) -> np.ndarray:
        """Each of the graph's rows' index in `ids`, or `UNKNOWN`, (n,)."""
        codes = np.full(self.graph.node_count, UNKNOWN)
        codes[self.row_indices] = self.person_codes
        return codes

    def expand_to_rows(self, values: np.ndarray, fill_value: float) -> np.ndarray:
        """Give each person's rows their entry of `values`, (p,), and all other rows `fill_value`."""
        return take_by_code(values, self.codes_by_row, fill_value).astype(values.dtype)

    def start_survey(self, decision: DecisionColumn | None) -> Survey:
        """Return a survey of these people that has no wave yet."""
        return Survey(
            name=self.graph.metadata.name,
            file_hashes=frozenset(self.graph.metadata.file_hashes.values()),
            id_column=self.id_column,
            group_columns=self.group_columns,
            decision=decision,
            digests=self.compute_digests(decision),
            frame_size=len(self.ids),
        )

    def compute_digests(self, decision: DecisionColumn | None) -> dict[str, str]:
        """Hash what a survey depends on, by description. Sorting or saving the file again changes none."""
        graph, table = self.graph, self.graph.table
        parts = {"the people with no recorded group": "\n".join(self.ids.tolist()).encode()}
        parts["the number of rows"] = str(graph.node_count).encode()
        for column in self.group_columns if table and graph.metadata.group_column else ():
            if table and table.match_column(column):
                parts[quote_value(column)] = (
                    np.sort(parse_categories(table, column).counts).astype("<i8").tobytes()
                )
        if table and decision:
            values = np.nan_to_num(read_decisions(table, decision).values, nan=UNKNOWN).astype("<f4")
            totals = np.bincount(self.person_codes, values[self.row_indices]).astype("<f4")
            parts[quote_value(decision.name)] = np.sort(values).tobytes() + totals.tobytes()
        return {name: hashlib.sha256(content).hexdigest() for name, content in parts.items()}

    def check_survey(self, survey: Survey) -> None:
        """Raise `InputError` unless `survey` was drawn from these people."""
        origin = f"The survey was drawn on {format_date(survey.waves[0].drawn)} from {survey.name}"
        if set(survey.group_columns) != set(self.group_columns) or survey.id_column != self.id_column:
            raise InputError(
                f"{origin}, with the id {quote_value(survey.id_column)} and the group "
                f"{format_quoted_list(survey.group_columns)}. Choose the same columns (--id, --group), or "
                "this study's own survey. The answers are kept."
            )
        table, decision = self.graph.table, survey.decision
        digests = self.compute_digests(
            decision if table and decision and table.match_column(decision.name) else None
        )
        if changes := [name for name, digest in survey.digests.items() if digests.get(name) != digest]:
            raise InputError(
                f"{origin}, and this data differs in {join_with_and(changes)}. Either the survey is from "
                "another study, or the data has changed. Use the data and options as they were then, with "
                "the answers in the list and not in the data. The answers are kept."
            )

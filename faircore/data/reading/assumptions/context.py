"""What a generator of assumptions may inspect, and how a graph is read again under other options."""

from dataclasses import dataclass, replace
from functools import cached_property

from faircore.data.assumptions import Reading
from faircore.data.graph import Graph
from faircore.data.options import DecisionColumn, ReadOptions
from faircore.data.reading.builder import build_graph
from faircore.data.reading.columns.groups import read_groups
from faircore.data.reading.sheets import select_sheets
from faircore.data.table import InputTables, Table

GROUP_FIELDS = frozenset({"cuts", "real_groups", "unknown_groups", "group_names"})
"""The options that change the groups, and no row or other column."""
SHEET_FIELDS = frozenset({"sheet", "all_sheets"})
FILTER_FIELDS = ("where", "skip_rows", "missing_values")
ROW_FIELDS = (*FILTER_FIELDS, "count", "decision_count", "other_counts", "stages")
"""The options that are already applied to `Graph.table`."""


@dataclass(frozen=True, eq=False)
class ReadingContext:
    """A graph that was read from a table, and the decision column as the user stated it.

    `decision` is None if a trained model's decisions are audited.
    """

    graph: Graph
    decision: DecisionColumn | None = None

    @property
    def table(self) -> Table:
        """The table with one row for each node."""
        assert self.graph.table is not None
        return self.graph.table

    @cached_property
    def options(self) -> ReadOptions:
        """The options that the user stated, which exclude default cut points."""
        assert self.graph.encoding is not None
        choices, warnings = self.graph.encoding.choices, self.graph.metadata.warnings
        defaults = {warning.column for warning in warnings if warning.code == "default_bands"}
        return choices.replace(
            cuts={name: cuts for name, cuts in choices.cuts.items() if name not in defaults}
        )

    def reread_graph(self, reading: Reading) -> Graph:
        """Return the graph under `reading`. Its features and edges are not to be used.

        Raises
        ------
        InputError
            If the table cannot be read in that way.
        """
        graph, options = self.graph, self.options
        if not reading.read_fields:
            return graph
        if reading.read_fields <= GROUP_FIELDS and graph.proxies is None:
            grouping = read_groups(self.table, reading.apply_to(options)).grouping
            return replace(
                graph, groups=grouping.codes, group_names=grouping.names, group_factors=grouping.factors
            )
        tables = graph.source or InputTables(graph.metadata.name, self.table)
        applied = ROW_FIELDS if graph.source is None else FILTER_FIELDS if tables.is_filtered else ()
        options = options.replace(**{name: ReadOptions.model_fields[name].default for name in applied})
        options = reading.apply_to(options)
        if reading.read_fields & SHEET_FIELDS:
            tables = select_sheets(tables, options)
        options = options.replace(drop=tables.nodes.columns, keep=(), neighbours=0)
        return build_graph(replace(tables, edges=None), options)

"""The options that several commands share, including all those that name and describe the data."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, override

import typer
from typer.core import TyperCommand

from faircore.errors import InputError
lazy from faircore.audit.inputs import AuditInput, build_column_input, read_audit_input
lazy from faircore.audit.options import AuditOptions
lazy from faircore.data.datasets import DEFAULT_DATASET, load_dataset_tables, read_dataset
lazy from faircore.data.graph import Graph
lazy from faircore.data.options import ReadOptions
lazy from faircore.data.reading.builder import build_graph, read_with_encoding
lazy from faircore.data.reading.files import read_tables
lazy from faircore.data.reading.validation import check_both_outcomes
lazy from faircore.data.schema import TableEncoding
lazy from faircore.data.table import InputTables
lazy from faircore.survey.files import apply_survey

MULTI_VALUE_OPTIONS = (
    "--by",
    "--control",
    "--reference",
    "--chances",
    "--clues",
    "--selected",
    "--refused",
    "--undecided",
    "--survey",
)

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
RefusedOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="VALUE...",
        help="An unfavourable decision, or (blank). With --selected, any other value is no decision.",
    ),
]
UndecidedOption = Annotated[
    list[str] | None, typer.Option(metavar="VALUE...", help="A value that means no decision yet.")
]
SurveyOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="DIRECTORY [FILE...]",
        help="Use the answers of a follow-up survey: those in its list, and in any other file named.",
    ),
]
StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A saved study's id, or an exported file.")
]
PreparedByOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The name that the report carries.")
]
SummaryOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write Local Law 144's summary to publish here.")
]
DataSourceOption = Annotated[
    str | None, typer.Option(metavar="TEXT", help="For the summary: the source and explanation of the data.")
]
DistributionDateOption = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="For the summary: when use of the tool began.")
]
ExclusionReasonOption = Annotated[
    str | None, typer.Option(metavar="TEXT", help="For the summary: why categories under 2% are left out.")
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        min=1, envvar="FAIRCORE_WORKERS", help="Runs to train at once. By default one for each core."
    ),
]
DeviceOption = Annotated[str | None, typer.Option(help="cpu (the default), cuda or cuda:N.")]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask scheduler's workers.")
]


class MultiValueCommand(TyperCommand):
    """Expands `--control age income` to `--control age --control income`, for `MULTI_VALUE_OPTIONS`.

    A bare word belongs to the option before it, so a positional argument must come before such an option.
    """

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        expanded_args, option = [], ""
        for previous, argument in pairwise(["", *args]):
            if argument.startswith("-") and not argument[1:2].isdigit():
                option = argument
            elif option in MULTI_VALUE_OPTIONS and previous != option:
                expanded_args.append(option)
            expanded_args.append(argument)
        return super().parse_args(ctx, expanded_args)


def _make_option(flag: str, metavar: str, description: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=description, show_default=False)


@dataclass(frozen=True)
class DataOptions:
    """A built-in dataset or the user's files. The fields after `clues` are those of `ReadOptions`."""

    dataset: Annotated[
        str | None,
        _make_option(
            "--dataset",
            "NAME",
            "lending (the default), lending-clues, hiring, referrals, admissions, promotions, nba, german, "
            "credit, pokec-z or pokec-n.",
        ),
    ] = None
    dials: Annotated[
        list[str] | None, _make_option("--dial", "NAME=VALUE", "Change a simulated dataset, as in size=1000.")
    ] = None
    draw: Annotated[int, typer.Option("--draw", min=0, help="Which random draw of a simulated dataset.")] = 0
    nodes: Annotated[
        Path | None, _make_option("--nodes", "FILE", "Your table of people, workbook, zip or network file.")
    ] = None
    edges: Annotated[
        Path | None,
        _make_option("--edges", "FILE", "Your links, if you have any."),
    ] = None
    clues: Annotated[
        list[Path] | None,
        _make_option("--clues", "FILE", "A table of group shares for each name or place. Repeatable."),
    ] = None
    id: Annotated[
        str | None, _make_option("--id", "COLUMN", "What links refer to. Without it, row numbers from 0.")
    ] = None
    label: Annotated[str | None, _make_option("--label", "COLUMN", "The outcome.")] = None
    favourable: Annotated[
        list[str] | None, _make_option("--favourable", "VALUE", "A favourable outcome. Repeatable.")
    ] = None
    unlabelled: Annotated[
        list[str] | None,
        _make_option("--unlabelled", "VALUE", "A value that means no outcome yet. Repeatable."),
    ] = None
    group: Annotated[
        list[str] | None, _make_option("--group", "COLUMN", "The group. Repeat it for intersections.")
    ] = None
    count: Annotated[
        str | None, _make_option("--count", "COLUMN", "Each row stands for this many people.")
    ] = None
    decision_count: Annotated[
        str | None,
        _make_option("--decision-count", "COLUMN", "Counts side by side: the people with this decision."),
    ] = None
    other_counts: Annotated[
        list[str] | None,
        _make_option("--other-count", "COLUMN", "Counts side by side: everyone else. Repeatable."),
    ] = None
    stages: Annotated[
        list[str] | None,
        _make_option(
            "--stage", "COLUMN=VALUE", "A funnel stage that includes the next one. Repeat in order."
        ),
    ] = None
    weight: Annotated[
        str | None, _make_option("--weight", "COLUMN", "Sampling weights, for an audit's rates.")
    ] = None
    header_row: Annotated[
        int | None, _make_option("--header-row", "N", "The row that names the columns, or 0 if none does.")
    ] = None
    skip_rows: Annotated[
        list[str] | None, _make_option("--skip-rows", "2,10-12", "Rows of the file to leave out.")
    ] = None
    where: Annotated[
        list[str] | None, _make_option("--where", "COLUMN=VALUE", "Keep only such rows. Repeatable.")
    ] = None
    missing_values: Annotated[
        list[str] | None,
        _make_option("--missing-value", "[COLUMN=]VALUE", "A value that means missing. Repeatable."),
    ] = None
    drop: Annotated[list[str] | None, _make_option("--drop", "COLUMN", "Leave a column out. Repeatable.")] = (
        None
    )
    keep: Annotated[
        list[str] | None, _make_option("--keep", "COLUMN", "Put back a column that was left out. Repeatable.")
    ] = None
    read_as: Annotated[
        list[str] | None,
        _make_option("--read-as", "COLUMN=KIND", "Read a column as number, category or date."),
    ] = None
    cuts: Annotated[
        list[str] | None,
        _make_option("--cuts", "COLUMN=A,B", "Cut a numeric group into bands, as in age=25,60."),
    ] = None
    real_groups: Annotated[
        list[str] | None, _make_option("--real-group", "VALUE", "A value such as NA that is a real group.")
    ] = None
    unknown_groups: Annotated[
        list[str] | None, _make_option("--unknown-group", "VALUE", "A value that means the group is unknown.")
    ] = None
    group_names: Annotated[
        list[str] | None,
        _make_option("--group-name", "VALUE=NAME", "Name a coded group. One name merges values."),
    ] = None
    chances: Annotated[
        list[str] | None,
        _make_option("--chances", "GROUP=COLUMN", "Each person's outside chance of a group. Repeatable."),
    ] = None
    surname: Annotated[
        str | None, _make_option("--surname", "COLUMN", "Surnames, to estimate US race from.")
    ] = None
    zip_code: Annotated[
        str | None, _make_option("--zip-code", "COLUMN", "ZIP codes, to estimate US race from.")
    ] = None
    clue_kind: Annotated[
        list[str] | None,
        _make_option(
            "--clue-kind", "COLUMN=KIND", "What a clue is: area, person, surname, subtotal or group."
        ),
    ] = None
    source: Annotated[str | None, _make_option("--source", "COLUMN", "The links' column for one end.")] = None
    target: Annotated[
        list[str] | None, _make_option("--target", "COLUMN", "The other end. Repeat it for a list.")
    ] = None
    neighbours: Annotated[
        int | None, _make_option("--neighbours", "N", "Similar people to link each person to (0).")
    ] = None
    sheet: Annotated[
        str | None, _make_option("--sheet", "NAME", "The sheet or zipped file that holds the people.")
    ] = None
    links_sheet: Annotated[
        str | None, _make_option("--links-sheet", "NAME", "The sheet or zipped file that holds the links.")
    ] = None
    all_sheets: Annotated[
        bool | None,
        typer.Option(
            "--all-sheets", help="Read every sheet with the same columns, and add a 'Sheet' column."
        ),
    ] = None
    encoding: Annotated[
        str | None, _make_option("--encoding", "NAME", "The text encoding, as in cp1250.")
    ] = None
    decimal: Annotated[
        str | None, _make_option("--decimal", "point|comma", "The decimal mark, where it is unclear.")
    ] = None
    date_order: Annotated[
        str | None, _make_option("--date-order", "day-first|month-first", "How to read 01/02/2024.")
    ] = None

    @property
    def has_source(self) -> bool:
        """Whether --dataset or --nodes was given."""
        return self.dataset is not None or self.nodes is not None

    def load_graph(self) -> Graph:
        """Read the graph, and check that its outcome column, if any, has both outcomes."""
        graph = self.read_graph()
        check_both_outcomes(graph)
        return graph

    def read_graph(self, *dropped_columns: str) -> Graph:
        """Read the graph, excluding `dropped_columns` from its features in addition to --drop."""
        if self.nodes is not None:
            return build_graph(*self.read_tables(*dropped_columns))
        return read_dataset(**self._parse_dataset_options(), **self._parse_read_options(*dropped_columns))

    def read_tables(self, *dropped_columns: str) -> tuple[InputTables, ReadOptions]:
        """Read the files of --nodes, and return them with the options, as in `read_graph`."""
        options = ReadOptions().replace(**self._parse_read_options(*dropped_columns))
        return read_tables(self.nodes, self.edges, options, self.clues, dropped_columns), options

    def read_with_encoding(self, encoding: TableEncoding | None) -> Graph:
        """Read the graph with the `encoding` of a model's training data."""
        overrides = self._parse_read_options()
        if self.nodes is not None:
            return read_with_encoding(encoding, self.nodes, self.edges, **overrides)
        tables, _ = load_dataset_tables(**self._parse_dataset_options())
        return read_with_encoding(encoding, tables, **overrides)

    def _parse_dataset_options(self) -> dict[str, Any]:
        dials = dict(_parse_pairs("--dial", self.dials))
        return {"name": self.dataset or DEFAULT_DATASET, "dials": dials, "seed": self.draw}

    def _parse_read_options(self, *dropped_columns: str) -> dict[str, Any]:
        """Return the `ReadOptions` fields that were given on the command line."""
        if self.nodes is not None and (self.dataset or self.dials):
            raise InputError("Give either built-in data (--dataset, --dial) or your own (--nodes), not both.")
        if self.nodes is None and (self.edges or self.clues):
            raise InputError(
                f"--{'edges' if self.edges else 'clues'} needs the table of people too. Add --nodes FILE."
            )
        cut_lists = _parse_pairs("--cuts", self.cuts, split_first=True)
        options = {name: getattr(self, name) for name in ReadOptions.model_fields} | {
            "drop": [*(self.drop or ()), *dropped_columns],
            "read_as": dict(_parse_pairs("--read-as", self.read_as)),
            "cuts": {column: cuts.split(",") for column, cuts in cut_lists},
            "where": _parse_column_values("--where", self.where),
            "stages": _parse_column_values("--stage", self.stages),
            "clue_kind": dict(_parse_pairs("--clue-kind", self.clue_kind)),
            "chances": dict(_parse_pairs("--chances", self.chances)),
            "group_names": dict(_parse_pairs("--group-name", self.group_names)),
        }
        return {name: value for name, value in options.items() if value not in (None, [], {})}


@dataclass(frozen=True)
class DecisionOptions:
    """The column of decisions and how to audit it. But for `survey`, as in `AuditOptions.from_column`."""

    decision: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The decisions, or scores, to audit.")
    ] = None
    selected: Annotated[list[str] | None, typer.Option(metavar="VALUE...", help="A favourable decision.")] = (
        None
    )
    refused: RefusedOption = None
    undecided: UndecidedOption = None
    threshold: Annotated[
        float | None, typer.Option(metavar="SCORE", help="Scores at or above this are favourable.")
    ] = None
    lower_is_favourable: Annotated[
        bool, typer.Option("--lower-is-favourable", help="Scores at or below the threshold are favourable.")
    ] = False
    reference: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GROUP...",
            help="The group to compare with, one for each group column. By default, the highest rate.",
        ),
    ] = None
    limit: Annotated[
        float, typer.Option(metavar="RATIO", help="The lowest acceptable ratio of two rates.")
    ] = 0.8
    refusal_limit: Annotated[
        float,
        typer.Option(
            metavar="RATIO", help="The highest acceptable ratio of refusal rates, where refusal is rarer."
        ),
    ] = 1.5
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN...", help="Compare within each value, and across them."),
    ] = None
    period: Annotated[
        str | None,
        typer.Option(metavar="day|month|quarter|year", help="How to group the dates in a --by column."),
    ] = None
    control: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN...", help="Compare people who are alike in these columns."),
    ] = None
    standard: Annotated[
        str | None, typer.Option(metavar="nyc-144", help="Give the tables of New York's Local Law 144.")
    ] = None
    leave_out_small: Annotated[
        bool,
        typer.Option("--leave-out-small", help="Leave categories under 2% out of the standard's ratios."),
    ] = False
    survey: SurveyOption = None

    def read_input(self, data: DataOptions) -> tuple[AuditInput, AuditOptions]:
        """Return the result of `read_decisions`, with the answers of any survey."""
        audit_input, options = self.read_decisions(data)
        return replace(audit_input, graph=apply_survey(audit_input.graph, self.survey)[0]), options

    def read_decisions(self, data: DataOptions) -> tuple[AuditInput, AuditOptions]:
        """Read the decisions from `data`, and return them with the validated options."""
        settings = asdict(self)
        del settings["survey"]
        if (decision := settings.pop("decision")) is None:
            raise InputError("Name the column of decisions, or of scores, with --decision COLUMN.")
        options = AuditOptions.from_column(decision, **settings)
        if data.nodes is None:
            return build_column_input(data.read_graph(decision), options), options
        return read_audit_input(*data.read_tables(decision), options)


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate `command` so that Typer sees the fields of each dataclass parameter, with `data` last."""
    declared = inspect.signature(command).parameters
    bundles: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in declared.items()
        if is_dataclass(parameter.annotation)
    }

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        values = {
            name: bundle(**{field.name: arguments.pop(field.name) for field in fields(bundle)})
            for name, bundle in bundles.items()
        }
        command(**values, **arguments)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in sorted(declared, key=lambda name: name == "data")
        for parameter in (
            inspect.signature(bundles[name]).parameters.values() if name in bundles else [declared[name]]
        )
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def check_not_input(output: Path | None, *inputs: str | Path | None) -> None:
    """Raise `InputError` if `output` is one of the `inputs` that the command reads."""
    if output and output.resolve() in {Path(path).resolve() for path in inputs if path}:
        raise InputError(f"Writing {output} would replace a file that is an input. Choose another name.")


def _parse_column_values(flag: str, values: list[str] | None) -> dict[str, list[str]]:
    """Group repeated COLUMN=VALUE arguments by column, in order."""
    pairs = _parse_pairs(flag, values, split_first=True)
    return {name: [value for column, value in pairs if column == name] for name, _ in pairs}


def _parse_pairs(flag: str, values: list[str] | None, *, split_first: bool = False) -> list[tuple[str, str]]:
    """Split each NAME=VALUE at its last "=", or at its first if `split_first`, so that VALUE may hold one."""
    pairs = []
    for text in values or ():
        name, separator, value = text.partition("=") if split_first else text.rpartition("=")
        if not separator:
            raise InputError(f"{flag} takes a name, an equals sign and a value, not '{text}'.")
        pairs.append((name, value))
    return pairs

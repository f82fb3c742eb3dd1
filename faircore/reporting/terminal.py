"""Plain-text rendering of audits, studies and graphs for the command line.

The results contain text from the user's files. Pass them through `escape_control_characters` to print them.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from textwrap import indent

lazy from faircore.audit.results import Audit, Finding, Range
lazy from faircore.data.graph import Graph
lazy from faircore.data.summary import describe_graph, summarize_graph
lazy from faircore.formatting import format_count, format_people
lazy from faircore.reporting.blocks import (
    Block,
    Bullets,
    Paragraph,
    Section,
    TableBlock,
    TextRows,
    align_columns,
    filter_empty_blocks,
)
lazy from faircore.reporting.model_tables import (
    tabulate_column_ablations,
    tabulate_comparison,
    tabulate_decision_changes,
    tabulate_models,
    tabulate_other_runs,
    tabulate_thresholds,
)
lazy from faircore.reporting.sections import (
    build_counts_section,
    build_survey_section,
    list_warning_messages,
)
lazy from faircore.reporting.text.audit.headline import list_table_notes
lazy from faircore.reporting.text.audit.terms import (
    format_ratio_range,
    format_row_verdict,
)
lazy from faircore.reporting.text.models.overview import (
    describe_model_inputs,
    describe_protected_inputs,
    describe_study,
    list_method_notes,
)
lazy from faircore.reporting.text.models.recommendation import list_selection_evidence, summarize_selection
lazy from faircore.selection.result import SelectionResult
lazy from faircore.studies.repeat import RepeatResult

MAX_FEATURES_SHOWN = 40
MAX_DIFFERENCES_SHOWN = 10
_CONTROL_PATTERN = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COMPONENT_LABELS = frozendict(source="faircore's source", device="the device")
_STEP_HINTS = frozendict(
    check_decision="See --selected.",
    compare_within="See --by.",
    record_groups="See `faircore sample`.",
    remind_respondents="For another wave, give `faircore sample` the same --survey.",
    add_controls="See --control and --by.",
    file_report="See --report.",
)
_WARNING_CODES_BY_OPTION = frozendict(
    {
        "--keep": ("identifier", "group_copy", "label_leak", "missing_codes", "protected_column"),
        "--drop": ("strong_proxy", "strong_predictor", "protected_input"),
        "--unlabelled": ("outcome_reading",),
        "--real-group": ("unknown_values",),
        "--cuts or --read-as": ("default_bands",),
        "--encoding": ("encoding",),
        "--id": ("possible_id",),
        "--sheet and --links-sheet": ("unused_sheets",),
    }
)
"""The data warnings that each command-line option resolves."""


def escape_control_characters(text: str) -> str:
    """Replace control and bidirectional-override characters, except newlines, with their escape codes."""
    return _CONTROL_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)


def format_text_table(rows: Sequence[Mapping[str, object]]) -> str:
    """Format `rows` as left-aligned columns, headed by the keys of the first row."""
    lines = [
        [escape_control_characters(str(cell)) for cell in line]
        for line in (rows[0], *(row.values() for row in rows))
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)


def format_blocks(blocks: Iterable[Block | None]) -> str:
    """Format `blocks` as paragraphs, lists and tables. Charts are omitted."""
    return "\n\n".join(_iter_paragraphs(blocks))


def format_audit_text(audit: Audit) -> str:
    """Format the verdict, the findings table, any caveats and the next step of `audit`."""
    assumptions = [f"Assumed: {note.text}" for note in audit.assumptions]
    step = audit.next_step
    blocks: list[Block | None] = [
        Paragraph(audit.summary),
        TableBlock(_tabulate_findings(audit, audit.rows)),
        Section(
            "In detail", [TableBlock(_tabulate_findings(audit, audit.detail_rows) if audit.strata else [])]
        ),
        build_survey_section(audit),
        build_counts_section(audit) if audit.standard or not audit.rows else None,
        Bullets([*list_table_notes(audit), *list_warning_messages(audit), *assumptions]),
        Paragraph(f"Next step: {step.text} {_STEP_HINTS.get(step.action, '')}".strip()),
    ]
    return format_blocks(blocks)


def format_study_text(result: SelectionResult) -> str:
    """Format a study: the verdict on its models, their tables, the reasons, and the next step."""
    study, summary = result.study, summarize_selection(result)
    header = f"Study {study.id}: {study.name}\n{describe_study(study)}"
    if not study.runs:
        return header
    builders = (
        tabulate_comparison,
        tabulate_decision_changes,
        tabulate_models,
        tabulate_other_runs,
        tabulate_thresholds,
        tabulate_column_ablations,
    )
    tables = [
        "\n".join(filter(None, [title, finding, format_text_table(rows), note]))
        for title, finding, rows, note in (build_table(result) for build_table in builders)
        if rows
    ]
    notes = [
        *([describe_model_inputs(study.graph)] if study.has_rows else []),
        *list_selection_evidence(result),
        *list_method_notes(result.comparable.base_models),
    ]
    verdict = "\n".join(filter(None, [summary.headline, *summary.caveats, describe_protected_inputs(study)]))
    bullets = "\n".join(f"- {note}" for note in notes)
    return "\n\n".join(filter(None, [header, verdict, *tables, bullets, f"Next: {summary.next_step}"]))


def format_repeat_text(result: RepeatResult) -> str:
    """State whether a repeat matched, and if not, list the first differences and their possible causes."""
    runs = format_count(result.run_count, "run")
    if result.matches:
        return f"The results match: every figure of {runs} came out the same."
    changed_count = len({difference.run.key for difference in result.differences})
    lines = [f"The results do not match: {changed_count} of {runs} changed."]
    lines += (
        f"  {difference.run.method}, seed {difference.run.seed}: "
        f"{difference.figure} was {difference.before}, now {difference.now}"
        for difference in result.differences[:MAX_DIFFERENCES_SHOWN]
    )
    lines += (f"A possible cause: {change}." for change in describe_environment_changes(result))
    return "\n".join(lines)


def describe_environment_changes(result: RepeatResult) -> list[str]:
    """Return a clause for each of `result.changes`."""
    return [
        f"{_COMPONENT_LABELS.get(component, component)} was {before}, now {now}"
        for component, before, now in result.changes
    ]


def format_graph_text(graph: Graph) -> str:
    """Format the counts, groups, columns and warnings of `graph`."""
    summary = summarize_graph(graph)
    outcomes = f"{summary['labelled']:,} have an outcome, and for {summary['favourable']:,} it is favourable."
    group_sizes = (
        summary["groups"]
        | dict.fromkeys(summary["empty_groups"], 0)
        | {"(unknown)": summary["unknown_group"]}
    )
    omitted_features = set(summary["features"][MAX_FEATURES_SHOWN:])
    column_rows = [
        {
            "Column": column["name"],
            "Read as": column["kind"] if column["role"] == "feature" else column["role"],
            "Details": column["detail"],
        }
        for column in summary["columns"]
        if column["name"] not in omitted_features
    ]
    footer = f"\nand {len(omitted_features):,} more features, which --json lists" if omitted_features else ""
    hints = {code: f"See {option}." for option, codes in _WARNING_CODES_BY_OPTION.items() for code in codes}
    warnings = [
        " ".join(
            filter(None, ["Warning:", warning["message"], warning["example"], hints.get(warning["code"])])
        )
        for warning in summary["warnings"]
    ]
    paragraphs = [
        f"{summary['name']}\n{describe_graph(graph)}",
        outcomes if summary["labelled"] else "",
        format_text_table([{"Group": name, "People": f"{size:,}"} for name, size in group_sizes.items()]),
        format_text_table(column_rows) + footer,
        "\n".join(warnings),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _tabulate_findings(audit: Audit, rows: Sequence[Finding]) -> TextRows:
    """Format `rows` with the columns of the findings table, omitting those that are empty."""
    has_refusals = any(row.measure == "refusal_gap" for row in rows)
    error_names = dict.fromkeys([*row.error_ratios for row in rows])

    def format_cells(row: Finding) -> dict[str, str]:
        rate, reference_rate = ("" if rate is None else f"{rate:.1%}" for rate in row.rates)
        ratios = {"Impact ratio": (row.impact_ratio, audit.limit)}
        if has_refusals:
            ratios["Refusal ratio"] = row.refusal_ratio, audit.refusal_limit
        ratios |= {name: (Range(value=error.ratio.value), 1) for name, error in row.error_ratios.items()}
        texts = {name: format_ratio_range(*entry) for name, entry in ratios.items() if entry[0] != Range()}
        return {
            "Group": ", ".join(filter(None, [row.label, row.scope_label])),
            "Selected": f"{rate} of {row.people[0]:,}" if rate and row.people else rate,
            "Against": f"{row.reference_label} {reference_rate}".strip(),
            **{name: texts.get(name, "") for name in ("Impact ratio", "Refusal ratio")},
            "Shortfall": format_people(round(row.shortfall)) if row.shortfall and row.shortfall > 0.5 else "",
            **{name.replace(" rate", " ratio"): texts.get(name, "") for name in error_names},
            "Verdict": ". ".join(filter(None, [format_row_verdict(row), row.note])),
        }

    return align_columns(list(map(format_cells, rows)))


def _iter_paragraphs(blocks: Iterable[Block | None]) -> Iterator[str]:
    for block in filter_empty_blocks(blocks):
        match block:
            case Paragraph(text):
                yield text
            case Bullets(sentences):
                yield "\n".join(f"- {sentence}" for sentence in sentences)
            case TableBlock(rows):
                yield format_text_table(rows)
            case Section(title, children):
                yield f"{title}\n" + indent("\n\n".join(_iter_paragraphs(children)), "  ")

"""Export of an audit's results as CSV files that are safe to open in a spreadsheet."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from faircore.audit.inputs import AuditInput
from faircore.audit.results import (
    AdjustedGap,
    Audit,
    Breakdown,
    Gap,
    GroupRow,
    Range,
    StratifiedGap,
    sort_gaps_by_severity,
)
from faircore.audit.statistics import infer_group_probabilities
from faircore.methods.registry import get_method_card
from faircore.reporting.charts.theme import UNKNOWN_NAME
from faircore.reporting.table_rows import filter_nameable, get_nameable_groups, summarize_small_groups
from faircore.reporting.text.audit.terms import MEASURE_LABELS, VERDICT_LABELS
from faircore.stats.contingency import UNKNOWN
from faircore.studies.evaluation import flatten_run_summary
from faircore.studies.redaction import redact_run_summary
from faircore.studies.storage.files import wrap_write_errors, write_atomically
from faircore.studies.study import Study
from faircore.survey.frame import get_person_ids

type _Row = dict[str, object]

CSV_FILE_NAMES = frozendict(
    {name: f"audit-{name}.csv" for name in ("groups", "gaps", "like-for-like", "people", "models")}
)
FORMULA_PREFIX_PATTERN = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
RUN_HEADINGS = frozendict(
    seed="repeat",
    missing="share of groups hidden",
    reason="how they were hidden",
    without="columns left out",
    f1="F1",
    auc="AUC",
    dp_gap="parity gap",
    eo_gap="equal opportunity gap",
    proxy_auc="group readable from the model (AUC)",
)


def encode_csv(table: pd.DataFrame) -> bytes:
    """Encode `table` as CSV, escaping the text that a spreadsheet would run as a formula."""
    text_columns = table.select_dtypes(exclude=["number", "bool"]).columns
    escaped = table.assign(**{name: _escape_formulas(table[name]) for name in text_columns})
    header = _escape_formulas(table.columns.to_series()).tolist()
    # Quoted text stays in one cell even in locales that split on semicolons. Excel needs the byte order mark.
    return escaped.to_csv(index=False, header=header, quoting=csv.QUOTE_NONNUMERIC).encode("utf-8-sig")


def _escape_formulas(values: pd.Series) -> pd.Series:
    return values.astype("string").str.replace(FORMULA_PREFIX_PATTERN, r"'\1", regex=True)


def list_csv_paths(directory: Path) -> list[Path]:
    """List every file that an export may write in `directory`."""
    return [directory / name for name in CSV_FILE_NAMES.values()]


def write_csv_tables(
    audit: Audit, audit_input: AuditInput, directory: Path, *, inferred: bool = False
) -> None:
    """Write an audit's tables to `directory`, replacing those of an earlier audit and no other file.

    `inferred` is passed to `build_people_table`.
    """
    tables = {
        "groups": build_groups_table(audit),
        "gaps": build_gaps_table(audit),
        "people": build_people_table(audit_input, inferred=inferred),
    }
    if has_adjusted_comparisons(audit):
        tables["like-for-like"] = build_adjusted_table(audit)
    with wrap_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            write_atomically(directory / CSV_FILE_NAMES[name], encode_csv(table))
        if "like-for-like" not in tables:
            (directory / CSV_FILE_NAMES["like-for-like"]).unlink(missing_ok=True)


def build_groups_table(audit: Audit) -> pd.DataFrame:
    """Tabulate every group of every breakdown. The unknown group is the row whose `recorded` is false."""
    rows = []
    for keys, breakdown in _list_breakdowns(audit):
        rows += [
            keys | {"recorded": True} | _flatten_group(group) for group in get_nameable_groups(breakdown)
        ]
        label, count = summarize_small_groups(breakdown)
        if count:
            rows.append(keys | {"recorded": True, "group": label, "people": count})
        unknown_counts = {"people": breakdown.unknown_group, "selected": breakdown.unknown_selected}
        rows.append(keys | {"recorded": False, "group": UNKNOWN_NAME} | unknown_counts)
    return pd.DataFrame(rows).astype({"selected": "Int64"})


def _flatten_group(group: GroupRow) -> _Row:
    row: _Row = {"group": group.name, "people": group.count, "selected": group.selected}
    row |= _flatten_range("selection rate", Range(value=group.rate, low=group.low, high=group.high))
    if group.approximate_rate.value is not None:
        row |= _flatten_range("approximate selection rate", group.approximate_rate)
    row |= {"impact ratio": group.impact_ratio, "note": group.note}
    for name, rate in (group.errors | {"score's AUC": group.auc}).items():
        row |= _flatten_range(name, rate) if rate.value is not None else {}
    if group.inferred_count:
        row |= {"inferred people": group.inferred_count} | _flatten_range(
            "inferred rate", group.inferred_rate
        )
    return row


def build_gaps_table(audit: Audit) -> pd.DataFrame:
    """Tabulate every gap of every breakdown, most severe first within each."""
    rows = [
        keys | _flatten_gap(gap)
        for keys, breakdown in _list_breakdowns(audit)
        for gap in filter_nameable(breakdown, sort_gaps_by_severity([breakdown]))
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["group column", "group", "verdict"])


def _flatten_gap(gap: Gap) -> _Row:
    row: _Row = {
        "measure": MEASURE_LABELS[gap.measure],
        "group": gap.group,
        "reference": gap.reference,
        "verdict": VERDICT_LABELS[gap.verdict],
        "more than chance": gap.more_than_chance,
        "limit": gap.limit,
    }
    for name, estimate in {
        "recorded": gap.recorded,
        "estimated": gap.estimated,
        "weighted": gap.weighted,
    }.items():
        if estimate:
            row |= _flatten_range(f"{name} ratio", estimate.ratio) | _flatten_range(f"{name} gap", estimate)
    return row | {
        "lowest possible ratio": gap.bounds.ratio.low,
        "highest possible ratio": gap.bounds.ratio.high,
        "lowest possible gap": gap.bounds.low,
        "highest possible gap": gap.bounds.high,
        "standard deviations": gap.standard_deviations,
        "Fisher's p": None if gap.surveyed else gap.p_value,
        "shortfall in people": gap.shortfall,
        "more records needed": gap.records_needed,
        "tipping point (factor on the odds)": gap.tipping and gap.tipping.gamma,
        "finding": gap.finding,
    }


def has_adjusted_comparisons(audit: Audit) -> bool:
    """Return whether the audit has any stratified or regression-adjusted comparison."""
    return any(breakdown.across or breakdown.adjusted for breakdown in audit.breakdowns)


def build_adjusted_table(audit: Audit) -> pd.DataFrame:
    """Tabulate the stratified odds ratios, then the regression-adjusted ones."""
    stratified = [*filter_nameable(breakdown, breakdown.across) for breakdown in audit.breakdowns]
    adjusted = [*filter_nameable(breakdown, breakdown.adjusted) for breakdown in audit.breakdowns]
    return pd.DataFrame([*map(_flatten_adjusted_gap, stratified), *map(_flatten_adjusted_gap, adjusted)])


def _flatten_adjusted_gap(gap: StratifiedGap | AdjustedGap) -> _Row:
    row: _Row = {
        "comparison": gap.title,
        "group column": gap.by,
        "group": gap.group,
        "reference": gap.reference,
        "p": gap.p_value,
        **_flatten_range("odds ratio", gap.odds_ratio),
        **_flatten_range("recorded odds ratio", gap.recorded_odds_ratio),
    }
    if isinstance(gap, StratifiedGap):
        row["p that the gap differs between values"] = gap.differs_p_value
    else:
        row |= {"raw gap": gap.raw_gap} | _flatten_range("remaining gap", gap.remaining_gap)
    return row | {"finding": gap.finding}


def build_models_table(study: Study) -> pd.DataFrame:
    """Tabulate every finished run, with its test metrics."""
    table = pd.DataFrame([flatten_run_summary(redact_run_summary(summary)) for summary in study.summaries()])
    table = table.assign(method=[get_method_card(name).title for name in table.method], seed=table.seed + 1)
    return table.drop(columns="notes").rename(
        columns=lambda name: RUN_HEADINGS.get(name, name.replace("_", " "))
    )


def build_people_table(audit_input: AuditInput, *, inferred: bool = False) -> pd.DataFrame:
    """Tabulate each audited row's decision, recorded group and any survey answer.

    `inferred` adds a column for each group, with its probability in the rows whose group is missing.
    """
    graph, rows = audit_input.graph, audit_input.row_indices
    table = pd.DataFrame(
        {"id": get_person_ids(graph)[1][rows], "selected": audit_input.decisions[rows].astype(int)}
    )
    if audit_input.scores is not None:
        table["score"] = audit_input.scores[rows]
    table["recorded group"] = pd.Categorical.from_codes(graph.groups[rows], graph.group_names)
    for factor in graph.group_factors:
        table[f"recorded {factor.column}"] = pd.Categorical.from_codes(factor.codes[rows], factor.names)
    if graph.survey:
        table["survey answer"] = pd.Categorical.from_codes(graph.survey.groups[rows], graph.group_names)
    if inferred and (graph.proxies or graph.survey or np.any(graph.groups != UNKNOWN)):
        headings = [f"inferred chance of {name}" for name in graph.group_names]
        table[headings] = infer_group_probabilities(audit_input).astype(float).round(3)
        if graph.survey:
            table.loc[graph.survey.groups[rows] != UNKNOWN, headings] = np.nan
    return table


def _list_breakdowns(audit: Audit) -> list[tuple[dict[str, str], Breakdown]]:
    """List the pooled breakdowns, then the strata, each with the key cells that identify it."""
    strata = [*breakdown.strata for breakdown in audit.breakdowns]
    return [
        *(({"group column": breakdown.by, "among": "Everyone"}, breakdown) for breakdown in audit.breakdowns),
        *(
            ({"group column": stratum.by, "among": f"{stratum.column}: {stratum.value}"}, stratum)
            for stratum in strata
        ),
    ]


def _flatten_range(name: str, estimate: Range) -> _Row:
    return {name: estimate.value, f"{name}, low end": estimate.low, f"{name}, high end": estimate.high}

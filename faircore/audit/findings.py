"""Build, order and select the rows of the findings table. Their text fields are left empty."""

from collections.abc import Iterator
from typing import Any

from faircore.audit.conditional.subgroups import SubgroupTest
from faircore.audit.evaluation import AuditEvaluation
from faircore.audit.results import (
    FLAGGED_VERDICTS,
    VERDICTS_BY_SEVERITY,
    AdjustedGap,
    Breakdown,
    Finding,
    Gap,
    Range,
    Reason,
    StratifiedGap,
    Stratum,
    Verdict,
)
from faircore.stats.intervals import compute_ratio_interval
from faircore.stats.multiple_testing import ALPHA
from faircore.stats.suppression import MIN_CELL_SIZE

MAX_ADVERSE_RANK = 3
"""The last rank of `rank_finding` at which a row is flagged, or is measured beyond the limit."""
MAX_REPRESENTATIVE_VALUE_COUNT = 10
"""Among more values of a screened column, the most significant one overstates a gap that they all share."""


def build_finding(
    table: Breakdown, gap: Gap | StratifiedGap | AdjustedGap, refusal: Gap | None = None
) -> Finding:
    """Return the row of `gap`. The same groups' `refusal` gap gives the verdict if it is more severe."""
    if isinstance(gap, AdjustedGap):
        fields: dict[str, Any] = {"scope": "controls", "affects_verdict": gap.beyond_limit}
        return _build_row(table, dict(gap), gap.ratio, gap.refusal_ratio, **fields)
    if isinstance(gap, StratifiedGap):
        return _build_row(table, dict(gap), gap.ratio, gap.refusal_ratio, scope="strata", column=gap.column)
    deciding = min(gap, refusal or gap, key=_rank_measure)
    fields = gap.model_dump(include={"rates", "shortfall", "withheld"}) | {"measure": deciding.measure}
    if isinstance(table, Stratum):
        fields |= {"scope": "stratum", "column": table.column, "value": table.value}
    else:
        fields["affects_verdict"] = deciding.affects_verdict and gap.identified
    if gap.measure == "eo_gap":
        return _build_row(table, dict(gap), gap.merged_ratio, Range(), **fields, scope="qualified")
    sizes = {row.name: row.inferred_count or row.count for row in table.groups}
    fields["people"] = (sizes[gap.group], sizes[gap.reference]) if gap.identified else None
    fields["error_ratios"] = {
        errors.name: rate
        for errors in table.error_rates
        for rate in errors.groups
        if (rate.group, errors.reference) == (gap.group, gap.reference) and rate.ratio.value is not None
    }
    if gap.measure == "refusal_gap":
        fields["rates"] = [None if rate is None else 1 - rate for rate in gap.rates]
        return _build_row(table, dict(gap), Range(), gap.merged_ratio, **fields)
    refusal_ratio = refusal.merged_ratio if refusal else Range()
    return _build_row(table, dict(deciding), gap.merged_ratio, refusal_ratio, **fields)


def build_screen_findings(evaluation: AuditEvaluation, breakdowns: list[Breakdown]) -> list[Finding]:
    """Return a row for each screened column that hides a gap, and for each gap that a column explains."""
    tables = dict(zip(evaluation.family.tables, breakdowns, strict=True))
    hidden: dict[str, SubgroupTest] = {}
    for test in sorted(
        evaluation.hidden_gaps,
        key=lambda test: (test.value_count > MAX_REPRESENTATIVE_VALUE_COUNT, test.value is None),
    ):
        hidden.setdefault(test.column, test)
    explained = {(test.statistics, test.group, test.reference): test for test in evaluation.explained_gaps}
    return [
        *(_build_screen_row(tables[test.statistics], test, "hidden") for test in hidden.values()),
        *(_build_screen_row(tables[test.statistics], test, "explained") for test in explained.values()),
    ]


def rank_finding(row: Finding) -> tuple[int, bool, bool, bool, float]:
    """Return a sort key that orders rows by harm: by the evidence against the group, then by the ratio."""
    if not row.affects_verdict:
        rank = 6
    elif row.verdict in FLAGGED_VERDICTS:
        rank = 3 if row.favours_group else 0
    elif row.verdict is None or (row.exceeds_limit and not row.favours_group):
        rank = 1 if row.more_than_chance else 2
    else:
        rank = 5 if row.verdict == "within" else 4
    rate, reference_rate = row.rates
    ratio = row.impact_ratio.value if rate is None or not reference_rate else rate / reference_rate
    return rank, row.scope != "overall", row.reason == "too_small", row.favours_group, _compute_parity(ratio)


def select_findings(
    breakdowns: list[Breakdown], screened: list[Finding], verdict: Verdict
) -> tuple[list[Finding], list[Finding]]:
    """Return the main rows, ordered by harm, and the remaining rows of strata and of crossed groups.

    The main rows are each group's overall row, the worst row of any group that is adverse, and the worst with
    the audit's `verdict`. The like-for-like comparisons of the first row's groups follow it.
    """
    # The strata's own rows replace the screen of their column, unless it alone shows a gap.
    strata_columns = {stratum.column for stratum in breakdowns[0].strata}
    screened = [row for row in screened if row.column not in strata_columns or verdict == "cannot_tell"]
    candidates = [*[*_iter_findings(table) for table in breakdowns], *screened]
    candidates = list({(row.pair, row.scope, row.column, row.value): row for row in candidates}.values())
    if all(row.reason == "unidentified" for row in candidates):
        return [], []
    references = {(table.by, gap.reference) for table in breakdowns[1:] or breakdowns for gap in table.gaps}
    ranked = sorted(candidates, key=rank_finding)
    decisive = next((row for row in ranked if row.verdict == verdict and row.affects_verdict), None)
    rows, listed_groups = [], set()
    for row in ranked:
        is_primary = row.scope == "overall" and (row.by, row.reference) in references
        is_new = rank_finding(row)[0] <= MAX_ADVERSE_RANK and (row.by, row.group) not in listed_groups
        # Beside a flagged gap, a screened gap between other groups is a detail.
        is_incidental = row.reason == "hidden" and verdict in FLAGGED_VERDICTS and row.pair != ranked[0].pair
        if is_primary or row is decisive or (is_new and not is_incidental):
            rows.append(row)
            listed_groups.add((row.by, row.group))
    adjustments = [
        row
        for row in candidates
        if row.scope in ("strata", "controls") and rows and row.pair == rows[0].pair and row is not rows[0]
    ]
    main = {id(row): row for row in (*rows[:1], *adjustments, *rows[1:])}
    details = [row for row in candidates if id(row) not in main or (row.scope == "stratum" and row.verdict)]
    return list(main.values()), [row for row in details if row.scope != "qualified"]


def _compute_parity(ratio: float | None) -> float:
    """Return the smaller of `ratio` and its reciprocal, or 1 if it is undefined."""
    return 1 if ratio is None else min(ratio, 1 / max(ratio, 1))


def _is_within(ratio: Range, limit: float) -> bool:
    return _compute_parity(ratio.value) >= _compute_parity(limit)


def _rank_measure(gap: Gap) -> tuple[int, bool]:
    return VERDICTS_BY_SEVERITY.index(gap.verdict), _is_within(gap.merged_ratio, gap.limit)


def _iter_findings(table: Breakdown) -> Iterator[Finding]:
    """Yield every row of `table` and its strata, except those that name a group of under five people."""
    small_names = {row.name for row in table.groups if row.count < MIN_CELL_SIZE and not row.inferred_count}
    gaps = {gap.key: gap for gap in table.all_gaps}
    rows = [
        build_finding(
            table, gap, gaps.get(key._replace(measure="refusal_gap")) if key.measure == "dp_gap" else None
        )
        for key, gap in gaps.items()
        if key.measure != "refusal_gap" or key._replace(measure="dp_gap") not in gaps
    ]
    rows += (build_finding(table, gap) for gap in table.across + table.adjusted)
    yield from (row for row in rows if small_names.isdisjoint((row.group, row.reference)))
    for stratum in table.strata:
        yield from _iter_findings(stratum)


def _build_screen_row(table: Breakdown, test: SubgroupTest, reason: Reason) -> Finding:
    """Build the row of a screening test. Its numbers are rounded, so that they give no count."""
    statistics, ratios = test.statistics, [Range(), Range()]
    fields: dict[str, Any] = {"scope": "strata" if test.value is None else "stratum", "withheld": True}
    if {test.group, test.reference}.isdisjoint(statistics.suppressed | statistics.suppressed_in_strata):
        fields |= {"withheld": False, "rates": [round(rate.value, 3) for rate in test.rates]}
        ratios = [
            Range.from_interval([round(bound, 3) for bound in compute_ratio_interval(*rates)])
            for rates in (test.rates, [rate.to_complement() for rate in test.rates])
        ]
    fields |= {"column": test.column, "value": test.value, "affects_verdict": reason == "hidden"}
    names = {"group": statistics.names[test.group], "reference": statistics.names[test.reference]}
    comparison = names | {"more_than_chance": test.p_value <= ALPHA, "reason": reason}
    return _build_row(table, comparison, *ratios, **fields)


def _build_row(
    table: Breakdown, comparison: dict[str, Any], impact_ratio: Range, refusal_ratio: Range, **fields: Any
) -> Finding:
    """Build a row from `fields`, and from the groups, verdict, reason and significance in `comparison`."""
    limits = {gap.measure: gap.limit for gap in table.all_gaps}
    labels = {row.name: row.display_name for row in table.groups}
    is_refusal = "refusal_gap" in limits and not _is_within(refusal_ratio, limits["refusal_gap"])
    is_refusal = is_refusal and _is_within(impact_ratio, limits["dp_gap"])
    fields.setdefault("measure", "refusal_gap" if is_refusal else "dp_gap")
    fields.setdefault("affects_verdict", comparison.get("verdict") in FLAGGED_VERDICTS)
    fields |= {name: comparison.get(name) for name in ("group", "reference", "verdict", "reason")}
    is_adjusted = fields.get("scope") in ("strata", "controls") and fields["affects_verdict"]
    if is_adjusted and not table.reference_is_chosen and (impact_ratio.value or 0) > 1:
        # The default reference has the highest pooled rate, and is the harmed group in a reversed gap.
        fields |= {"group": fields["reference"], "reference": fields["group"]}
        impact_ratio, refusal_ratio = impact_ratio.to_reciprocal(), refusal_ratio.to_reciprocal()
    return Finding(
        **fields,
        by=table.by,
        label=labels[fields["group"]],
        reference_label=labels[fields["reference"]],
        limit=limits[fields["measure"]],
        impact_ratio=impact_ratio,
        refusal_ratio=refusal_ratio if "refusal_gap" in limits else Range(),
        more_than_chance=comparison["more_than_chance"] or comparison.get("significant_alone", False),
    )

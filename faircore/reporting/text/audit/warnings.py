"""The warnings of an audit: about its counts, about how its data was read, and about suppression."""

from faircore.audit.diagnostics import Diagnostics
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import ColumnSource
from faircore.audit.statistics import AuditStatistics
from faircore.data.schema import DataWarning
from faircore.formatting import join_truncated, quote_value
from faircore.stats.classification import is_nearly_constant
from faircore.stats.contingency import Rate
from faircore.stats.intervals import compute_newcombe_interval
from faircore.stats.suppression import MIN_CELL_SIZE

MAX_OUTCOME_COVERAGE_GAP = 0.1
"""The largest difference between the decisions, in the share with a known outcome, that gets no warning."""
_TRAINING_CODES = {"identifier", "label_leak", "isolated_people", "protected_input", "protected_column"}
_IGNORED_CODES = frozenset({"small_group", "no_groups", "one_group", *_TRAINING_CODES})
"""Data warnings that the findings table already gives, or that concern only training."""


def build_audit_warnings(statistics: AuditStatistics) -> list[DataWarning]:
    """Return the warnings about the decisions, then about the reading of the data, then about suppression."""
    pooled, rate = statistics.pooled, statistics.pooled[0].overall_rate.value
    decision, messages = "favourable" if rate > 0.5 else "unfavourable", {}
    if rate in (0, 1):
        messages["one_decision"] = f"Every decision is {decision}. Check which decision counts as favourable."
    elif pooled[0].is_constant or is_nearly_constant(rate):
        messages["nearly_constant"] = f"Nearly every decision is {decision}."
    messages["out_of_view"] = _describe_uncovered_groups(pooled)
    messages["uneven_outcomes"] = _describe_outcome_coverage(pooled[0])
    warnings = [DataWarning(code=code, message=message) for code, message in messages.items() if message]
    return [*warnings, *_list_data_warnings(statistics.diagnostics), *_list_suppression_warnings(pooled)]


def _describe_uncovered_groups(pooled: list[GroupStatistics]) -> str:
    labels = [
        table.grouping.format_label(table.names[group])
        for table in reversed(pooled)
        for group in table.uncovered_groups
    ]
    message = f"Too few people in {join_truncated(labels, 3)} are audited, so a gap there would not be seen."
    return message if labels else ""


def _describe_outcome_coverage(statistics: GroupStatistics) -> str:
    """Warn of selective labels: outcomes that are observed mostly after one decision, as with loans."""
    counts = statistics.counts.cells.sum(axis=0)
    if not counts[:2].any():
        return ""
    refused, selected = map(Rate, counts[:2].sum(axis=0), counts.sum(axis=0), strict=True)
    _, low, high = compute_newcombe_interval(refused, selected)
    if not statistics.counts.supports_error_rates:
        effect = "so error rates and the equal opportunity gap are undefined"
    elif low > MAX_OUTCOME_COVERAGE_GAP or high < -MAX_OUTCOME_COVERAGE_GAP:
        effect = "which distorts error rates and the equal opportunity gap"
    else:
        return ""
    return (
        f"The real outcome is known for {refused.value:.0%} of the people refused and "
        f"{selected.value:.0%} of those selected, {effect}."
    )


def _list_data_warnings(diagnostics: Diagnostics) -> list[DataWarning]:
    """Return the relevant warnings from reading the data, without their examples, which may quote a cell."""
    source, warnings = diagnostics.decision_source, []
    decision_warnings = source.warnings if isinstance(source, ColumnSource) else ()
    for warning in (*decision_warnings, *diagnostics.metadata.warnings):
        message = warning.message
        if warning.code == "group_copy":
            message = f"{quote_value(warning.column or '')} tells who is in which group."
        warnings.append(DataWarning(code=warning.code, column=warning.column, message=message))
    return [warning for warning in dict.fromkeys(warnings) if warning.code not in _IGNORED_CODES]


def _list_suppression_warnings(pooled: list[GroupStatistics]) -> list[DataWarning]:
    has_outcomes = pooled[0].counts.cells[:, :2].any()
    is_suppressed = any(
        table.suppressed or table.suppressed_in_strata or (has_outcomes and table.outcomes_suppressed)
        for table in pooled
    )
    message = f"Figures that could give away the results of under {MIN_CELL_SIZE} people are withheld."
    return [DataWarning(code="withheld", message=message)] if is_suppressed else []

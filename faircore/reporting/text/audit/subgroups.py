"""The results of screening the other columns: gaps that pooling hides or creates, and uncleared parts."""

from faircore.audit.evaluation import AuditEvaluation
from faircore.audit.results import Finding, SubgroupFinding, UnclearedPart
from faircore.formatting import format_quoted_list, quote_value
from faircore.reporting.text.audit.terms import format_share


def describe_screen(row: Finding, evaluation: AuditEvaluation) -> SubgroupFinding:
    """Return the entry of `Audit.looks` for a screened column's `row`."""
    values = [
        test.value
        for test in evaluation.hidden_gaps
        if test.value is not None and (test.statistics.column, test.column) == (row.by, row.column)
        if (test.statistics.names[test.group], test.statistics.names[test.reference])
        == (row.group, row.reference)
    ]
    fields = row.model_dump(include={"column", "by", "group", "reference"}) | {"finding": row.text}
    shows = "hidden_gap" if row.reason == "hidden" else "gap_disappears"
    return SubgroupFinding.model_validate(fields | {"shows": shows, "values": values})


def describe_uncleared_parts(evaluation: AuditEvaluation) -> list[UnclearedPart]:
    """Return one finding for each column with an unrecorded part or, after them, an inconclusive screen."""
    parts: dict[str, dict[str, object]] = {}
    for part in evaluation.unrecorded_parts:
        finding = (
            f"{'Almost nobody' if part.recorded_count else 'Nobody'}'s group is recorded where "
            f"{quote_value(part.column)} is {format_quoted_list(part.values, 3)} "
            f"({format_share(part.row_count / part.statistics.overall_rate.total)} of people)."
        )
        fields = {"reason": "unrecorded", "values": part.values, "people": part.row_count, "finding": finding}
        parts.setdefault(part.column, {"by": part.statistics.column, **fields})
    for test in evaluation.inconclusive_screens:
        finding = f"Within each {quote_value(test.column)} the gap is wider, and may be beyond the limit."
        fields = {"by": test.statistics.column, "reason": "inconclusive", "finding": finding}
        parts.setdefault(test.column, fields)
    return [UnclearedPart.model_validate({"column": column, **fields}) for column, fields in parts.items()]

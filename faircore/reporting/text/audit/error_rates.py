"""The names of the two error rates, which depend on the decision that counts as positive."""

from copy import replace
from typing import Literal

from faircore.audit.evaluation import AuditEvaluation
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import ColumnSource
from faircore.audit.results import ErrorRateTable
from faircore.audit.tables import build_error_rate_table
from faircore.reporting.text.audit.context import describe_error_rates

POSITIVE_DECISION_NOTES = frozendict(
    favourable="Positive means the favourable decision.",
    unfavourable="Positive means flagged by a high score, which is the unfavourable decision.",
)


def get_positive_decision(evaluation: AuditEvaluation) -> Literal["favourable", "unfavourable"]:
    """Return the decision that a high score gives, as the literature on risk scores does."""
    is_column = isinstance(evaluation.statistics.diagnostics.decision_source, ColumnSource)
    return "unfavourable" if is_column and evaluation.options.lower_is_favourable else "favourable"


def describe_error_rate_tables(evaluation: AuditEvaluation, pooled: GroupStatistics) -> list[ErrorRateTable]:
    """Return the false positive and then the false negative rates of `pooled`, if outcomes allow them."""
    family = evaluation.error_family
    descriptions = describe_error_rates(evaluation.statistics.diagnostics.metadata)
    is_flag = get_positive_decision(evaluation) == "unfavourable"
    measures = family.list_measures(pooled)
    return [
        replace(
            build_error_rate_table(family, pooled, measure),
            name=name,
            description=descriptions["false_negative" if measure == "fn_gap" else "false_positive"],
        )
        for name, measure in zip(
            ("False positive rate", "False negative rate"),
            measures if is_flag else measures[::-1],
            strict=False,
        )
    ]

"""The rows of the findings table under another assumption about nonresponse."""

import math

from faircore.audit.gaps import compute_gap_sensitivity
from faircore.audit.results import Audit, Finding, GapKey, Range
from faircore.audit.statistics import AuditStatistics


def build_sensitivity_rows(audit: Audit, statistics: AuditStatistics, gamma: float) -> list[Finding]:
    """Return `audit.rows`, with each pooled interval widened for `gamma` times the odds of nonresponse."""
    gaps = {gap.key: gap for table in audit.breakdowns for gap in table.all_gaps}

    def apply_sensitivity(row: Finding) -> Finding:
        gap = gaps.get(GapKey(row.by, row.measure, row.group, row.reference))
        estimate = gap and compute_gap_sensitivity(statistics, audit, gap, gamma)
        if not estimate or row.scope not in ("overall", "qualified"):
            return row
        field = "refusal_ratio" if row.measure == "refusal_gap" else "impact_ratio"
        ratios = getattr(row, field), estimate.ratio
        low = min(ratio.low or 0 for ratio in ratios)
        high = max(math.inf if ratio.high is None else ratio.high for ratio in ratios)
        relation = "spans" if low < row.limit < high or low < 1 / row.limit < high else "excludes"
        note = f"At {gamma:g} times the odds, the interval {relation} the limit"
        return row.model_copy(update={field: Range.from_interval((ratios[0].value, low, high)), "note": note})

    return [apply_sensitivity(row) if gamma > 1 else row for row in audit.rows]

"""The simulated data, and the options, of the example audit, network analysis and survey."""

from faircore.audit.options import AuditOptions
from faircore.data.options import DecisionColumn

EXAMPLE_DATASET = "hiring"
"""It has missing groups, and a gap that pooling over jobs hides."""
EXAMPLE_OPTIONS = AuditOptions(decision=DecisionColumn(name="decision", selected=("hired",)))

NETWORK_EXAMPLE_DATASET = "promotions"
"""Its promotions follow the seniority of a person's contacts."""
NETWORK_EXAMPLE_OPTIONS = AuditOptions(decision=DecisionColumn(name="promotion", selected=("promoted",)))

SURVEY_EXAMPLE_OPTIONS = AuditOptions(
    decision=DecisionColumn(name="loan", selected=("approved",)), reference=("Northside",)
)

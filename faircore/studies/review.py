"""The reviewer's options for a study. They are saved with it, and pages keep no copy."""

from datetime import date
from typing import Literal, Self

from pydantic import BaseModel, Field

from faircore.audit.options import AuditOptions
from faircore.data.splits import MissingnessMechanism
from faircore.methods.settings import BackboneName
from faircore.stats.contingency import Measure
from faircore.studies.run import RunSpec
from faircore.studies.spec import StudySpec

MAX_STATEMENT_LENGTH = 1000
MAX_LOSS_POINTS = 100


class ComparisonSetting(BaseModel, frozen=True):
    """The `RunSpec` fields that must be equal for two runs to be comparable."""

    missing: float
    reason: MissingnessMechanism
    backbone: BackboneName
    select: float | None

    @classmethod
    def from_spec(cls, spec: RunSpec | StudySpec) -> Self:
        """Copy these fields from `spec`."""
        return cls.model_validate(spec, from_attributes=True)


class ReviewOptions(AuditOptions, frozen=True):
    """The audit options, plus the choice of decision-maker to audit and the model selection criteria.

    Attributes
    ----------
    audited
        Whether to audit the user's decision column ("own") or a model, if the study has both.
    model, repeat
        The chosen model, by default the recommended one, and the index of the seed that represents it.
    setting
        The setting whose models are compared, if it is not the one last trained.
    measure, utility
        The fairness and performance metrics that model selection trades off.
    allow_group_use
        Whether a model whose decisions read a group may be recommended.
    max_loss
        The tolerable loss of `utility` and of AUC, in percentage points. The smallest gap within it is named.
    cap, capped
        The target of GapCap's slider, and the gap to which it applies.
    prepared_by
        The author named in the report.
    data_source, distribution_date, exclusion_reason
        The user's statements for the summary under Local Law 144: the source and explanation of the data, the
        date on which use of the tool began, and the justification for `leave_out_small`.
    """

    audited: Literal["own", "model"] = "own"
    model: RunSpec | None = None
    repeat: int = Field(default=0, ge=0)
    setting: ComparisonSetting | None = None
    measure: Measure = "dp_gap"
    utility: Literal["accuracy", "balanced_accuracy", "auc", "f1"] = "accuracy"
    allow_group_use: bool = False
    max_loss: float | None = Field(default=None, ge=0, le=MAX_LOSS_POINTS)
    cap: float = Field(default=0, ge=0, le=1)
    capped: Literal["Parity", "Equal opportunity", "Both"] = "Parity"
    prepared_by: str = Field(default="", max_length=120)
    data_source: str = Field(default="", max_length=MAX_STATEMENT_LENGTH)
    distribution_date: date | None = None
    exclusion_reason: str = Field(default="", max_length=MAX_STATEMENT_LENGTH)

    @property
    def audit_key(self) -> str:
        """The fields of `AuditOptions`, as a cache key for what an audit derives from them."""
        return self.model_dump_json(include=set(AuditOptions.model_fields))

    @property
    def other_measure(self) -> Measure:
        """The gap that the audit also tests, besides `measure`."""
        return "eo_gap" if self.measure == "dp_gap" else "dp_gap"

"""The released result of an audit. Every field name is a key of `--json`.

None means undefined or, where `withheld` is set, suppressed. No field discloses one person's decision.
`faircore.audit` computes the numeric fields, and `faircore.reporting.text.audit` fills in the text.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field

from faircore.data.assumptions import Reading
from faircore.data.graph import ProxySource, WaveCounts
from faircore.data.schema import DataWarning
from faircore.errors import InputError
from faircore.stats.contingency import GapMeasure

Number = Annotated[
    float | None, BeforeValidator(lambda value: value if value is not None and math.isfinite(value) else None)
]
"""A float in which NaN and infinity become None."""
Verdict = Literal["beyond", "likely_beyond", "cannot_tell", "within"]
VERDICTS_BY_SEVERITY: tuple[Verdict, ...] = ("beyond", "likely_beyond", "cannot_tell", "within")
FLAGGED_VERDICTS: tuple[Verdict, ...] = ("beyond", "likely_beyond")
Reason = Literal[
    "unidentified", "too_small", "constant", "inferred", "inestimable", "unrecorded", "extra_blanks",
    "blanks", "chance", "interval", "uncleared", "undefined", "incomplete", "declined", "hidden", "explained",
]  # fmt: skip
"""The test that keeps a verdict from being firm or, for the last two, what a screened column shows."""
_MEASURE_ORDER: tuple[GapMeasure, ...] = ("dp_gap", "refusal_gap", "eo_gap")


class Range(BaseModel, frozen=True):
    """A point estimate and the bounds of its interval."""

    value: Number = None
    low: Number = None
    high: Number = None

    @classmethod
    def from_interval(cls, interval: Sequence[float | None]) -> Range:
        value, low, high = interval
        return cls(value=value, low=low, high=high)

    def to_reciprocal(self) -> Range:
        """Invert a ratio. A lower bound of 0 becomes an open upper bound, and the reverse."""
        value, high = (1 / number if number else None for number in (self.value, self.low))
        low = None if self.low is None else 1 / self.high if self.high else 0
        return Range(value=value, low=low, high=high)


class DisparityEstimate(Range, frozen=True):
    """The group's rate minus the reference's, and in `ratio` the first divided by the second."""

    ratio: Range = Range()


class CalibrationBin(BaseModel, frozen=True):
    """A group's rows in one bin of scores: their count, mean score and rate of favourable outcomes."""

    people: int
    score: float
    favourable: Range


class GroupRow(BaseModel, frozen=True):
    """The counts and rates of the rows recorded in one group. `low` and `high` bound `rate`.

    Attributes
    ----------
    label, factor_labels
        The name, with the column of any bare value such as Yes; and its part for each group column.
    display_name
        The name in findings, such as "Women" for F.
    withheld
        Whether the numbers are suppressed, because they would disclose the decisions of under five people.
    approximate_rate
        For a large group that is withheld, its rounded rate, with the range of rates that round to it.
    effective_count
        With sampling weights or repeated people, the effective sample size behind `low` and `high`.
    errors
        The false negative and false positive rates, keyed by a description. Empty if unknown or suppressed.
    auc, calibration
        How well the score ranks and predicts the group's outcomes.
    inferred_count, inferred_rate
        The group's estimated size and rate, from proxies or a follow-up survey.
    """

    name: str
    label: str = ""
    display_name: str = ""
    factor_labels: tuple[str, ...] = Field(default=(), exclude=True, repr=False)
    count: int
    effective_count: Number = None
    too_small: bool
    withheld: bool = False
    selected: int | None = None
    rate: Number = None
    approximate_rate: Range = Range()
    low: Number = None
    high: Number = None
    impact_ratio: Number = None
    true_positive_rate: Number = None
    false_positive_rate: Number = None
    precision: Number = None
    errors: dict[str, Range] = {}
    auc: Range = Range()
    calibration: list[CalibrationBin] = []
    inferred_count: int | None = None
    inferred_rate: Range = Range()
    note: str = ""


class TippingPoint(BaseModel, frozen=True):
    """The nonresponse among a group's selected, or refused, members that would change a conclusion.

    Their nonresponse rate would be `needed` instead of `assumed`, which multiplies its odds by `gamma`.
    `label` is the display name of `group`. If `surveyed`, the rates are of not answering even a survey.
    """

    gamma: float
    group: str
    label: str = ""
    selected: bool
    assumed: float = 0
    needed: float = 0
    surveyed: bool = False


class GapKey(NamedTuple):
    """The fields that identify a gap within an audit's pooled tables, or within one stratum."""

    by: str
    measure: GapMeasure
    group: str
    reference: str


class Gap(BaseModel, frozen=True):
    """One group against the reference. For "refusal_gap", every rate is a refusal rate.

    Attributes
    ----------
    limit
        The ratio is within the limit between this and its reciprocal. It is above 1 for refusals.
    blanks
        The number of rows that the measure counts and that have no recorded group.
    more_than_chance
        Whether every estimate's gap is significant, after correcting for multiple comparisons. The scenarios
        in `excess` count only if the decisions differ widely in their share of missing groups.
    held_back_by_extra_blanks
        Whether the gap would be flagged but for the scenarios in `excess`.
    significant_alone
        Whether a small group's gap is beyond the limit with an uncorrected p ≤ 0.05, which bars "within".
    identified
        False if the groups are inferred from proxies that do not show the presence of both: there is no test.
    surveyed
        Whether `estimated` is a follow-up survey's two-phase estimate, whose interval allows for those who
        declined. It then gives `rates`, `p_value`, `shortfall` and the verdict.
    rates
        The group's rate and the reference's: recorded, or else inferred from proxies. A suppressed gap has
        them only as in `GroupRow.approximate_rate`.
    recorded, estimated, bounds
        The complete-case estimate, the AIPW estimate and the Manski bounds. The first two include sampling
        error; the bounds describe only these rows.
    weighted
        Where groups are inferred from proxies, the weighting estimate. `estimated` is then the likelihood's.
    excess
        Where one decision has more missing groups, the range if all the excess rows are in one group.
    blanks_only
        The estimate with an interval for imputation error alone, which is about the gap in these rows.
    p_value, standard_deviations, shortfall
        On the recorded rows: Fisher's exact two-sided p-value, the pooled z statistic, and how many more of
        the group would be selected at the reference's rate.
    records_needed
        About how many more recorded rows would give a firm verdict, if the rates hold and that is practical.
    tipping
        The smallest nonresponse bias that overturns the verdict or, for "cannot_tell", crosses the limit.
    title, finding, tests
        Text: what is compared, what it shows, and the conventional tests of adverse impact.
    truth, filled_in
        With `reveal`: the gap before groups were masked, and with the most probable groups imputed.
    """

    by: str
    measure: GapMeasure
    group: str
    reference: str
    limit: float = 0.8
    blanks: int
    verdict: Verdict
    reason: Reason | None = None
    more_than_chance: bool = False
    held_back_by_extra_blanks: bool = False
    significant_alone: bool = False
    identified: bool = True
    too_small: bool
    withheld: bool = False
    surveyed: bool = False
    rates: tuple[Number, Number] = (None, None)
    recorded: DisparityEstimate = DisparityEstimate()
    estimated: DisparityEstimate = DisparityEstimate()
    bounds: DisparityEstimate = DisparityEstimate()
    weighted: DisparityEstimate | None = None
    excess: DisparityEstimate | None = None
    blanks_only: Range = Range()
    p_value: Number = None
    standard_deviations: Number = None
    shortfall: Number = None
    records_needed: int | None = None
    tipping: TippingPoint | None = None
    title: str = ""
    finding: str = ""
    tests: str = ""
    truth: DisparityEstimate | None = None
    filled_in: DisparityEstimate | None = None

    @property
    def key(self) -> GapKey:
        return GapKey(self.by, self.measure, self.group, self.reference)

    @property
    def affects_verdict(self) -> bool:
        """Whether it counts towards the audit's verdict. A small group's gap counts only if significant."""
        return not self.too_small or self.verdict in FLAGGED_VERDICTS or self.significant_alone

    @property
    def primary_estimate(self) -> DisparityEstimate:
        """The estimate to report alone: `recorded`, or `estimated` where groups are inferred or surveyed."""
        return self.estimated if self.weighted or self.surveyed else self.recorded

    @property
    def merged_ratio(self) -> Range:
        """The primary ratio, in an interval that covers the recorded and the estimated one."""
        if self.withheld and self.rates[0] is not None and self.rates[1]:
            return Range(value=self.rates[0] / self.rates[1])
        if self.surveyed:
            return self.estimated.ratio
        ratios = [
            estimate.ratio for estimate in (self.recorded, self.estimated) if estimate.ratio.low is not None
        ]
        return Range(
            value=self.primary_estimate.ratio.value,
            low=min((ratio.low or 0 for ratio in ratios), default=None),
            high=max((math.inf if ratio.high is None else ratio.high for ratio in ratios), default=None),
        )

    @property
    def worse_group(self) -> str:
        """The group with the less favourable rate, which may be a reference that the user chose."""
        difference = self.primary_estimate.value or (self.rates[0] or 0) - (self.rates[1] or 0)
        is_better_off = difference < 0 if self.measure == "refusal_gap" else difference > 0
        return self.reference if is_better_off else self.group

    @property
    def favours_group(self) -> bool:
        """Whether `group` fared better than the reference."""
        return self.worse_group != self.group


class ErrorRate(BaseModel, frozen=True):
    """One group's rate of one kind of error. The reference's row has no ratio and no test.

    Attributes
    ----------
    rate, ratio, p_value
        On the recorded rows: the rate, its ratio to the reference's, and Fisher's exact two-sided p-value.
    estimated_ratio
        The ratio with the missing groups estimated.
    more_than_chance
        As in `Gap`, after Holm's correction over both kinds of error.
    """

    group: str
    too_small: bool
    withheld: bool
    rate: Number = None
    ratio: Range = Range()
    estimated_ratio: Range = Range()
    p_value: Number = None
    more_than_chance: bool = False


class ErrorRateTable(BaseModel, frozen=True):
    """Every group's rate of one kind of error, against the reference of the selection rates.

    Attributes
    ----------
    measure
        "fn_gap" for refusals among favourable outcomes; "fp_gap" for selections among unfavourable ones.
    name
        Text: "False positive rate" or "False negative rate", where `Audit.positive_decision` is positive.
    description
        Text: the error in the file's own values, which is also its key in `GroupRow.errors`.
    """

    measure: GapMeasure
    name: str = ""
    description: str = ""
    reference: str | None
    groups: list[ErrorRate]


class StratifiedGap(BaseModel, frozen=True):
    """One group against the reference, over all strata of `column`.

    Attributes
    ----------
    odds_ratio, ratio, p_value
        The Mantel–Haenszel odds ratio and rate ratio of the favourable decision, and the p-value of the
        continuity-corrected Cochran–Mantel–Haenszel test. Missing groups are estimated.
    refusal_ratio
        The Mantel–Haenszel rate ratio of the unfavourable decision.
    recorded_odds_ratio, recorded_ratio
        The same ratios on the recorded rows alone.
    differs_p_value
        The p-value of the Breslow–Day test that all strata have the same odds ratio.
    largest_group, largest_differs_p_value
        Unless the user chose the reference: the largest group if it is a third one, and that test against it.
    differs_against, change
        The group against which either test is significant after Bonferroni's correction, and the text on it.
    """

    column: str
    by: str
    group: str
    reference: str
    verdict: Verdict
    reason: Reason | None = None
    odds_ratio: Range = Range()
    ratio: Range = Range()
    refusal_ratio: Range = Range()
    p_value: Number = None
    more_than_chance: bool = False
    recorded_odds_ratio: Range = Range()
    recorded_ratio: Range = Range()
    differs_p_value: Number = None
    largest_group: str | None = None
    largest_differs_p_value: Number = None
    differs_against: str | None = None
    change: str = ""
    title: str = ""
    finding: str = ""


class AdjustedGap(BaseModel, frozen=True):
    """One group against the reference, adjusted for the controls by logistic regression.

    Attributes
    ----------
    odds_ratio, p_value
        The odds ratio of the favourable decision, and its Wald test. Missing groups are estimated.
    raw_odds_ratio, recorded_odds_ratio
        The odds ratio without the controls, and with the controls on the recorded rows alone.
    raw_gap, remaining_gap, accounted
        The gap in selection rates, its adjusted value, and each control's part of the difference.
        `accounted` is empty if the model could not be fitted.
    ratio, refusal_ratio
        The group's selection rate over its rate with the reference's coefficient, and the same for refusals.
    beyond_limit
        Whether it is significant after Bonferroni's correction and beyond a limit, which bars an all-clear.
    """

    by: str
    group: str
    reference: str
    odds_ratio: Range = Range()
    p_value: Number = None
    more_than_chance: bool = False
    raw_odds_ratio: Number = None
    recorded_odds_ratio: Range = Range()
    raw_gap: Number = None
    remaining_gap: Range = Range()
    accounted: dict[str, float] = {}
    reason: Reason | None = "undefined"
    ratio: Range = Range()
    refusal_ratio: Range = Range()
    beyond_limit: bool = False
    title: str = ""
    finding: str = ""


class SubgroupFinding(BaseModel, frozen=True):
    """A result of screening `column` for Simpson's paradox: a gap that pooling hides, or one it creates.

    A hidden gap has the `values` in which it shows. `finding` includes its interval, so `how_sure` is empty.
    """

    column: str
    by: str
    group: str
    reference: str
    shows: Literal["hidden_gap", "gap_disappears"]
    finding: str
    values: tuple[str, ...] = ()
    how_sure: str = ""


class UnclearedPart(BaseModel, frozen=True):
    """A part of the file, defined by `column`, that an all-clear on the grouping `by` would not cover.

    Attributes
    ----------
    reason
        "unrecorded": almost nobody's group is recorded where `column` is one of `values`, in `people` rows.
        "inconclusive": within `column` the gap is wider than the pooled one, and may be beyond the limit.
    """

    column: str
    by: str
    reason: Literal["unrecorded", "inconclusive"]
    values: tuple[str, ...] = ()
    people: int | None = None
    finding: str


class Breakdown(BaseModel, frozen=True):
    """The results for one group column, or for several crossed columns.

    Attributes
    ----------
    is_weighted
        Whether every rate, gap and shortfall uses sampling weights. Counts of rows never do.
    is_surveyed
        Whether the gaps are estimated from a follow-up survey. Counts of rows never include its answers.
    unknown_group, unknown_selected
        The number of rows with no recorded group, and how many of them were selected.
    reference, reference_is_chosen
        The denominator group of the impact ratios, and whether the user named it.
    chosen_reference
        The group that the user named as the gaps' reference. Local Law 144's impact ratios ignore it.
    gaps, refusal_gaps, opportunity_gaps
        Each group against the reference: in selection rate, in refusal rate where refusal is the rarer
        decision, and in true positive rate.
    other_gaps
        Flagged gaps between two other groups, which a small reference group would mask.
    error_rates
        Where outcomes are known for both decisions: the false positive and then the false negative rates.
        They affect no verdict.
    dp_gap, eo_gap
        The highest minus the lowest recorded selection rate, and true positive rate.
    noise_floor
        The expected largest gap in selection rates between the large groups, if their true rates are equal.
    worst_pair
        The large groups with the lowest and the highest selection rate.
    coverage
        Text: how many rows have no recorded group.
    strata, across
        With `by`: a table for each stratum, and each group's comparison over all strata.
    adjusted
        With `control`: each group's regression-adjusted comparison.
    """

    by: str
    is_weighted: bool = False
    is_surveyed: bool = False
    unknown_group: int
    unknown_selected: int | None
    reference: str | None
    reference_is_chosen: bool = False
    chosen_reference: str | None = None
    groups: list[GroupRow]
    gaps: list[Gap]
    refusal_gaps: list[Gap] = []
    opportunity_gaps: list[Gap]
    other_gaps: list[Gap]
    error_rates: list[ErrorRateTable] = []
    dp_gap: Number
    eo_gap: Number
    noise_floor: Number
    worst_pair: tuple[str, str] | None
    coverage: str = ""
    strata: list[Stratum] = []
    across: list[StratifiedGap] = []
    adjusted: list[AdjustedGap] = []

    @property
    def all_gaps(self) -> list[Gap]:
        """The table's gaps on every measure, without those of its strata."""
        return [*self.gaps, *self.refusal_gaps, *self.opportunity_gaps, *self.other_gaps]


class Stratum(Breakdown, frozen=True):
    """The results for the rows in which `column` is `value`."""

    column: str
    value: str
    people: int
    verdict: Verdict
    finding: str = ""


class ProxyFeature(BaseModel, frozen=True):
    """The held-out AUC with which one column predicts membership of `group`, and predicts the decision."""

    column: str
    group: str
    group_auc: float
    decision_auc: Number


class GapSources(BaseModel, frozen=True):
    """The possible sources of a gap.

    Attributes
    ----------
    stand_ins
        The columns that best predict a group.
    same_group_links, same_group_by_chance
        The edge homophily among rows with a recorded group, and its expected value under random mixing.
    withholding
        The share of missing groups among the refused, minus that among the selected.
    """

    stand_ins: list[ProxyFeature]
    same_group_links: Number
    same_group_by_chance: Number
    withholding: Range
    sentences: list[str] = []


class Provenance(BaseModel, frozen=True):
    """What was audited.

    Attributes
    ----------
    subject
        Text: whose decisions they are.
    is_median_cutoff
        Whether the decisions are scores cut at their median, whose rate Local Law 144 calls a scoring rate.
    files
        The SHA-256 of each input file.
    settings
        The options needed to repeat the audit.
    """

    name: str
    description: str
    simulated: bool
    subject: str = ""
    is_median_cutoff: bool = False
    rows: int
    links: int
    with_outcome: int
    features: list[str]
    left_out: dict[str, str]
    empty_groups: list[str]
    files: dict[str, str] = {}
    clues: list[ProxySource] = []
    settings: dict[str, str] = {}


class Finding(BaseModel, frozen=True):
    """A row of the findings table: one group against a reference, among the people in `scope`.

    Attributes
    ----------
    scope, column, value
        "overall": everyone. "qualified": those with a favourable outcome. "stratum": those whose `column` is
        `value`. "strata": within each value of `column`. "controls": adjusted by regression.
    people, rates
        The size and the selection rate of the group, and of the reference.
    impact_ratio, refusal_ratio
        The ratios of selection and of refusal rates. An interval covers the recorded and the estimated one.
    measure, limit
        The measure that gives `verdict`, and its limit.
    verdict
        None for a regression or a screened column, which is only tested for significance.
    affects_verdict
        Whether the row counts towards the audit's verdict.
    error_ratios
        The comparison of each error rate, by its name.
    scope_label, note, text
        Text: `scope`; the qualifications of `verdict`; and the whole row as sentences.
    """

    by: str
    group: str
    reference: str
    label: str
    reference_label: str
    scope: Literal["overall", "qualified", "stratum", "strata", "controls"] = "overall"
    column: str | None = None
    value: str | None = None
    people: tuple[int, int] | None = None
    rates: tuple[Number, Number] = (None, None)
    impact_ratio: Range
    refusal_ratio: Range
    shortfall: Number = None
    measure: GapMeasure
    limit: float
    verdict: Verdict | None
    reason: Reason | None
    more_than_chance: bool
    affects_verdict: bool
    withheld: bool = False
    error_ratios: dict[str, ErrorRate] = {}
    scope_label: str = ""
    note: str = ""
    text: str = ""

    @property
    def ratio(self) -> Range:
        """The ratio on `measure`, of the group that fared worse to the other."""
        ratio = self.refusal_ratio if self.measure == "refusal_gap" else self.impact_ratio
        return ratio.to_reciprocal() if self.favours_group else ratio

    @property
    def exceeds_limit(self) -> bool:
        """Whether the point estimate of `ratio` is beyond `limit` or, if it has none, is significant."""
        if self.ratio.value is None:
            return self.more_than_chance
        return (
            self.ratio.value > self.limit if self.measure == "refusal_gap" else self.ratio.value < self.limit
        )

    @property
    def favours_group(self) -> bool:
        """Whether `group` fared better than the reference."""
        if self.rates[0] is None or self.rates[1] is None:
            return (self.impact_ratio.value or self.impact_ratio.low or 0) > 1
        return self.rates[0] > self.rates[1]

    @property
    def worse_group(self) -> str:
        return self.reference if self.favours_group else self.group

    @property
    def pair(self) -> tuple[str, frozenset[str]]:
        """The group column and the two groups, in either order."""
        return self.by, frozenset((self.group, self.reference))


class NextStep(BaseModel, frozen=True):
    """The action that follows from a verdict, with a button's label and a sentence.

    `action` is "answer_question", "check_decision", "compare_within" (which has a `column`), "record_groups",
    "add_controls", "review_controls", "find_alternative", "add_records" or "file_report". A trained model
    can also have "compare_models", "hide_fewer_groups" or "test_model".
    """

    action: str = ""
    label: str = ""
    text: str = ""
    column: str | None = None


class ExecutiveSummary(BaseModel, frozen=True):
    """An audit's findings as sentences, under five headings."""

    examined: list[str] = []
    found: list[str] = []
    how_sure: list[str] = []
    could_change: list[str] = []
    next_steps: list[str] = []


class AssumptionNote(BaseModel, frozen=True):
    """An assumption made in reading `column`, or the whole file. `kind` is a stable identifier."""

    kind: str
    column: str | None
    text: str


class Answer(BaseModel, frozen=True):
    """One reading of a file, and its verdict on the counts of recorded groups.

    `result` gives the verdict with its rates, and `flags` the command-line options that state `reading`.
    They are not suppressed, so they are only for whoever holds the file, and are never serialized.
    """

    description: str
    verdict: Verdict
    result: str = Field(default="", exclude=True)
    flags: str = Field(default="", exclude=True)
    reading: Reading | None = Field(default=None, exclude=True)


class Question(AssumptionNote, frozen=True):
    """An assumption that changes the verdict or the worst-off group. The first answer is the assumed one."""

    answers: list[Answer]


class QuestionError(InputError):
    """The result depends on how the file is read. An option must answer each of `questions`."""

    def __init__(self, message: str, questions: Sequence[Question] = ()) -> None:
        super().__init__(message)
        self.questions = list(questions)


class SurveySummary(BaseModel, frozen=True):
    """A follow-up survey, and the audit's result without it.

    Attributes
    ----------
    population_size, asked, answered
        The number of people with no recorded group who could be drawn, who were, and who gave a group.
    response_rates
        The share who answered among the refused and among the selected. None if a count is small.
    previous_verdict, previous_summary
        As in `Audit`.
    previous_ratio, ratio
        The first row's ratio before the survey, over every scenario that its verdict had to pass; and after.
    sentences
        Text: who was asked, how many answered, and what the verdict still assumes.
    """

    waves: list[WaveCounts]
    population_size: int
    asked: int
    answered: int
    response_rates: tuple[Number, Number] | None
    previous_verdict: Verdict
    previous_summary: str
    previous_ratio: Range
    ratio: Range
    sentences: list[str] = []


class Audit(Breakdown, frozen=True):
    """The result of an audit. The fields from `Breakdown` are for all the group columns crossed.

    Attributes
    ----------
    people, selected
        The number of audited rows, and of those selected. The second is None if it would disclose
        suppressed counts.
    positive_decision
        The decision that the names in `error_rates` call positive: the unfavourable one for a risk score,
        where lower is favourable. The fields of `GroupRow` always take the favourable one.
    standard, standard_notes
        With "nyc-144", each breakdown's `groups` is one of that law's tables, and the notes accompany them.
    headline, summary
        Text: who is worst off, by how much, and how certain that is. `summary` prefixes the verdict, and has
        at most 40 words.
    rows, detail_rows
        The findings table, ordered by harm; and the remaining rows of strata and of crossed groups.
    findings
        Text: the verdict and the sentences of each of `rows`.
    by_column
        With several group columns, the results for each alone.
    strata_are_periods
        Whether the strata are dates or periods, in time order.
    looks
        The findings of the screening for Simpson's paradox.
    uncleared
        The parts of the file that withhold an all-clear without showing a gap.
    clusters
        With no recorded group and no proxy, the results for inferred clusters. They affect no verdict.
    truth
        With `reveal`, the results from before groups were masked.
    survey
        The follow-up survey whose answers were used.
    assumptions, questions
        The assumptions of the reading on which the result does not depend, and those on which it does. Only
        the audit of a study has `questions`: that of a file raises `QuestionError`.
    """

    people: int
    selected: int | None
    limit: float
    refusal_limit: float = 1.5
    positive_decision: Literal["favourable", "unfavourable"] = "favourable"
    standard: str | None = None
    standard_notes: list[str] = []
    verdict: Verdict
    headline: str = ""
    summary: str = ""
    next_step: NextStep = NextStep()
    rows: list[Finding] = []
    detail_rows: list[Finding] = []
    brief: ExecutiveSummary = ExecutiveSummary()
    findings: list[str]
    by_column: list[Breakdown]
    controls: list[str] = []
    strata_are_periods: bool = False
    looks: list[SubgroupFinding] = []
    uncleared: list[UnclearedPart] = []
    clusters: Breakdown | None
    truth: Breakdown | None
    sources: GapSources
    data: Provenance
    warnings: list[DataWarning]
    assumptions: list[AssumptionNote] = []
    questions: list[Question] = []
    survey: SurveySummary | None = None

    def __repr__(self) -> str:
        return f"Audit(verdict={self.verdict!r}, summary={self.summary!r})"

    def __str__(self) -> str:
        return "\n".join([self.summary, *(f"- {finding}" for finding in self.findings)])

    @property
    def breakdowns(self) -> list[Breakdown]:
        return [self, *self.by_column]

    @property
    def flagged(self) -> bool:
        """Whether the verdict is "beyond" or "likely_beyond", on which `--fail-on-gap` fails."""
        return self.verdict in FLAGGED_VERDICTS


def rank_gap(gap: Gap) -> tuple[bool, int, int, int, float]:
    """Return a sort key that orders gaps by verdict, then by measure, then by the ratio's distance from 1.

    Among "cannot_tell", the gaps that are significant and measured beyond the limit come first. A flagged
    gap in a group's favour follows every gap against a group that is flagged or measured beyond the limit.
    """
    is_suspect = gap.verdict == "cannot_tell" and (gap.held_back_by_extra_blanks or gap.significant_alone)
    ratio, is_flagged = gap.primary_estimate.ratio.value, gap.verdict in FLAGGED_VERDICTS
    if gap.withheld and gap.rates[0] is not None and gap.rates[1]:
        ratio = gap.rates[0] / gap.rates[1]
    parity = float(gap.withheld or not is_flagged) if ratio is None else min(ratio, 1 / max(ratio, 1))
    is_adverse = not gap.favours_group and parity < min(gap.limit, 1 / gap.limit)
    return (
        not gap.affects_verdict,
        (2 if gap.favours_group else 0) if is_flagged else 1 if is_adverse else 3,
        2 * VERDICTS_BY_SEVERITY.index(gap.verdict) - is_suspect,
        _MEASURE_ORDER.index(gap.measure),
        parity,
    )


def sort_gaps_by_severity(breakdowns: Iterable[Breakdown]) -> list[Gap]:
    """Return every gap of `breakdowns`, most severe first."""
    return sorted((*breakdown.all_gaps for breakdown in breakdowns), key=rank_gap)


def get_worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the most severe of `verdicts`, or "cannot_tell" if there are none."""
    return min(verdicts, key=VERDICTS_BY_SEVERITY.index, default="cannot_tell")

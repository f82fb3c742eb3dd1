"""The audited rows under one grouping, and the estimators that turn them into `GroupStatistics`."""

from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import zip_longest

import numpy as np

from faircore.audit.group_statistics import GroupStatistics, RepeatedMeasures
from faircore.audit.inputs import AuditInput
from faircore.data.graph import Grouping
from faircore.stats.aipw import AipwEstimate, AipwEstimator
from faircore.stats.classification import is_nearly_constant
from faircore.stats.contingency import (
    MIN_GROUP_SIZE,
    UNKNOWN,
    BaseMeasure,
    ContingencyTable,
    divide_or_nan,
    get_measure_rows,
    group_indices_by_code,
)
from faircore.stats.membership_model import MembershipModel
from faircore.stats.missing_patterns import MissingPattern, build_missing_patterns
from faircore.stats.proxies import GroupProxies, build_proxy_inputs, find_identified_groups
from faircore.stats.proxy_likelihood import (
    estimate_by_likelihood,
    estimate_by_weighting,
    shrink_towards_proxies,
)
from faircore.stats.suppression import MIN_CELL_SIZE
from faircore.stats.two_phase import TwoPhaseEstimator, calibrate_membership


@dataclass(frozen=True, eq=False)
class GroupedSample:
    """The audited rows under one grouping. Every array is aligned with `audit_input.row_indices`.

    Attributes
    ----------
    get_membership_model
        Returns the model that all groupings share. It is called only if some group is missing.
    answer_codes : (node_count,) or None
        The answers of a follow-up survey under `grouping`, for all rows.
    is_main
        Whether `grouping` is the graph's own, to which proxies and true groups refer.
    """

    audit_input: AuditInput
    grouping: Grouping
    get_membership_model: Callable[[], MembershipModel]
    answer_codes: np.ndarray | None = None
    is_main: bool = True

    @cached_property
    def decisions(self) -> np.ndarray:
        return self.audit_input.decisions[self.audit_input.row_indices].astype(bool)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.audit_input.graph.labels[self.audit_input.row_indices]

    @cached_property
    def groups(self) -> np.ndarray:
        return self.grouping.codes[self.audit_input.row_indices]

    @cached_property
    def answers(self) -> np.ndarray | None:
        """The survey's answers, or None if there are none among these rows."""
        answers = None if self.answer_codes is None else self.answer_codes[self.audit_input.row_indices]
        return answers if answers is not None and np.any(answers != UNKNOWN) else None

    @cached_property
    def known_codes(self) -> np.ndarray:
        """The group of all rows, by record or by answer, (node_count,)."""
        codes = self.grouping.codes
        return codes if self.answer_codes is None else np.maximum(codes, self.answer_codes)

    @cached_property
    def person_codes(self) -> np.ndarray | None:
        codes = self.audit_input.person_codes
        return None if codes is None else codes[self.audit_input.row_indices]

    @cached_property
    def sample_weights(self) -> np.ndarray | None:
        """The sampling weights, scaled to a mean of 1, or None if there are none."""
        if (weights := self.audit_input.sample_weights) is None:
            return None
        weights = weights[self.audit_input.row_indices]
        return weights / weights.mean()

    def count_effective_rows(self, cell_codes: np.ndarray, cell_count: int) -> np.ndarray:
        """Return (cell_count, 2) counts by [cell, decision]: rows, or weights scaled to Kish's size."""
        weights = self.sample_weights
        counts = np.bincount(cell_codes * 2 + self.decisions, weights, 2 * cell_count).reshape(-1, 2)
        if weights is None:
            return counts
        scales = divide_or_nan(counts.sum(axis=1), np.bincount(cell_codes, weights**2, cell_count))
        return counts * np.nan_to_num(scales)[:, None]

    @cached_property
    def proxies(self) -> GroupProxies | None:
        """The graph's proxies, if too few groups are recorded to estimate rates without them."""
        proxies = self.audit_input.graph.proxies
        if proxies is None or not self.is_main or self.answers is not None:
            return None
        sizes = np.bincount(self.groups[self.groups != UNKNOWN])
        needs_proxies = np.sum(sizes >= MIN_GROUP_SIZE) < 2 and sizes.sum() < len(self.groups) / 2
        return proxies.take_rows(self.audit_input.row_indices) if needs_proxies else None

    @cached_property
    def missing_patterns(self) -> list[MissingPattern]:
        """For a crossed grouping, the rows with a missing group, by which of its factors are recorded."""
        grouping = self.grouping
        if not (self.is_main and grouping.factors):
            return []
        factor_codes = np.column_stack([factor.codes for factor in grouping.factors])
        return build_missing_patterns(
            grouping.codes, len(grouping.names), factor_codes, self.audit_input.row_indices
        )

    @cached_property
    def aipw_estimator(self) -> AipwEstimator | TwoPhaseEstimator | None:
        """None if no group is missing, none is known, or `proxies` replace the recorded groups."""
        if self.answers is not None and (survey := self.audit_input.graph.survey):
            return TwoPhaseEstimator(
                self.decisions,
                self.labels,
                self.groups,
                self.answers,
                survey.inclusion_probabilities[self.audit_input.row_indices],
                self._calibrate_membership(self.answers),
                self.person_codes,
                self.sample_weights,
            )
        recorded_count = np.count_nonzero(self.groups != UNKNOWN)
        if self.proxies or recorded_count in (0, len(self.groups)):
            return None
        return AipwEstimator(
            self.decisions,
            self.labels,
            self.groups,
            self.membership,
            self.audit_input.graph.features.take(self.audit_input.row_indices, axis=0),
            self.missing_patterns,
            self.person_codes,
            external_share=1 - recorded_count / np.count_nonzero(self.grouping.codes != UNKNOWN),
            sample_weights=self.sample_weights,
        )

    @cached_property
    def membership(self) -> np.ndarray:
        """(n, K) group probabilities, conditional on the features, the decision and the outcome."""
        audit_input, graph = self.audit_input, self.audit_input.graph
        decisions, scores, row_indices = audit_input.decisions, audit_input.scores, audit_input.row_indices
        is_favourable = graph.labels == 1
        columns = [decisions, is_favourable, decisions & is_favourable, graph.labels == UNKNOWN]
        if scores is not None:
            centred = scores - np.mean(scores[row_indices])
            columns.append(np.nan_to_num(centred / (np.std(centred[row_indices]) or 1)))
        if (weights := audit_input.sample_weights) is not None:
            columns.append(np.log1p(weights / weights.mean()))
        if graph.proxies:
            columns.append(build_proxy_inputs(graph.proxies))
        return self.get_membership_model().fit_predict(
            self.known_codes,
            len(self.grouping.names),
            extra=np.column_stack(columns).astype(np.float32),
            rows=row_indices,
        )

    def infer_probabilities(self) -> np.ndarray:
        """Return (n, K) group probabilities that agree with each row's recorded factors."""
        if self.proxies:
            return self.proxies.probabilities
        if self.answers is not None and self.aipw_estimator:
            return self.aipw_estimator.membership
        probabilities = self.membership.copy()
        for pattern in self.missing_patterns:
            probabilities[pattern.mask] = pattern.condition_membership(
                self.membership, np.flatnonzero(pattern.mask)
            )
        return probabilities

    def compute_pooled(self) -> GroupStatistics:
        """Return the statistics of all audited rows."""
        true_groups = self.audit_input.true_groups if self.is_main else None
        statistics = self._tabulate_rows(get_measure_rows(self.labels))
        statistics = replace(
            statistics,
            estimates=self._estimate_missing(),
            uncovered_groups=self._find_uncovered_groups(true_groups),
            is_constant=self._is_constant(statistics.overall_rate.value),
        )
        if true_groups is None:
            return statistics
        true_groups, imputed_counts = true_groups[self.audit_input.row_indices], None
        if self.aipw_estimator or self.proxies:
            is_masked = (self.groups == UNKNOWN) & (true_groups != UNKNOWN)
            imputed_groups = np.where(is_masked, self.infer_probabilities().argmax(axis=1), self.groups)
            imputed_counts = self._count_rows(imputed_groups)
        return replace(statistics, true_counts=self._count_rows(true_groups), imputed_counts=imputed_counts)

    def compute_stratified(self, stratum_codes: np.ndarray, pooled: GroupStatistics) -> list[GroupStatistics]:
        """Return the selection rate statistics of each stratum."""
        stratum_rows, excess = group_indices_by_code(stratum_codes), pooled.excess["dp_gap"]
        estimator = self.aipw_estimator
        estimates = estimator.estimate_strata(stratum_codes) if estimator else [None] * len(stratum_rows)
        return [
            replace(
                self._tabulate_rows({"dp_gap": rows}),
                estimates={"dp_gap": estimate} if estimate else {},
                pooled_excess=excess if excess and excess.is_significant else None,
                is_constant=pooled.is_constant,
            )
            for rows, estimate in zip(stratum_rows, estimates, strict=True)
        ]

    def _calibrate_membership(self, answers: np.ndarray) -> np.ndarray:
        """Return (n, K) probabilities that fit `answers`, and agree with each row's recorded factors."""
        graph, rows, predictions = self.audit_input.graph, self.audit_input.row_indices, [self.membership]
        if graph.proxies and self.is_main:
            predictions.append(graph.proxies.probabilities[rows])
        is_allowed = np.ones(self.membership.shape, bool)
        if self.is_main:
            for factor, mask in zip(self.grouping.factors, self.grouping.get_level_masks(), strict=True):
                is_allowed &= np.vstack([mask.T, np.ones(len(mask), bool)])[factor.codes[rows]]
        return calibrate_membership(predictions, is_allowed, self.decisions, answers)

    def _find_uncovered_groups(self, true_groups: np.ndarray | None) -> tuple[int, ...]:
        if self.proxies:
            return ()
        codes = self.known_codes if true_groups is None else true_groups
        total_sizes, audited_sizes = (
            replace(self.grouping, codes=subset).counts
            for subset in (codes, self.known_codes[self.audit_input.row_indices])
        )
        is_undersampled = (total_sizes >= MIN_GROUP_SIZE) & (audited_sizes < MIN_GROUP_SIZE)
        is_absent = (total_sizes >= MIN_CELL_SIZE) & (audited_sizes == 0)
        return tuple(np.flatnonzero(is_undersampled | is_absent).tolist())

    def _is_constant(self, selection_rate: float) -> bool:
        if self.audit_input.column is not None:
            # Real decisions may be very imbalanced, whereas a model can close a gap by becoming constant.
            return selection_rate in (0, 1)
        labels = self.labels[self.labels != UNKNOWN]
        return bool(is_nearly_constant(selection_rate, labels.mean() if len(labels) else None))

    def _estimate_missing(self) -> dict[BaseMeasure, AipwEstimate]:
        if not self.aipw_estimator:
            return {}
        estimates, graph = self.aipw_estimator.estimate_measures(), self.audit_input.graph
        if (
            isinstance(self.aipw_estimator, AipwEstimator)
            and graph.proxies
            and "dp_gap" in estimates
            and not graph.group_factors
        ):
            proxies = graph.proxies.take_rows(self.audit_input.row_indices)
            estimates["dp_gap"] = shrink_towards_proxies(
                estimates["dp_gap"],
                estimate_by_likelihood(self.decisions, proxies, self.person_codes),
                1 - self.aipw_estimator.external_share,
            )
        return estimates

    def _count_rows(
        self,
        groups: np.ndarray,
        rows: np.ndarray | slice = slice(None),
        sample_weights: np.ndarray | None = None,
    ) -> ContingencyTable:
        return ContingencyTable.from_decisions(
            self.decisions[rows],
            self.labels[rows],
            groups=groups[rows],
            group_count=len(self.grouping.names),
            sample_weights=sample_weights,
        )

    def _tabulate_rows(self, measure_rows: dict[BaseMeasure, np.ndarray]) -> GroupStatistics:
        """Return the statistics of the rows that each measure counts, without AIPW estimates."""
        grouping, counts = self.grouping, self._count_rows(self.groups, measure_rows["dp_gap"])
        statistics = GroupStatistics(grouping.column, grouping.names, counts, grouping.factors)
        if (weights := self.sample_weights) is not None:
            rows = measure_rows["dp_gap"]
            statistics = replace(
                statistics, weighted_counts=self._count_rows(self.groups, rows, weights[rows])
            )
        for measure, rows in measure_rows.items():
            if not len(rows):
                continue
            person_codes = None
            if self.person_codes is not None:
                person_codes = np.unique(self.person_codes[rows], return_inverse=True)[1]
            if person_codes is not None or weights is not None:
                statistics.repeats[measure] = RepeatedMeasures.from_decisions(
                    self.decisions[rows],
                    self.groups[rows],
                    np.arange(len(rows)) if person_codes is None else person_codes,
                    len(grouping.names),
                    None if weights is None else weights[rows],
                )
            if self.proxies:
                decisions, proxies = self.decisions[rows], self.proxies.take_rows(rows)
                statistics.proxy_estimates[measure] = (
                    estimate_by_weighting(decisions, proxies, person_codes),
                    replace(
                        estimate_by_likelihood(decisions, proxies, person_codes),
                        is_identified=find_identified_groups(proxies),
                    ),
                )
        return statistics


def build_grouped_samples(
    audit_input: AuditInput, membership_model: MembershipModel | None = None
) -> list[GroupedSample]:
    """Return a sample for the graph's grouping and then, if it is crossed, one for each of its factors."""
    graph = audit_input.graph
    get_model = cache(
        lambda: membership_model or MembershipModel(graph.features, graph.edges, order=audit_input.row_order)
    )
    answers = (graph.survey.groups, *graph.survey.factor_codes) if graph.survey else ()
    return [
        GroupedSample(audit_input, grouping, get_model, answer_codes, is_main=index == 0)
        for index, (grouping, answer_codes) in enumerate(
            zip_longest((graph.grouping, *graph.group_factors), answers)
        )
    ]

"""The contingency table and estimates of one grouping: all that a pooled verdict needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from faircore.data.graph import Grouping
from faircore.stats.aipw import AipwEstimate
from faircore.stats.contingency import (
    MIN_GROUP_SIZE,
    OUTCOME_SLICES,
    UNKNOWN,
    BaseMeasure,
    ContingencyTable,
    Rate,
    divide_or_nan,
)
from faircore.stats.intervals import Interval, compute_wilson_interval
from faircore.stats.proxy_likelihood import ProxyEstimate
from faircore.stats.sensitivity import ExcessMissing, find_excess_missing
from faircore.stats.suppression import is_small_cell, round_rate
from faircore.stats.two_phase import TwoPhaseEstimate

# Attribute names, and their keys in stored format 2.
_AIPW_KEYS = frozendict(
    recorded="recorded", imputed="filled", covariance="covariance", max_counts="room", plausible_counts="most"
)
_TWO_PHASE_KEYS = _AIPW_KEYS | frozendict(sizes="sizes", tilts="tilts")
_PROXY_KEYS = frozendict(sizes="people", rates="rates", covariance="covariance", is_identified="identified")
_REPEAT_KEYS = frozendict(person_counts="persons", design_effects="design")


@dataclass(frozen=True, eq=False)
class RepeatedMeasures:
    """The sampling design: the clustering of rows within people, and their sampling weights.

    Attributes
    ----------
    person_counts : (K + 1,)
        The number of distinct people in each group, with the unknown group last.
    design_effects : (K + 1,)
        Each group's row count, or sum of weights, divided by its effective sample size.
    kish_effects : (K + 1,) or None
        The part of `design_effects` that is due to the weights alone, Σw² / Σw. None without weights.
    """

    person_counts: np.ndarray
    design_effects: np.ndarray
    kish_effects: np.ndarray | None = None

    @classmethod
    def from_decisions(
        cls,
        decisions: np.ndarray,
        groups: np.ndarray,
        person_codes: np.ndarray,
        group_count: int,
        sample_weights: np.ndarray | None = None,
    ) -> RepeatedMeasures:
        """Estimate design effects as the cluster-robust variance over the binomial variance.

        The effective sample size never exceeds Kish's, (Σw)² / Σw², which without weights is the row count.
        """
        weights = np.ones(len(groups)) if sample_weights is None else sample_weights
        bin_count = group_count + 1
        keys, clusters = np.unique(person_codes * bin_count + groups % bin_count, return_inverse=True)
        cluster_groups = keys % bin_count
        sizes, selected = np.bincount(clusters, weights), np.bincount(clusters, weights * decisions)

        def sum_by_group(values: np.ndarray | None) -> np.ndarray:
            return np.bincount(cluster_groups, values, bin_count)

        rates = np.nan_to_num(divide_or_nan(sum_by_group(selected), sum_by_group(sizes)))
        max_effects = divide_or_nan(sum_by_group(sizes**2), sum_by_group(sizes))
        # One unit of variance at the maximum design effect is added, so that a rate of 0 or 1 is not exact.
        robust_variances = sum_by_group((selected - sizes * rates[cluster_groups]) ** 2) + max_effects
        design_effects = robust_variances / (sum_by_group(sizes) * rates * (1 - rates) + 1)
        squared_sums = sum_by_group(np.bincount(clusters, weights**2))
        kish_effects = np.nan_to_num(divide_or_nan(squared_sums, sum_by_group(sizes)), nan=1)
        return cls(
            sum_by_group(None),
            np.fmax(design_effects, kish_effects),
            None if sample_weights is None else kish_effects,
        )

    @property
    def cluster_effects(self) -> np.ndarray:
        """The part of `design_effects` that `kish_effects` does not account for."""
        return self.design_effects if self.kish_effects is None else self.design_effects / self.kish_effects

    def adapt_to_stratum(self, stratum: RepeatedMeasures) -> RepeatedMeasures:
        """Combine this clustering, since a person may be in several strata, with the weights of `stratum`."""
        if stratum.kish_effects is None:
            return self
        return replace(stratum, design_effects=self.cluster_effects * stratum.kish_effects)


@dataclass(frozen=True, eq=False)
class GroupStatistics:
    """The counts and estimates of one grouping. A group is an index into `names`.

    Attributes
    ----------
    column, names, factors
        As in `Grouping`.
    estimates
        AIPW estimates, which allocate the rows with a missing group: two-phase ones after a survey.
    proxy_estimates
        The weighting and the likelihood estimate, where almost no group is recorded but proxies exist.
    repeats
        Design effects, where some people have several rows or the rows have sampling weights.
    weighted_counts
        Sums of sampling weights, scaled to a mean of 1 over all audited rows. `counts` still counts rows.
    pooled_excess
        For a stratum, which may be too small to detect it, the excess missingness among all rows.
    uncovered_groups
        Groups that the data holds, but that have too few rows among those audited.
    is_constant
        Whether the decisions are so nearly constant that a small gap is uninformative.
    true_counts, imputed_counts
        Where groups were masked: the counts before masking, and with the most probable groups imputed.
    suppressed, outcomes_suppressed
        The groups whose decision metrics, and whose outcome metrics, must not be reported.
    count_changes
        For each row whose recorded count is suppressed, the lowest and the highest change in that count among
        the data sets that give the same report.
    suppressed_in_strata
        The groups that are suppressed in any stratum of this pooled table.
    has_perturbed_missing
        Whether those data sets differ in a row with a missing group, so that no part of their count is shown.
    """

    column: str
    names: tuple[str, ...]
    counts: ContingencyTable
    factors: tuple[Grouping, ...] = ()
    estimates: dict[BaseMeasure, AipwEstimate] = field(default_factory=dict)
    proxy_estimates: dict[BaseMeasure, tuple[ProxyEstimate, ProxyEstimate]] = field(default_factory=dict)
    repeats: dict[BaseMeasure, RepeatedMeasures] = field(default_factory=dict)
    weighted_counts: ContingencyTable | None = None
    pooled_excess: ExcessMissing | None = None
    uncovered_groups: tuple[int, ...] = ()
    is_constant: bool = False
    true_counts: ContingencyTable | None = None
    imputed_counts: ContingencyTable | None = None
    suppressed: frozenset[int] = frozenset()
    outcomes_suppressed: frozenset[int] = frozenset()
    count_changes: Mapping[int, tuple[float, float]] = frozendict()
    suppressed_in_strata: frozenset[int] = frozenset()
    has_perturbed_missing: bool = False

    def to_json(self) -> dict[str, Any]:
        """Serialize the fields that `compute_verdict` reads, under the keys of stored format 2."""
        return {
            "by": self.column,
            "names": list(self.names),
            "counts": self.counts.cells.tolist(),
            "estimates": {
                measure: _dump_arrays(estimate, _TWO_PHASE_KEYS)
                for measure, estimate in self.estimates.items()
            },
            "inferred": {
                measure: [_dump_arrays(estimate, _PROXY_KEYS) for estimate in estimates]
                for measure, estimates in self.proxy_estimates.items()
            },
            "repeats": {
                measure: _dump_arrays(repeats, _REPEAT_KEYS) for measure, repeats in self.repeats.items()
            },
            "out_of_view": list(self.uncovered_groups),
            "constant": self.is_constant,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> GroupStatistics:
        """Deserialize the result of `to_json`."""

        def load_proxy_estimate(arrays: dict[str, list]) -> ProxyEstimate:
            return ProxyEstimate(**_load_arrays(arrays, _PROXY_KEYS), weights=np.empty(0))

        return cls(
            stored["by"],
            tuple(stored["names"]),
            ContingencyTable(np.array(stored["counts"])),
            estimates={
                measure: (TwoPhaseEstimate if "tilts" in arrays else AipwEstimate)(
                    **_load_arrays(arrays, _TWO_PHASE_KEYS)
                )
                for measure, arrays in stored["estimates"].items()
            },
            proxy_estimates={
                measure: (load_proxy_estimate(weighting), load_proxy_estimate(likelihood))
                for measure, (weighting, likelihood) in stored["inferred"].items()
            },
            repeats={
                measure: RepeatedMeasures(**_load_arrays(arrays, _REPEAT_KEYS))
                for measure, arrays in stored["repeats"].items()
            },
            uncovered_groups=tuple(stored["out_of_view"]),
            is_constant=stored["constant"],
        )

    @cached_property
    def grouping(self) -> Grouping:
        """The grouping's names and factors, without its rows."""
        return Grouping(self.column, np.empty(0, np.int16), self.names, self.factors)

    @cached_property
    def survey_estimates(self) -> dict[BaseMeasure, TwoPhaseEstimate]:
        """The `estimates` that come from a follow-up survey. They replace the recorded rates."""
        return {
            measure: estimate
            for measure, estimate in self.estimates.items()
            if isinstance(estimate, TwoPhaseEstimate)
        }

    @property
    def is_inferred(self) -> bool:
        """Whether `get_rates` gives estimates, from proxies or from a survey, and not recorded counts."""
        return bool(self.proxy_estimates or self.survey_estimates)

    @property
    def rate_counts(self) -> ContingencyTable:
        """The table from which every rate is computed: `weighted_counts` if there are weights."""
        return self.weighted_counts or self.counts

    @property
    def effective_counts(self) -> ContingencyTable:
        """`rate_counts`, with each group scaled to its effective sample size."""
        effects = self.repeats["dp_gap"].design_effects[:, None, None] if self.repeats else 1
        return ContingencyTable(self.rate_counts.cells / effects)

    @cached_property
    def recorded_rates(self) -> dict[BaseMeasure, list[Rate]]:
        """Each group's recorded counts, or sums of weights, with the unknown group last."""
        return {measure: self.rate_counts.get_rates(measure) for measure in OUTCOME_SLICES}

    @cached_property
    def overall_rate(self) -> Rate:
        """The selection rate of all rows. Its total is the row count, also with sampling weights."""
        counts, row_count = self.rate_counts, int(self.counts.group_sizes.sum())
        if self.weighted_counts:
            return Rate(row_count * float(counts.selected_counts.sum() / counts.group_sizes.sum()), row_count)
        return Rate(int(counts.selected_counts.sum()), row_count)

    @property
    def person_count(self) -> int:
        """The number of distinct people."""
        return int(self.repeats["dp_gap"].person_counts.sum() if self.repeats else self.overall_rate.total)

    @cached_property
    def present_groups(self) -> list[int]:
        """The groups that are not empty. An inferred size counts if it rounds to 1 or more."""
        return [group for group, size in enumerate(self.get_sizes("dp_gap")) if size >= 0.5]

    @cached_property
    def excess(self) -> dict[BaseMeasure, ExcessMissing | None]:
        """For each measure, how much more often the group is missing for one decision than the other."""
        excess = {
            measure: find_excess_missing(
                Rate(*np.sum(rates[:-1], axis=0)), rates[UNKNOWN], self.get_design_effect(measure, UNKNOWN)
            )
            for measure, rates in self.recorded_rates.items()
            if measure in self.estimates and not self.survey_estimates
        }
        return excess | {"dp_gap": self.pooled_excess or excess.get("dp_gap")}

    def get_rates(self, measure: BaseMeasure) -> list[Rate]:
        """Return each group's counts: estimated if `is_inferred`, and recorded otherwise."""
        proxy_estimates = self.proxy_estimates.get(measure)
        if estimate := proxy_estimates[1] if proxy_estimates else self.survey_estimates.get(measure):
            return list(map(estimate.get_rate, range(len(self.names))))
        return self.recorded_rates[measure][:-1]

    def get_sizes(self, measure: BaseMeasure) -> list[float]:
        """Return the number of distinct people behind each group's rate."""
        if measure in self.survey_estimates:
            return self.survey_estimates[measure].sizes.tolist()
        if measure in self.repeats and measure not in self.proxy_estimates:
            return self.repeats[measure].person_counts[:-1].tolist()
        return [rate.total for rate in self.get_rates(measure)]

    def get_large_groups(self, measure: BaseMeasure) -> list[int]:
        """Return the groups with at least `MIN_GROUP_SIZE` people, which a firm verdict requires."""
        return [group for group, size in enumerate(self.get_sizes(measure)) if size >= MIN_GROUP_SIZE]

    def get_design_effect(self, measure: BaseMeasure, group: int) -> float:
        return float(self.repeats[measure].design_effects[group]) if measure in self.repeats else 1

    def is_identified(self, measure: BaseMeasure, group: int) -> bool:
        """Return False for an inferred group whose presence the names do not show."""
        mask = self.proxy_estimates[measure][1].is_identified if measure in self.proxy_estimates else None
        return mask is None or bool(mask[group])

    def compute_rate_interval(self, measure: BaseMeasure, group: int) -> Interval:
        """Return the 95% interval of a group's rate in `get_rates`."""
        if measure in self.proxy_estimates:
            return self.proxy_estimates[measure][1].compute_rate_interval(group)
        design_effect = self.get_design_effect(measure, group)
        if estimate := self.survey_estimates.get(measure):
            return compute_wilson_interval(estimate.compute_effective_rate(group, design_effect))
        scale = 1 / design_effect if self.weighted_counts else 1
        return compute_wilson_interval(self.recorded_rates[measure][group].scale(scale))

    def compute_lower_bound(self, measure: BaseMeasure, group: int) -> float:
        return self.compute_rate_interval(measure, group).low

    def compute_rounded_rate(self, group: int) -> tuple[float, float, float] | None:
        """Return the result of `round_rate` for a large group whose recorded count is suppressed."""
        if group not in self.count_changes or self.is_inferred or self.weighted_counts:
            return None
        rate = self.recorded_rates["dp_gap"][group]
        low, high = self.count_changes[group]
        is_large = group in self.get_large_groups("dp_gap")
        return round_rate(rate.selected + low, rate.selected + high, rate.total) if is_large else None

    def compute_ranking_rate(self, measure: BaseMeasure, group: int) -> float:
        """Return a rate by which groups can be ordered without disclosing a suppressed decision."""
        rate = self.get_rates(measure)[group]
        if measure != "dp_gap" or self.is_inferred or group not in self.count_changes:
            return rate.value
        return (rate.selected + self.count_changes[group][0]) / rate.total

    def has_few_missing(self, measure: BaseMeasure = "dp_gap") -> bool:
        """Return whether so few people have a missing group that their decisions must not be disclosed."""
        if measure in self.repeats:
            return bool(is_small_cell(self.repeats[measure].person_counts[UNKNOWN]))
        return bool(is_small_cell(self.recorded_rates[measure][UNKNOWN].total))

    def is_suppressed(self, measure: BaseMeasure, *groups: int) -> bool:
        """Return whether `measure` is suppressed for any of `groups`."""
        return not (self.suppressed if measure == "dp_gap" else self.outcomes_suppressed).isdisjoint(groups)


def _dump_arrays(record: object, keys: Mapping[str, str]) -> dict[str, list]:
    return {
        key: array.tolist()
        for name, key in keys.items()
        if (array := getattr(record, name, None)) is not None
    }


def _load_arrays(stored: dict[str, list], keys: Mapping[str, str]) -> dict[str, np.ndarray]:
    return {name: np.array(stored[key]) for name, key in keys.items() if key in stored}

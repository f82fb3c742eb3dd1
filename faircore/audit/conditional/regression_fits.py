"""The regressions of the decision on the group and the controls that an audit fits."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from faircore.audit.conditional.covariates import ControlMatrix, Strata
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.sample import GroupedSample
from faircore.stats.contingency import MIN_GROUP_SIZE, UNKNOWN
from faircore.stats.proxy_likelihood import estimate_by_likelihood, estimate_by_weighting
from faircore.stats.regression import RegressionFit, fit_group_regression

MIN_COMPLETE_SHARE = 0.5
"""With fewer complete rows, a complete-case fit would contradict a real gap for lack of power."""


class RegressionFits(NamedTuple):
    """Fits of one model. A fit is None if it has no rows or does not converge.

    Attributes
    ----------
    baseline
        On the rows whose group is recorded or, with proxies only, weighted by the proxy probabilities.
        After a survey, which does not rely on those rows being typical, it is `estimated`.
    estimated
        On all rows, with AIPW weights or, with proxies only, with the proxy likelihood's posterior.
    complete_case
        As `baseline` with recorded groups, without the rows that lack a numeric control. A missing-value
        indicator leaves those rows confounded. None unless some are missing, within `MIN_COMPLETE_SHARE`.
    """

    baseline: RegressionFit | None
    estimated: RegressionFit | None
    complete_case: RegressionFit | None = None


def fit_regressions(
    sample: GroupedSample, statistics: GroupStatistics, controls: ControlMatrix, strata: Strata | None
) -> RegressionFits:
    """Fit the baseline and the estimated regression for one grouping, with an intercept per stratum."""
    group_count, person_codes = len(statistics.names), sample.person_codes
    terms = controls.terms.take(sample.audit_input.row_indices, axis=1)
    term_controls = np.eye(len(controls.names))[controls.control_indices]
    fit = partial(
        fit_group_regression,
        sample.decisions,
        terms,
        term_controls,
        groups=sample.groups,
        group_count=group_count,
        strata=strata.codes if strata else None,
    )
    if sample.proxies:
        weighting = estimate_by_weighting(sample.decisions, sample.proxies, person_codes)
        covariates = terms.T
        if strata:
            # One covariate, the stratum's log odds, replaces the intercepts in the proxy likelihood.
            rates = (np.bincount(strata.codes, sample.decisions) + 0.5) / (strata.counts + 1)
            covariates = np.column_stack([covariates, np.log(rates / (1 - rates))[strata.codes]])
        likelihood = estimate_by_likelihood(sample.decisions, sample.proxies, person_codes, covariates)
        if estimated := fit(weights=likelihood.weights):
            for pair in product(range(group_count), repeat=2):
                estimated.variances[pair] *= likelihood.compute_variance_inflation(*pair)
        return RegressionFits(fit(weights=weighting.weights), estimated)
    baseline = fit(person_codes=person_codes)
    is_complete, complete_case = controls.is_complete[sample.audit_input.row_indices], None
    if MIN_COMPLETE_SHARE <= is_complete.mean() < 1:
        complete_case = fit(groups=np.where(is_complete, sample.groups, UNKNOWN), person_codes=person_codes)
    if not sample.aipw_estimator:
        return RegressionFits(baseline, baseline, complete_case)
    if "dp_gap" not in statistics.estimates:
        return RegressionFits(baseline, None)
    # In a small group the corrections can outweigh the observations, so only its recorded rows are used.
    weights = sample.aipw_estimator.weights.copy()
    for group, (selected, total) in enumerate(statistics.get_rates("dp_gap")):
        if total < MIN_GROUP_SIZE or selected in (0, total):
            weights[:, group] = sample.groups == group
    cluster_codes = np.arange(len(weights)) if person_codes is None else person_codes
    estimated = fit(weights=weights, person_codes=cluster_codes)
    if statistics.survey_estimates:
        return RegressionFits(estimated, estimated)
    return RegressionFits(baseline, estimated, complete_case)

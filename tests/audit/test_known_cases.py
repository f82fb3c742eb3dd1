"""Published cases, with statsmodels and SciPy as oracles."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import fisher_exact
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.proportion import proportions_ztest

from faircore.audit import audit

BOSTON_CONTROLS = ["pirat", "hirat", "lvrat", "chist", "mhist", "phist", "insurance", "selfemp"]


def test_ricci_is_likely_beyond_the_limit_for_both_groups(real_graphs_directory):
    path = real_graphs_directory / "decisions/ricci.csv"
    result, table = audit(path, decision="Combine", threshold=70, group="Race"), pd.read_csv(path)
    counts = pd.crosstab(table.Race, table.Combine >= 70)
    assert [(gap.group, round(gap.recorded.ratio.value, 2), gap.verdict) for gap in result.gaps] == [
        ("B", 0.55, "likely_beyond"),
        ("H", 0.43, "likely_beyond"),
    ]
    for gap in result.gaps:
        assert gap.p_value == pytest.approx(fisher_exact(counts.loc[[gap.group, "W"]]).pvalue)
    assert result.rows[0].label == "Race = H" and not result.looks


def test_boston_refusal_odds_ratio_halves_with_controls(real_graphs_directory):
    path = real_graphs_directory / "decisions/boston-hmda.csv"
    result = audit(path, decision="deny", selected="no", group="afam", control=BOSTON_CONTROLS)
    (refusals,), (adjusted,), table = result.refusal_gaps, result.adjusted, pd.read_csv(path)
    assert (result.verdict, refusals.rates) == ("beyond", pytest.approx((0.283, 0.093), abs=5e-4))
    refused = (table.deny == "yes").groupby(table.afam).agg(["sum", "size"]).loc[["yes", "no"]]
    assert refusals.standard_deviations == pytest.approx(
        proportions_ztest(refused["sum"], refused["size"])[0]
    )
    formula = f"approved ~ afam + {' + '.join(BOSTON_CONTROLS)}"
    oracle = smf.logit(formula, table.assign(approved=(table.deny == "no") * 1)).fit(disp=False)
    expected = np.exp([oracle.params["afam[T.yes]"], *oracle.conf_int().loc["afam[T.yes]"]])
    assert list(dict(adjusted.odds_ratio).values()) == pytest.approx(expected, rel=1e-5)
    assert adjusted.p_value == pytest.approx(oracle.pvalues["afam[T.yes]"], rel=1e-3)
    assert 1 / adjusted.raw_odds_ratio == pytest.approx(3.87, abs=0.005)


def test_berkeley_gap_disappears_within_departments(real_graphs_directory):
    path = real_graphs_directory / "decisions/berkeley-counts.csv"
    options = {"decision": "Admit", "selected": "Admitted", "group": "Gender", "count": "Freq"}
    assert [(row.label, row.value, row.reason) for row in audit(path, **options).rows] == [
        ("Women", None, None),
        ("Women", None, "explained"),
        ("Men", "A", "hidden"),
    ]
    result = audit(path, **options, by="Dept")
    counts = pd.read_csv(path).set_index(["Gender", "Admit", "Dept"]).Freq.sort_index()
    oracle, (across,) = StratifiedTable(counts.to_numpy().reshape(2, 2, 6)), result.across
    assert (round(result.gaps[0].recorded.ratio.value, 2), result.verdict) == (0.68, "beyond")
    assert (across.odds_ratio.value, across.p_value, across.differs_p_value) == pytest.approx(
        (
            oracle.oddsratio_pooled,
            oracle.test_null_odds(correction=True).pvalue,
            oracle.test_equal_odds().pvalue,
        )
    )
    assert across.odds_ratio.value == pytest.approx(1.105, abs=5e-4)


def test_high_priced_loans_are_flagged_on_refusal_rates(real_graphs_directory):
    path = real_graphs_directory / "hmda-priced/loans.csv.gz"
    result = audit(path, decision="high_priced", selected=0, group="race", reference="White")
    black = next(gap for gap in result.refusal_gaps if gap.group == "Black")
    assert (black.verdict, black.rates) == ("beyond", pytest.approx((0.216, 0.092), abs=5e-4))
    assert (result.rows[0].group, result.rows[0].measure) == ("Black", "refusal_gap")


@pytest.mark.parametrize(("name", "decision"), [("scoring", "above_median"), ("selection", "selected")])
def test_nyc144_worked_examples_are_reproduced(real_graphs_directory, name, decision):
    path = real_graphs_directory / f"decisions/nyc-{name}-counts.csv"
    result = audit(
        path, decision=decision, selected=1, group=["race", "sex"], count="count", standard="nyc-144"
    )
    table = pd.read_csv(path)
    for breakdown in result.breakdowns:
        names = table[breakdown.by.split(" × ")].agg(" × ".join, axis=1)
        rates = (table["count"] * table[decision]).groupby(names).sum() / table["count"].groupby(names).sum()
        ratios = {row.name: row.impact_ratio for row in breakdown.groups}
        assert ratios == pytest.approx((rates / rates.max()).to_dict())
    if name == "scoring":
        ratios = {row.name: round(row.impact_ratio, 2) for row in result.groups}
        assert (ratios["Hispanic × Male"], ratios["White × Female"]) == (1, 0.53)

"""Stratification, regression adjustment, and screening for Simpson's paradox."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.proportion import proportion_confint

from faircore.audit import audit
from helpers.audits import audit_table, build_decision_table, mask_groups_randomly, simulate_applicants


def build_job_table(**jobs):
    return pd.concat(
        [build_decision_table(*groups).assign(job=job) for job, groups in jobs.items()], ignore_index=True
    )


def build_simpson_table():
    """Women are hired at two thirds and at half of men's rate, and apply more often for the easier job."""
    return build_job_table(
        Clerk=[("Women", 400, 1000), ("Men", 240, 400)], Engineer=[("Women", 30, 300), ("Men", 170, 850)]
    )


def simulate_workforce(size=3000, seed=0, effect=-0.5):
    rng = np.random.default_rng(seed)
    group = rng.choice(["A", "B", "C"], size, p=[0.5, 0.3, 0.2])
    years = rng.normal(10, 3, size) - 2 * (group == "B")
    grade = rng.choice(["low", "middle", "high"], size)
    probability = expit(0.3 * (years - 11) + 0.8 * (grade == "high") + effect * (group == "B"))
    return pd.DataFrame(
        {
            "group": group,
            "years": years.round(2),
            "grade": grade,
            "hired": 1 * (rng.random(size) < probability),
        }
    )


def test_screening_finds_a_gap_hidden_by_pooling():
    assert audit_table(build_simpson_table().drop(columns="job")).verdict == "within"
    result = audit_table(build_simpson_table())
    assert (result.verdict, result.gaps[0].verdict, result.looks[0].column) == ("cannot_tell",) * 2 + ("job",)
    assert "Where 'job' is 'Clerk', Women fared worse than Men" in result.summary


def test_screening_finds_a_gap_hidden_in_100_subgroups():
    hard, easy = [("Women", 1, 10), ("Men", 8, 40)], [("Women", 18, 40), ("Men", 11, 12)]
    table = build_job_table(**{f"job {number}": hard if number % 2 else easy for number in range(100)})
    assert audit_table(table.drop(columns="job")).verdict == "within"
    result = audit_table(table)
    assert (result.verdict, result.looks[0].column, result.looks[0].group) == ("cannot_tell", "job", "Women")


def test_stratifying_flags_a_gap_hidden_by_pooling():
    result = audit_table(build_simpson_table(), by="job", reference="Men")
    assert [(stratum.value, round(stratum.gaps[0].recorded.ratio.value, 2)) for stratum in result.strata] == [
        ("Clerk", 0.67),
        ("Engineer", 0.5),
    ]
    assert (result.verdict, result.across[0].verdict) == ("beyond", "beyond")


def test_mantel_haenszel_flags_a_gap_that_no_single_stratum_establishes():
    easy = {f"easy {job}": [("Women", 20, 40), ("Men", 8, 10)] for job in range(15)}
    hard = {f"hard {job}": [("Women", 1, 10), ("Men", 13, 40)] for job in range(15)}
    table = build_job_table(**easy, **hard)
    assert "Within each 'job', Women fared worse" in audit_table(table).summary
    result = audit_table(table, by="job")
    assert result.flagged and not any(stratum.verdict == "beyond" for stratum in result.strata)


def test_small_uniform_gap_stays_within():
    table = build_job_table(
        **{f"job {job}": [("A", 425 + 30 * (job % 3 - 1), 1000), ("B", 490, 1000)] for job in range(6)}
    )
    assert audit_table(table).verdict == "within"


def test_strata_match_statsmodels():
    table = simulate_workforce()
    result = audit_table(table, by="grade", reference="A")
    counts = pd.crosstab([table.group, 1 - table.hired], table.grade).loc[["B", "A"]]
    oracle, across = StratifiedTable(counts.to_numpy().reshape(2, 2, 3)), result.across[0]
    assert list(dict(across.odds_ratio).values()) == pytest.approx(
        [oracle.oddsratio_pooled, *oracle.oddsratio_pooled_confint()]
    )
    assert (across.ratio.value, across.differs_p_value) == pytest.approx(
        (oracle.riskratio_pooled, oracle.test_equal_odds().pvalue)
    )
    assert result.across[0].p_value == pytest.approx(oracle.test_null_odds(correction=True).pvalue, abs=1e-12)
    assert result.gaps == audit_table(table, reference="A").gaps


@pytest.mark.parametrize(
    ("values", "periods"),
    [
        (["Q4 2023", "Q1 2024", "Q2 2024"], ["Q4 2023", "Q1 2024", "Q2 2024"]),
        (["February", "March", "April"], ["February", "March", "April"]),
        (pd.date_range("2024-01-01", "2024-03-30").astype(str), ["2024-01", "2024-02", "2024-03"]),
    ],
)
def test_period_strata_are_in_chronological_order(values, periods):
    result = audit_table(simulate_workforce(270).assign(applied=np.resize(values, 270)), by="applied")
    assert (result.strata_are_periods, [stratum.value for stratum in result.strata]) == (True, periods)


def test_adjusted_gap_matches_statsmodels_and_decomposition_sums_to_raw_gap():
    table = simulate_workforce()
    result = audit_table(table, control=["years", "grade"], reference="A")
    oracle = smf.logit("hired ~ group + years + grade", table).fit(disp=False)
    for adjusted in result.adjusted:
        term, members = f"group[T.{adjusted.group}]", table[table.group == adjusted.group]
        expected = np.exp([oracle.params[term], *oracle.conf_int().loc[term]])
        assert list(dict(adjusted.odds_ratio).values()) == pytest.approx(expected, rel=1e-5)
        remaining = members.hired.mean() - oracle.predict(members.assign(group="A")).mean()
        assert adjusted.remaining_gap.value == pytest.approx(remaining, abs=1e-6)
        assert sum(adjusted.accounted.values()) + remaining == pytest.approx(adjusted.raw_gap, abs=1e-6)
    assert result.adjusted[0].accounted["years"] < -0.1 < -abs(result.adjusted[0].accounted["grade"])
    assert "A column that accounts for a gap can itself carry bias." in result.brief.examined


def test_adjusted_estimate_corrects_for_decision_dependent_nonresponse():
    table = simulate_workforce(12_000)
    complete = audit_table(table, control="years", reference="A").adjusted[0]
    masked = mask_groups_randomly(table, np.where(table.hired == 0, 0.55, 0.2))
    adjusted = audit_table(masked, control="years", by="grade", reference="A").adjusted[0]
    assert adjusted.odds_ratio.low < complete.odds_ratio.value < adjusted.odds_ratio.high
    assert adjusted.raw_gap == pytest.approx(complete.raw_gap, abs=0.02)
    assert adjusted.recorded_odds_ratio.value != adjusted.odds_ratio.value


@pytest.mark.parametrize("control", ["score", "code"])
def test_adjusted_gap_is_undefined_if_a_control_separates_decision_or_group(control):
    table = simulate_applicants(600)
    (adjusted,) = audit_table(table.assign(code=(table.group == "South") * 7), control=control).adjusted
    assert adjusted.odds_ratio.value is None and adjusted.reason == "undefined"


def test_large_adjusted_gap_turns_within_into_cannot_tell():
    table = simulate_workforce(8000, effect=0.62)
    assert audit_table(table, drop="years").verdict == "within"
    table["years"] -= 1.5 * (table.group == "B")
    result = audit_table(table, drop="years", control="years")
    assert result.verdict == "cannot_tell" and result.rows[0].scope == "controls"


def test_auc_error_rates_and_calibration_match_oracles():
    table = simulate_applicants(1000)
    result = audit_table(table, decision="score", threshold=0, label="performed", favourable="good")
    row, north = result.groups[0], table[table.group == "North"]
    good = north[north.performed == "good"]
    assert row.auc.value == pytest.approx(roc_auc_score(north.performed == "good", north.score))
    error = row.errors["Refused, though 'performed' was 'good'"]
    assert (error.low, error.high) == pytest.approx(
        proportion_confint(sum(good.score < 0), len(good), method="wilson")
    )
    top = north[north.score > table.score.quantile(0.8)]
    assert (row.calibration[-1].people, row.calibration[-1].favourable.value) == (
        len(top),
        pytest.approx(np.mean(top.performed == "good")),
    )


def test_decision_column_is_not_screened_when_auditing_its_score():
    group = np.arange(4000) % 2
    score = np.random.default_rng(0).normal(55, 15, 4000) - 6 * group
    table = pd.DataFrame({"group": group, "points": score, "Decision": np.where(score >= 56, "Hired", "No")})
    result = audit(table, decision="points", threshold=70, group="group")
    assert result.verdict == "beyond" and not result.looks


@pytest.mark.parametrize("standard", [None, "nyc-144"])
def test_each_stratum_is_compared_with_its_own_highest_rate(standard):
    table = build_simpson_table().rename(columns={"group": "sex"})
    table["race"] = np.resize(["Asian", "Black", "White"], len(table))
    result = audit_table(table, group=["sex", "race"], by="job", standard=standard)
    by_sex = result.by_column[0]
    assert by_sex.reference == "Women" and [stratum.reference for stratum in by_sex.strata] == ["Men", "Men"]
    assert by_sex.strata[0].gaps[0].shortfall == pytest.approx(200)
    strata = [*breakdown.strata for breakdown in result.breakdowns]
    assert max(row.impact_ratio for stratum in strata for row in stratum.groups) == 1


@pytest.mark.parametrize("row_count", [3000, 210_000])
def test_controls_apply_within_strata(row_count):
    table = simulate_workforce(row_count)
    table["grade"] = table.grade.mask((table.group == "B") & (table.index % 2 == 0), "high")
    table.loc[:29, ["grade", "hired"]] = "closed", 0
    result = audit_table(table, by="grade", control="years", reference="A")
    oracle = smf.logit("hired ~ group + years + grade", table[30:]).fit(disp=False)
    expected = np.exp([oracle.params["group[T.B]"], *oracle.conf_int().loc["group[T.B]"]])
    assert list(dict(result.adjusted[0].odds_ratio).values()) == pytest.approx(expected, rel=1e-3)
    assert result.controls == list(result.adjusted[0].accounted) == ["years", "grade"]


def test_change_against_the_largest_group_is_found_by_quarter():
    others = [(name, 20, 50) for name in ("Hispanic", "Native", "Pacific", "Mixed")]
    table = build_job_table(
        **{
            f"2024-{3 * quarter + 1:02}-15": [("White", 1000, 2000), ("Black", selected, 600), asian, *others]
            for quarter, (selected, asian) in enumerate(
                [
                    (162, ("Asian", 20, 40)),
                    (186, ("Asian", 22, 40)),
                    (210, ("Asian", 23, 40)),
                    (234, ("Asian", 25, 40)),
                ]
            )
        }
    )
    result = audit_table(table, by="job", period="quarter")
    assert [stratum.value for stratum in result.strata] == [f"2024 Q{quarter}" for quarter in range(1, 5)]
    black = next(gap for gap in result.across if gap.group == "Black")
    assert (black.reference, black.largest_group) == ("Asian", "White")
    assert black.largest_differs_p_value < 0.004 and black.differs_p_value > 0.5
    assert "0.54 in '2024 Q1' and 0.78 in '2024 Q4'" in black.change and black.change in result.brief.examined


def test_screening_and_strata_use_the_sampling_weights():
    table = build_job_table(
        Clerk=[("Women", 500, 1000), ("Men", 200, 400)], Engineer=[("Women", 200, 400), ("Men", 500, 1000)]
    )
    selected_weights = {
        ("Clerk", "Women"): 1,
        ("Clerk", "Men"): 3,
        ("Engineer", "Women"): 0.2,
        ("Engineer", "Men"): 0.4,
    }
    table["share"] = [
        selected_weights[row.job, row.group] if row.hired == "yes" else 1 for row in table.itertuples()
    ]
    result = audit_table(table, weight="share")
    assert [(look.column, look.group) for look in result.looks] == [("job", "Women")]
    (across,) = audit_table(table, weight="share", by="job", reference="Men").across
    assert (1 / 6) / (2 / 7) < across.ratio.value < (1 / 2) / (3 / 4)

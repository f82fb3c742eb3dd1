"""Proxies give a verdict only on groups that names identify."""

import numpy as np
import pandas as pd
import pytest

from faircore import QuestionError
from faircore.audit import audit


def simulate_areas(size=4000):
    """Simulate a minority that fares worse in every area, and lives where approval rates are higher."""
    rng = np.random.default_rng(0)
    area_codes = rng.integers(80, size=size)
    shares = rng.uniform(0.1, 0.9, 80).round(2)[area_codes]
    is_minority = rng.random(size) < shares
    approved = rng.random(size) < 0.2 + 0.9 * shares - 0.28 * is_minority
    return pd.DataFrame({"tract": area_codes, "p": shares, "approved": approved})


def audit_chances(table, column, **options):
    return audit(
        table.rename(columns={"p": column}), decision="approved", chances={"Minority": column}, **options
    )


def assert_unidentified(result, reason):
    assert result.verdict == "cannot_tell" and reason in result.summary
    assert not any(gap.identified or gap.more_than_chance for gap in result.all_gaps)
    assert {gap.estimated.value for gap in result.all_gaps} == {None}
    assert sum(row.inferred_rate.value is not None for row in result.groups) <= 1


@pytest.mark.parametrize(("column", "dropped"), [("tract_minority_percent", ["tract"]), ("p", [])])
def test_area_shares_as_chances_give_no_verdict(column, dropped):
    assert_unidentified(audit_chances(simulate_areas().drop(columns=dropped), column), "area alone")


def test_area_table_alone_gives_no_verdict_in_any_analysis():
    table = simulate_areas(8000).assign(branch=["east", "west"] * 4000, age=np.arange(8000) % 47)
    shares = table.groupby("tract").p.first().rename("Minority share").reset_index()
    result = audit(table.drop(columns="p"), decision="approved", clues=shares, by="branch", control="age")
    assert_unidentified(result, "area alone")
    assert not any(gap.more_than_chance for gap in (*result.across, *result.adjusted))


def test_chances_that_resemble_area_shares_are_a_question():
    table = simulate_areas().drop(columns="tract")
    with pytest.raises(QuestionError, match="--clue-kind p=area") as error:
        audit_chances(table, "p")
    answers = error.value.questions[0].answers
    verdicts = [audit_chances(table, "p", **answer.reading.changes).verdict for answer in answers]
    assert verdicts == [answer.verdict for answer in answers] == ["likely_beyond", "cannot_tell"]


def test_personal_chances_give_a_verdict_with_no_question():
    rng = np.random.default_rng(0)
    table = simulate_areas().assign(p=rng.beta(0.4, 0.6, 4000))
    table["approved"] = rng.random(4000) < np.where(rng.random(4000) < table.p, 0.3, 0.6)
    assert audit_chances(table, "p_minority").verdict == "likely_beyond"


@pytest.mark.parametrize(
    ("group_shares", "verdict"), [((0, 1), "cannot_tell"), ((0.5, 0.5), "likely_beyond")]
)
def test_names_must_show_two_groups(group_shares, verdict):
    """Decisions follow the surname, so the few people with the other group's names seem to be favoured."""
    rng = np.random.default_rng(0)
    red_shares = np.linspace(0.02, 0.98, 50)
    names = pd.DataFrame(
        {"surname": [f"n{index}" for index in range(50)], "Red": red_shares, "Blue": 1 - red_shares}
    )
    name_probabilities = names[["Red", "Blue"]].to_numpy() @ group_shares
    name_codes = rng.choice(50, 5000, p=name_probabilities / name_probabilities.sum())
    hired = rng.random(5000) < 0.1 + 0.8 * red_shares[name_codes]
    table = pd.DataFrame({"surname": names.surname.to_numpy()[name_codes], "hired": hired})
    result = audit(table, decision="hired", clues=names.assign(people=100))
    assert result.verdict == verdict
    if verdict == "cannot_tell":
        assert_unidentified(result, "single group")

import numpy as np
import pandas as pd
import pytest

from faircore import draw_sample
from faircore.audit import audit
from faircore.audit.results import FLAGGED_VERDICTS
from helpers.surveys import SURVEY_OPTIONS, answer_list, compute_true_gap, simulate_withholding

TRUTH, TABLE = simulate_withholding()


def run_survey(table, truth, size=300, edit_answers=lambda answers: answers, **overrides):
    options = SURVEY_OPTIONS | overrides
    sample = draw_sample(table, size=size, **options)
    return audit(table, survey=[sample.design, edit_answers(answer_list(sample.people, truth))], **options)


def assert_covers_truth(result, truth):
    gaps = [*table.gaps for table in result.by_column or [result]]
    assert gaps
    for gap in gaps:
        assert gap.surveyed and gap.estimated.low < compute_true_gap(truth, gap) < gap.estimated.high


@pytest.mark.parametrize(("ratio", "expected"), [(0.65, FLAGGED_VERDICTS), (1, ("within",))])
def test_answers_settle_an_unsettled_audit(ratio, expected):
    truth, table = simulate_withholding(ratio, seed=1)
    before, result = audit(table, **SURVEY_OPTIONS), run_survey(table, truth)
    assert (before.verdict, before.next_step.action) == ("cannot_tell", "record_groups")
    assert result.verdict in expected and result.survey.previous_verdict == "cannot_tell"
    assert (result.survey.asked, result.survey.answered) == (300, 300)
    assert result.survey.previous_ratio.low < result.survey.ratio.low
    assert result.rows[0].impact_ratio == result.gaps[0].estimated.ratio
    assert [row.count for row in result.groups] == [row.count for row in before.groups]
    assert_covers_truth(result, truth)


def test_census_matches_the_audit_of_the_complete_file():
    gap, expected = run_survey(TABLE, TRUTH, size=10_000).gaps[0], audit(TRUTH, **SURVEY_OPTIONS).gaps[0]
    assert dict(gap.estimated.ratio) == pytest.approx(dict(expected.recorded.ratio))


def test_survey_with_nothing_recorded_names_the_groups():
    truth = TRUTH.assign(hint=np.random.default_rng(0).normal(3 * (TRUTH.sex == "Male")))
    result = run_survey(truth.assign(sex=None), truth)
    assert result.flagged and result.rows[0].group == "Female"
    assert_covers_truth(result, truth)
    no_column = run_survey(truth.drop(columns="sex"), truth.rename(columns={"sex": "group"}), group=())
    assert no_column.gaps[0].estimated == result.gaps[0].estimated


def test_survey_with_only_clues_can_give_a_firm_verdict():
    truth, _ = simulate_withholding(1, size=10_000)
    is_woman = truth.sex == "Female"
    truth["chance"] = np.random.default_rng(0).beta(0.05 + is_woman, 1.05 - is_woman).round(4)
    result = run_survey(truth.assign(sex=None), truth, chances={"Female": "chance"})
    assert (result.survey.previous_verdict, result.verdict) == ("cannot_tell", "within")


def test_uneven_declines_widen_the_interval_to_cover_the_truth():
    truth, table = simulate_withholding(1)

    def decline(answers):
        rates = np.where((answers.sex == "Female") & answers.id.isin(truth.id[truth.hired == "no"]), 0.7, 0.1)
        return answers.assign(
            sex=answers.sex.mask(np.random.default_rng(0).random(len(answers)) < rates, "Prefer not to say")
        )

    result = run_survey(table, truth, size=600, edit_answers=decline, by="site", control="tenure")
    for gap in (result.across[0], result.adjusted[0]):
        assert gap.ratio.low < 1 < gap.ratio.high and not gap.more_than_chance and gap.reason == "declined"
    assert (result.verdict, result.rows[0].reason) == ("cannot_tell", "declined")
    assert result.survey.response_rates[0] < 0.5 < result.survey.response_rates[1]
    assert_covers_truth(result, truth)


def test_crossed_groups_keep_the_column_that_was_recorded():
    rng = np.random.default_rng(1)
    truth = TRUTH.assign(race=rng.choice(["Black", "White"], len(TRUTH)))
    table = TABLE.assign(race=truth.race.mask(rng.random(len(truth)) < 0.2))

    def omit_recorded(answers):
        return answers.assign(race=answers.race.mask(answers.id.isin(table.id[table.race.notna()])))

    result = run_survey(table, truth, 500, omit_recorded, group=["sex", "race"], standard="nyc-144")
    assert result.flagged and result.survey.answered == 500
    assert_covers_truth(result, truth)


def test_strata_and_controls_use_the_answers():
    result = run_survey(TABLE, TRUTH, by="site", control="tenure")
    assert result.across[0].verdict == "beyond" and result.adjusted[0].beyond_limit
    assert result.adjusted[0].ratio.value == pytest.approx(0.65, abs=0.07)


def test_gap_at_an_unrecorded_site_withholds_the_all_clear():
    rng = np.random.default_rng(2)
    truth, _ = simulate_withholding(1, size=12_000)
    truth["site"] = rng.choice(["North", "South"], len(truth), p=[0.85, 0.15])
    truth.loc[(truth.site == "South") & (truth.sex == "Female") & (rng.random(len(truth)) < 0.6), "hired"] = (
        "no"
    )
    result = run_survey(truth.assign(sex=truth.sex.mask(truth.site == "South")), truth)
    assert result.verdict == "cannot_tell" and result.looks[0].values == ("South",)


def test_person_with_several_rows_is_asked_once():
    truth, table = (pd.concat([frame, frame.assign(tenure=frame.tenure + 1)]) for frame in (TRUTH, TABLE))
    once, twice = run_survey(TABLE, TRUTH).gaps[0].estimated, run_survey(table, truth.drop_duplicates("id"))
    interval = twice.gaps[0].estimated
    assert twice.survey.asked == 300
    assert interval.high - interval.low == pytest.approx(once.high - once.low, rel=0.15)


def test_rare_answer_is_not_disclosed():
    def add_note(answers):
        return answers.assign(sex=answers.sex.mask(answers.index < 2, "ask my manager Jo Bloggs"))

    result = run_survey(TABLE, TRUTH, 10_000, add_note)
    assert "Bloggs" not in result.model_dump_json() and result.verdict == "beyond"
    assert result.groups[-1].withheld and result.selected is None and result.unknown_selected is None


def test_stratum_gives_no_rate_for_a_group_with_no_known_member():
    def add_rare_answer(answers):
        return answers.assign(sex=answers.sex.mask(answers.index == 0, "Non-binary"))

    result = run_survey(TABLE, TRUTH, edit_answers=add_rare_answer, by="site")
    assert [stratum.groups[-1].inferred_rate.value for stratum in result.strata] == [None, None]


def test_unsettled_survey_leads_to_another_wave_at_its_own_response_rate():
    truth, table = simulate_withholding(0.85, seed=1)
    sample = draw_sample(table, size=20, **SURVEY_OPTIONS)
    answers = answer_list(sample.people, truth)
    result = audit(table, survey=[sample.design, answers], **SURVEY_OPTIONS)
    assert (result.verdict, result.next_step.action) == ("cannot_tell", "remind_respondents")
    answers.loc[:4, "sex"] = "Prefer not to say"
    assert draw_sample(table, survey=[sample.design, answers], **SURVEY_OPTIONS).plan.response_rate == 0.75


def test_new_group_is_accepted_where_only_a_rare_inferred_group_has_no_answer():
    truth = TRUTH.assign(female=0.499, male=0.499, rare=0.002)
    truth["sex"] = truth.sex.mask(truth.index % 10 == 0, "Non-binary")
    truth[["female", "male"]] += np.outer(truth.sex == "Female", [0.4, -0.4])
    chances = {"Female": "female", "Male": "male", "Intersex": "rare"}
    result = run_survey(truth.assign(sex=None), truth, chances=chances, clue_kind={"female": "person"})
    assert result.groups[-1].name == "Non-binary"

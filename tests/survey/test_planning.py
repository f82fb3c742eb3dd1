import numpy as np
import pytest

from faircore import InputError, draw_sample
from faircore.api.auditing import read_input
from faircore.audit import audit
from faircore.survey.planning import UNIFORM_SHARE, SurveyPlanner
from helpers.surveys import SURVEY_OPTIONS, answer_list, simulate_withholding

TRUTH, TABLE = simulate_withholding()


def test_list_has_the_size_and_only_decided_people_with_no_group():
    table = TABLE.assign(hired=TABLE.hired.mask(TABLE.index < 1000))
    people = draw_sample(table, size=300, **SURVEY_OPTIONS).people
    assert list(people.columns) == ["id", "sex"] and set(people.sex) == {""}
    assert people.id.is_monotonic_increasing and people.id.nunique() == 300
    assert set(people.id) <= set(table.id[table.sex.isna() & table.hired.notna()])


def test_draw_depends_on_the_seed_and_not_on_row_order():
    first, shuffled, other = (
        draw_sample(table, size=100, seed=seed, **SURVEY_OPTIONS).people
        for table, seed in ((TABLE, 1), (TABLE.sample(frac=1, random_state=0), 1), (TABLE, 2))
    )
    assert first.equals(shuffled) and not first.equals(other)


def test_people_are_drawn_with_their_stated_probabilities():
    table = TABLE.assign(hint=np.random.default_rng(0).normal(3 * (TRUTH.sex == "Male")))
    planner = SurveyPlanner.from_input(*read_input(table, None, **SURVEY_OPTIONS))
    waves = [planner.draw_wave(400, seed).waves[0] for seed in range(400)]
    probabilities = waves[0].probabilities
    frequencies = np.mean([np.isin(planner.frame.ids, wave.ids) for wave in waves], axis=0)
    assert probabilities.sum() == pytest.approx(400) and probabilities.max() == 1
    assert probabilities.min() >= UNIFORM_SHARE * 400 / len(probabilities)
    assert np.all(
        np.abs(frequencies - probabilities) <= 5 * np.sqrt(probabilities * (1 - probabilities) / 400)
    )
    is_uncertain = np.abs(table.set_index("id").hint[planner.frame.ids] - 1.5) < 0.5
    assert probabilities[is_uncertain].mean() > 2 * probabilities[~is_uncertain].mean()


def test_chance_rises_with_size_and_response_rate():
    everyone, half = (draw_sample(TABLE, response_rate=rate, **SURVEY_OPTIONS) for rate in (1, 0.5))
    chances = everyone.plan.chances
    assert chances[50] < chances[300] < chances[TABLE.sex.isna().sum()]
    assert half.plan.chances[300] < chances[300]
    assert len(everyone.people) == everyone.plan.recommended_size


def test_planned_chance_matches_the_share_of_settled_verdicts():
    planned, settled = [], []
    for seed, ratio in enumerate(np.linspace(0.5, 1.1, 25)):
        truth, table = simulate_withholding(ratio, seed=seed)
        table = table[["id", "hired", "sex"]]
        sample = draw_sample(table, size=150, response_rate=1, **SURVEY_OPTIONS)
        result = audit(table, survey=[sample.design, answer_list(sample.people, truth)], **SURVEY_OPTIONS)
        planned.append(sample.plan.chances[150])
        settled.append(result.verdict != "cannot_tell")
    assert np.mean(settled) == pytest.approx(np.mean(planned), abs=0.2)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TRUTH, {}, "has 0"),
        (TABLE, {"size": 0}, "--size"),
        (TABLE, {"seed": -1}, "--seed"),
        (TABLE, {"response_rate": 70}, "--response-rate"),
        (
            TABLE.value_counts(["sex", "hired"], dropna=False).reset_index(),
            {"id": None, "count": "count"},
            "counts",
        ),
    ],
)
def test_invalid_request_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        draw_sample(table, **SURVEY_OPTIONS | options)

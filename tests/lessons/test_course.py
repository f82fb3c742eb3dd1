import pytest

from faircore.data.datasets import load_dataset
from faircore.lessons.course import LESSONS
from helpers.studies import create_trained_study

LESSONS_BY_NAME = {part.name: part for lesson in LESSONS for part in (lesson, lesson.sequel) if part}


def run_lesson(directory, name, **overrides):
    lesson = LESSONS_BY_NAME[name]
    values = {control.name: control.default for control in lesson.controls} | overrides
    plan = lesson.build_plan(values)
    graph = load_dataset(plan.dataset, dials=plan.parameters)
    return lesson.compute_result(
        create_trained_study(directory, graph, plan.spec) if plan.spec else graph, values
    )


@pytest.mark.parametrize(
    ("name", "overrides", "expected_answer"),
    [
        ("column", {}, "Most or all of it"),
        ("column", {"proxy": 0}, "Little or none of it"),
        ("network", {"homophily": 0}, "No better than a coin toss"),
        ("missing", {"missing": 100}, "Some of it"),
        ("missing", {"missing": 100, "clues": 1}, "Little or none of it"),
        ("survey", {}, "It cannot tell"),
        ("survey", {"asked": 4}, "A large gap"),
        ("zero", {}, "A small gap, and useless"),
        ("zero", {"approve": 50}, "A gap that is still large"),
        ("pooling", {"sorting": 0}, "Women are hired less often"),
        ("pooling", {"sorting": 30}, "Women are hired less often"),
        ("pooling", {}, "No gap to speak of"),
        ("pooling", {"sorting": 70}, "Women are hired more often"),
        ("rewiring", {"rewired": 0}, "Most or all of it"),
        ("rewiring", {"rewired": 50}, "Some of it"),
        ("rewiring", {}, "Little or none of it"),
    ],
)
def test_answer_depends_on_control_values(tmp_path, name, overrides, expected_answer):
    result = run_lesson(tmp_path, name, **overrides)
    assert LESSONS_BY_NAME[name].options[result.answer_index] == expected_answer
    assert len(result.headline.split()) <= 40


def test_group_with_higher_nonresponse_is_underrepresented_in_recorded_rows(tmp_path):
    figure = run_lesson(tmp_path, "missing", reason=1).figures["Who is in the records"]
    true_share, recorded_share = figure.data[-1].y
    assert recorded_share < true_share / 2


def test_survey_interval_closes_on_the_true_ratio(tmp_path):
    (figure,) = run_lesson(tmp_path, "survey", asked=4).figures.values()
    intervals = [trace.x for trace in figure.data if trace.mode == "lines+markers"]
    true_ratio = figure.layout.shapes[-1].x0
    assert len(intervals) == 5
    assert all(low < true_ratio < high for low, high in intervals)
    assert intervals[-1][1] - intervals[-1][0] < (intervals[0][1] - intervals[0][0]) / 2

"""Extending a study from the Train page, without a browser."""

import html

import pytest

from faircore import read_graph
from faircore.audit.inputs import build_column_input
from faircore.server.service import get_service
from faircore.studies.review import ReviewOptions
from faircore.studies.spec import REFERENCE_METHODS, StudySpec
from faircore.survey.answers import simulate_answers
from faircore.survey.planning import SurveyPlanner
from helpers.app import OWNER_TOKEN, find_widget, start_app, visit_page
from helpers.graphs import build_small_graph
from helpers.loans import build_loan_table
from helpers.server import wait_until
from helpers.studies import train_in_process

pytestmark = pytest.mark.usefixtures("downloads")


def get_store():
    return get_service().get_store(OWNER_TOKEN)


def create_study(**settings):
    return train_in_process(
        get_store().create_study(build_small_graph(), StudySpec(methods=REFERENCE_METHODS, **settings))
    )


def read_summary(app):
    return html.unescape(app.get_by_key("finding").get("html")[0].proto.body)


def train_until_complete(app, study):
    find_widget(app, "button", "Start training").click().run()
    wait_until(lambda: get_store().open_study(study.id).is_complete)
    return visit_page("train", app)


def test_form_defaults_to_the_current_setting_and_earlier_settings_stay_selectable():
    first, second = create_study(seeds=1, missing=0.2), create_study(seeds=2, missing=0.6, select=0.3)

    def read_form(app):
        widgets = (
            ("slider", "Share of groups"),
            ("number_input", "Repeats"),
            ("number_input", "Share of people"),
        )
        return [find_widget(app, widget_type, label).value for widget_type, label in widgets]

    app = visit_page("train")
    assert read_form(app) == [60, 2, 30]
    app.session_state["_study"] = first.id
    assert read_form(app.run()) == [20, 1, None]

    find_widget(app, "slider", "Share of groups").set_value(80).run()
    assert read_form(train_until_complete(app, first)) == [80, 1, None]
    find_widget(app, "selectbox", "Compare the models").select("20% of groups hidden (at random)").run()
    assert read_form(app) == [20, 1, None]
    assert {study.id: len(study.runs) for study in get_store().list_studies()} == {first.id: 4, second.id: 4}


def test_added_repeats_are_trained_for_earlier_models_too():
    study = create_study(seeds=1)
    train_in_process(get_store().extend_study(study.id, StudySpec(methods=("gcn",), seeds=1)))
    app = visit_page("train")
    assert find_widget(app, "multiselect", "Methods").value == ["gcn"]
    find_widget(app, "multiselect", "Methods").set_value([]).run()
    find_widget(app, "number_input", "Repeats").set_value(2).run()
    train_until_complete(app, study)
    assert sorted(run.seed for run in get_store().open_study(study.id).runs if run.method == "gcn") == [0, 1]


def test_cancelled_study_is_reported_as_incomplete():
    study = create_study(seeds=1)
    more = StudySpec(methods=(*REFERENCE_METHODS, "dfgr"), seeds=1, sweeps=("missing",), reasons=("random",))
    get_store().extend_study(study.id, more)
    get_store().update_record(study.id, stopped=True)
    app = visit_page("train")
    assert "Results are incomplete" in read_summary(app)
    for tab_name in ("Choose a model", "As groups go missing"):
        app.session_state["tradeoff-view"] = tab_name
        assert "Results are incomplete" in read_summary(visit_page("tradeoff", app))
        assert not any(text in read_summary(app) for text in ("Unconstrained", "change nothing"))


def test_models_use_only_selected_features_and_not_the_audited_score():
    graph = read_graph(build_loan_table(400), group="group", label="repaid", favourable="yes")
    study = get_store().add_graph(
        graph, ReviewOptions(decision={"name": "score", "is_score": True}, threshold=600)
    )
    app = visit_page("train")
    columns = find_widget(app, "multiselect", "Predict")
    assert columns.value == ["income", "savings", "area"]
    columns.unselect("area")
    find_widget(app, "multiselect", "Methods").set_value([])
    find_widget(app, "number_input", "Repeats").set_value(1)
    find_widget(app, "checkbox", "Each column left out").check()
    app = train_until_complete(app.run(), study)
    trained = get_store().open_study(study.id)
    assert trained.graph.feature_sources == ("income", "savings")
    assert {run.without for run in trained.runs} == {(), ("income",), ("savings",)}
    assert "your own model" in read_summary(app)
    assert not any(widget.label.startswith("Predict") for widget in app.multiselect)


def test_second_setting_keeps_the_queued_runs_of_the_first(monkeypatch):
    study = create_study(seeds=1)
    monkeypatch.setattr(get_service().pool, "submit", lambda study: None)
    app = visit_page("train")
    for hidden_percent in (20, 60):
        find_widget(app, "slider", "Share of groups").set_value(hidden_percent)
        find_widget(app, "button", "Start training").click().run()
    waiting_runs = get_store().open_study(study.id).list_unfinished_runs()
    assert [run.missing for run in waiting_runs] == [0.2, 0.2, 0.6, 0.6]


def test_method_with_fewer_repeats_leaves_earlier_results_unchanged():
    study = create_study(seeds=3)
    app = visit_page("train")
    earlier_table = app.table[0].value
    find_widget(app, "multiselect", "Methods").select("gcn")
    find_widget(app, "number_input", "Repeats").set_value(1)
    table = train_until_complete(app.run(), study).table[0].value
    assert len(table) == 3
    assert table[earlier_table.columns][:2].equals(earlier_table)


def test_results_warn_of_a_protected_input():
    table = build_loan_table(400).assign(age=lambda table: 20 + table.index % 50)
    graph = read_graph(table, group="group", label="repaid", favourable="yes", keep=["age"])
    train_in_process(get_store().create_study(graph, StudySpec(methods=REFERENCE_METHODS, seeds=1)))
    (warning,) = visit_page("train").warning
    assert "decide on protected characteristics" in warning.value


def test_run_count_includes_retraining_for_a_study_from_another_version(monkeypatch):
    create_study(seeds=1)
    monkeypatch.setattr("faircore.studies.storage.records.compute_source_digest", lambda: "0" * 16)
    app = visit_page("train")
    find_widget(app, "multiselect", "Methods").select("gcn").run()
    assert any(caption.value.startswith("3 runs, in a copy") for caption in app.caption)


def test_groups_page_renders_the_selected_repeat():
    train_in_process(
        get_store().create_study(build_small_graph(), StudySpec(methods=("dfgr",), seeds=2, missing=0.5))
    )
    app = visit_page("groups")
    first_chart = app.get("plotly_chart")[-1].proto.spec
    find_widget(app, "selectbox", "Repeat").select(1).run()
    assert app.caption[-1].value.endswith("repeat 2")
    assert app.get("plotly_chart")[-1].proto.spec != first_chart


def test_inside_page_attributes_decisions_without_a_framework():
    create_study(seeds=1)
    (chart,) = visit_page("inside").get("plotly_chart")
    assert "same without message passing" in chart.proto.spec


def test_look_inside_opens_the_run_at_its_own_setting():
    from widgets.models import _get_inspected_key

    spec = StudySpec(methods=("dfgr",), seeds=1, missing=0.4)
    study = train_in_process(get_store().create_study(build_small_graph(), spec))
    study = train_in_process(get_store().extend_study(study.id, StudySpec(methods=("constant",), missing=1)))
    app = start_app()
    app.session_state[_get_inspected_key(study)] = spec.build_base_run("dfgr")
    assert any("40% of recorded groups hidden" in text.value for text in visit_page("groups", app).caption)


def test_wrong_outcome_is_changed_without_an_upload():
    table = build_loan_table(400).assign(
        late=lambda table: (table["income"] > 0).map({True: "no", False: "yes"})
    )
    study = get_store().add_graph(read_graph(table, group="group", label="late", favourable="yes"))
    app = visit_page("data")
    find_widget(app, "segmented_control", "Data to show").set_value("Its columns and values").run()
    find_widget(app, "selectbox", "Outcome column").select("repaid").run()
    find_widget(app, "button", "Save changes").click().run()
    assert get_store().open_study(study.id).graph.metadata.label_column == "repaid"


def test_local_law_144_shows_and_keeps_each_reference(downloads):
    table = build_loan_table(2000).assign(race=["White", "Black"] * 1000)
    table["sex"] = table.pop("group").map({"North": "Male", "South": "Female"})
    review = ReviewOptions(decision={"name": "score", "is_score": True}, threshold=600, standard="nyc-144")
    study = get_store().add_graph(read_graph(table, group=["sex", "race"]), review)
    app = visit_page("audit")
    references = {"Reference for sex": "Female", "Reference for race": "Black"}
    for label, group_name in references.items():
        find_widget(app, "selectbox", label).select(group_name).run()
    assert {label: find_widget(app, "selectbox", label).value for label in references} == references
    assert get_store().open_study(study.id).review.reference == ("sex=Female", "race=Black")
    visit_page("report", app).button(key=f"report-{study.id}").click().run()
    assert all(f"{name}, as chosen" in downloads[-1] for name in references.values())


def test_delete_prompt_says_that_only_an_export_with_rows_restores_the_study():
    create_study(seeds=1)
    assert any(
        "people's rows can bring it back" in caption.value for caption in visit_page("studies").caption
    )


def test_empty_state_after_deletion_acknowledges_other_studies():
    create_study(seeds=1)
    deleted = create_study(seeds=1, missing=0.2)
    app = visit_page("studies")
    app.button(key=f"confirm-{deleted.id}").click().run()
    assert "No study is open" in read_summary(visit_page("train", app))


def test_answers_that_arrive_after_training_are_trained_on_in_a_copy():
    table, review = build_loan_table(600), ReviewOptions.from_column("score", (), (), threshold=600)
    options = {"group": "group", "label": "repaid", "favourable": "yes", "drop": "score"}
    graph, spec = read_graph(table.assign(group=""), **options), StudySpec(methods=REFERENCE_METHODS, seeds=1)
    study = train_in_process(get_store().create_study(graph, spec))
    survey = SurveyPlanner.from_input(build_column_input(graph, review), review).draw_wave(200)
    get_store().save_survey(study, simulate_answers(survey, read_graph(table, **options)))
    find_widget(visit_page("train"), "button", "Start training").click().run()
    retrained, original = get_store().list_studies()
    wait_until(lambda: retrained.is_complete)
    assert original.is_complete and original.has_changed_answers
    assert retrained.survey == original.survey and not retrained.has_changed_answers

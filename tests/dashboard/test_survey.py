"""The Survey page, from an unsettled audit to a verdict in the report."""

import io

import pandas as pd
import pytest
from playwright.sync_api import expect

from faircore import load_dataset, read_graph
from faircore.data.reading.rebuild import rebuild_graph, recover_options
from faircore.lessons.examples import EXAMPLE_OPTIONS
from faircore.server.service import get_service
from faircore.studies.review import ReviewOptions
from faircore.studies.spec import StudySpec
from helpers.app import OWNER_TOKEN, find_widget, visit_page
from helpers.audits import mask_groups_randomly, simulate_applicants
from helpers.browser import click_button, download_file, download_text, wait_until_rendered
from helpers.controls import enter_value, get_summary
from helpers.server import NO_WARM_UP_COMMAND, find_free_port, serve_dashboard
from helpers.studies import train_in_process
from helpers.uploads import set_input_file, upload_on_audit_page

TRUTH = simulate_applicants()[["person", "group", "noise", "hired"]]
TABLE = mask_groups_randomly(TRUTH, 0.35 + 0.35 * ((TRUTH.group == "South") & (TRUTH.hired == "no")))
"""The refused of South are blank twice as often, which hides a ratio near 0.6."""
REVIEW = ReviewOptions(decision={"name": "hired"})


@pytest.fixture
def store(downloads):
    return get_service().get_store(OWNER_TOKEN)


def select_answers(ids):
    return TRUTH.loc[TRUTH.person.isin(ids), ["person", "group"]]


def click_app_button(app, label):
    find_widget(app, "button", label).click().run()
    assert not app.exception


def draw_wave(app, size):
    find_widget(app, "number_input", "People to ask").set_value(size)
    click_app_button(app, "Draw and download")


def upload_answers(app, answers):
    app.file_uploader[0].upload("answers.csv", answers.to_csv(index=False).encode()).run()
    assert not app.exception


def list_button_labels(app):
    return " ".join(button.label for button in app.button)


def test_list_and_answers_settle_the_verdict_across_a_restart(page, tmp_path):
    TABLE.to_csv(tmp_path / "applicants.csv", index=False)
    server_options = {"port": find_free_port(), "command": NO_WARM_UP_COMMAND}
    with serve_dashboard(tmp_path / "home", **server_options) as server:
        upload_on_audit_page(page, server.url, tmp_path / "applicants.csv")
        click_button(page, "Audit these decisions")
        expect(page.locator(".finding-uncertain")).to_be_visible()
        click_button(page, "Plan a survey")
        enter_value(page, "People to ask", 400)
        download = download_file(page, "Draw and download the list")
        people = pd.read_csv(download.path())
        page.goto("about:blank")
    assert download.suggested_filename == "people-to-ask.csv"
    assert list(people) == ["person", "group"]
    assert (len(people), people.group.count()) == (400, 0)

    answers = select_answers(people.person).sample(frac=0.9, random_state=0)
    answers.to_excel(tmp_path / "answers.xlsx", index=False)
    pd.concat([answers, answers.head(1)]).to_csv(tmp_path / "repeated.csv", index=False)
    with serve_dashboard(tmp_path / "home", **server_options) as server:
        page.goto(f"{server.url}/studies")
        wait_until_rendered(page)
        click_button(page, "Open study")
        expect(get_summary(page)).to_contain_text("Waiting for answers")
        with page.expect_download() as repeated_download:
            get_summary(page).get_by_role("button", name="Download the list").click()
        assert pd.read_csv(repeated_download.value.path()).equals(people)
        set_input_file(page, page.locator("input[type=file]"), tmp_path / "repeated.csv")
        expect(page.get_by_test_id("stAlertContentError")).to_contain_text("is repeated")
        set_input_file(page, page.locator("input[type=file]"), tmp_path / "answers.xlsx")
        expect(page.locator(".finding-adverse")).to_be_visible()
        expect(page.locator(".st-key-main-chart .ytick")).to_have_count(2)
        report = download_text(page)
    first_page = report.partition("<body>")[2].partition("</header>")[0]
    assert 'class="summary beyond"' in first_page
    assert "360 of 400" in first_page
    assert "person-0" not in report


def test_rejected_file_changes_nothing_and_later_files_add_or_correct(store, downloads):
    study = store.add_graph(read_graph(TABLE, id="person", group="group"), REVIEW)
    app = visit_page("survey")
    assert "Play" not in list_button_labels(app)
    draw_wave(app, 100)
    (wave,) = store.open_study(study.id).survey.waves
    assert tuple(pd.read_csv(io.BytesIO(downloads[-1])).person) == wave.ids

    answers, undrawn = select_answers(wave.ids), TRUTH[~TRUTH.person.isin(wave.ids)]
    upload_answers(app, answers[:60])
    saved = store.open_study(study.id).survey
    for rejected in (pd.concat([answers, undrawn[:1]]), undrawn, answers.assign(group=None)):
        upload_answers(app, rejected)
        assert "--" not in app.error[0].value.replace("\\", "")
        assert store.open_study(study.id).survey == saved
    click_app_button(app, "Who has not replied")
    assert list(pd.read_csv(io.BytesIO(downloads[-1])).person) == list(answers.person[60:])

    upload_answers(app, answers[59:].assign(group="South"))
    expected_groups = [*answers.group[:59], *["South"] * 41]
    assert [group for (group,) in store.open_study(study.id).survey.answers.values()] == expected_groups
    click_app_button(app, "Yes, remove its answers")
    assert store.open_study(study.id).survey.waves == (wave,)
    click_app_button(app, "Yes, discard")
    assert store.open_study(study.id).survey is None


def test_changed_roles_keep_the_survey_and_take_no_answers(store):
    graph = read_graph(TABLE.assign(site=["East", "West"] * 1500), id="person", group="group")
    study, app = store.add_graph(graph, REVIEW), visit_page("survey")
    draw_wave(app, 50)
    survey = store.open_study(study.id).survey
    store.change_graph(study.id, rebuild_graph(graph, recover_options(graph).replace(group=("site",))))
    assert app.run().error and not app.exception and not app.file_uploader
    store.change_graph(study.id, graph)
    assert visit_page("survey", app).file_uploader
    assert store.open_study(study.id).survey == survey


def test_models_survey_samples_all_rows_with_no_group_column(store):
    graph = read_graph(TRUTH[:600].drop(columns="group"), id="person", label="hired", favourable="yes")
    study = store.create_study(graph, StudySpec(methods=("constant",), seeds=1))
    train_in_process(study)
    app = visit_page("survey")
    draw_wave(app, 300)
    upload_answers(app, select_answers(store.open_study(study.id).survey.drawn_ids))
    assert (store.open_study(study.id).graph.survey.groups >= 0).sum() == 300


def test_played_respondents_are_saved_wave_after_wave(store):
    graph = load_dataset("hiring", dials={"size": 1500, "group_share": 0.3}, seed=4)
    study, app = store.add_graph(graph, ReviewOptions(**dict(EXAMPLE_OPTIONS))), visit_page("survey")
    find_widget(app, "number_input", "People to ask").set_value(50)
    click_app_button(app, "Play the respondents")
    click_app_button(app, "Ask 50 more")
    assert len(store.open_study(study.id).survey.returned_waves) == 2


def test_play_on_hidden_groups_is_not_saved(store):
    graph = load_dataset("lending", dials={"size": 1000})
    study = store.create_study(graph, StudySpec(methods=("unconstrained",), seeds=1, missing=0.8))
    train_in_process(study)
    app = visit_page("survey")
    click_app_button(app, "Play the respondents")
    assert "Yes, remove its answers" in list_button_labels(app)
    assert not app.file_uploader
    assert store.open_study(study.id).survey is None

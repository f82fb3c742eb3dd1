"""Ownership, export, import and persistence of studies, in a browser."""

import re
from urllib.parse import urlsplit

import psutil
from playwright.sync_api import expect

from faircore.studies.store import StudyStore
from helpers.audits import build_decision_table
from helpers.browser import click_button, download_file, navigate_to, wait_for_training, wait_until_rendered
from helpers.controls import enter_value, get_summary, move_slider, request_single_runs
from helpers.graphs import build_small_tables
from helpers.server import serve_dashboard, wait_until
from helpers.studies import create_trained_study, dump_summaries
from helpers.uploads import set_input_file, upload_files


def create_uploaded_study(page, url, directory, name):
    """Create a study from a small uploaded file, ending on the Train page."""
    build_small_tables()[0].rename(columns={"region": "sex"}).to_csv(directory / name, index=False)
    page.goto(f"{url}/data")
    upload_files(page, directory / name)
    click_button(page, "Use this data")
    expect(page.get_by_role("button", name="Start training")).to_be_visible()


def create_audited_study(page, url, directory, hired_count):
    """Audit a file named hiring.csv, and return the new study's id."""
    build_decision_table(("A", hired_count, 100), ("B", 60, 100)).to_csv(
        directory / "hiring.csv", index=False
    )
    page.goto(url)
    click_button(page, "Audit decisions")
    upload_files(page, directory / "hiring.csv")
    click_button(page, "Audit these decisions")
    expect(page.get_by_role("button", name="Download the report")).to_be_visible()
    return get_current_id(page)


def get_current_id(page):
    return re.search(r"\b[0-9a-f]{12}\b", page.locator(".st-key-current-study").inner_text())[0]


def get_card(page, study_id):
    return page.locator(f".st-key-study-{study_id}")


def click_card_button(page, study_id, button_name):
    get_card(page, study_id).get_by_role("button", name=button_name).click()
    wait_until_rendered(page)


def save_download(page, button_name, path):
    download_file(page, button_name).save_as(path)
    page.keyboard.press("Escape")
    return path


def import_file(page, path):
    card_count = page.locator("[class*=st-key-study-]").count()
    page.get_by_text("Import a study").click()
    set_input_file(page, page.locator("input[type=file]"), path)
    expect(page.locator("[class*=st-key-study-]")).to_have_count(card_count + 1)
    wait_until_rendered(page)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_study_is_private_until_its_owner_exports_it(page, open_browser_session, dashboard_url, tmp_path):
    owner_page, recipient_page = page, open_browser_session()
    create_uploaded_study(owner_page, dashboard_url, tmp_path, "payroll.csv")
    request_single_runs(owner_page)
    move_slider(owner_page, "Share of groups to hide", "End")
    click_button(owner_page, "Start training")
    expect(owner_page.get_by_role("alert")).to_contain_text("DFGR was skipped in 1 run.")
    expect(owner_page.get_by_test_id("stTable")).to_contain_text("fairGNN-WOD")
    table_text = owner_page.get_by_test_id("stTable").inner_text()

    recipient_page.goto(owner_page.url)
    expect(get_summary(recipient_page)).to_contain_text("There is no study yet")
    navigate_to(recipient_page, "Studies")
    expect(get_summary(recipient_page)).to_contain_text("Nothing is saved yet.")
    assert "payroll" not in recipient_page.content()
    expect(recipient_page.get_by_role("alert")).to_contain_text("belongs to another visitor")

    owner_page.goto(f"{dashboard_url}/studies")
    expect(get_card(owner_page, get_current_id(owner_page))).to_contain_text("Outcome repaid Group sex")
    click_button(owner_page, "Rename")
    owner_page.get_by_role("textbox", name="Name").fill("**Q3** <b>review</b>")
    click_button(owner_page, "Save name")
    click_button(owner_page, "Export")
    expect(owner_page.get_by_text("no row about any person")).to_be_visible()
    owner_page.get_by_text("Include people's rows").click()
    expect(owner_page.get_by_text("It holds people's rows")).to_be_visible()
    download = download_file(owner_page, "Download study")
    assert re.fullmatch(r"Q3-b-review-b-repaid-sex-\w{12}-with-people\.faircore", download.suggested_filename)
    download.save_as(tmp_path / "study.faircore")
    owner_page.keyboard.press("Escape")
    click_button(owner_page, "Delete")
    click_button(owner_page, "Delete for good")
    expect(get_summary(owner_page)).to_contain_text("Nothing is saved yet.")

    import_file(recipient_page, tmp_path / "study.faircore")
    click_button(recipient_page, "Open study")
    expect(recipient_page.locator(".st-key-current-study")).to_contain_text("**Q3** <b>review</b>")
    expect(recipient_page.get_by_test_id("stTable")).to_have_text(table_text, use_inner_text=True)


def test_rename_export_and_delete_affect_only_one_of_equally_named_studies(page, dashboard_url, tmp_path):
    first_id, second_id = (create_audited_study(page, dashboard_url, tmp_path, count) for count in (30, 45))
    navigate_to(page, "Studies")
    click_card_button(page, first_id, "Rename")
    page.get_by_role("textbox", name="Name").fill(" ")
    click_button(page, "Save name")
    expect(page.get_by_text("name cannot be blank")).to_be_visible()
    page.get_by_role("textbox", name="Name").fill("Q3")
    click_button(page, "Save name")
    click_card_button(page, first_id, "Export")
    import_file(page, save_download(page, "Download study", tmp_path / "figures.faircore"))
    copy_id = get_current_id(page)
    navigate_to(page, "Audit")
    expect(page.get_by_role("row").filter(has_text="30.0%")).to_be_visible()

    navigate_to(page, "Studies")
    click_card_button(page, copy_id, "Delete")
    expect(page.get_by_text(re.compile(f"Delete Q3 {copy_id} and its data"))).to_be_visible()
    click_button(page, "Delete for good")
    expect(get_card(page, copy_id)).to_have_count(0)
    expect(get_card(page, first_id)).to_contain_text("Q3")
    expect(get_card(page, second_id)).to_contain_text("hiring.csv")


def test_unfinished_upload_survives_the_deletion_of_a_study(page, dashboard_url, tmp_path):
    study_id = create_audited_study(page, dashboard_url, tmp_path, 30)
    audit_url = page.url
    navigate_to(page, "Data")
    click_button(page, "New study")
    build_small_tables()[0].to_csv(tmp_path / "payroll.csv", index=False)
    upload_files(page, tmp_path / "payroll.csv")
    enter_value(page, "Name for North in region", "Upland", role="textbox")
    navigate_to(page, "Studies")
    click_card_button(page, study_id, "Delete")
    click_button(page, "Delete for good")
    navigate_to(page, "Data")
    expect(page.locator(".st-key-preview")).to_contain_text("200 people, in 2 groups")
    expect(page.get_by_role("textbox", name="Name for North in region")).to_have_value("Upland")
    click_button(page, "Use this data")
    assert page.url.endswith(f"/train?study={get_current_id(page)}")

    page.goto(audit_url)
    expect(page.get_by_role("alert")).to_contain_text("was deleted")
    expect(page.locator(".st-key-current-study")).to_have_count(0)


def test_operator_link_opens_the_same_studies_in_any_browser(
    page, open_browser_session, dashboard_server, tmp_path
):
    url, other_page = dashboard_server.url, open_browser_session()
    study_id = create_audited_study(page, url, tmp_path, 30)

    def assert_link_opens_study(tab):
        tab.goto(f"{url}/?key={(dashboard_server.data_directory / 'key').read_text()}")
        wait_until_rendered(tab)
        assert (get_current_id(tab), urlsplit(tab.url).query) == (study_id, f"study={study_id}")

    assert_link_opens_study(page)
    other_page.goto(f"{url}/studies?key={'0' * 64}")
    expect(get_summary(other_page)).to_contain_text("Nothing is saved yet.")
    assert_link_opens_study(other_page)


def test_sweep_resumes_after_cancellation_and_a_killed_server(page, tmp_path):
    store = StudyStore(tmp_path / "home")
    with serve_dashboard(store.directory, "--workers", "1") as server:
        create_uploaded_study(page, server.url, tmp_path, "people.csv")
        enter_value(page, "Repeats", 1)
        worker = server.list_training_workers()[0]

        worker.suspend()
        click_button(page, "Start training")
        navigate_to(page, "Start")
        click_button(page, "Cancel training")
        expect(page.get_by_text("Training stopped after 0 of")).to_be_visible()
        wait_until(lambda: has_exited(worker))

        page.get_by_role("button", name="Resume training").click()
        (study,) = store.list_studies()
        wait_until(lambda: len(study.summaries()) >= 3)
        children = psutil.Process(server.process.pid).children(recursive=True)
        server.process.kill()
        wait_until(lambda: all(map(has_exited, children)))
    saved_summaries = study.summaries()
    assert len(saved_summaries) < len(study.runs)

    with serve_dashboard(
        store.directory, "--workers", "1", port=urlsplit(server.url).port
    ) as restarted_server:
        page.goto(f"{restarted_server.url}/train")
        uninterrupted = create_trained_study(tmp_path / "whole", study.graph, study.spec)
        wait_for_training(page)
        expect(page.get_by_test_id("stTable")).to_contain_text("DFGR")
    assert all(summary in study.summaries() for summary in saved_summaries)
    assert dump_summaries(study) == dump_summaries(uninterrupted)

"""The Data page's upload form and column editor."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from faircore.data.datasets import read_template
from faircore.studies.store import StudyStore
from helpers.app import find_widget, visit_page
from helpers.audits import build_decision_table
from helpers.browser import click_button, download_file, navigate_to, wait_for_training, wait_until_rendered
from helpers.controls import enter_value, get_charts, get_summary, get_value_mark, mark_value, select_option
from helpers.server import wait_until
from helpers.tables import HIRING_TABLE, build_edge_table, build_node_table, make_upload, to_csv_text
from helpers.uploads import upload_files


def get_preview(page):
    return page.locator(".st-key-preview")


def get_alert(page, text):
    return page.get_by_test_id("stMain").get_by_test_id("stAlert").filter(has_text=text)


def open_file_settings(page):
    page.get_by_text("File settings", exact=True).click()
    page.get_by_role("spinbutton", name="Header row").hover()  # Waits for the expander's animation to end.
    wait_until_rendered(page)


def open_other_columns(page):
    page.get_by_text("Other columns: id").click()
    page.get_by_role("combobox", name="Put back").hover()
    wait_until_rendered(page)


def test_submit_button_is_hidden_until_every_ambiguity_is_resolved(page, dashboard_url):
    page.goto(f"{dashboard_url}/data")
    assert download_file(page, "People (CSV)").path().read_bytes() == read_template("people.csv")
    button = page.get_by_role("button", name="Audit these decisions")

    upload_files(page, make_upload("Hello", "letter.txt"))
    expect(get_alert(page, "letter.txt does not hold a table")).to_be_visible()

    content = to_csv_text(HIRING_TABLE.replace("Male", "Männlich"), header=False).encode("cp1252")
    upload_files(page, make_upload(content))
    click_button(page, "Western European")
    expect(get_alert(page, "looks like a person")).to_contain_text("under File settings")
    open_file_settings(page)
    enter_value(page, "Header row", "0")
    select_option(page, "Decision or score column", "column 3")
    expect(get_alert(page, "which decision is the favourable one")).to_be_visible()
    expect(button).to_have_count(0)
    mark_value(page, "yes in column 3", "Favourable")
    expect(get_alert(page, "No group column is chosen")).to_be_visible()
    expect(get_preview(page)).to_contain_text("200 people")

    upload_files(page, make_upload(HIRING_TABLE.assign(hired=[f"{60 + row % 30}%" for row in range(200)])))
    select_option(page, "Decision or score column", "hired")
    enter_value(page, "Threshold", "70")
    expect(button).to_have_count(0)
    page.get_by_text("At or above it").click()
    expect(page.get_by_text("65% are selected: those for whom 'hired' is 70% or more")).to_be_visible()

    upload_files(
        page, make_upload(HIRING_TABLE.groupby(["sex", "hired"]).size().reset_index(name="applicants"))
    )
    click_button(page, "Audit these decisions")
    click_button(page, "counts the people in each row")
    expect(get_summary(page)).to_contain_text("0.50")


def test_row_filters_apply_and_reset_when_the_file_is_replaced(page, dashboard_url):
    years = pd.concat([HIRING_TABLE.assign(year=2023), HIRING_TABLE.assign(year=2024)])
    page.goto(f"{dashboard_url}/data")
    upload_files(page, make_upload(years))
    open_file_settings(page)
    select_option(page, "Keep only some rows, by", "year")
    select_option(page, "Keep rows whose year is", "2024")
    enter_value(page, "Rows to leave out", "202-211", role="textbox")
    expect(get_preview(page)).to_contain_text("190 people, in 2 groups. Everyone's group is recorded")

    upload_files(page, make_upload(years.assign(sex=years.sex.mask(years.id > 190, "Prefer not to say"))))
    expect(get_preview(page)).to_contain_text("400 people, in 2 groups. The group is unknown for 20 people")

    click_button(page, "Audit these decisions")
    expect(page.get_by_role("heading", name="Audit", exact=True)).to_be_in_viewport()
    navigate_to(page, "Train")
    click_button(page, "Use this outcome")
    expect(page.get_by_role("button", name="Start training")).to_be_visible()


def test_upload_and_its_options_persist_across_pages(page, dashboard_url):
    nodes = build_node_table().replace({"Female": "![x](y)", "Male": "<b>$10-$20"}).fillna({"gender": "NA"})
    nodes = nodes.rename(columns={"hired": "repaid"}).assign(started=nodes["hired"])
    page.goto(f"{dashboard_url}/data")
    upload_files(page, make_upload(nodes.drop(columns="score")), make_upload(build_edge_table(), "links.csv"))
    expect(get_preview(page)).to_contain_text("90 people and 180 links, in 2 groups")
    expect(get_alert(page, "'started' gives away the outcome")).to_be_visible()
    page.get_by_text("How the data was read").click()
    expect(get_alert(page, "read as unknown: 'NA'")).to_be_visible()
    for name in ("![x](y)", "<b>$10-$20"):
        expect(get_charts(page).first.locator(".legend")).to_contain_text(name)

    mark_value(page, "NA in gender", "A group")
    expect(get_preview(page)).to_contain_text("in 3 groups. Everyone's group is recorded")
    open_other_columns(page)
    select_option(page, "Put back", "started")
    expect(page.get_by_text("Models learn from 6 columns")).to_be_visible()

    navigate_to(page, "Learn")
    navigate_to(page, "Data")
    expect(get_preview(page)).to_contain_text("in 3 groups")
    expect(page.get_by_text("Models learn from 6 columns")).to_be_attached()
    click_button(page, "Remove")
    expect(page.get_by_text("start from a template")).to_be_visible()


def test_large_real_graph_uploads_and_trains(page, dashboard_url, real_graphs_directory):
    page.goto(f"{dashboard_url}/data")
    directory = real_graphs_directory / "pokec-n-slim"
    upload_files(page, directory / "nodes.csv.gz", directory / "edges.csv.gz")
    select_option(page, "Outcome column", "I_am_working_in_field")
    for value in "123":
        select_option(page, "Favourable values", value)
    expect(get_preview(page)).to_contain_text("66,569 people and 517,047 links, in 2 groups")
    click_button(page, "Use this data")

    enter_value(page, "Repeats", "1")
    for _ in range(2):
        page.get_by_role("combobox", name="Methods").press("Backspace")
        wait_until_rendered(page)
    click_button(page, "Start training")
    wait_for_training(page)
    expect(page.get_by_test_id("stTable")).to_contain_text("Unconstrained")


@pytest.mark.usefixtures("downloads")
def test_wide_real_graph_uploads_and_trains(real_graphs_directory):
    """It runs without a browser, and sets both options at once so that the 2,494 columns are encoded once."""
    app = visit_page("data")
    for index, name in enumerate(("nodes.csv.gz", "edges.csv.gz")):
        content = (real_graphs_directory / "dblp" / name).read_bytes()
        app.file_uploader[index].set_value((name, content, "application/gzip"))
    find_widget(app.run(), "multiselect", "Favourable values").select("1")
    find_widget(app, "multiselect", "Values that mean no outcome yet").select("0")
    preview = app.run().get_by_key("preview").get("html")[0].proto.body
    assert "20,111 people and 57,508 links, in 2 groups. The group is unknown for 9,031 people" in preview
    find_widget(app, "button", "Use this data").click().run()

    find_widget(visit_page("train", app), "number_input", "Repeats").set_value(1)
    find_widget(app, "multiselect", "Methods").set_value([])
    find_widget(app, "button", "Start training").click().run()
    wait_until(lambda: StudyStore().list_studies()[0].is_complete)
    assert "Unconstrained" in visit_page("train", app).table[0].value["Model"].tolist()


def test_form_suggests_other_group_columns_and_reads_wide_counts(page, dashboard_url):
    page.goto(f"{dashboard_url}/data")
    upload_files(page, make_upload("sex,race,applicants,hired\nF,a,50,10\nM,a,45,25\nF,b,60,20\nM,b,55,35"))
    expect(page.get_by_text("You can also add 'sex'")).to_be_visible()
    expect(get_preview(page)).to_contain_text("210 people, in 2 groups")


def test_roles_change_in_a_saved_study_without_an_upload(page, dashboard_url):
    table = HIRING_TABLE.assign(
        team=["![x](y)", "<b>Blue"] * 100, site=["North", "North", "South", "South"] * 50
    )
    page.goto(f"{dashboard_url}/data")
    upload_files(page, make_upload(table))
    click_button(page, "Audit these decisions")
    select_option(page, "Compare within", "site")
    enter_value(page, "Limit on the ratio", "0.7")

    click_button(page, "Change columns or values")
    expect(page.get_by_role("button", name="Save changes")).to_have_count(0)
    select_option(page, "Group columns", "hired")
    expect(get_alert(page, "'hired' is both the decision and a group column")).to_be_visible()
    click_button(page, "Discard changes")
    select_option(page, "Group columns", "team")
    expect(page.get_by_text("![x](y)", exact=True).last).to_be_visible()
    open_other_columns(page)
    select_option(page, "Leave out", "site")
    click_button(page, "Save changes")

    page.reload()
    expect(page.get_by_role("combobox", name="Reference for team")).to_be_visible()
    expect(page.get_by_role("spinbutton", name="Limit on the ratio")).to_have_value("0.70")
    expect(page.get_by_text("site: North")).to_have_count(0)
    navigate_to(page, "Data")
    expect(get_summary(page)).to_contain_text("200 people, in 4 groups")
    page.get_by_role("radio", name="Its columns and values").click()
    expect(get_value_mark(page, "yes in hired", "Favourable")).to_be_checked()
    expect(page.get_by_role("button", name="Save changes")).to_have_count(0)


def test_question_about_sheets_comes_before_the_study_is_saved(page, dashboard_url, tmp_path):
    with pd.ExcelWriter(tmp_path / "sites.xlsx", engine="openpyxl") as writer:
        for sheet, hired_count in (("North", 500), ("South", 100)):
            table = build_decision_table(("F", hired_count, 1000), ("M", 500, 1000))
            table.to_excel(writer, sheet_name=sheet, index=False)
    page.goto(f"{dashboard_url}/data")
    upload_files(page, tmp_path / "sites.xlsx")
    expect(page.get_by_role("button", name="Audit these decisions")).to_have_count(0)
    click_button(page, "All 2 sheets")
    expect(get_preview(page)).to_contain_text("4,000 people")

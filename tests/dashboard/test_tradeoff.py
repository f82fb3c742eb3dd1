"""The Trade-off page in a browser."""

import html
import json
import re
from pathlib import Path
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

import faircore
from faircore.server.service import resolve_owner
from faircore.studies.model import Model
from faircore.studies.spec import StudySpec
from faircore.studies.store import StudyStore
from helpers.app import OWNER_TOKEN, find_widget, visit_page
from helpers.browser import (
    click_button,
    download_file,
    download_text,
    navigate_to,
    wait_for_training,
    wait_until_rendered,
)
from helpers.controls import (
    enter_value,
    get_charts,
    get_summary,
    move_slider,
    open_example,
    pick_option,
    select_option,
)
from helpers.loans import build_loan_table
from helpers.server import wait_until
from helpers.studies import train_in_process
from helpers.uploads import upload_on_audit_page

LIMIT_LABEL = "Limit on the ratio"
AIM_LABEL = "Aim (points)"
AUDIT_BUTTON = "Audit the named model"


def get_subject_selector(page):
    return page.get_by_role("combobox", name="Whose decisions")


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    wait_until_rendered(page)


def open_model(page, curve):
    select_option(page, "Curve", curve)
    page.get_by_test_id("stButton").get_by_role("button", name="Open", exact=True).click()
    wait_until_rendered(page)


@pytest.mark.usefixtures("cached_example")
def test_example_is_recommended_and_exploring_a_model_does_not_choose_it(page, dashboard_url):
    open_example(page, dashboard_url)
    navigate_to(page, "Trade-off")
    expect(get_summary(page)).to_contain_text(re.compile("Recommended: .*within the limit in its audit"))
    headline = get_summary(page).inner_text()
    group_rates = page.get_by_role("table", name="Each group's share selected").locator("tbody")
    rates_text = group_rates.text_content()
    move_slider(page, "Strength", "Home")
    expect(group_rates).not_to_have_text(rates_text)
    markers = get_charts(page).first.locator(".scatterlayer .point")
    select_option(page, "Curve", "Unconstrained")
    markers.nth(3).click(force=True, delay=100)
    wait_until_rendered(page)
    expect(page.get_by_role("combobox", name="Curve")).to_have_value("fairGNN-WOD")
    expect(get_summary(page)).to_have_text(headline, use_inner_text=True)

    move_slider(page, LIMIT_LABEL, "End")
    expect(get_summary(page)).to_contain_text("Narrowing either gap widens the other")
    expect(get_charts(page).first).to_contain_text("Equal opportunity gap (points)")
    move_slider(page, LIMIT_LABEL, "Home")
    enter_value(page, "Tolerable loss", 1)
    page.reload()
    expect(get_summary(page)).to_contain_text("Smallest gap for a loss of 1 point")
    click_button(page, AUDIT_BUTTON)
    expect(get_subject_selector(page)).to_have_value("Named on Trade-off")

    navigate_to(page, "Trade-off")
    open_model(page, "DFGR")
    dialog = page.get_by_role("dialog")
    first_repeat_text = dialog.get_by_role("table").first.inner_text()
    pick_option(page, "Repeat", "2 of 2")
    expect(dialog.get_by_role("table").first).not_to_have_text(first_repeat_text, use_inner_text=True)
    download = download_file(page, "Save this model: DFGR")
    assert re.fullmatch(r"Loan-applications.*-DFGR.*-repeat-2\..*", download.suggested_filename)
    saved_run = Model.load(download.path()).header.run
    assert (saved_run.method, saved_run.seed) == ("dfgr", 1)
    click_button(page, "Look inside it")
    expect(get_summary(page)).to_contain_text("prototypes")
    expect(page.get_by_role("combobox", name="Repeat")).to_have_value("2")

    navigate_to(page, "Trade-off")
    open_model(page, "Unconstrained")
    click_button(page, "Audit this model")
    expect(get_subject_selector(page)).to_have_value("Unconstrained")
    navigate_to(page, "Trade-off")
    click_button(page, "Go back to the recommendation")
    click_button(page, AUDIT_BUTTON)
    expect(get_subject_selector(page)).to_have_value("Named on Trade-off")


def test_gapcap_slider_gives_any_aim_and_every_tab_renders(downloads):
    graph = faircore.read_graph(
        build_loan_table()[:600].assign(age=range(600)),
        group="group",
        label="repaid",
        favourable="yes",
        keep="age",
    )
    store = StudyStore(owner=resolve_owner(OWNER_TOKEN))
    study = train_in_process(
        store.create_study(graph, StudySpec(methods="unconstrained", seeds=1, missing=0))
    )
    app = visit_page("tradeoff")
    assert "protected characteristics" in app.warning[0].value
    find_widget(app, "button", "Add GapCap's curve").click().run()
    wait_until(lambda: store.open_study(study.id).is_complete)
    find_widget(app.run(), "selectbox", "Curve").select("GapCap").run()
    captions = [caption.value for caption in app.caption]
    find_widget(app, "slider", AIM_LABEL).set_value(17.5).run()
    assert [caption.value for caption in app.caption] != captions
    assert len(store.open_study(study.id).runs) == 7
    find_widget(app, "button", "Keep this aim").click().run()
    wait_until(lambda: store.open_study(study.id).is_complete)
    assert store.open_study(study.id).runs[-1].strength == 0.175

    for tab_name, button_name in (
        ("Simple alternatives", "Leave out each column"),
        ("As groups go missing", "Hide groups at random"),
        ("What each part does", "Train fairGNN-WOD"),
        ("About the methods", "Train the rest"),
    ):
        app.session_state["tradeoff-view"] = tab_name
        assert find_widget(app.run(), "button", button_name) and not app.exception


def test_aim_saved_in_format_version_2_is_shown(downloads, data_directory):
    with ZipFile(Path(__file__).parent.parent / "studies" / "version-2.zip") as archive:
        archive.extractall(data_directory.parent)
    (record_path,) = data_directory.glob("studies/local/*.json")
    record = json.loads(record_path.read_text())
    record["review"] |= {"cap": 0.075, "capped": "Both"}
    record_path.write_text(json.dumps(record))
    record_path.parent.rename(record_path.parent.with_name(resolve_owner(OWNER_TOKEN)))
    app = visit_page("tradeoff")
    find_widget(app, "selectbox", "Curve").select("GapCap").run()
    assert find_widget(app, "slider", AIM_LABEL).value == 7.5
    assert find_widget(app, "selectbox", "Gap to cap").value == "Both"
    assert find_widget(app, "button", "Keep this aim")


def test_current_model_and_its_alternative_both_appear_in_the_report(page, dashboard_url, tmp_path):
    table = build_loan_table()
    table.to_csv(tmp_path / "loans.csv", index=False)
    upload_on_audit_page(page, dashboard_url, tmp_path / "loans.csv")
    page.get_by_role("spinbutton", name="Threshold").fill("600")
    page.get_by_text("At or above it").click()
    wait_until_rendered(page)
    select_option(page, "Outcome column", "repaid")
    click_button(page, "Audit these decisions")

    navigate_to(page, "Train")
    selected_percent = 100 * (table.score >= 600).mean()
    expect(page.get_by_role("spinbutton", name="Share of people selected")).to_have_value(
        f"{round(selected_percent, 1):g}"
    )
    enter_value(page, "Repeats", "1")
    page.get_by_text("Try more settings in the same study").click()
    expect(page.get_by_role("checkbox", name="Weaker and stronger settings")).to_be_checked()
    page.get_by_text("Weaker and stronger settings").click()
    wait_until_rendered(page)
    click_button(page, "Start training")
    wait_for_training(page)
    expect(get_summary(page)).to_contain_text("(your own model: ")
    page.reload()
    expect(page.get_by_role("spinbutton", name="Repeats")).to_have_value("1")

    navigate_to(page, "Trade-off")
    expect(get_charts(page).first.locator(".legend")).to_contain_text("Your own model")
    expect(get_summary(page)).to_contain_text("accuracy +")
    open_tab(page, "Simple alternatives")
    click_button(page, "Leave out each column")
    wait_for_training(page)
    expect(get_summary(page)).to_contain_text(re.compile("Leaving out 'area' narrows.*none of those tried"))
    open_tab(page, "Choose a model")
    expect(get_summary(page)).to_contain_text("(your own model: ")
    summary = page.locator(".finding-headline").inner_text().strip()

    navigate_to(page, "Report")
    report = download_text(page)
    assert summary in html.unescape(report)
    rows = re.findall(
        r"<tr>(.*?)</tr>", report.partition("Every model")[2].partition("</table>")[0], re.DOTALL
    )
    cells = [re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row) for row in rows]
    selection_rates = {row[0]: row[cells[0].index("Selection rate")] for row in cells[1:]}
    for model in ("Your own model", "fairGNN-WOD", "DFGR"):
        assert float(selection_rates[model].removesuffix("%")) == pytest.approx(selected_percent, abs=3)

"""Fixtures that the whole suite shares."""

import gc
import os
from contextlib import ExitStack
from pathlib import Path

import pytest

lazy from helpers.browser import CHROMIUM_PATH, create_context, launch_chromium, reset_tab
lazy from helpers.server import serve_dashboard


@pytest.fixture(scope="session", autouse=True)
def _isolate_data_directory(tmp_path_factory):
    """Point FAIRCORE_HOME away from the user's studies, for every test and its subprocesses."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIRCORE_HOME", str(tmp_path_factory.mktemp("home")))
        patch.delenv("FAIRCORE_EXPIRE_HOURS", raising=False)
        yield


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    """An empty FAIRCORE_HOME."""
    monkeypatch.setenv("FAIRCORE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def real_graphs_directory():
    """The directory that FAIRCORE_DATA names. Without it the test is skipped."""
    if not os.environ.get("FAIRCORE_DATA"):
        pytest.skip("FAIRCORE_DATA does not name a directory of real graphs")
    return Path(os.environ["FAIRCORE_DATA"])


@pytest.fixture(scope="session")
def dashboard_server(browser, tmp_path_factory):
    with serve_dashboard(tmp_path_factory.mktemp("dashboard"), "--workers", "1") as server:
        yield server


@pytest.fixture(scope="session")
def dashboard_url(dashboard_server):
    return dashboard_server.url


@pytest.fixture(scope="session")
def browser():
    if not CHROMIUM_PATH:
        pytest.skip("chromium is not on PATH")
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def open_browser_session(browser):
    """A function that returns a blank tab in a new browser context, as another visitor than `page`."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(create_context(browser)).new_page()


@pytest.fixture(scope="session")
def _shared_tab(browser):
    return create_context(browser).new_page()


@pytest.fixture
def page(_shared_tab):
    """A blank tab with no cookies. It is reused, since a new one takes 2 s to compile the frontend."""
    yield _shared_tab
    reset_tab(_shared_tab)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


def pytest_collection_finish():
    """Exempt the imported libraries' objects from garbage collection, which would scan them repeatedly."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Under FAIRCORE_REQUIRE_BROWSER, fail a skipped browser test unless it only lacks FAIRCORE_DATA."""
    report = yield
    is_required = os.environ.get("FAIRCORE_REQUIRE_BROWSER") and item.get_closest_marker("browser")
    if is_required and report.skipped and "FAIRCORE_DATA" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"A browser test was skipped: {report.longrepr}"
    return report

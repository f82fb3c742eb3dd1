"""Launching Chromium, navigating the dashboard and waiting for its script runs."""

import shutil
import time
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from playwright.sync_api import expect, sync_playwright
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

CHROMIUM_PATH = shutil.which("chromium")
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]
VIEWPORT = {"width": 1366, "height": 900}
TIMEOUT_MS = 90_000
INPUT_DELAY_MS = 150
"""Time for the frontend to turn an input event into a rerun request."""

_trackers = WeakKeyDictionary()


class RerunTracker:
    """Tracks, from a page's WebSocket frames, whether the server has yet to finish a requested rerun.

    The DOM cannot show this: after a widget changes, `data-test-script-state` stays "notRunning" until the
    server replies, which takes arbitrarily long on a busy machine.
    """

    def __init__(self, page):
        self.state = "idle"
        page.on("websocket", self.on_connect)

    def on_connect(self, websocket):
        # Requests on an earlier connection are lost, and a reconnection does not always send a new one.
        self.state = "idle"
        websocket.on("framesent", self.on_request)
        websocket.on("framereceived", self.on_response)

    def on_request(self, frame):
        message = BackMsg.FromString(frame)
        if message.HasField("rerun_script") and not message.rerun_script.is_auto_rerun:
            self.state = "requested"

    def on_response(self, frame):
        message = ForwardMsg.FromString(frame)
        if self.state == "requested" and message.HasField("new_session"):
            self.state = "running"
        elif self.state == "running" and message.HasField("script_finished"):
            is_interrupted = message.script_finished == ForwardMsg.FINISHED_EARLY_FOR_RERUN
            self.state = "running" if is_interrupted else "idle"


def track_reruns(page):
    """Make `wait_until_rendered(page)` wait for requested reruns too. Call it before the first navigation."""
    _trackers[page] = RerunTracker(page)


@contextmanager
def launch_chromium():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS)


def create_context(browser):
    """Return a new browser context, whose tabs track their reruns."""
    context = browser.new_context(viewport=VIEWPORT, reduced_motion="reduce")
    context.set_default_timeout(TIMEOUT_MS)
    context.on("page", track_reruns)
    return context


def reset_tab(page):
    """Make `page` the only tab of its context, blank, and with no cookies or storage."""
    for other_page in page.context.pages:
        if other_page != page:
            other_page.close()
    if page.url.startswith("http"):
        page.evaluate("localStorage.clear(); sessionStorage.clear()")
    page.goto("about:blank")
    page.context.clear_cookies()
    page.set_viewport_size(VIEWPORT)


def wait_until_rendered(page):
    """Wait until the page's script has finished, and assert that it raised no exception."""
    expect(page.get_by_test_id("stSidebarNav")).to_be_attached()
    # A timer inside the page fires after the frontend's own pending timers, however slow the browser is.
    page.evaluate("delay => new Promise(resolve => setTimeout(resolve, delay))", INPUT_DELAY_MS)
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while page in _trackers and _trackers[page].state != "idle":
        assert time.monotonic() < deadline, f"a rerun is still {_trackers[page].state} after {TIMEOUT_MS} ms"
        page.wait_for_timeout(20)
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    exceptions = page.get_by_test_id("stException").all_inner_texts()
    assert not exceptions, "\n".join(exceptions)


def navigate_to(page, title):
    """Follow the sidebar link with this `title`."""
    page.get_by_test_id("stSidebarNavLink").filter(has=page.get_by_text(title, exact=True)).click()
    wait_until_rendered(page)


def click_button(page, name):
    page.get_by_role("button", name=name).first.click()
    wait_until_rendered(page)


def wait_for_training(page):
    wait_until_rendered(page)
    expect(page.get_by_role("button", name="Cancel training")).to_have_count(0)
    wait_until_rendered(page)


def download_file(page, button_name):
    """Click a download button, and return Playwright's `Download`."""
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name).click()
    return download.value


def download_text(page, button_name="Download the report"):
    return download_file(page, button_name).path().read_text()

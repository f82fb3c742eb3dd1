"""Driving the dashboard in process with Streamlit's `AppTest`."""

from pathlib import Path

from streamlit.testing.v1 import AppTest

DASHBOARD_DIRECTORY = Path(__file__).parents[2] / "dashboard"
OWNER_TOKEN = "a" * 64


def start_app():
    """Run the Start page in a new session that holds `OWNER_TOKEN`."""
    app = AppTest.from_file(str(DASHBOARD_DIRECTORY / "app.py"), default_timeout=60)
    app.session_state["_token"] = OWNER_TOKEN
    return app.run()


def visit_page(page, app=None):
    """Run `page` in `app` or in a new session, and assert that it shows no exception or error."""
    app = start_app() if app is None else app
    has_directory = (DASHBOARD_DIRECTORY / "views" / page).is_dir()
    app.switch_page(f"views/{page}/page.py" if has_directory else f"views/{page}.py").run()
    assert not app.exception and not app.error
    return app


def find_widget(app, widget_type, label_prefix):
    return next(widget for widget in getattr(app, widget_type) if widget.label.startswith(label_prefix))

"""The server's default configuration, and the modules that the first page imports."""

import subprocess
import sys
import tomllib

from helpers.app import DASHBOARD_DIRECTORY

FIRST_PAGE_SCRIPT = """
import sys
from streamlit.testing.v1 import AppTest

sys.path.insert(0, sys.argv[1])
page = AppTest.from_file(f"{sys.argv[1]}/app.py", default_timeout=60).run()
assert not page.exception and page.button[0].label == "Show me an example"
deferred_modules = {"torch", "umap", "sklearn", "scipy.stats", "faircore.audit.statistics"}
print("loaded:", *sorted(deferred_modules & set(sys.modules)))
"""


def test_default_config_binds_to_loopback_and_hides_error_details():
    config = tomllib.loads((DASHBOARD_DIRECTORY / ".streamlit" / "config.toml").read_text())
    assert config["server"]["address"] == "127.0.0.1"
    assert config["browser"]["gatherUsageStats"] is False
    assert config["client"]["showErrorDetails"] == "none"


def test_first_page_imports_no_heavy_library(data_directory):
    process = subprocess.run(
        [sys.executable, "-c", FIRST_PAGE_SCRIPT, DASHBOARD_DIRECTORY], capture_output=True, text=True
    )
    assert process.stdout.strip() == "loaded:", process.stderr

"""Check a faircore that is installed in another environment: python .ci/check_install.py ENVIRONMENT."""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import psutil
from playwright.sync_api import expect

from helpers.browser import launch_chromium, wait_until_rendered
from helpers.server import serve_dashboard

CONFIG = tomllib.loads((Path(__file__).parent.parent / ".streamlit/config.toml").read_text("utf-8"))


def check_top_level(environment: Path) -> None:
    packages = [str(path) for path in environment.glob("lib/*/site-packages")]
    (installed,) = distributions(name="faircore", path=packages)
    names = {file.parts[0] for file in installed.files or []}
    assert {name for name in names if not name.endswith(".dist-info")} == {"faircore", ".."}, names


def check_compare(command: Path) -> None:
    """Train both frameworks on the default backbone, then one method on a PyG backbone."""
    for options, run_count in (([], 3), (["--backbone=sage", "--methods=unconstrained"], 1)):
        output = subprocess.check_output(
            [command, "compare", "--dataset=lending", "--seeds=1", "--json", *options]
        )
        runs = json.loads(output)["runs"]
        assert [run["status"] for run in runs] == ["done"] * run_count, runs


def check_dashboard(command: Path, directory: Path) -> None:
    with serve_dashboard(directory, command=[command]) as server, launch_chromium() as browser:
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        page = browser.new_page(color_scheme="light")
        requested_urls: list[str] = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(server.url)
        wait_until_rendered(page)
        colour = tuple(bytes.fromhex(CONFIG["theme"]["light"]["primaryColor"][1:]))
        expect(page.get_by_test_id("stBaseButton-primary").first).to_have_css(
            "background-color", f"rgb{colour}"
        )
        expect(page.get_by_test_id("stAppDeployButton")).to_have_count(0)
        assert all(url.startswith(server.url) for url in requested_urls), requested_urls


def main() -> None:
    environment = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ.pop("PYTHONPATH")
        os.environ["FAIRCORE_HOME"] = directory
        check_top_level(environment)
        check_compare(environment / "bin/faircore")
        check_dashboard(environment / "bin/faircore", Path(directory))
    print("The installed faircore compares methods and serves the dashboard.")


if __name__ == "__main__":
    main()

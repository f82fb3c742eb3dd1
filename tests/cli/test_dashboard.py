import os
import socket
import sys
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from typer.testing import CliRunner
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from faircore.cli import app
from faircore.server.addresses import build_external_url
from faircore.server.service import StudyService, get_operator_token
from helpers.server import find_free_port, serve_dashboard, wait_until

APP_PATH = Path(__file__).parents[2] / "dashboard" / "app.py"


@pytest.fixture
def network_interfaces(monkeypatch):
    """Fake four interfaces: loopback, down, link-local and connected."""
    interfaces = {"lo": "127.0.0.1", "cable": "10.0.0.9", "lost": "169.254.1.1", "wifi": "192.168.1.5"}
    addresses = {
        name: [SimpleNamespace(family=socket.AF_INET, address=address)]
        for name, address in interfaces.items()
    }
    states = {name: SimpleNamespace(isup=name != "cable") for name in interfaces}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: addresses)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: states)


@pytest.fixture
def launch(monkeypatch, data_directory, network_interfaces):
    """Run the command with a fake Streamlit, which listens on loopback until a tab is opened."""
    opened_urls = []

    def serve_fake_streamlit(*arguments, **options):
        (port,) = [int(entry.split("=")[1]) for entry in sys.argv if entry.startswith("--server.port")]
        time.sleep(0.1)
        assert not opened_urls
        with socket.create_server(("127.0.0.1", port)):
            wait_until(lambda: opened_urls, 10)

    monkeypatch.setattr("runpy.run_module", serve_fake_streamlit)
    monkeypatch.setattr("webbrowser.open", opened_urls.append)
    monkeypatch.setattr("faircore.server.launch.get_service", lambda: None)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(sys, "argv", [])

    def run_dashboard(*options):
        result = CliRunner().invoke(app, ["dashboard", *options], catch_exceptions=False)
        return SimpleNamespace(printed=result.stdout, opened=opened_urls, options=sys.argv[3:])

    return run_dashboard


def test_loopback_server_opens_the_operator_url_and_has_no_expiry(launch):
    outcome = launch("--port", str(port := find_free_port()))
    assert outcome.opened == [f"http://127.0.0.1:{port}/?key={get_operator_token()}"]
    assert outcome.opened[0] in outcome.printed
    assert "--server.address=127.0.0.1" in outcome.options
    assert StudyService().get_store("token").retention is None


def test_shared_server_never_prints_the_operator_token(launch, monkeypatch):
    monkeypatch.setattr("faircore.server.launch._find_free_port", lambda address, port: port)
    port = find_free_port()
    outcome = launch("--address", "0.0.0.0", "--port", str(port), "--expire-hours", "2", "--workers", "3")
    assert (
        outcome.printed.count("Visitors can open")
        == outcome.printed.count(f"http://192.168.1.5:{port}\n")
        == 1
    )
    assert outcome.opened == [f"http://127.0.0.1:{port}"]
    assert get_operator_token() not in outcome.printed
    assert "--server.allowedHosts=*" in outcome.options
    service = StudyService()
    assert (service.get_store("token").retention, len(service.pool.workers)) == (timedelta(hours=2), 3)


def test_busy_port_is_skipped_unless_requested(launch, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        busy_port, free_port = other.getsockname()[1], find_free_port()
        with pytest.raises(ValueError, match=f"Cannot listen at http://127.0.0.1:{busy_port}"):
            launch("--port", str(busy_port))
        monkeypatch.setattr("faircore.server.launch.DEFAULT_PORTS", [busy_port, free_port])
        assert launch().opened[0].startswith(f"http://127.0.0.1:{free_port}/")


@pytest.mark.parametrize(
    ("url", "bind_address", "expected_url"),
    [
        ("http://127.0.0.1:8501/learn?key=secret", "0.0.0.0", "http://192.168.1.5:8501/learn"),
        ("http://localhost:8501/learn", "127.0.0.1", None),
        ("https://audit.example/learn?key=secret", "127.0.0.1", "https://audit.example/learn"),
    ],
)
def test_build_external_url(network_interfaces, url, bind_address, expected_url):
    assert build_external_url(url, bind_address) == expected_url


def test_server_accepts_only_loopback_host_names_from_any_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FAIRCORE_WORKERS", "1")
    with serve_dashboard(tmp_path, streamlit_app=APP_PATH) as server:
        port = int(server.url.rpartition(":")[2])

        def is_host_accepted(name):
            connection = socket.create_connection(("127.0.0.1", port))
            with suppress(InvalidStatus), connect(f"ws://{name}:{port}/_stcore/stream", sock=connection):
                return True
            return False

        assert [is_host_accepted(name) for name in ("127.0.0.1", "localhost", "other.example")] == [
            True,
            True,
            False,
        ]
        if sys.platform == "linux":  # Other platforms may not report a socket's process.
            sockets = psutil.Process(server.process.pid).net_connections()
            assert {entry.laddr.ip for entry in sockets if entry.status == psutil.CONN_LISTEN} == {
                "127.0.0.1"
            }

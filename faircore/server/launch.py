"""Launch of the Streamlit server in this process."""

import importlib
import runpy
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from faircore.errors import InputError
from faircore.server.addresses import LOOPBACK_HOSTS, format_server_url, list_external_hosts
from faircore.server.service import get_operator_token, get_service

PACKAGE_DIRECTORY = Path(__file__).parent.parent
DEFAULT_PORTS = range(8501, 8601)


def serve_dashboard(
    address: str, port: int | None, *, open_browser: bool, on_ready: Callable[[str], None]
) -> None:
    """Serve the dashboard until interrupted. `on_ready` receives a message with its URLs once it listens."""
    importlib.import_module("pandas")  # Every page needs it, so import it before the first request.
    port = _find_free_port(address, port)
    get_service()
    app_path = _find_app_path()
    streamlit_options = {
        "server.address": address,
        "server.port": port,
        "theme.base": app_path.parent.parent / ".streamlit" / "config.toml",
        # This function announces and opens the URL, so Streamlit must not.
        "server.headless": True,
        "logger.hideWelcomeMessage": True,
    }
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    url = format_server_url(host, port)
    if address in LOOPBACK_HOSTS:
        url += f"/?key={get_operator_token()}"
        lines = ["This link opens your studies in any browser on this machine. Keep it to yourself.", url]
    else:
        # A lecturer's screen is often projected, so a shared server does not print the operator token.
        streamlit_options["server.allowedHosts"] = "*"
        lines = [
            f"Visitors can open {format_server_url(external_host, port)}"
            for external_host in list_external_hosts(address)
        ]
        lines.append(f"On this machine, open {url}")

    def notify_when_ready() -> None:
        _wait_for_server(host, port)
        on_ready("\n".join([*lines, "Press Ctrl+C to stop."]))
        if open_browser:
            webbrowser.open(url)

    threading.Thread(target=notify_when_ready, daemon=True).start()
    sys.argv = [
        "streamlit",
        "run",
        str(app_path),
        *(f"--{name}={value}" for name, value in streamlit_options.items()),
    ]
    # In this process, so that it uses the service whose workers are already warming up.
    runpy.run_module("streamlit", run_name="__main__")


def _find_free_port(address: str, requested_port: int | None) -> int:
    """Check the port before the server starts, so that the URL and its token never reach another program."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    for port in [requested_port] if requested_port else DEFAULT_PORTS:
        try:
            socket.create_server((address, port), family=family).close()
        except OSError as error:
            reason = str(error.strerror).partition(" (")[0]
        else:
            return port
    raise InputError(
        f"Cannot listen at {format_server_url(address, port)}: {reason}. Check --address and --port."
    )


def _wait_for_server(host: str, port: int) -> None:
    while True:
        with suppress(OSError), socket.create_connection((host, port), timeout=0.2):
            return
        time.sleep(0.05)


def _find_app_path() -> Path:
    """Return the dashboard's app.py, which is inside the package in a wheel and beside it in a checkout."""
    bundled_directory = PACKAGE_DIRECTORY / "_dashboard"
    return (
        bundled_directory if bundled_directory.is_dir() else PACKAGE_DIRECTORY.parent / "dashboard"
    ) / "app.py"

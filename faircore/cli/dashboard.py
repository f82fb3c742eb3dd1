"""`faircore dashboard`: serve the dashboard."""

import os
from typing import Annotated

import typer

from faircore.cli.options import DeviceOption, WorkersOption
lazy from faircore.server.launch import serve_dashboard

MAX_EXPIRE_HOURS = 24 * 365 * 100


def open_dashboard(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default 8501, or the next free one.")
    ] = None,
    address: Annotated[
        str, typer.Option(help="Where to listen. 0.0.0.0 serves a class on your network.")
    ] = "127.0.0.1",
    browser: Annotated[bool, typer.Option(help="Open a browser tab.")] = True,
    expire_hours: Annotated[
        float | None,
        typer.Option(
            min=0.01,
            max=MAX_EXPIRE_HOURS,
            help="Delete studies of visitors' own data this long after they are made.",
        ),
    ] = None,
    workers: WorkersOption = None,
    device: DeviceOption = None,
) -> None:
    """Open the dashboard."""
    settings = {"FAIRCORE_EXPIRE_HOURS": expire_hours, "FAIRCORE_WORKERS": workers, "FAIRCORE_DEVICE": device}
    os.environ.update({name: str(value) for name, value in settings.items() if value is not None})
    serve_dashboard(address, port, open_browser=browser, on_ready=typer.echo)

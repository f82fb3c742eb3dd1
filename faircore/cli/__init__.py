"""The `faircore` command. Its modules import the engine lazily, so that `--help` is fast."""

import io
import sys

import typer

from faircore.cli.audit import audit_column
from faircore.cli.compare import compare_methods
from faircore.cli.dashboard import open_dashboard
from faircore.cli.inspect import inspect_data
from faircore.cli.network import analyze_links
from faircore.cli.options import MultiValueCommand
from faircore.cli.output import ExitStatus, print_text
from faircore.cli.predict import predict_decisions
from faircore.cli.report import write_study_report
from faircore.cli.sample import draw_people
from faircore.cli.studies import studies_app
from faircore.errors import InputError

app = typer.Typer(
    help="Fairness audits of graph models when demographics are partly or wholly missing.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("dashboard")(open_dashboard)
app.command("inspect")(inspect_data)
app.command("compare", cls=MultiValueCommand)(compare_methods)
app.command("audit", cls=MultiValueCommand)(audit_column)
app.command("network", cls=MultiValueCommand)(analyze_links)
app.command("sample", cls=MultiValueCommand)(draw_people)
app.command("report")(write_study_report)
app.command("predict")(predict_decisions)
app.add_typer(studies_app, name="studies")


def main() -> None:
    """Run the command in `sys.argv`. An `InputError` prints its message and exits with status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(
            stream, io.TextIOWrapper
        ):  # Escape what cannot be encoded, whatever the environment sets.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app()
    except InputError as error:
        print_text(f"Error: {error}", err=True)
        raise SystemExit(ExitStatus.BAD_INPUT) from None

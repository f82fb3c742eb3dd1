"""`faircore network`: analyse whether the links account for a gap."""

from pathlib import Path
from typing import Annotated

import typer

from faircore.cli.options import DataOptions, DecisionOptions, JsonFlag, check_not_input, with_data_options
from faircore.cli.output import print_text
from faircore.errors import InputError
lazy from faircore.api.auditing import analyze_network
lazy from faircore.reporting.auditing import analyze_column_network, audit_decisions
lazy from faircore.reporting.html_report import write_report
lazy from faircore.reporting.terminal import format_blocks
lazy from faircore.reporting.text.network import build_network_blocks
lazy from faircore.selection.audit_subject import build_method_overrides
lazy from faircore.studies.archive import open_study


@with_data_options
def analyze_links(
    data: DataOptions,
    decisions: DecisionOptions,
    id_or_file: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="A saved study, in place of files and --decision.")
    ] = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="The study's model. By default, what its audit reads.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the HTML report here.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Split a gap into own columns, neighbours and position, and see what rewiring the links would do."""
    check_not_input(report, id_or_file, data.nodes, data.edges, *(data.clues or ()))
    if id_or_file is None and method is None:
        audit_input, options = decisions.read_input(data)
        result = analyze_column_network(audit_input, options)
        if report:
            write_report(audit_decisions(audit_input, options), report, network=result)
    elif (
        id_or_file is None
        or data != DataOptions()
        or decisions != DecisionOptions(reference=decisions.reference)
    ):
        raise InputError("Give either data and --decision, or STUDY with only --method and --reference.")
    else:
        overrides = {"reference": decisions.reference} if decisions.reference else {}
        study = open_study(id_or_file)
        result = analyze_network(study, method=method, **overrides)
        if report:
            write_report(study, report, network=result, **overrides | build_method_overrides(study, method))
    if as_json:
        typer.echo(result.model_dump_json(ensure_ascii=True))
    else:
        print_text(format_blocks(build_network_blocks(result)))

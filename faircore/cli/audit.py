"""`faircore audit`: audit a column of decisions."""

from pathlib import Path
from typing import Annotated, Any

import typer

from faircore.cli.options import (
    DataOptions,
    DataSourceOption,
    DecisionOptions,
    DistributionDateOption,
    ExclusionReasonOption,
    JsonFlag,
    PreparedByOption,
    SummaryOption,
    check_not_input,
    with_data_options,
)
from faircore.cli.output import ExitStatus, print_text
from faircore.errors import InputError
lazy from faircore.reporting.auditing import audit_decisions
lazy from faircore.reporting.csv_export import list_csv_paths, write_csv_tables
lazy from faircore.reporting.html_report import write_nyc144_summary, write_report
lazy from faircore.reporting.terminal import format_audit_text


@with_data_options
def audit_column(
    data: DataOptions,
    decisions: DecisionOptions,
    fail_on_gap: Annotated[
        bool,
        typer.Option("--fail-on-gap", help="Exit with status 3 if a gap is, or likely is, beyond the limit."),
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the HTML report here.")
    ] = None,
    prepared_by: PreparedByOption = None,
    summary: SummaryOption = None,
    data_source: DataSourceOption = None,
    distribution_date: DistributionDateOption = None,
    exclusion_reason: ExclusionReasonOption = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also write tables of groups, gaps and people here.")
    ] = None,
    inferred_groups: Annotated[
        bool,
        typer.Option("--inferred-groups", help="Add each person's inferred group to the table of people."),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Audit decisions that were already made, even when many people's group is blank."""
    if inferred_groups and csv is None:
        raise InputError("--inferred-groups adds columns to the table of people. Add --csv FOLDER.")
    for output in [report, summary, *(list_csv_paths(csv) if csv else ())]:
        check_not_input(output, data.nodes, data.edges, *(data.clues or ()))
    audit_input, options = decisions.read_input(data)
    audit = audit_decisions(audit_input, options)
    statements: dict[str, Any] = {
        "prepared_by": prepared_by or "",
        "data_source": data_source or "",
        "distribution_date": distribution_date,
        "exclusion_reason": exclusion_reason or "",
    }
    if summary:
        write_nyc144_summary(audit, summary, **statements)
    if report:
        write_report(audit, report, **statements)
    if csv:
        write_csv_tables(audit, audit_input, csv, inferred=inferred_groups)
    if as_json:
        typer.echo(audit.model_dump_json(ensure_ascii=True))
    else:
        print_text(format_audit_text(audit))
    if fail_on_gap and audit.flagged:
        raise typer.Exit(ExitStatus.CHECK_FAILED)

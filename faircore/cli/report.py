"""`faircore report`: write a saved study as one HTML file."""

from pathlib import Path
from typing import Annotated, Any

import typer

from faircore.cli.options import (
    DataSourceOption,
    DistributionDateOption,
    ExclusionReasonOption,
    PreparedByOption,
    StudyArgument,
    SummaryOption,
    check_not_input,
)
from faircore.cli.output import print_text
lazy from faircore.reporting.html_report import write_nyc144_summary, write_report
lazy from faircore.selection.audit_subject import build_method_overrides
lazy from faircore.studies.archive import open_study


def write_study_report(
    id_or_file: StudyArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write it.")] = Path(
        "report.html"
    ),
    method: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The model to audit. By default, the chosen or recommended one."),
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(metavar="GROUP", help="The group to compare with. Repeat it for each group column."),
    ] = None,
    limit: Annotated[
        float | None, typer.Option(metavar="RATIO", help="The lowest acceptable ratio (0.8).")
    ] = None,
    prepared_by: PreparedByOption = None,
    summary: SummaryOption = None,
    data_source: DataSourceOption = None,
    distribution_date: DistributionDateOption = None,
    exclusion_reason: ExclusionReasonOption = None,
) -> None:
    """Write a report that opens offline, prints well, and holds no row about a person."""
    check_not_input(output, id_or_file)
    check_not_input(summary, id_or_file)
    study = open_study(id_or_file)
    overrides: dict[str, Any] = {
        "reference": reference,
        "limit": limit,
        "prepared_by": prepared_by,
        "data_source": data_source,
        "distribution_date": distribution_date,
        "exclusion_reason": exclusion_reason,
    }
    overrides |= build_method_overrides(study, method)
    changes = {name: value for name, value in overrides.items() if value is not None}
    if summary:
        print_text(f"Wrote {write_nyc144_summary(study, summary, **changes)}")
    print_text(f"Wrote {write_report(study, output, **changes)}")

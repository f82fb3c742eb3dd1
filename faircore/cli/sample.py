"""`faircore sample`: draw the people to ask in a follow-up survey."""

import json
from pathlib import Path
from typing import Annotated

import typer

from faircore.cli.options import DataOptions, DecisionOptions, JsonFlag, with_data_options
from faircore.cli.output import print_text
lazy from faircore.api.sampling import draw_from_input
lazy from faircore.reporting.blocks import Block, Paragraph, TableBlock
lazy from faircore.reporting.terminal import format_blocks
lazy from faircore.reporting.text.audit.survey import tabulate_plan
lazy from faircore.survey.files import DESIGN_NAME, LIST_NAME


@with_data_options
def draw_people(
    data: DataOptions,
    decisions: DecisionOptions,
    output: Annotated[
        Path | None,
        typer.Option(metavar="DIRECTORY", help="Write the list and the design here. Without it, only plan."),
    ] = None,
    size: Annotated[
        int | None, typer.Option(metavar="N", help="How many to ask. By default, what the plan recommends.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed draws the same people.")] = 0,
    response_rate: Annotated[
        float | None, typer.Option(metavar="SHARE", help="The share expected to answer, for the plan (0.7).")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Plan a survey of the people with no recorded group, and draw whom to ask."""
    audit_input, options = decisions.read_decisions(data)
    sample = draw_from_input(audit_input, options, decisions.survey, size, seed, response_rate)
    step = "Add --output DIRECTORY to write the list."
    if output:
        sample.save(output)
        step = (
            f"Type their answers into {output / LIST_NAME}, then audit with --survey {output}. Keep "
            f"{DESIGN_NAME} private: it hints at each person's group."
        )
    if as_json:
        typer.echo(json.dumps({"size": len(sample.people)} | sample.plan.model_dump()))
    else:
        blocks: list[Block] = [
            Paragraph(str(sample)),
            TableBlock(tabulate_plan(sample.plan)),
            Paragraph(f"Next step: {step}"),
        ]
        print_text(format_blocks(blocks))

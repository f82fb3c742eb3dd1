"""`faircore predict`: score new data with a saved model."""

from pathlib import Path
from typing import Annotated

import typer

from faircore.cli.options import DataOptions, check_not_input, with_data_options
from faircore.cli.output import print_text
from faircore.errors import InputError
lazy from faircore.reporting.csv_export import encode_csv
lazy from faircore.studies.model import Model
lazy from faircore.studies.storage.files import save_file


@with_data_options
def predict_decisions(
    model_path: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file from “faircore studies save-model”.")
    ],
    data: DataOptions,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write the CSV. By default it is printed.")
    ] = None,
    allow_mismatch: Annotated[
        bool,
        typer.Option("--allow-mismatch", help="Score inputs that are unreadable, blank or on another scale."),
    ] = False,
) -> None:
    """Score a new file that has the columns of the training data. Outcomes and groups may be absent."""
    if not data.has_source:
        raise InputError("Name the people to score with --nodes FILE, and their links with --edges FILE.")
    check_not_input(output, model_path, data.nodes, data.edges)
    model = Model.load(model_path)
    graph = data.read_with_encoding(model.header.encoding)
    predictions = model.predict(graph, allow_mismatch=allow_mismatch)
    assert graph.table and graph.encoding and graph.source
    if not (graph.source.id_column or graph.table.match_column(data.id or graph.encoding.choices.id or "")):
        predictions["row"] = graph.table.row_numbers  # `id` counts from 0, as the edges do.
    for warning in predictions.attrs["warnings"]:
        print_text(f"Note: {warning}", err=True)
    if output is None:
        typer.echo(encode_csv(predictions), nl=False)
        return
    save_file(output, encode_csv(predictions))
    print_text(
        f"Scored {len(predictions):,} people, {predictions['favourable'].sum():,} favourably, in {output}."
    )

"""`faircore studies`: manage every saved study on this machine, including visitors'."""

import json
from pathlib import Path
from typing import Annotated

import typer

from faircore.cli.options import JsonFlag, SchedulerOption, StudyArgument, WorkersOption, check_not_input
from faircore.cli.output import print_study, print_text, show_progress_bar
lazy from faircore.api.studies import export, train
lazy from faircore.reporting.terminal import format_text_table
lazy from faircore.reporting.text.export import describe_export_contents
lazy from faircore.studies.archive import import_study, open_study
lazy from faircore.studies.model import Model
lazy from faircore.studies.store import StudyStore

studies_app = typer.Typer(help="List, resume, export, import and delete saved studies.", no_args_is_help=True)

StudyIdArgument = Annotated[str, typer.Argument(metavar="ID", help="From “faircore studies list”.")]
OutputOption = Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")]


@studies_app.command("list")
def list_studies(as_json: JsonFlag = False) -> None:
    """List the saved studies, the last opened first."""
    store = StudyStore()
    rows = [
        {
            "id": study.id,
            "name": study.name,
            "owner": study.record.owner[:8],
            "created": study.record.created.astimezone().isoformat(" ", "minutes"),
            "runs": len(study.runs),
            "ended": len(study.list_saved_summaries()),
        }
        for study in store.list_studies()
    ]
    if as_json:
        typer.echo(json.dumps({"folder": str(store.directory), "studies": rows}))
    else:
        print_text(format_text_table(rows) if rows else f"No study is saved in {store.directory}.")


@studies_app.command("show")
def show_study(id_or_file: StudyArgument, as_json: JsonFlag = False) -> None:
    """Print a study's figures."""
    print_study(open_study(id_or_file), as_json)


@studies_app.command("resume")
def resume_study(
    study_id: StudyIdArgument,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Train the runs that a study lacks, and those that failed."""
    with show_progress_bar() as update_bar:
        study = train(
            StudyStore().open_study(study_id), workers=workers, scheduler=scheduler, watch=update_bar
        )
    print_study(study, as_json)


@studies_app.command("rename")
def rename_study(study_id: StudyIdArgument, name: str) -> None:
    """Give a study another name."""
    StudyStore().rename_study(study_id, name)


@studies_app.command("export")
def export_archive(
    study_id: StudyIdArgument,
    output: OutputOption,
    people: Annotated[
        bool | None,
        typer.Option(
            help="Include people's rows and inferred groups. By default, only if they are simulated."
        ),
    ] = None,
) -> None:
    """Write a study as one file."""
    description = export(StudyStore().open_study(study_id), output, people=people)
    print_text(f"Wrote {output}. {description}")


@studies_app.command("import")
def import_archive(file: Path) -> None:
    """Add an exported study to the saved ones."""
    study = import_study(StudyStore(), file, str(file))
    print_text(f"Imported “{study.name}” as {study.id}. {describe_export_contents(study.has_rows)}")


@studies_app.command("delete")
def delete_study(
    study_id: StudyIdArgument, yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False
) -> None:
    """Remove a study for good, with its data and results."""
    if not yes:
        print_text(f"Study {study_id} is “{StudyStore().open_study(study_id).name}”.")
        typer.confirm("Delete it for good?", abort=True)
    StudyStore().delete_study(study_id)


@studies_app.command("save-model")
def save_model(
    id_or_file: StudyArgument,
    method: Annotated[str, typer.Option(help="One of the study's methods.")],
    output: OutputOption,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    strength: Annotated[float | None, typer.Option(help="One that the study's sweep tried.")] = None,
) -> None:
    """Save one of a study's models, for “faircore predict”."""
    check_not_input(output, id_or_file)
    Model.of(open_study(id_or_file), method, seed, strength).save(output)
    print_text(f"Wrote {output}.")

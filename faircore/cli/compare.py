"""`faircore compare`: train methods side by side, or repeat a study."""

from typing import Annotated, Any

import typer

from faircore.cli.options import (
    DataOptions,
    DeviceOption,
    JsonFlag,
    RefusedOption,
    SchedulerOption,
    SurveyOption,
    UndecidedOption,
    WorkersOption,
    with_data_options,
)
from faircore.cli.output import ExitStatus, print_study, print_text, show_progress_bar
from faircore.errors import InputError
lazy from faircore.api.studies import compare, repeat
lazy from faircore.methods.registry import get_method_card
lazy from faircore.reporting.terminal import describe_environment_changes, format_repeat_text
lazy from faircore.studies.spec import StudySpec
lazy from faircore.studies.workers.pool import get_shared_pool
lazy from faircore.survey.files import apply_survey


@with_data_options
def compare_methods(
    data: DataOptions,
    methods: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Methods to train, or all. [default: gcn,wod,dfgr]"),
    ] = None,
    missing: Annotated[
        float | None,
        typer.Option(help="Share of recorded groups to hide. [default: 0.4 of a dataset, 0 of files]"),
    ] = None,
    reason: Annotated[
        str | None, typer.Option(help="Why: random (the default), group or neighbourhood.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="How many seeds, counted from 0. [default: 5]")] = None,
    backbone: Annotated[
        str | None, typer.Option(help="The shared model: trees (the default), hops, gcn, sage or gat.")
    ] = None,
    select: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Share of all people who get the favourable decision. "
            "[default: that of --current, or else the unconstrained model's]",
        ),
    ] = None,
    current: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Your own decisions or scores, to compare against.")
    ] = None,
    selected: Annotated[
        list[str] | None, typer.Option(metavar="VALUE...", help="A favourable value of --current.")
    ] = None,
    refused: RefusedOption = None,
    undecided: UndecidedOption = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="SCORE", help="--current scores at or above this are favourable.")
    ] = None,
    lower_is_favourable: Annotated[
        bool, typer.Option("--lower-is-favourable", help="Scores at or below the threshold are favourable.")
    ] = False,
    max_loss: Annotated[
        float | None,
        typer.Option(
            metavar="POINTS",
            help="Name the smallest gap within this loss of accuracy and AUC. It implies --sweep.",
        ),
    ] = None,
    survey: SurveyOption = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="METHOD.NAME=VALUE", help="Change a setting, as in wod.strength=3."),
    ] = None,
    sweep: Annotated[bool, typer.Option("--sweep", help="Also train each method's whole curve.")] = False,
    sweep_missing: Annotated[
        bool, typer.Option("--sweep-missing", help="Also hide 0 to 100%, for each reason.")
    ] = False,
    sweep_parameters: Annotated[
        bool, typer.Option("--sweep-parameters", help="Also vary each parameter.")
    ] = False,
    sweep_columns: Annotated[
        bool, typer.Option("--sweep-columns", help="Also leave out each column in turn.")
    ] = False,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Also train the frameworks with a part removed.")
    ] = False,
    name: Annotated[str, typer.Option(help="What to call the saved study.")] = "",
    repeated_study: Annotated[
        str | None,
        typer.Option(
            "--study", metavar="FILE", help="Repeat an exported or saved study, and compare results."
        ),
    ] = None,
    workers: WorkersOption = None,
    device: DeviceOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Train methods side by side, and save the study. Finished runs are never trained twice."""
    sweep_flags = {
        "strength": sweep,
        "missing": sweep_missing,
        "parameters": sweep_parameters,
        "ablations": ablations,
        "columns": sweep_columns,
    }
    settings: dict[str, Any] = {
        "methods": methods and ",".join(methods),
        "missing": missing,
        "reason": reason,
        "seeds": seeds,
        "backbone": backbone,
        "select": select,
        "sweeps": [kind for kind, is_enabled in sweep_flags.items() if is_enabled] or None,
        **_parse_assignments(assignments or []),
    }
    settings = {key: value for key, value in settings.items() if value is not None}
    train_options: dict[str, Any] = {
        "workers": workers,
        "scheduler": scheduler,
        "device": device or "cpu",
        "survey": survey,
    }
    if current is None and (selected or refused or undecided or threshold is not None or lower_is_favourable):
        raise InputError(
            "--selected, --refused, --undecided, --threshold and --lower-is-favourable describe --current. "
            "Name that column."
        )
    if repeated_study is not None:
        if settings or name or current or max_loss is not None or (survey and not data.has_source):
            raise InputError("--study repeats a study as it was. Leave out the options that would change it.")
        _repeat_study(repeated_study, data, train_options, as_json)
        return

    spec = StudySpec(**settings, device=train_options["device"])
    run_count = len(spec.list_runs())
    if not scheduler:
        # The workers import torch while this process reads the data.
        get_shared_pool(workers).warm_up(spec.methods, run_count)
    graph = data.load_graph()
    for warning in apply_survey(graph, survey)[0].metadata.warnings:
        if not (survey and warning.code == "no_groups"):
            print_text(f"Note: {warning.message}", err=True)
    with show_progress_bar() as update_bar:
        study = compare(
            graph,
            current=current,
            selected=selected or (),
            refused=refused,
            undecided=undecided,
            threshold=threshold,
            lower_is_favourable=lower_is_favourable,
            max_loss=max_loss,
            save=True,
            name=name,
            watch=update_bar,
            **train_options,
            **settings,
        )
    print_study(study, as_json)
    statuses = {summary.status for summary in study.summaries()}
    if "failed" in statuses and "done" not in statuses:
        raise typer.Exit(ExitStatus.NO_RUN_SUCCEEDED)


def _repeat_study(id_or_file: str, data: DataOptions, train_options: dict[str, Any], as_json: bool) -> None:
    with show_progress_bar() as update_bar:
        graph = data.load_graph() if data.has_source else None
        result = repeat(id_or_file, graph, save=True, watch=update_bar, **train_options)
    print_study(
        result.study,
        as_json,
        matches=result.matches,
        differences=[
            vars(difference) | {"run": difference.run.model_dump()} for difference in result.differences
        ],
        changes=describe_environment_changes(result),
    )
    print_text(format_repeat_text(result), err=as_json)
    if not result.matches:
        raise typer.Exit(ExitStatus.CHECK_FAILED)


def _parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """Parse `--set METHOD.NAME=VALUE` options into the `strengths` and `parameters` of a `StudySpec`."""
    fields: dict[str, Any] = {}
    for assignment in assignments:
        target, _, value = assignment.partition("=")
        method, _, setting = target.partition(".")
        if not (setting and value):
            raise InputError(f"--set takes METHOD.NAME=VALUE, as in wod.strength=3, not “{assignment}”.")
        knob = get_method_card(method).parameters.get(setting)
        if setting == "strength":
            fields.setdefault("strengths", {})[method] = value
        else:
            is_list = knob is not None and isinstance(knob.default, tuple)
            parameters = fields.setdefault("parameters", {}).setdefault(method, {})
            parameters[setting] = value.split(",") if is_list else value
    return fields

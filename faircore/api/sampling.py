"""Draw the sample of a follow-up survey, and write its directory."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from faircore.api.auditing import read_input
from faircore.audit.assumptions import check_assumptions, count_assumptions
from faircore.audit.inputs import AuditInput
from faircore.audit.options import AuditOptions
from faircore.errors import InputError
from faircore.reporting.csv_export import encode_csv
from faircore.reporting.text.audit.questions import describe_questions, raise_questions
from faircore.reporting.text.audit.survey import describe_plan
from faircore.studies.storage.files import wrap_write_errors, write_atomically
from faircore.survey.design import Survey
from faircore.survey.files import (
    DESIGN_NAME,
    LIST_NAME,
    LIST_STEM,
    apply_survey,
    build_people_list,
    list_answer_files,
    read_design,
)
from faircore.survey.planning import SurveyPlan, SurveyPlanner


@dataclass(frozen=True)
class Sample:
    """One wave of a follow-up survey.

    Attributes
    ----------
    design
        This wave and the earlier ones. Give it as `survey`, with the answers. Do not send it out: its
        probabilities hint at each person's group.
    plan
        The chance of a settled verdict at this size and at others.
    """

    design: Survey
    plan: SurveyPlan

    def __str__(self) -> str:
        return describe_plan(self.plan, len(self.design.waves[-1].ids))

    @property
    def people(self) -> pd.DataFrame:
        """The list to send out: the ids, and an empty column for each group column."""
        return build_people_list(self.design)

    def save(self, output_directory: str | PathLike[str]) -> None:
        """Write `people` and `design`. The lists of earlier waves there are renamed, and still read.

        Raises
        ------
        InputError
            If the directory holds another survey, or cannot be written.
        """
        directory, waves = Path(output_directory), self.design.waves
        lists = [path for path in list_answer_files(directory) if path.stem == LIST_STEM]
        existing = read_design(directory).waves if lists or (directory / DESIGN_NAME).exists() else ()
        if [wave.ids for wave in existing] != [wave.ids for wave in waves[: len(existing)]]:
            raise InputError(
                f"{directory} already holds a survey, whose answers would be lost. Choose another directory "
                "(--output), or add a wave to it (--survey)."
            )
        if lists and len(existing) == len(waves):
            return
        with wrap_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
            for path in lists:
                path.rename(path.with_stem(f"{LIST_STEM}-wave-{len(existing)}"))
            write_atomically(directory / DESIGN_NAME, self.design.model_dump_json(indent=1).encode())
            write_atomically(directory / LIST_NAME, encode_csv(self.people))


def draw_sample(
    nodes: Any,
    edges: Any = None,
    *,
    decision: str,
    size: int | None = None,
    seed: int = 0,
    output: str | PathLike[str] | None = None,
    response_rate: float | None = None,
    survey: Any = None,
    **options: Any,
) -> Sample:
    """Draw people with no recorded group, whose answers can settle an audit by two-phase sampling.

    Parameters
    ----------
    nodes, edges, decision, **options
        As for `faircore.audit.audit`.
    size
        How many to ask. By default, the plan's recommended size.
    seed
        The same data, options and seed draw the same people.
    output
        A directory in which to write people-to-ask.csv and design.json.
    response_rate
        The share who are expected to answer, for the plan. By default 0.7, or that of the earlier waves.
    survey
        The earlier waves and their answers, as for `audit`. This wave adds to them.

    Returns
    -------
    Sample

    Raises
    ------
    InputError
        If a file cannot be read, an option is invalid, or too few people can be asked.
    QuestionError
        An `InputError`, if the audit's result depends on how the file is read.

    Examples
    --------
    >>> options = {"decision": "hired", "id": "id", "group": "sex"}
    >>> draw_sample("applicants.xlsx", size=300, output="survey", **options)  # doctest: +SKIP
    >>> audit("applicants.xlsx", survey="survey", **options).verdict  # doctest: +SKIP
    """
    audit_input, audit_options = read_input(nodes, edges, decision=decision, **options)
    sample = draw_from_input(audit_input, audit_options, survey, size, seed, response_rate)
    if output is not None:
        sample.save(output)
    return sample


def draw_from_input(
    audit_input: AuditInput,
    options: AuditOptions,
    survey_sources: Any,
    size: int | None,
    seed: int,
    response_rate: float | None,
) -> Sample:
    """Do the work of `draw_sample`, on an input that has no answers yet."""
    checks = check_assumptions(count_assumptions(audit_input, options), options)
    raise_questions(describe_questions(checks, options))
    graph, survey = apply_survey(audit_input.graph, survey_sources)
    planner = SurveyPlanner.from_input(replace(audit_input, graph=graph), options, survey)
    plan = planner.compute_plan(response_rate, size)
    return Sample(planner.draw_wave(plan.recommended_size if size is None else size, seed), plan)

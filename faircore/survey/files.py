"""A survey's directory: the list of people to ask, into which answers are typed, and the design."""

from collections.abc import Iterator
from copy import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from faircore.data.graph import Graph
from faircore.data.reading.parsing.categories import get_natural_sort_key
from faircore.errors import InputError
from faircore.survey.answers import add_answers
from faircore.survey.design import Survey
from faircore.survey.frame import SurveyFrame
from faircore.survey.replies import read_answers

LIST_STEM = "people-to-ask"
LIST_NAME, DESIGN_NAME = f"{LIST_STEM}.csv", "design.json"


def build_people_list(survey: Survey, wave_index: int = -1) -> pd.DataFrame:
    """Tabulate one wave's ids, with empty group columns. It holds nothing that hints at a group."""
    ids = sorted(survey.waves[wave_index].ids, key=get_natural_sort_key)
    return pd.DataFrame({survey.id_column: ids} | dict.fromkeys(survey.group_columns, ""))


def list_answer_files(directory: Path) -> list[Path]:
    """List the lists in `directory`: of any wave, and in any format that they were saved in."""
    return sorted(directory.glob(f"{LIST_STEM}*"))


def list_sources(sources: Any) -> list[Any]:
    """Return `sources`, which may be one source or None, as a list."""
    return list(sources) if isinstance(sources, list | tuple) else [] if sources is None else [sources]


def read_design(directory: Path) -> Survey:
    """Read the design in `directory`, with the answers that it had when its last wave was drawn."""
    path = directory / DESIGN_NAME
    try:
        return Survey.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Give the directory that `faircore sample` wrote."
        ) from error
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or is not the design of a survey. Use another copy.") from error


def apply_survey(graph: Graph, sources: Any) -> tuple[Graph, Survey | None]:
    """Read a survey and its answers, and add them to `graph`.

    Parameters
    ----------
    sources
        None, or one or more of: a survey's directory, a `Survey`, and a file or a DataFrame of answers. A
        later wave's design includes the earlier waves and their answers.

    Raises
    ------
    InputError
        If the survey is from other data, has no answer yet, or has an answer that cannot be used.
    """
    parts = [*_expand_source(source) for source in list_sources(sources)]
    if not parts:
        return graph, None
    designs = sorted((part for part in parts if isinstance(part, Survey)), key=lambda part: len(part.waves))
    if not designs:
        raise InputError(f"Answers need their survey's directory too (--survey), which holds {DESIGN_NAME}.")
    survey = replace(designs[-1], answers={**design.answers for design in designs})
    if any(design.waves != survey.waves[: len(design.waves)] for design in designs):
        raise InputError(
            "These surveys were drawn separately, so their answers cannot be combined. Use one of them, and "
            "give it (--survey) when drawing the next wave."
        )
    SurveyFrame.from_graph(graph).check_survey(survey)
    survey = read_answers(graph, survey, [part for part in parts if not isinstance(part, Survey)])
    if not survey.answers:
        raise InputError(
            f"The survey has no answers yet. Type them into {LIST_NAME}, or name a survey tool's file after "
            "the directory (--survey DIRECTORY FILE)."
        )
    return add_answers(graph, survey), survey


def _expand_source(source: Any) -> Iterator[Any]:
    if isinstance(source, str | PathLike) and not Path(source).is_file():
        yield read_design(Path(source))
        yield from list_answer_files(Path(source))
    else:
        yield source

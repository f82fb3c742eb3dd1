"""The structure of a lesson: a multiple-choice question, its controls, and a computed result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import plotly.graph_objects as go

from faircore.data.simulate import SimulationParameters
from faircore.studies.spec import StudySpec

type ControlValues = Mapping[str, int]
"""The value of each `LessonControl`, by its name."""


@dataclass(frozen=True)
class LessonControl:
    """A percentage slider or, with `options`, a menu whose value is an index.

    `name` is its URL key. `button` labels a button that selects a menu's next option.
    """

    name: str
    label: str
    default: int
    step: int = 10
    maximum: int = 100
    options: tuple[str, ...] = ()
    button: str = ""


class LessonPlan(NamedTuple):
    """The data set to simulate, with its parameters, and the study to train on it, if any."""

    dataset: str
    parameters: SimulationParameters | None
    spec: StudySpec | None


class LessonResult(NamedTuple):
    """The index of the correct option, a finding of at most 40 words, and figures by title."""

    answer_index: int
    headline: str
    figures: dict[str, go.Figure]


@dataclass(frozen=True)
class Lesson:
    """One lesson. The correct option is computed, so it depends on the controls.

    `compute_result` receives the trained `Study`, or the `Graph` if the plan has no `spec`. `sequel` is a
    second part, which a toggle labelled with its title opens.
    """

    name: str
    title: str
    scenario: str
    question: str
    options: tuple[str, ...]
    controls: tuple[LessonControl, ...]
    build_plan: Callable[[ControlValues], LessonPlan]
    compute_result: Callable[[Any, ControlValues], LessonResult]
    explanation: str
    next_step: str
    sequel: Lesson | None = None

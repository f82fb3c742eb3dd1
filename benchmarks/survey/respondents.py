"""Simulated respondents, who answer a survey from the true groups of an audit's input."""

from copy import replace

import numpy as np

from faircore.audit.inputs import AuditInput
from faircore.survey.answers import add_answers
from faircore.survey.design import Survey

type DeclineRates = tuple[float, float, float, float]
"""For the other groups' refused and selected, then for the last group's."""

NO_DECLINES: DeclineRates = (0, 0, 0, 0)


def answer_survey(
    audit_input: AuditInput,
    survey: Survey,
    rng: np.random.Generator,
    decline_rates: DeclineRates = NO_DECLINES,
) -> AuditInput:
    """Answer the last wave of `survey`, and return the input with its answers."""
    graph, true_groups = audit_input.graph, audit_input.true_groups
    assert true_groups is not None
    ids, first_rows = np.unique(graph.ids.astype(str), return_index=True)
    asked = np.array(survey.waves[-1].ids)
    rows = first_rows[np.searchsorted(ids, asked)]
    cells = 2 * (true_groups[rows] == true_groups.max()) + audit_input.decisions[rows]
    has_answered = rng.random(len(rows)) >= np.take(decline_rates, cells)
    answers = {
        str(person): (graph.group_names[group],)
        for person, group in zip(asked[has_answered], true_groups[rows][has_answered], strict=True)
    }
    survey = replace(survey, answers=survey.answers | answers)
    return replace(audit_input, graph=add_answers(graph, survey), true_groups=None)

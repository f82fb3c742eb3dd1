"""The sentences of an audit's assumptions, and of the questions that the open ones raise."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from faircore.audit.assumptions import AssumptionCheck, ReadingResult
from faircore.audit.options import AuditOptions
from faircore.audit.results import Answer, AssumptionNote, Question, QuestionError
from faircore.data.options import DecisionColumn
from faircore.formatting import capitalize_first, format_percent, quote_value
from faircore.reporting.text.audit.terms import VERDICT_LABELS, format_ratio

MAX_ALTERNATIVES_SHOWN = 3
_FLAGS = frozendict(
    name="--decision",
    real_groups="--real-group",
    unknown_groups="--unknown-group",
    group_names="--group-name",
    missing_values="--missing-value",
    other_counts="--other-count",
    stages="--stage",
)
"""The command-line options that are not named after their field."""
_MEASURE_VERBS = frozendict(dp_gap="selected", refusal_gap="refused", eo_gap="selected when qualified")


def describe_assumptions(checks: Sequence[AssumptionCheck]) -> list[AssumptionNote]:
    """Return one line for each assumption on which the verdict does not depend."""
    return [
        AssumptionNote(
            kind=check.assumption.kind,
            column=check.assumption.column,
            text=f"{capitalize_first(check.assumption.applied.description)}.",
        )
        for check in checks
        if not check.is_open
    ]


def describe_questions(checks: Sequence[AssumptionCheck], options: AuditOptions) -> list[Question]:
    """Return a question for each open assumption. An answer omits the values that `options` already has."""
    stated = dict(options.decision or ())
    return [
        Question(
            kind=check.assumption.kind,
            column=(column := check.assumption.column),
            text=f"The result depends on how {quote_value(column) if column else 'the file'} is read.",
            answers=[
                _describe_answer(result, stated)
                for result in (check.applied, *check.differing[:MAX_ALTERNATIVES_SHOWN])
            ],
        )
        for check in checks
        if check.is_open
    ]


def raise_questions(questions: Sequence[Question]) -> None:
    """Raise `QuestionError` if there are `questions`, with each answer's result and options."""
    paragraphs = []
    for question in questions:
        paragraphs.append(f"{question.text} Which reading applies?")
        paragraphs += (
            f"  {number}. {answer.description}.\n     Gives: {answer.result}\n     Add:   {answer.flags}"
            for number, answer in enumerate(question.answers, 1)
        )
    if paragraphs:
        paragraphs.append(
            "Choose by what the data means, then run the command again with those options. If no reading "
            "fits, give the same options other values."
        )
        raise QuestionError("\n\n".join(paragraphs), questions)


def _describe_answer(result: ReadingResult, stated: Mapping[str, Any]) -> Answer:
    reading, text = result.counts.reading, f"{VERDICT_LABELS[result.verdict]}."
    if result.comparisons:
        comparison = result.comparisons[0]
        grouping, key = comparison.statistics.grouping, comparison.key
        group, reference = (rate.value for rate in comparison.rates)
        ratio = f" (ratio {format_ratio(group / reference, comparison.rule.limit)})" if reference else ""
        text += (
            f" {capitalize_first(_MEASURE_VERBS[key.measure])}: "
            f"{format_percent(group, 1)} of {grouping.format_label(key.group)}, against "
            f"{format_percent(reference, 1)} of {grouping.format_label(key.reference)}{ratio}."
        )
    return Answer(
        description=capitalize_first(reading.description),
        verdict=result.verdict,
        result=text,
        flags=shlex.join(_iter_arguments(reading.changes, stated)),
        reading=reading,
    )


def _iter_arguments(changes: Mapping[str, Any], stated: Mapping[str, Any]) -> Iterator[str]:
    """Yield the command-line arguments for `changes`, without the values that are in `stated`."""
    for name, change in changes.items():
        flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
        if change is True:
            yield flag
            continue
        if name in ("stages", "where"):  # These are repeated for each value, which may hold a comma.
            values = [f"{column}={cell}" for column, cells in change.items() for cell in cells]
        elif isinstance(change, Mapping):
            values = [f"{key}={_format_value(value)}" for key, value in change.items()]
        elif isinstance(change, tuple | list):
            values = [_format_value(value) for value in change if value not in stated.get(name, ())]
        else:
            values = [_format_value(change)]
        if (
            name in DecisionColumn.model_fields
            and len(values) > 1
            and not any(value[:1] == "-" for value in values)
        ):
            yield from [flag, *values]  # These options take several values.
            continue
        for value in values:
            yield from [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _format_value(value: object) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(_format_value, value))
    return f"{value:.10g}" if isinstance(value, float) else str(value)

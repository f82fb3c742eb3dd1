"""The words for a follow-up survey: its plan, and what its answers changed."""

import math
from typing import NamedTuple

from faircore.audit.results import Audit, Finding, Range, SurveySummary, Verdict
from faircore.audit.statistics import SurveyStatistics
from faircore.formatting import format_count, format_date, format_people, format_percent
from faircore.reporting.text.audit.terms import MEASURE_LABELS, VERDICT_BADGES, format_ratio_range
from faircore.stats.suppression import is_small_cell
lazy from faircore.survey.design import Survey, Wave
lazy from faircore.survey.planning import SurveyPlan

SURVEY_METHOD_NOTE = (
    "Unknown groups are estimated by two-phase sampling: a model's probabilities, corrected by the answers "
    "of a random sample with known chances of being drawn. Counts of people are of recorded groups only."
)
BEFORE_LABEL = "Before the survey"
UNUSED_SURVEY_TEXT = (
    "This study's survey was drawn before its columns or values changed, so the audit does not use it. Its "
    "lists and answers are kept, and count again once you undo that change."
)


class SurveyStage(NamedTuple):
    """The verdict, and the ratio of the first row's groups, with the answers up to some wave."""

    label: str
    verdict: Verdict
    ratio: Range


def describe_plan(plan: SurveyPlan, size: int) -> str:
    """Say how likely a wave of `size`, one of the plan's sizes, is to settle the verdict."""
    chance = round(plan.chances[size] * 20) / 20
    odds = "over 95%" if chance == 1 else f"about {format_percent(chance)}" if chance else "under 5%"
    assumption = " Groups of 70% and 30% are assumed." if plan.assumes_groups else ""
    population = format_count(plan.population_size, "unasked person", "unasked people")
    return (
        f"Ask {size:,} of the {population} with no recorded group. If "
        f"{format_percent(plan.response_rate)} answer, the chance of a settled verdict is {odds}.{assumption}"
    )


def describe_survey_purpose(audit: Audit) -> str:
    """Say what a survey can do for the present verdict."""
    if audit.verdict != "cannot_tell":
        purpose = "That is settled, but answers would test what it assumes about the blanks."
    elif audit.next_step.action in ("compare_within", "check_decision"):
        purpose = f"Try this before a survey: {audit.next_step.text}"
    else:
        purpose = "A survey assumes nothing about why groups are blank."
    return f"The verdict now: {VERDICT_BADGES[audit.verdict]}. {purpose}"


def describe_wave(survey: Survey, wave: Wave) -> str:
    """Say when `wave` was drawn, and how many were asked and replied."""
    count = survey.count_replies(wave)
    replies = f"{count:,} replied ({format_percent(count / len(wave.ids))})" if count else "no reply yet"
    return f"Drawn on {format_date(wave.drawn)}: {len(wave.ids):,} asked, {replies}."


def describe_wave_out(survey: Survey) -> str:
    """Say what to do with the last wave's list."""
    wave = survey.waves[-1]
    return (
        f"A list of {format_people(len(wave.ids))} was drawn on {format_date(wave.drawn)}. Ask each for "
        "their group, then upload the answers here. The study is saved, so you can come back on another day."
    )


def describe_new_answers(file_name: str, earlier: Survey, survey: Survey) -> str:
    """Say how the file `file_name` changed the answers of `earlier` into those of `survey`."""
    new_count = len(survey.answers) - len(earlier.answers)
    changed_count = len(earlier.answers.items() - survey.answers.items())
    if not (new_count or changed_count):
        return f"{file_name} holds no new answer, so nothing has changed."
    changes = f", and corrected {changed_count:,}" if changed_count else ""
    return f"{file_name} added {format_count(new_count, 'reply', 'replies')}{changes}."


def tabulate_plan(plan: SurveyPlan) -> list[dict[str, str]]:
    """Tabulate the chance of a settled verdict at each number asked."""
    return [
        {"People asked": f"{size:,}", "Chance of a settled verdict": format_percent(chance)}
        for size, chance in plan.chances.items()
    ]


def describe_survey(statistics: SurveyStatistics, audit: Audit, previous: Audit) -> SurveySummary:
    """Summarise the survey behind `audit`, beside the `previous` audit of the same rows without it."""
    counts, lead = statistics.response_counts, audit.rows[0] if audit.rows else None
    is_public = counts.sum(axis=0).all() and not is_small_cell(counts).any()
    summary = SurveySummary(
        waves=list(statistics.waves),
        population_size=statistics.population_size,
        asked=sum(wave.asked for wave in statistics.waves),
        answered=sum(wave.answered for wave in statistics.waves),
        response_rates=tuple(counts[1] / counts.sum(axis=0)) if is_public else None,
        previous_verdict=previous.verdict,
        previous_summary=previous.summary,
        previous_ratio=compute_ratio_range(previous, lead) if lead else Range(),
        ratio=compute_ratio_range(audit, lead) if lead else Range(),
    )
    return summary.model_copy(update={"sentences": _list_sentences(summary)})


def describe_survey_briefly(survey: SurveySummary) -> str:
    """Say in one line how many answered, and what the verdict was before."""
    return (
        f"Unknown groups are estimated from a survey that {survey.answered:,} of {survey.asked:,} answered. "
        f"Before it: {VERDICT_BADGES[survey.previous_verdict]}."
    )


def list_survey_stages(audit: Audit) -> list[SurveyStage]:
    """List the result before the audit's survey and with it, or only the present one if it has no answers."""
    if not (survey := audit.survey):
        return [
            SurveyStage(BEFORE_LABEL, audit.verdict, compute_ratio_range(audit, row))
            for row in audit.rows[:1]
        ]
    return [
        SurveyStage(BEFORE_LABEL, survey.previous_verdict, survey.previous_ratio),
        SurveyStage("With the survey", audit.verdict, survey.ratio),
    ]


def format_stage_ratio(ratio: Range, limit: float) -> str:
    """Format a stage's ratio with its interval, or say that its audit did not compare these groups."""
    return "No ratio measured" if ratio == Range() else format_ratio_range(ratio, limit)


def describe_survey_ratio(row: Finding) -> str:
    """Name the ratio that `compute_ratio_range` gives for `row`."""
    return f"{MEASURE_LABELS[row.measure]} overall: {row.label} over {row.reference_label}"


def _list_sentences(survey: SurveySummary) -> list[str]:
    first, last = (format_date(wave.drawn) for wave in (survey.waves[0], survey.waves[-1]))
    period = f"on {first}" if first == last else f"from {first} to {last}"
    waves = f", in {format_count(len(survey.waves), 'wave')}" if len(survey.waves) > 1 else ""
    by_decision, response_rate = "", survey.answered / survey.asked
    if survey.response_rates and survey.answered < survey.asked:
        refused, selected = map(format_percent, survey.response_rates)
        by_decision = f": {refused} of the refused and {selected} of the selected"
    return [
        f"Of the {format_people(survey.population_size)} with no recorded group, {survey.asked:,} were "
        f"drawn at random {period}{waves}. Those whose answer could change the gap most had the highest "
        "chance, and count for fewer of the rest.",
        f"{survey.answered:,} gave their group ({format_percent(response_rate)}){by_decision}.",
        "The verdict assumes that the answers are true, and nothing about why groups were left blank."
        if survey.answered == survey.asked
        else "The verdict assumes that the answers are true. It allows for one decision's extra "
        "non-responses all being one group's, and assumes that the others who did not answer are like those "
        "who did.",
    ]


def compute_ratio_range(audit: Audit, row: Finding) -> Range:
    """Return the pooled ratio of `row`'s groups in `audit`, over each scenario that its verdict tests."""
    for gap in [*table.all_gaps for table in audit.breakdowns if table.by == row.by]:
        if gap.measure == row.measure and {gap.group, gap.reference} == row.pair[1]:
            ratios = [gap.merged_ratio, *([gap.excess.ratio] if gap.excess else [])]
            lows, highs = zip(*((ratio.low, ratio.high or math.inf) for ratio in ratios), strict=True)
            ratio = Range(value=ratios[0].value, low=None if None in lows else min(lows), high=max(highs))
            return ratio if gap.group == row.group else ratio.to_reciprocal()
    return Range()

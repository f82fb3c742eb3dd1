"""The words for a whole audit: its headline, its next step, and the notes under its findings table."""

from functools import partial

from faircore.audit.inputs import ModelSource
from faircore.audit.results import (
    FLAGGED_VERDICTS,
    Audit,
    ExecutiveSummary,
    Finding,
    Gap,
    NextStep,
    Verdict,
    get_worst_verdict,
)
from faircore.formatting import (
    capitalize_first,
    format_count,
    format_people,
    format_quoted_list,
    quote_value,
    truncate_words,
)
from faircore.reporting.text.audit import findings
from faircore.reporting.text.audit.survey import describe_survey_briefly
from faircore.reporting.text.audit.terms import VERDICT_BADGES, describe_tipping_point, format_share
from faircore.stats.contingency import MIN_GROUP_SIZE
from faircore.stats.suppression import MIN_CELL_SIZE, is_small_cell

MAX_HEADLINE_WORDS = 40
"""This includes the verdict's badge, which precedes the headline."""
_MISSING_GROUP_REASONS = {"unidentified", "inferred", "inestimable", "extra_blanks", "blanks", "unrecorded"}
_STEPS = frozendict(
    answer_question=("Answer the question", "Say which reading of the file is right, and audit it again."),
    check_decision=("Check the decision", "Check which values of the decision count as favourable."),
    compare_within=("Compare within {}", "Audit each {} separately."),
    compare_models=("Compare the models", "Do not adopt this model yet. Look for one with a smaller gap."),
    hide_fewer_groups=("Hide fewer groups", "Train with fewer groups hidden, to settle this model's gap."),
    test_model=("Compare the models", "Test this model on more people, or look for one with a smaller gap."),
    record_groups=(
        "Plan a survey",
        "Ask a sample of the people with no recorded group to state theirs.",
    ),
    remind_respondents=("Add more answers", "Ask more people, or remind any who did not answer."),
    add_controls=("Compare like for like", "Check whether the gap remains among people who are alike."),
    review_controls=("Download the report", "Check that {} may legitimately affect the decision."),
    find_alternative=("Look for a fairer rule", "Look for a less discriminatory rule, and consult counsel."),
    add_records=("Add more records", "Add {}, and audit again."),
    file_report=("Download the report", "File the report, and audit again when the process changes."),
)
"""The button label and the sentence of each action."""


def get_headline_verdict(audit: Audit) -> Verdict:
    """Return the verdict that labels the headline.

    It is `audit.verdict`, unless that comes from a gap in the favour of a group other than the first row's.
    """
    rows = [*audit.rows[:1], *(row for row in audit.rows if not row.favours_group)]
    verdict = get_worst_verdict(row.verdict or "cannot_tell" for row in rows if row.affects_verdict)
    return verdict if audit.flagged and rows else audit.verdict


def format_badge(audit: Audit) -> str:
    """Return the label before the headline. It says "overall" of a gap that disappears like for like."""
    verdict = get_headline_verdict(audit)
    changes = {_describe_change(audit.rows[0], row) for row in _list_adjustments(audit)}
    return (
        "Large gap overall" if (verdict, changes) == ("beyond", {"disappears"}) else VERDICT_BADGES[verdict]
    )


def write_headline(audit: Audit) -> str:
    """Describe the first row. To fit `MAX_HEADLINE_WORDS`, omit the context or truncate the user's text."""
    if not (audit.rows and audit.rows[0].affects_verdict):
        return _describe_missing_comparison(audit)
    for max_length, has_context in ((0, True), (8, True), (0, False), (8, False), (3, False), (1, False)):
        name = partial(truncate_words, max_length=max_length) if max_length else findings.describe_subject
        quote = partial(_quote_words, max_length=max_length)
        disparity = findings.describe_disparity(audit.rows[0], name, quote)
        finding = f"{disparity}. {_describe_certainty(audit, quote)}"
        headline = capitalize_first(_add_context(audit, finding, name, quote) if has_context else finding)
        if len(f"{format_badge(audit)} {headline}".split()) <= MAX_HEADLINE_WORDS:
            break
    return headline


def choose_next_step(audit: Audit, model: ModelSource | None = None) -> NextStep:
    """Return the one action that would settle the verdict or, if it is settled, follow from it.

    The decisions of a trained `model` are changed by training, and not by another file of records.
    """
    adjustments = _list_adjustments(audit)
    leads = [*audit.rows[:1], *adjustments, *(() if audit.flagged else audit.uncleared)]
    reasons = {lead.reason for lead in leads}
    columns = [lead.column for lead in leads if lead.reason in ("hidden", "explained", "inconclusive")]
    has_large_gap = audit.flagged or any(row.affects_verdict and not row.verdict for row in audit.rows)
    is_explained = {row.more_than_chance or row.exceeds_limit for row in adjustments} == {False}
    gap, survey = find_lead_gap(audit), audit.survey
    can_ask_more = survey.asked < survey.population_size if survey else gap and gap.excess
    needs_groups = (
        reasons & _MISSING_GROUP_REASONS
        or (not reasons and audit.unknown_group)
        or (can_ask_more and audit.verdict == "cannot_tell")
    )
    conditions = {
        "answer_question": audit.questions,
        "check_decision": "constant" in reasons,
        "compare_within": columns and not audit.strata,
        "compare_models": model and has_large_gap,
        "hide_fewer_groups": model and model.missing and audit.verdict == "cannot_tell",
        "test_model": model and audit.verdict == "cannot_tell" and audit.rows,
        "remind_respondents": ("declined" in reasons and not audit.flagged) or (survey and needs_groups),
        "record_groups": needs_groups,
        "add_controls": audit.flagged and audit.data.features and not (audit.strata or audit.controls),
        "review_controls": audit.flagged and is_explained,
        "find_alternative": has_large_gap,
        "add_records": audit.verdict == "cannot_tell",
    }
    action = next((action for action, applies in conditions.items() if applies), "file_report")
    column = columns[0] if action == "compare_within" else None
    arguments = {
        "compare_within": column and quote_value(column),
        "review_controls": format_quoted_list(
            [*(row.column for row in adjustments if row.column), *audit.controls]
        ),
        "add_records": f"about {gap.records_needed:,} records of these two groups, the smaller group first"
        if gap and gap.records_needed
        else "more records, such as another period's",
    }
    label, text = (template.format(arguments.get(action)) for template in _STEPS[action])
    return NextStep(action=action, label=label, text=text, column=column)


def find_lead_gap(audit: Audit) -> Gap | None:
    """Return the pooled gap of the first row, unless that row is of strata or controls."""
    rows = [row for row in audit.rows[:1] if row.scope in ("overall", "qualified")]
    keys = [(row.by, row.measure, row.group, row.reference) for row in rows]
    return next((gap for table in audit.breakdowns for gap in table.all_gaps if gap.key in keys), None)


def list_table_notes(audit: Audit) -> list[str]:
    """Return the sentences under the findings table: what it counts, and what it cannot show."""
    clues = format_quoted_list([*source.columns for source in audit.data.clues]) or "clues"
    sizes = [row.count for table in audit.by_column or [audit] for row in table.groups]
    small_count, is_inferred = sum(map(is_small_cell, sizes)), any(row.inferred_count for row in audit.groups)
    survey_note = describe_survey_briefly(audit.survey) if audit.survey else ""
    notes = {
        audit.data.subject: audit.data.subject,
        survey_note: survey_note,
        audit.coverage: not is_inferred and (audit.unknown_group or audit.is_weighted),
        f"Groups are inferred from {clues}.": is_inferred and not audit.is_surveyed,
        f"Not shown: {format_count(small_count, 'group')} of under {MIN_CELL_SIZE} people.": small_count,
        f"The controls are {format_quoted_list(audit.controls)}.": audit.controls,
        "A column that accounts for a gap can itself carry bias.": _list_adjustments(audit),
    }
    changes = [gap.change for table in audit.breakdowns for gap in table.across if gap.change]
    uncleared = [part.finding for part in audit.uncleared]
    return [*(note for note, applies in notes.items() if applies), *uncleared[:1], *changes[:1]]


def write_brief(audit: Audit) -> ExecutiveSummary:
    """Regroup the rows, the notes and the next step under the headings of `ExecutiveSummary`."""
    gap = find_lead_gap(audit)
    return ExecutiveSummary(
        examined=[f"{format_people(audit.people)} in {audit.data.name}.", *list_table_notes(audit)],
        found=[row.text for row in audit.rows],
        how_sure=[findings.describe_certainty(row) for row in audit.rows[:1]],
        could_change=[describe_tipping_point(gap.tipping)] if gap and gap.tipping else [],
        next_steps=[audit.next_step.text],
    )


def _quote_words(text: str, max_length: int) -> str:
    return quote_value(truncate_words(text, max_length))


def _list_adjustments(audit: Audit) -> list[Finding]:
    """Return the like-for-like comparisons of the first row's groups."""
    rows = [
        row for row in audit.rows[1:] if row.scope in ("strata", "controls") and row.reason != "undefined"
    ]
    return [row for row in rows if row.pair == audit.rows[0].pair]


def _describe_certainty(audit: Audit, quote: findings.TextFormatter) -> str:
    lead = audit.rows[0]
    unknown_count = next(table.unknown_group for table in audit.breakdowns if table.by == lead.by)
    share = format_share((audit.unknown_group if audit.verdict == "within" else unknown_count) / audit.people)
    if audit.questions:
        return "The result depends on how the file is read."
    if audit.verdict == "within":
        certainty = findings.describe_certainty(lead)
        if any(row.more_than_chance and row.affects_verdict for row in audit.rows):
            certainty = "A significant gap within the limit may still be adverse impact (29 CFR 1607.4(D))."
        status = "estimated by survey" if audit.survey else "unknown"
        return f"{certainty} Group {status} for {share}." if audit.unknown_group else certainty
    if lead.verdict == "within":
        return "Another group has too few records to judge."
    if lead.reason == "extra_blanks" and not audit.uncleared:
        opening = "Statistically significant, but" if lead.more_than_chance else "Unsettled:"
        return f"{opening} the {share} with no recorded group could overturn it."
    if audit.uncleared and not (audit.flagged or (lead.more_than_chance and lead.reason != "uncleared")):
        column, values = quote(audit.uncleared[0].column), audit.uncleared[0].values
        if values:
            return f"But groups are unrecorded where {column} is {quote(values[0])}."
        return f"But within each {column} the gap may be large."
    return findings.describe_certainty(lead)


def _add_context(
    audit: Audit, finding: str, name: findings.TextFormatter, quote: findings.TextFormatter
) -> str:
    """Append to `finding` any other row that gives the verdict, or else the like-for-like result."""
    lead = audit.rows[0]
    row = next((row for row in audit.rows if row.verdict == audit.verdict), lead)
    if audit.flagged and row is not lead:
        scope, verb = findings.describe_scope(row, quote), "favours" if row.favours_group else "is against"
        return (
            f"{finding} A separate, surer gap {f'arises {scope}' if scope else f'{verb} {name(row.label)}'}."
        )
    adjustments = _list_adjustments(audit)
    if lead.scope != "overall" or not (adjustments and lead.more_than_chance):
        return finding
    row = max(adjustments, key=lambda row: (row.more_than_chance, row.exceeds_limit))
    change = _describe_change(lead, row)
    for stratum in audit.rows if change == "disappears" else ():
        is_large = stratum.verdict in FLAGGED_VERDICTS or stratum.reason == "hidden"
        if is_large and stratum.value and (stratum.pair, stratum.column) == (lead.pair, row.column):
            verb = "remains" if stratum.worse_group == lead.worse_group else "reverses"
            change += f" on average, but {verb} in {quote(stratum.value)}"
            break
    return f"{finding} {capitalize_first(findings.describe_scope(row, quote))}, the gap {change}."


def _describe_change(lead: Finding, row: Finding) -> str:
    """Return the verb phrase for what becomes of the gap of `lead` in the like-for-like comparison `row`."""
    changes = {
        "reverses": row.more_than_chance and row.worse_group != lead.worse_group,
        "narrows but remains"
        if lead.exceeds_limit and not row.exceeds_limit
        else "remains": row.more_than_chance,
        "disappears": row.reason == "explained" or row.verdict == "within",
        "is unsettled" if row.exceeds_limit else "is not significant": True,
    }
    return next(change for change, applies in changes.items() if applies)


def _describe_missing_comparison(audit: Audit) -> str:
    if audit.gaps and not any(gap.identified for gap in audit.gaps):
        if all(source.kind == "place" for source in audit.data.clues):
            return "An area alone cannot show how each group in it fared."
        return "The names are consistent with everyone being in a single group."
    if not any(row.count or row.inferred_count for row in audit.groups):
        return "Nobody has a recorded group, so a demographic gap cannot be measured."
    return f"A comparison needs two groups with at least {MIN_GROUP_SIZE} recorded people each."

"""The sentences, labels and table rows of a network analysis."""

import math
from copy import replace

from faircore.audit.results import Audit, Range
from faircore.formatting import format_auc, format_percent, format_points, quote_value, truncate_words
from faircore.network.results import (
    AffectedCell,
    Contribution,
    GapVerdict,
    ModelNetworkPart,
    NetworkAnalysis,
    NetworkGap,
    Obstacle,
)
from faircore.reporting.blocks import Block, Bullets, Paragraph, Section, TableBlock

MAX_LABEL_WORDS, MAX_COLUMNS_SHOWN = 5, 6
PART_LABELS = frozendict(
    own_columns="Own columns",
    neighbour_columns="Neighbours",
    position="Position in the network",
    unexplained="Unexplained",
)
VERDICT_LABELS = frozendict(
    network="The network contributes",
    not_network="Not the network",
    cannot_tell="Cannot tell",
    no_gap="No gap to explain",
    no_study="Does the network cause the gap?",
    no_links="No links",
    similarity="Links are similarity",
    sampled="A weighted sample",
    no_groups="Too few groups",
)
FIXED_HEADLINES = frozendict(
    no_gap="No gap in selection rates is statistically significant, so there is none to explain.",
    no_study="Bring people, the links between them and a decision about each, to see how much of a gap goes "
    "with whom people know, and what it would be if links ignored groups.",
    no_links="This data has no links, so there is no network to analyse. To ask whether one causes the gap, "
    "add a list of who is linked to whom.",
    similarity="These links join people with similar columns, and are not relationships. They repeat the "
    "columns, so they cannot show whether a network causes the gap.",
    sampled="These rows are a weighted sample, so most of each person's neighbours are missing. A network "
    "analysis needs everyone in the network.",
    no_groups="Fewer than two groups are large enough to compare, so there is no gap to explain. Check that "
    "a group column is chosen.",
)
DECLINE_NOTES = frozendict(
    blank_neighbours="Rewiring is not shown: decisions follow neighbours' groups, and too many are blank.",
    poor_surrogate="Rewiring is not shown: the file's columns and links predict these decisions too poorly.",
    out_of_range="Rewiring is not shown: the groups are so separate that too few people have the "
    "neighbours that rewiring would give them.",
)
ASSOCIATION_NOTE = (
    "The parts show association, not cause: neighbours can stand in for something that the file lacks."
)


def describe_network(result: NetworkAnalysis, audit: Audit) -> NetworkAnalysis:
    """Fill in the text fields of `result`. `audit` is of the same decisions."""
    labels = {row.name: row.display_name for row in audit.breakdowns[0].groups} if result.gaps else {}
    result = replace(
        result,
        subject=audit.data.subject,
        warnings=audit.warnings,
        groups=[replace(group, label=labels.get(group.name, group.name)) for group in result.groups],
    )
    return replace(
        result, headline=_build_headline(result), notes=_list_notes(result, audit) if result.gaps else []
    )


def describe_gap(result: NetworkAnalysis, gap: NetworkGap) -> tuple[str, GapVerdict | Obstacle]:
    """Return the headline and the verdict that `result` would have if `gap` were its first."""
    verdict = result.verdict if result.verdict == "similarity" else gap.verdict
    return _build_headline(replace(result, verdict=verdict, gaps=[gap])), verdict


def describe_assortativity(result: NetworkAnalysis) -> str:
    """Return the sentence that gives and defines the assortativity."""
    if result.assortativity.value is None and any(cell.withheld for cell in result.mixing):
        return "Assortativity is withheld."
    return (
        f"Assortativity is {format_range(result.assortativity, '.2f')}: 0 if links ignore groups, and 1 if "
        "no link joins two groups."
    )


def list_selectable_gaps(result: NetworkAnalysis) -> dict[str, NetworkGap]:
    """Return the significant gaps by title, or all gaps if none is, so that `describe_gap` holds for each."""
    gaps = [gap for gap in result.gaps if gap.verdict != "no_gap"] or result.gaps
    return {
        f"{get_group_label(result, gap.group)} against {get_group_label(result, gap.reference)}": gap
        for gap in gaps
    }


def format_step(gap: NetworkGap, step: int) -> str:
    """Return the gap at index `step` of its curve, as in "Gap: 2.1 points". A reversed gap is negative."""
    return f"Gap: {math.copysign(100, gap.gap.value or 0) * (gap.curve[step].gap.value or 0):z.1f} points"


def get_group_label(result: NetworkAnalysis, name: str) -> str:
    """Return the label of the group `name`, such as "Women" or "veteran = Yes"."""
    return next(group.label for group in result.groups if group.name == name)


def format_term(term: Contribution) -> str:
    """Return the label of one term of a part, such as "Neighbours' 'income'"."""
    fixed_labels = {"groups": "Neighbours' groups", "degree": "Number of links", "pagerank": "PageRank"}
    owner = "Own" if term.part == "own_columns" else "Neighbours'"
    return (
        fixed_labels.get(term.kind)
        or f"{owner} {quote_value(term.column) if term.column else 'other columns'}"
    )


def format_model_reduction(model: ModelNetworkPart) -> str:
    """Return the title of `model` with any reduction, as in "DFGR (cut by 40%)"."""
    if model.reduction is None:
        return model.title
    change = f"cut by {format_percent(min(model.reduction, 1))}" if model.reduction > 0 else "not cut"
    return f"{model.title} ({change})"


def format_band(cell: AffectedCell) -> str:
    """Return the label of a cell's band, such as "3 to 5 links"."""
    if cell.measure == "same_group_share":
        return f"{cell.low:.0%} to {cell.high or 1:.0%} of neighbours in own group"
    if cell.high is None:
        return f"{cell.low:.0f} or more links"
    return f"{cell.low:.0f} to {cell.high - 1:.0f} links" if cell.low else "No links"


def build_network_blocks(result: NetworkAnalysis) -> list[Block | None]:
    """Return the whole result as paragraphs and tables, the verdict first."""
    if not result.gaps:
        return [Paragraph(result.headline)]
    position_rows = [
        {
            "Group": group.label,
            "Links within the group": "withheld" if cell.withheld else format_range(cell.share, ".0%"),
            "By chance": format_percent(cell.chance),
            "Links each": format_range(group.degree, ".1f"),
            "PageRank (average 1)": format_range(group.pagerank, ".2f"),
        }
        for group in result.groups
        for cell in result.mixing
        if cell.group == cell.neighbour_group == group.name
    ]
    affected_rows = [
        {
            "Group": get_group_label(result, cell.group),
            "People with": format_band(cell),
            "People": f"{cell.people:,}",
            "Network adds": f"{100 * cell.network_effect:+.1f}",
            **(
                {}
                if cell.rewired_change is None
                else {"Change if rewired": f"{100 * cell.rewired_change:+.1f}"}
            ),
        }
        for cell in result.affected
        if cell.group == result.gaps[0].group
    ]
    model_rows = [
        {
            "Model": model.title,
            "Gap": format_point_range(model.gap),
            "Network's part": format_point_range(model.network_part),
            "Cut by": "" if model.reduction is None else format_percent(min(model.reduction, 1)),
        }
        for model in result.models
    ]
    return [
        Paragraph(result.headline),
        Paragraph(result.subject, is_caption=True),
        *(_build_gap_section(result, gap) for gap in result.gaps),
        Section(
            "Who is linked to whom", [Paragraph(describe_assortativity(result)), TableBlock(position_rows)]
        ),
        Section("Who is affected, in points of selection rate", [TableBlock(affected_rows)]),
        Section("The network's part under each model, in points", [TableBlock(model_rows)]),
        Bullets([*result.notes, *(warning.message for warning in result.warnings)]),
    ]


def _build_headline(result: NetworkAnalysis) -> str:
    if result.verdict in FIXED_HEADLINES:
        return FIXED_HEADLINES[result.verdict]
    gap = result.gaps[0]
    size = gap.gap.value or 0
    group, reference = (
        truncate_words(get_group_label(result, name), MAX_LABEL_WORDS) for name in (gap.group, gap.reference)
    )
    return (
        f"The selection rate is {format_points(abs(size))} {'lower' if size < 0 else 'higher'} for {group} "
        f"than for {reference}. {_describe_source(gap, size)}"
    )


def _describe_source(gap: NetworkGap, size: float) -> str:
    own, neighbours, position, unexplained = ((part.value or 0) / size for _, part in gap.parts)
    if gap.verdict == "cannot_tell":
        return "The data cannot settle how much of that goes with the network."
    if gap.verdict == "not_network":
        remainder = "goes with people's own columns" if own > unexplained else "is unexplained"
        return f"Little or none of that goes with the network. The largest part {remainder}."
    amount = "All" if neighbours + position >= 0.995 else f"About {format_percent(neighbours + position)}"
    finding = f"{amount} of that goes with the network"
    if position > neighbours:
        return f"{finding}, mostly with how well connected people are."
    if (rewired := gap.rewired_gap.value) is None:
        return f"{finding}, mostly with whom people know."
    if rewired * size < 0 and not _is_reversed(gap, gap.rewired_gap):
        return f"{finding}. If links ignored groups, it would close."
    verb = "reverse to" if rewired * size < 0 else "be"
    return f"{finding}. If links ignored groups, it would {verb} {format_points(abs(rewired))}."


def _is_reversed(gap: NetworkGap, estimate: Range) -> bool:
    """Return whether the whole interval of `estimate` has the opposite sign to `gap`."""
    return all((gap.gap.value or 0) * (bound or 0) < 0 for bound in (estimate.low, estimate.high))


def _list_notes(result: NetworkAnalysis, audit: Audit) -> list[str]:
    notes = [ASSOCIATION_NOTE]
    if result.declined:
        notes.append(DECLINE_NOTES[result.declined])
    if result.surrogate_auc is not None:
        notes.append(
            "Rewiring rescores a model of these decisions that also sees the group. Its cross-validated "
            f"AUC is {format_auc(result.surrogate_auc)}."
        )
    if any(cell.withheld for cell in result.mixing):
        notes.append("Figures on mixing that would reveal a count of under five links are withheld.")
    if result.estimated_share:
        assumption = (
            "those who did not answer the survey are like those who did"
            if audit.survey
            else "whether it is blank does not depend on the group itself"
        )
        notes.append(
            f"The group is estimated for {format_percent(result.estimated_share)} of people. The intervals "
            f"assume that {assumption}."
        )
    return notes


def _build_gap_section(result: NetworkAnalysis, gap: NetworkGap) -> Section:
    part_rows = [{"Part": "Whole gap", "Points": format_point_range(gap.gap)}]
    for part, estimate in gap.parts:
        part_rows.append({"Part": PART_LABELS[part], "Points": format_point_range(estimate)})
        part_rows += [
            {"Part": f"  {format_term(term)}", "Points": format_point_range(term)}
            for term in gap.columns[:MAX_COLUMNS_SHOWN]
            if term.part == part and not (term.low or 0) <= 0 <= (term.high or 0)
        ]
    curve_rows = [
        {
            "Links rewired": format_percent(step.fraction),
            "Gap if links ignore groups": format_point_range(step.gap),
            "Gap if mixing is kept": format_point_range(step.control_gap),
        }
        for step in gap.curve
    ]
    title = " minus ".join(get_group_label(result, name) for name in (gap.group, gap.reference))
    return Section(
        f"{title}: {VERDICT_LABELS[gap.verdict].lower()}",
        [TableBlock(part_rows), TableBlock(curve_rows)],
    )


def format_point_range(estimate: Range) -> str:
    """Format a difference of rates in signed points, as in "-2.1 (-3.0 to -1.2)"."""
    return format_range(Range(**{name: 100 * number for name, number in estimate}), "+z.1f")


def format_range(estimate: Range, spec: str) -> str:
    """Format `estimate` and its interval with the format specification `spec`."""
    if estimate.value is None:
        return "undefined"
    return f"{estimate.value:{spec}} ({estimate.low:{spec}} to {estimate.high:{spec}})"

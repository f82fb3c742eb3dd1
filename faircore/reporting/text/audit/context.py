"""The text around an audit's findings: what was audited, possible sources of a gap, and legal notes."""

from copy import replace

from faircore.audit.diagnostics import CELL_VALUE_OPTIONS, Diagnostics
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import ColumnSource, ModelSource
from faircore.audit.nyc144 import find_small_categories
from faircore.audit.results import GapSources, Provenance, ProxyFeature
from faircore.data.graph import GraphMetadata
from faircore.data.reading.columns.decisions import RARE_VALUE
from faircore.data.splits import MISSINGNESS_LABELS
from faircore.formatting import quote_value
from faircore.stats.contingency import MIN_GROUP_SIZE
from faircore.stats.suppression import MIN_CELL_SIZE, is_small_cell


def describe_provenance(diagnostics: Diagnostics) -> Provenance:
    """Add `subject` and `settings` to the provenance."""
    subject, settings, decision_column = "", {}, None
    match source := diagnostics.decision_source:
        case ColumnSource():
            refusal = f", and refused where it is {source.refused_values}" if source.refused_values else ""
            subject = f"A person counts as selected where {_describe_favourable_rule(source)}{refusal}."
            decision_column = source.column.name
        case ModelSource():
            subject = _describe_model(source)
            settings["Model audited"] = f"{source.title}, repeat {source.seed + 1} (seed {source.seed})"
    for name, value in diagnostics.read_options.items():
        rare_values = diagnostics.rare_values if name in CELL_VALUE_OPTIONS else frozenset()
        if text := _format_option(value, rare_values, decision_column):
            settings[f"Reading: {name.replace('_', ' ')}"] = text
    return replace(diagnostics.provenance, subject=subject, settings=settings)


def describe_error_rates(metadata: GraphMetadata) -> dict[str, str]:
    """Name both error rates by the user's values, since "false positive" depends on the favourable one."""
    column = quote_value(metadata.label_column) if metadata.label_column else "the outcome"
    favourable, unfavourable = (
        name if name in ("favourable", "unfavourable") else quote_value(name)
        for name in (metadata.favourable_name, metadata.unfavourable_name)
    )
    return {
        "false_negative": f"Refused, though {column} was {favourable}",
        "false_positive": f"Selected, though {column} was {unfavourable}",
    }


def describe_gap_sources(diagnostics: Diagnostics) -> GapSources:
    """Add a sentence on each possible source of a gap that could be measured."""
    sources, sentences = diagnostics.sources, []
    if diagnostics.has_proxy_search:
        sentences.append(_describe_proxy_features(sources.stand_ins))
    homophily, expected = sources.same_group_links or 0, sources.same_group_by_chance or 0
    if diagnostics.recorded_edge_count >= MIN_GROUP_SIZE and expected < 1:
        sentences.append(_describe_homophily(homophily, expected, diagnostics.metadata.links_are_similarity))
    if diagnostics.nonresponse_rates:
        refused, selected = diagnostics.nonresponse_rates
        conclusion = "A difference of that size could be chance."
        if (sources.withholding.low or 0) > 0 or (sources.withholding.high or 0) < 0:
            conclusion = "Withholding is related to the decision, which distorts the recorded-only rates."
        sentences.append(
            f"The group is blank for {refused.value:.0%} of the people refused and "
            f"{selected.value:.0%} of those selected. {conclusion}"
        )
    return replace(sources, sentences=sentences)


def list_nyc144_notes(pooled: list[GroupStatistics], leave_out_small: bool) -> list[str]:
    """Return the notes that accompany the tables of Local Law 144."""
    notes = [
        "These tables count recorded groups only. Each impact ratio is taken against the category with the "
        "highest rate, however small it is. The findings use a category that is large enough to judge."
    ]
    if len(pooled) < 3:
        notes.append("The rule wants tables by sex, by race or ethnicity, and by both. Choose both columns.")
    if any(map(find_small_categories, pooled)):
        notes.append(
            "Categories under 2% of the people are left out of the impact ratios. The auditor must say why."
            if leave_out_small
            else "A category under 2% of the people may be left out of the ratios, if the auditor says why."
        )
    if any(is_small_cell(size) for statistics in pooled for size in statistics.get_sizes("dp_gap")):
        notes.append(
            f"The rule wants every category's count and rate, so groups of under {MIN_CELL_SIZE} are shown. "
            "Their figures can give away one person's result: check them before publishing."
        )
    return [*notes, "The rule sets no pass mark, and the audit must be an independent auditor's."]


def describe_cutoff_rule(
    column: str, cutoff: float, *, in_percent: bool, lower_is_favourable: bool, is_median: bool = False
) -> str:
    """Return which scores are favourable, as in "'score' is 70% or more". `cutoff` is then 0.7."""
    digits = 6 if is_median else 10
    value = f"{100 * cutoff:.{digits}g}%" if in_percent else f"{cutoff:.{digits}g}"
    if is_median:
        return f"{quote_value(column)} is {'below' if lower_is_favourable else 'above'} its median, {value}"
    return f"{quote_value(column)} is {value} or {'less' if lower_is_favourable else 'more'}"


def _describe_favourable_rule(source: ColumnSource) -> str:
    column = source.column
    if source.cutoff is None:
        values = ("a rare value" if value == RARE_VALUE else quote_value(value) for value in column.selected)
        return f"{quote_value(column.name)} is {' or '.join(values)}"
    return describe_cutoff_rule(
        column.name,
        source.cutoff,
        in_percent=source.in_percent,
        lower_is_favourable=source.lower_is_favourable,
        is_median=source.is_median,
    )


def _describe_model(source: ModelSource) -> str:
    subject = (
        f"The decisions of {source.title} (repeat {source.seed + 1}) on {source.test_count:,} test people"
    )
    if source.unlabelled_count:
        subject += f". It never saw their outcomes, and {source.unlabelled_count:,} of them have none."
    else:
        subject += ", whom it never saw in training."
    if source.missing:
        reason = MISSINGNESS_LABELS[source.reason].lower()
        subject += f" {source.missing:.0%} of their recorded groups were hidden on purpose ({reason})."
    return subject


def _format_option(value: object, rare_values: frozenset[str], decision_column: str | None) -> str:
    """Format an option's JSON value, redacting `rare_values` and omitting `decision_column` from lists."""

    def format_value(value: object) -> str:
        if isinstance(value, dict):
            return "; ".join(f"{format_value(key)} = {format_value(entry)}" for key, entry in value.items())
        if isinstance(value, list):
            return ", ".join(format_value(entry) for entry in value if entry != decision_column)
        return RARE_VALUE if value in rare_values else str(value or "")

    return format_value(value)


def _describe_proxy_features(proxies: list[ProxyFeature]) -> str:
    if not proxies:
        return "No single column clearly stands in for the group, though several together still might."
    strongest, others = proxies[0], [quote_value(proxy.column) for proxy in proxies[1:3]]
    return (
        f"The column that best stands in for the group is {quote_value(strongest.column)} "
        f"(AUC {strongest.group_auc:.2f})"
        + (f", followed by {' and '.join(others)}" if others else "")
        + ". A system that reads such a column can treat groups differently without being told the group."
    )


def _describe_homophily(homophily: float, expected: float, is_similarity: bool) -> str:
    shares = f"{homophily:.0%} of links join two people of one group, against {expected:.0%} by chance."
    return (
        f"{shares} These links are similarity between rows, not relationships." if is_similarity else shares
    )

"""The appendix of the HTML report: the data, the method and the provenance."""

from faircore.audit.results import Audit
from faircore.data.graph import ProxySource
from faircore.data.splits import MISSINGNESS_LABELS
from faircore.formatting import (
    capitalize_first,
    format_percent,
    format_quoted_list,
    join_truncated,
)
from faircore.methods.settings import BACKBONE_TITLES
from faircore.reporting.blocks import Bullets, KeyValues, Paragraph, Section
from faircore.reporting.sections import list_warning_messages
from faircore.reporting.text.audit.survey import SURVEY_METHOD_NOTE
from faircore.stats.contingency import MIN_GROUP_SIZE
from faircore.studies.provenance import get_library_versions
from faircore.studies.study import Study

MAX_LISTED_COLUMNS = 40

VERDICT_NOTES = (
    "A gap is beyond the limit, or within it, only when its whole interval is. It is likely beyond the limit "
    "when it is statistically significant and the measured ratio is past the limit. Anything else is "
    "unsettled, which is not an all-clear.",
    "Intervals are 95% intervals that treat the people as a sample from the process that made the "
    "decisions. They are widened for the number of comparisons, so that a false alarm anywhere in the audit "
    "stays under 1 in 20. Fisher's p and the standard deviations are each for one comparison alone.",
    f"A group of under {MIN_GROUP_SIZE} people can show a gap, but never gets a firm verdict.",
)
MISSING_GROUPS_NOTE = (
    "Where groups are blank, the recorded answer and the estimate must both support a verdict."
)
PROXIES_NOTE = (
    "No group was recorded. Groups are inferred from clues, which can show a gap but never clear one. No "
    "person was assigned a group."
)
CONTROLS_NOTE = (
    "People are made alike by a logistic model of the decision on the group and the controls. A control can "
    "itself carry bias, so the raw finding stands beside the adjusted one."
)
STRATA_NOTE = (
    "Comparisons within each value are combined by the Mantel–Haenszel method. The Breslow–Day test asks "
    "whether the gap differs between values."
)
OUTCOMES_NOTE = (
    "Error rates take the recorded outcomes as true. If those were biased, so are the error rates. They "
    "have no limit: their tests are a separate family, and do not affect the verdict."
)
DISCLAIMER = (
    "A gap describes decisions. It does not say what caused them or whether they were justified, and a gap "
    "within the limit can still matter. This report is not legal advice."
)


def build_data_section(audit: Audit) -> Section:
    """Build the description of the input data, with every warning."""
    data = audit.data
    excluded_columns = [f"{name} ({reason})" for name, reason in data.left_out.items()]
    entries = {
        "Decisions": data.subject,
        "People audited": f"{audit.people:,} of {data.rows:,} rows",
        "Real outcome known for": f"{data.with_outcome:,}" if data.with_outcome else "Nobody",
        "Links between people": f"{data.links:,}" if data.links else "",
        "Groups inferred from": join_truncated(
            list(map(_describe_proxy_source, data.clues)), MAX_LISTED_COLUMNS
        ),
        "Other columns read": join_truncated(data.features, MAX_LISTED_COLUMNS),
        "Columns left out": join_truncated(excluded_columns, MAX_LISTED_COLUMNS),
    }
    table = KeyValues({name: value for name, value in entries.items() if value})
    notes = [*list_warning_messages(audit), *(f"Assumed: {note.text}" for note in audit.assumptions)]
    return Section(
        "The data, and warnings",
        [Paragraph(data.description), Bullets([*notes, *audit.standard_notes]), table],
    )


def build_method_section(audit: Audit) -> Section:
    """Build the list of the statistical methods that this audit used, and their limitations."""
    is_inferred = any(group.inferred_count for group in audit.groups)
    conditions = {
        MISSING_GROUPS_NOTE: audit.unknown_group and audit.gaps and not is_inferred,
        PROXIES_NOTE: is_inferred and not audit.is_surveyed,
        SURVEY_METHOD_NOTE: audit.is_surveyed,
        STRATA_NOTE: audit.strata,
        CONTROLS_NOTE: audit.controls,
        OUTCOMES_NOTE: audit.data.with_outcome,
    }
    notes = [note for note, applies in conditions.items() if applies]
    return Section("Method", [Bullets([*VERDICT_NOTES, *notes, DISCLAIMER])])


def build_provenance_section(
    audit: Audit | None, study: Study | None, prepared_by: str, date: str
) -> Section:
    """Build the table of the author, the input files' hashes and the settings that reproduce the report."""
    hashes = audit.data.files if audit else study.record.graph_metadata.file_hashes if study else {}
    entries = {"Prepared by": prepared_by or "Not stated", "Date": date}
    entries |= {f"SHA-256 of {name}": digest for name, digest in hashes.items()}
    if audit:
        entries |= _describe_audit_settings(audit)
    if study:
        entries["Study"] = f"{study.id}, made {study.record.created:%Y-%m-%d %H:%M} UTC"
        entries |= _describe_training_settings(study) if study.runs else {}
    entries["Report made with"] = _format_versions(get_library_versions())
    return Section("Who prepared it, and from what", [KeyValues(entries)])


def _describe_audit_settings(audit: Audit) -> dict[str, str]:
    references = {
        f"Reference for {breakdown.by}": (
            f"{breakdown.chosen_reference}, as chosen" if breakdown.chosen_reference else "Highest rate"
        )
        for breakdown in audit.breakdowns
    }
    limits = {"Limit on the ratio": f"{audit.limit:g}", "Limit on refusals": f"{audit.refusal_limit:g}"}
    return limits | references | audit.data.settings


def _describe_training_settings(study: Study) -> dict[str, str]:
    record, spec = study.record, study.spec
    overrides = spec.model_dump(
        include={"strengths", "parameters", "sweeps"}, exclude_defaults=True, mode="json"
    )
    return {
        "Fingerprint of the data as read": record.fingerprint,
        "Repeats": f"{spec.seeds}, with seeds counted from 0",
        "Groups hidden from the models": f"{spec.missing:.0%} ({MISSINGNESS_LABELS[spec.reason].lower()})",
        "Models built on": BACKBONE_TITLES[spec.backbone],
        **{capitalize_first(name): str(value) for name, value in overrides.items()},
        "Trained with": _format_versions(record.versions | {"source": record.source_digest}),
    }


def _describe_proxy_source(source: ProxySource) -> str:
    table = f", by {source.table}" if source.table else ""
    return f"{format_quoted_list(source.columns)}{table} ({format_percent(source.matched)} matched)"


def _format_versions(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())

"""Text about, and inside, an exported study."""

import re

from faircore.stats.suppression import MIN_CELL_SIZE
from faircore.studies.storage.records import ExportedAudit
from faircore.studies.study import Study
lazy from faircore.audit.results import Audit
lazy from faircore.reporting.text.audit.terms import SUPPRESSED_TEXT, format_group_rate

MAX_NAME_PART_BYTES = 40


def list_study_columns(study: Study) -> dict[str, str]:
    """Return the name of each column that tells `study` from others of its file, by role."""
    metadata, decision = study.record.graph_metadata, study.review.decision
    columns = {
        "Decision": decision and decision.name,
        "Outcome": metadata.label_column,
        "Group": metadata.group_column,
    }
    return {role: name for role, name in columns.items() if name}


def format_export_stem(study: Study, includes_rows: bool) -> str:
    """Return an export's file name without its suffix, such as "loans-csv-repaid-sex-ID-with-people"."""
    names = dict.fromkeys([study.name, *list_study_columns(study).values()])
    parts = [name.encode()[:MAX_NAME_PART_BYTES].decode(errors="ignore") for name in names]
    stem = " ".join([*parts, study.id, "with people" if includes_rows else "figures only"])
    return re.sub(r"\W+", "-", stem).strip("-")


def describe_export_contents(includes_rows: bool) -> str:
    """Describe what an export holds."""
    if includes_rows:
        return (
            "It holds people's rows: every column of their file, their links, their recorded and inferred "
            "groups, and each model's decisions. Keep it as carefully as the original data."
        )
    return (
        "It holds settings and overall figures only, and no row about any person. "
        "Without those rows it cannot be reopened whole."
    )


def summarize_audit_for_export(audit: Audit) -> ExportedAudit:
    """Render the findings of `audit`, and a table of its groups of at least `MIN_CELL_SIZE` rows."""
    return ExportedAudit(
        sentences=(audit.summary, audit.data.subject, *audit.findings),
        groups=tuple(
            {
                "Column": breakdown.by,
                "Group": group.label,
                "People": f"{group.count:,}",
                "Selection rate": format_group_rate(group) or SUPPRESSED_TEXT,
            }
            for breakdown in audit.breakdowns
            for group in breakdown.groups
            if group.count >= MIN_CELL_SIZE
        ),
    )

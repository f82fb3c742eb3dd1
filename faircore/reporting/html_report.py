"""The HTML report: one printable file that works offline and contains no individual's row."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from markupsafe import Markup
from plotly.offline import get_plotlyjs

from faircore.audit.results import Audit
from faircore.errors import InputError
from faircore.formatting import format_date
from faircore.network.results import NetworkAnalysis
from faircore.reporting.alternatives import build_alternatives_sections, build_recommendation_section
from faircore.reporting.appendix import build_data_section, build_method_section, build_provenance_section
from faircore.reporting.auditing import audit_study
from faircore.reporting.blocks import (
    Block,
    Bullets,
    Chart,
    KeyValues,
    Paragraph,
    Section,
    TableBlock,
    filter_empty_blocks,
    iter_block_text,
)
from faircore.reporting.findings_table import TEMPLATES
from faircore.reporting.network_section import build_network_sections
from faircore.reporting.nyc144_summary import build_nyc144_summary
from faircore.reporting.report_layout import build_first_page, list_comparison_appendices, list_evidence
from faircore.reporting.text.audit.headline import format_badge, get_headline_verdict
from faircore.reporting.text.glossary import find_glossary_terms
from faircore.selection.result import select_model
from faircore.studies.review import ReviewOptions
from faircore.studies.storage.files import save_file
from faircore.studies.study import Study

CHART_WIDTH = 684
"""In pixels. It fits within the margins of both A4 and Letter, so printing needs no new layout."""
CHART_FONT_SIZE = 11

METRICS_ONLY_NOTE = "This study was exported without people's rows, so it holds figures only."


def write_report(
    source: Audit | Study,
    path: str | PathLike[str],
    *,
    network: NetworkAnalysis | None = None,
    **changes: Any,
) -> Path:
    """Write the HTML report of an audit or of a saved study.

    Data with links gets a network section, which needs the rows. A copied or unpickled `Audit` has none.

    Parameters
    ----------
    source : Audit or Study
    path : path-like
        The file to write.
    network : NetworkAnalysis, optional
        The result of `analyze_network` for the same decisions and options, if it is already computed.
    **changes
        `prepared_by` is the author shown in the report. For a study, other keywords override its saved
        review options, such as `limit` and `reference`.

    Returns
    -------
    Path
        `path`.
    """
    if Path(path).suffix.lower() == ".pdf":
        raise InputError("The report is HTML. Name it with .html, and print it from a browser for a PDF.")
    audit, study, review = _resolve_source(source, changes)
    get_network = (lambda: network) if network else None
    return save_file(path, render_report(audit, study, review, get_network=get_network).encode())


def write_nyc144_summary(source: Audit | Study, path: str | PathLike[str], **changes: Any) -> Path:
    """Write the summary of results that Local Law 144 requires to be published, as HTML.

    Parameters
    ----------
    source : Audit or Study
        An audit with `standard="nyc-144"`, or a study with its rows.
    path : path-like
        The file to write.
    **changes
        As in `write_report`. The summary is marked as not ready to publish without `data_source` and
        `distribution_date` or, if it leaves out categories, `exclusion_reason`.

    Returns
    -------
    Path
        `path`.
    """
    audit, study, review = _resolve_source(source, changes | {"standard": "nyc-144"})
    if not (audit and audit.standard):
        raise InputError(
            "The Local Law 144 summary needs an audit of people's rows under that law (--standard nyc-144), "
            "with recorded sex, race or ethnicity."
        )
    return save_file(path, render_nyc144_summary(audit, study, review).encode())


def render_nyc144_summary(audit: Audit, study: Study | None, review: ReviewOptions) -> str:
    """Render the summary as HTML with no script, so that it can be published as it is."""
    summary = build_nyc144_summary(audit, review, _get_today())
    return _DOCUMENT_TEMPLATES.get_template("document.html").render(
        title=summary.title,
        name=study.name if study else audit.data.name,
        simulated=audit.data.simulated,
        blocks=summary.blocks,
    )


def render_report(
    audit: Audit | None,
    study: Study | None,
    review: ReviewOptions,
    *,
    first_page_only: bool = False,
    get_network: Callable[[], NetworkAnalysis] | None = None,
) -> str:
    """Render the report as HTML. `audit` is None for a study that was exported without its rows.

    `first_page_only` builds no evidence, appendices or network analysis, which take seconds. `get_network` is
    as for `build_network_sections`.
    """
    today = format_date(_get_today())
    selection = select_model(study, review) if study and study.runs else None
    alternatives, model_tables = (
        build_alternatives_sections(selection) if selection and not first_page_only else (None, None)
    )
    evidence: list[Section | None] = []
    appendices: list[Section | None] = []
    if audit:
        name, simulated, summary = audit.data.name, audit.data.simulated, audit.headline
        summary_blocks = build_first_page(audit)
        if not first_page_only:
            network_finding, network = build_network_sections(audit, study, review, get_network)
            summary_blocks += filter(None, [network_finding])
            evidence = list_evidence(audit, alternatives, network)
            appendices = [
                build_nyc144_summary(audit, review, _get_today()) if audit.standard else None,
                *list_comparison_appendices(audit),
                model_tables,
                build_data_section(audit),
                build_method_section(audit),
            ]
    else:
        assert study is not None
        name, simulated = study.name, study.record.graph_metadata.simulated
        summary, summary_blocks, saved_evidence = _build_saved_audit_sections(study)
        evidence, appendices = [*saved_evidence, alternatives], [model_tables]
    first_page = [*summary_blocks, build_recommendation_section(selection) if selection else None]
    first_page_terms = find_glossary_terms(summary, *iter_block_text(first_page))
    glossary = find_glossary_terms(summary, *iter_block_text([*first_page, *evidence, *appendices]))
    appendices += [
        build_provenance_section(audit, study, review.prepared_by, today),
        Section("Terms", [KeyValues(glossary)]),
    ]
    return _DOCUMENT_TEMPLATES.get_template("report.html").render(
        title="Audit report",
        name=study.name if study else name,
        byline=f"Prepared by {review.prepared_by} on {today}" if review.prepared_by else today,
        simulated=simulated,
        verdict=audit and get_headline_verdict(audit),
        badge=audit and format_badge(audit),
        summary=summary,
        next_step=audit and audit.next_step.text,
        first_page=first_page,
        first_page_terms=first_page_terms,
        evidence=evidence,
        appendices=[] if first_page_only else appendices,
    )


def _resolve_source(
    source: Audit | Study, changes: dict[str, Any]
) -> tuple[Audit | None, Study | None, ReviewOptions]:
    """Return the audit, the study and the options to render. A study without rows has no audit."""
    if isinstance(source, Audit):
        return source, None, ReviewOptions().replace(**changes)
    if not isinstance(source, Study):
        raise TypeError(f"source must be an Audit or a Study, not {type(source).__name__}.")
    review = source.review.replace(**changes)
    # A reference in `changes` must exist. A saved one may have been chosen for other rows.
    audit = audit_study(source, review, strict_references="reference" in changes) if source.has_rows else None
    return audit, source, review


def _get_today() -> date:
    return datetime.now(UTC).date()


def _build_saved_audit_sections(study: Study) -> tuple[str, list[Block], list[Section]]:
    """Return the summary, the first page and the evidence of a study that has no rows to audit again."""
    saved = study.record.exported_audit
    if saved is None:
        return f"{METRICS_ONLY_NOTE} No model's decisions can be audited from it.", [], []
    summary, subject, *findings = saved.sentences
    scope = [subject, f"{METRICS_ONLY_NOTE} Its audit is as it stood then, with the limit chosen then."]
    evidence = [
        Section("Counts and rates", [TableBlock(saved.groups)]),
        Section("Findings", [Bullets(findings)]),
    ]
    return summary, [Section("What was audited", [Paragraph(" ".join(scope))])], evidence


def _render_chart(chart: Chart) -> Markup:
    axis = {"title_font_size": CHART_FONT_SIZE, "tickfont_size": CHART_FONT_SIZE}
    figure = chart.build_figure().update_layout(
        width=CHART_WIDTH,
        font={"color": "#1d2a31", "family": "Helvetica, Arial, sans-serif", "size": CHART_FONT_SIZE},
        xaxis=axis,
        yaxis=axis,
        legend_font_size=CHART_FONT_SIZE,
    )
    return Markup(figure.to_html(full_html=False, include_plotlyjs=False, config={"staticPlot": True}))


_DOCUMENT_TEMPLATES = TEMPLATES.overlay(trim_blocks=True, lstrip_blocks=True)
_DOCUMENT_TEMPLATES.filters |= {"render_chart": _render_chart, "filter_empty_blocks": filter_empty_blocks}
_DOCUMENT_TEMPLATES.tests["instance_of"] = isinstance
_DOCUMENT_TEMPLATES.globals |= {block_type.__name__: block_type for block_type in get_args(Block.__value__)}
_DOCUMENT_TEMPLATES.globals |= {"get_plotlyjs": get_plotlyjs}

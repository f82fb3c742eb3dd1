"""The report's sections on the models that a study compared."""

from faircore.reporting.blocks import Bullets, Chart, Paragraph, Section, TableBlock
from faircore.reporting.charts.tradeoff import plot_tradeoff
from faircore.reporting.model_tables import list_result_tables, tabulate_comparison
from faircore.reporting.text.models.overview import describe_protected_inputs
from faircore.reporting.text.models.recommendation import describe_selection, list_selection_evidence
from faircore.selection.audit_subject import get_chosen_model, is_auditing_column
from faircore.selection.result import SelectionResult

CHART_HEIGHT = 380
MAX_FIRST_PAGE_ROWS = 8
"""A longer comparison, which has a row for each group, is shown in the evidence instead."""
SAMPLE_NOTE = (
    "Models are measured on test people, with every known group, as a mean over repeats. The audit is of "
    "one set of decisions, so its figures can differ."
)


def build_recommendation_section(result: SelectionResult) -> Section:
    """Build the section for the first page."""
    rows = tabulate_comparison(result).rows
    blocks = [
        Paragraph(describe_protected_inputs(result.study), is_alert=True),
        Paragraph(" ".join(describe_selection(result))),
        TableBlock(rows) if len(rows) <= MAX_FIRST_PAGE_ROWS else None,
        Paragraph(SAMPLE_NOTE, is_caption=True),
    ]
    return Section("Is there a better model?", blocks)


def build_alternatives_sections(result: SelectionResult) -> tuple[Section, Section]:
    """Build the sections for the evidence and for the appendices."""
    study, review = result.study, result.review
    is_auditing_model = study.has_rows and not is_auditing_column(study, review)
    audited_model = get_chosen_model(study, review) if is_auditing_model else None
    figure = plot_tradeoff(result.recommendation, audited_model=audited_model, height=CHART_HEIGHT)
    comparison = tabulate_comparison(result)
    evidence = [
        figure and Chart("Each model against the frontier", lambda: figure),
        TableBlock(comparison.rows) if len(comparison.rows) > MAX_FIRST_PAGE_ROWS else None,
        Bullets(list_selection_evidence(result)),
    ]
    tables = [
        Section(table.title, table.blocks)
        for table in list_result_tables(result)
        if table.title != comparison.title
    ]
    return Section("Alternatives considered, and their cost", evidence), Section("The trained models", tables)

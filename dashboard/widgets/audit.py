"""The current study's audit and its downloads, shared by the Start, Network, Audit and Report pages."""

from collections.abc import Callable
from datetime import date
from functools import partial

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from faircore.audit.evaluation import evaluate_audit
from faircore.audit.family import drop_invalid_references
from faircore.audit.results import Audit
from faircore.audit.statistics import AuditStatistics
from faircore.network.results import NetworkAnalysis
from faircore.reporting.csv_export import (
    CSV_FILE_NAMES,
    build_adjusted_table,
    build_gaps_table,
    build_groups_table,
    build_models_table,
    build_people_table,
    encode_csv,
    has_adjusted_comparisons,
)
from faircore.reporting.text.audit.headline import format_badge, get_headline_verdict
from faircore.reporting.text.audit.result import describe_audit
from faircore.selection.audit_subject import (
    build_study_input,
    get_audited_run,
    get_study_statistics,
)
from faircore.selection.cache import get_or_compute
from faircore.studies.review import MAX_STATEMENT_LENGTH
from faircore.studies.study import Study
from widgets import background, current_study, errors, navigation, questions, session, text
from widgets.binding import bind_optional_number, bind_value
from widgets.download import render_download_button
lazy from faircore.reporting.auditing import analyze_study_network
lazy from faircore.reporting.html_report import render_nyc144_summary, render_report

DATE_RANGE = date(1980, 1, 1), date(2100, 1, 1)
SURVEY_ACTIONS = ("record_groups", "remind_respondents")
"""The next steps that the Survey page takes."""


def get_statistics(study: Study) -> AuditStatistics | None:
    """Return the statistics for the study's saved options, or render the input error and return None."""
    with errors.handle_input_error(errors.render_data_error), st.spinner("Auditing the decisions"):
        return get_study_statistics(study, study.review)
    return None


def get_audit(study: Study, statistics: AuditStatistics, *, reveal: bool = False) -> Audit:
    """Return the cached audit of `statistics` under the saved options. `reveal` adds the hidden groups."""
    options = drop_invalid_references(study.review, statistics.pooled)
    return get_or_compute(
        statistics,
        (study.review.audit_key, reveal),
        lambda: describe_audit(evaluate_audit(statistics, options), reveal=reveal),
    )


def require_settled_audit(study: Study) -> Audit:
    """Return the study's audit. If it fails or has a question, render that and stop the script."""
    statistics = get_statistics(study)
    if statistics is None:
        navigation.render_link("Change what is audited", "audit")
        st.stop()
    audit = get_audit(study, statistics)
    if audit.questions:
        questions.render_study_question(study, audit.questions)
        current_study.render_edit_button("Change columns or values")
        st.stop()
    return audit


def get_network_analysis(study: Study, call: Callable[..., NetworkAnalysis]) -> NetworkAnalysis:
    """Return the cached analysis of the audited decisions, without `models`. `call` runs it in the worker."""
    review, analyze = study.review, partial(analyze_study_network, with_models=False)
    run = get_audited_run(study, review)
    key = "network_analysis", study.cache_directory, run and run.key, review.audit_key
    return get_or_compute(study.graph, key, lambda: call("network", analyze, study, review))


def render_audit_finding(audit: Audit, *, has_next_step: bool = True) -> DeltaGenerator:
    """Render the verdict, the headline and the next step, and return the container for buttons."""
    badge, tone = format_badge(audit), text.TONES_BY_VERDICT[get_headline_verdict(audit)]
    is_waiting = (study := session.get_study()) and study.has_wave_out
    step = "Upload the answers of the survey that is out." if is_waiting else audit.next_step.text
    return text.render_finding(audit.headline, badge, tone, f"Next: {step}" if has_next_step else "")


def render_report_button(audit: Audit | None, study: Study, button_type: text.ButtonType = "primary") -> None:
    """Render the report's download button. `audit` is None for a study that was exported without rows."""
    run = get_audited_run(study, study.review) if audit else None
    method_suffix = f"-{run.method}" if run else ""
    render_download_button(
        "Download the report",
        lambda: render_report(
            audit,
            study,
            study.review,
            get_network=lambda: get_network_analysis(study, background.run_in_worker),
        ),
        f"audit-report-{study.id}{method_suffix}.html",
        key=f"report-{study.id}",
        type=button_type,
    )


def render_csv_buttons(audit: Audit, study: Study) -> None:
    """Render the download buttons of the aggregate tables and of the per-person table."""

    def render_csv_button(label: str, table_name: str, build_table: Callable[[], pd.DataFrame]) -> None:
        render_download_button(
            label,
            lambda: encode_csv(build_table()),
            CSV_FILE_NAMES[table_name],
            key=f"{table_name}-{study.id}",
            type="tertiary",
            icon=":material/table:",
        )

    render_csv_button("Counts and rates", "groups", lambda: build_groups_table(audit))
    if audit.findings:
        render_csv_button("Findings", "gaps", lambda: build_gaps_table(audit))
    if has_adjusted_comparisons(audit):
        render_csv_button("Like for like", "like-for-like", lambda: build_adjusted_table(audit))
    if study.summaries():
        render_csv_button("Every trained model", "models", lambda: build_models_table(study))
    people_container = st.container(gap=None)
    include_inferred = False
    if audit.unknown_group and audit.reference:
        # The warning is a caption because a help icon sits inside the label, where a click toggles the box.
        include_inferred = st.checkbox("Add inferred groups to it", key=f"inferred-{study.id}")
        st.caption("A guess at a named person's group is sensitive, and often wrong.")
    with people_container:
        render_csv_button(
            "Each person's decision",
            "people",
            lambda: build_people_table(build_study_input(study, study.review), inferred=include_inferred),
        )


def render_nyc144_popover(audit: Audit, study: Study) -> None:
    """Render the inputs of the user's statements and the summary's download, if `audit` has the standard."""
    if not audit.standard:
        return
    review = study.review
    with st.popover("Summary to publish", icon=":material/public:", key=f"nyc144-{study.id}"):
        st.text_area(
            "Source and explanation of the data",
            max_chars=MAX_STATEMENT_LENGTH,
            placeholder="Whose records, from which period. For test data, why and how it was made.",
            width=480,
            **bind_value(study, "data_source", review.data_source),
        )
        if review.leave_out_small:
            st.text_input(
                "Why categories under 2% are left out",
                max_chars=MAX_STATEMENT_LENGTH,
                **bind_value(study, "exclusion_reason", review.exclusion_reason),
            )
        with st.container(horizontal=True, vertical_alignment="bottom", width=480):
            st.date_input(
                "Distribution date",
                min_value=min(DATE_RANGE[0], review.distribution_date or date.max),
                max_value=max(DATE_RANGE[1], review.distribution_date or date.min),
                format="YYYY-MM-DD",
                help="The date on which the employer or agency began using the tool.",
                width=240,
                **bind_optional_number(study, "distribution_date", review.distribution_date),
            )
            render_download_button(
                "Download the summary",
                lambda: render_nyc144_summary(audit, study, study.review),
                f"bias-audit-summary-{study.id}.html",
                key=f"summary-{study.id}",
                type="primary",
            )
        st.caption(text.format_bullets(audit.standard_notes[1:]), width=480)

"""The Audit page's widgets, each bound to one of the study's saved options."""

from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from faircore.audit.conditional.network_measures import list_network_measures
from faircore.audit.family import list_reference_groups
from faircore.audit.nyc144 import classify_group_columns
from faircore.audit.results import Audit
from faircore.audit.statistics import AuditStatistics
from faircore.data.reading.parsing.inference import infer_column_kind
from faircore.data.schema import ColumnRole
from faircore.errors import InputError
from faircore.selection.audit_subject import get_chosen_model, get_chosen_run, is_auditing_column
from faircore.selection.models import pool_runs
from faircore.studies.study import Study
from views.data.decision import DIRECTION_LABELS
from widgets import current_study, errors, questions, text
from widgets.binding import Arguments, bind_index, bind_optional_number, bind_selection, bind_value
from widgets.form import Form, call_memoized

COLUMN_SUBJECT, RECOMMENDED_SUBJECT = "own", "recommended"
DEFAULT_REFERENCE = ""
NYC144_ERROR_KEY = "audit-nyc144-error"
PERIOD_LABELS = frozendict({"": "Automatic"}, day="Day", month="Month", quarter="Quarter", year="Year")
GAMMA_OPTIONS = (1, 1.1, 1.25, 1.5, 2, 3, 5, 10, 20, 100)
NUMBER_WIDTH_PX, LIMIT_WIDTH_PX, COLUMN_WIDTH_PX, SLIDER_WIDTH_PX = 90, 135, 170, 340
CHARACTER_WIDTH_PX, SELECTBOX_PADDING_PX, MAX_SELECTBOX_WIDTH_PX = 6.5, 50, 240


def render_subject_controls(study: Study, more_options: DeltaGenerator) -> None:
    """Render the audited column or model and its threshold, and in `more_options` its repeat or direction."""
    review = study.review
    models_by_key = {model.spec.key: model for model in pool_runs(study.summaries())}
    is_column = is_auditing_column(study, review)

    def to_changes(subject: str) -> dict[str, Any]:
        if subject == COLUMN_SUBJECT:
            return {"audited": "own"}
        model = None if subject == RECOMMENDED_SUBJECT else models_by_key[subject].spec
        return {"audited": "model", "model": model}

    if models_by_key:
        titles = {COLUMN_SUBJECT: f"Your own: {review.decision.name}"} if review.decision else {}
        titles[RECOMMENDED_SUBJECT] = "Named on Trade-off"
        titles |= {key: model.title for key, model in models_by_key.items()}
        if is_column:
            subject = COLUMN_SUBJECT
        else:
            subject = get_chosen_model(study, review).spec.key if review.model else RECOMMENDED_SUBJECT
        binding = bind_index(study, "model", titles, subject, to_changes)
        _render_choice("Whose decisions", titles, binding)
    if not is_column:
        seeds = [run.spec.seed for run in get_chosen_model(study, review).runs]
        if len(seeds) > 1:
            binding = bind_index(study, "repeat", seeds, get_chosen_run(study, review).seed)
            more_options.selectbox("Repeat", format_func=lambda seed: str(seed + 1), **binding)
    elif review.decision and review.decision.is_score:
        st.number_input(
            "Threshold",
            format="%g",
            placeholder="Median" if review.standard else "Needed",
            width=NUMBER_WIDTH_PX,
            **bind_optional_number(study, "threshold", review.threshold),
        )
        binding = bind_index(study, "lower_is_favourable", DIRECTION_LABELS, review.lower_is_favourable)
        more_options.selectbox("Favourable scores", format_func=DIRECTION_LABELS.__getitem__, **binding)


def render_limit_inputs(study: Study, audit: Audit) -> None:
    """Render the limit on the impact ratio and, if `audit` compares refusal rates, the limit on those."""
    st.number_input(
        "Limit on the ratio",
        min_value=0.01,
        max_value=1.0,
        step=0.05,
        width=LIMIT_WIDTH_PX,
        help="The lowest acceptable ratio of two groups' selection rates. 0.8 is the US four-fifths rule.",
        **bind_value(study, "limit", max(study.review.limit, 0.01)),
    )
    if any(breakdown.refusal_gaps for breakdown in audit.breakdowns):
        st.number_input(
            "Limit on refusals",
            min_value=1.0,
            step=0.1,
            width=LIMIT_WIDTH_PX,
            help="How many times as often one group may be refused. 1.5 comes from no law.",
            **bind_value(study, "refusal_limit", study.review.refusal_limit),
        )


def select_gamma(study: Study, audit: Audit) -> float:
    """Return the odds ratio of nonresponse to test, from a slider that is rendered if groups are missing."""
    has_blanks = any(gap.blanks and not gap.weighted for table in audit.breakdowns for gap in table.all_gaps)
    if not has_blanks or (audit.survey and audit.survey.answered == audit.survey.asked):
        return 1
    return st.select_slider(
        "What if non-respondents differ?" if audit.survey else "What if blank groups are not random?",
        GAMMA_OPTIONS,
        format_func=lambda ratio: "As assumed" if ratio == 1 else f"{ratio:g} times the odds",
        help="Suppose that the refused, or the selected, members of one group had this many times the odds "
        f"of {'not answering' if audit.survey else 'leaving their group blank'}. The intervals above widen "
        "to match. The verdicts and the report do not change.",
        width=SLIDER_WIDTH_PX,
        **Form.from_study(study).store_as("gamma"),
    )


def render_reference_selectors(study: Study, statistics: AuditStatistics, audit: Audit) -> None:
    """Render a selector of the reference group for each group column."""
    groups_by_column = list_reference_groups(statistics.pooled)
    saved_references = {breakdown.by: breakdown.chosen_reference for breakdown in audit.breakdowns}

    def render_selector(column: str, group_names: list[str]) -> None:
        def to_changes(group_name: str) -> dict[str, Any]:
            references = saved_references | {column: group_name}
            return {"reference": [f"{by}={references[by]}" for by in groups_by_column if references.get(by)]}

        label = f"Reference for {text.escape_markdown(column)}"
        titles = {DEFAULT_REFERENCE: "The highest rate"} | {name: name for name in group_names}
        reference = saved_references.get(column) or DEFAULT_REFERENCE
        binding = bind_index(study, f"reference-{column}", titles, reference, to_changes)
        _render_choice(label, titles, binding)

    for column, group_names in groups_by_column.items():
        if len(group_names) > 1:
            render_selector(column, group_names)


def list_adjustment_columns(study: Study, *, as_control: bool) -> list[str]:
    """List the columns and network measures to stratify by or, with `as_control`, to control for."""
    graph, review = study.graph, study.review
    if graph.table is None:
        return []
    excluded_columns = {graph.metadata.group_column, *(factor.column for factor in graph.group_factors)}
    if encoding := graph.encoding:
        excluded_columns |= {*map(graph.table.match_column, encoding.choices.drop)}
        for role in (ColumnRole.ID, ColumnRole.COUNT, ColumnRole.WEIGHT):
            excluded_columns.update(encoding.get_columns(role))
    if review.decision and is_auditing_column(study, review):
        excluded_columns.add(review.decision.name)
    columns = [name for name in graph.table.columns if name not in excluded_columns]
    return [*columns, *list_network_measures(graph, as_control=as_control)]


def render_adjustment_selectors(study: Study, more_options: DeltaGenerator) -> None:
    """Render the columns to stratify by and, in `more_options`, the controls and the bins of dates."""
    table, review = study.graph.table, study.review
    if options := dict.fromkeys([*list_adjustment_columns(study, as_control=False), *review.by]):
        binding = bind_selection(study, "by", options, list(review.by))
        st.multiselect("Compare within", placeholder="A job, site or date", width=COLUMN_WIDTH_PX, **binding)
    if options := dict.fromkeys([*list_adjustment_columns(study, as_control=True), *review.control]):
        binding = bind_selection(study, "control", options, list(review.control))
        more_options.multiselect("Compare people alike in", placeholder="Legitimate factors", **binding)
    if table and any(
        call_memoized(infer_column_kind, table, name) == "date"
        for name in filter(None, map(table.match_column, review.by))
    ):
        binding = bind_index(
            study, "period", PERIOD_LABELS, review.period or "", lambda period: {"period": period or None}
        )
        more_options.selectbox("Dates by", format_func=PERIOD_LABELS.__getitem__, **binding)


def render_nyc144_toggles(study: Study) -> None:
    """Render the toggle for the Local Law 144 tables and, while it is on, for their 2% exclusion."""
    review = study.review

    def to_changes(is_enabled: bool) -> dict[str, Any]:
        try:
            if is_enabled:
                classify_group_columns(study.graph)
        except InputError as error:
            st.session_state[NYC144_ERROR_KEY] = error
            return {}
        return {"standard": "nyc-144" if is_enabled else None, "leave_out_small": False}

    binding = bind_value(study, "standard", bool(review.standard), to_changes)
    st.toggle("New York's Local Law 144 tables", **binding)
    if error := st.session_state.pop(NYC144_ERROR_KEY, None):
        _render_nyc144_dialog(study, error)
    if review.standard:
        binding = bind_value(study, "leave_out_small", review.leave_out_small)
        st.toggle("Leave categories under 2% out of the ratios", **binding)


def _render_choice(label: str, titles: dict[str, str], binding: Arguments) -> None:
    """Render a selectbox as wide as the selected title needs, up to `MAX_SELECTBOX_WIDTH_PX`."""
    length = max(len(label), len(list(titles.values())[binding["index"]]))
    width = min(int(SELECTBOX_PADDING_PX + CHARACTER_WIDTH_PX * length), MAX_SELECTBOX_WIDTH_PX)
    st.selectbox(label, format_func=titles.__getitem__, width=width, **binding)


@st.dialog("Local Law 144", width="medium")
def _render_nyc144_dialog(study: Study, error: InputError) -> None:
    """Say why the group columns do not fit the law's categories, and offer any mappings that would."""
    with errors.handle_input_error(errors.render_data_error):
        errors.render_input_error(
            error, lambda reading: questions.save_reading(study, reading, standard="nyc-144")
        )
    if study.runs:
        st.caption(current_study.COPY_NOTICE)
    current_study.render_edit_button("Change the group columns, or rename their values")

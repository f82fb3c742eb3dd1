"""Selecting and describing a study's trained models."""

from collections.abc import Callable, Sequence

import streamlit as st

from faircore.formatting import capitalize_first, format_count, format_percent
from faircore.methods.card import MethodCard
from faircore.reporting.text.models.overview import format_setting
from faircore.selection.comparable import find_comparable_runs
from faircore.selection.models import ModelResult, find_variants, pool_runs
from faircore.studies.review import ComparisonSetting
from faircore.studies.run import RunSpec
from faircore.studies.study import Study
from widgets import current_study, navigation, progress, session, text
from widgets.binding import bind_index
from widgets.form import Form

_DEMOGRAPHICS_LABELS = frozendict(
    none="Needs no recorded groups",
    optional="Uses recorded groups or clues if there are any",
    required="Needs some recorded groups, or clues",
)


def require_results(*, needs_rows: bool = True, is_live: bool = False) -> Study:
    """Render the current study's progress and return the study. Stop the script if no run has ended."""
    study = session.get_study()
    if needs_rows or not study or not study.runs:
        study = current_study.require_rows()
    if not study.runs:
        navigation.stop_with_empty_state("Nothing is trained in this study yet.", "Train models", "train")
    if not progress.render_progress(study, is_live=is_live) and not study.list_saved_summaries():
        st.stop()
    return study


def render_settings_caption(study: Study, run: RunSpec | None = None) -> None:
    """Render a caption with the hidden share and the repeats behind the results, or behind one `run`."""
    spec = find_comparable_runs(study, study.review).spec
    missing_share = (run or spec).missing
    parts = ["Simulated data"] if study.record.graph_metadata.simulated else []
    parts.append(
        f"{format_percent(missing_share)} of recorded groups hidden" if missing_share else "No groups hidden"
    )
    parts.append(f"repeat {run.seed + 1}" if run else format_count(spec.seeds, "repeat"))
    if study.has_changed_answers:
        parts.append("trained before the survey's answers changed")
    st.caption(" · ".join(parts))


def render_setting_selector(study: Study) -> None:
    """Render a selectbox of the study's comparison settings, if it was trained under more than one."""
    settings = list(dict.fromkeys(map(ComparisonSetting.from_spec, study.runs)))
    settings_by_title = {capitalize_first(format_setting(setting, settings)): setting for setting in settings}
    saved_setting = study.review.setting or ComparisonSetting.from_spec(study.spec)
    saved_title = capitalize_first(format_setting(saved_setting, settings))
    if len(settings_by_title) > 1 and saved_title in settings_by_title:
        binding = bind_index(
            study,
            "setting",
            settings_by_title,
            saved_title,
            lambda title: {"setting": settings_by_title[title]},
        )
        st.selectbox("Compare the models trained with", width=560, **binding)


def set_inspected_run(study: Study, run: RunSpec) -> None:
    """Make the Groups and Inside pages open on `run`, without changing the study's saved options."""
    st.session_state[_get_inspected_key(study)] = run


def _get_inspected_key(study: Study) -> str:
    """Return the inspected run's session-state key, which changes with the study's comparison setting."""
    setting = study.review.setting or ComparisonSetting.from_spec(study.spec)
    return f"{Form.from_study(study, setting).key}.inspected-run"


def list_inspectable_models(study: Study, is_eligible: Callable[[MethodCard], bool]) -> list[ModelResult]:
    """List the models whose method `is_eligible`, under the inspected run's setting or else the study's.

    Each method's base settings come first, then its other strengths, then the inspected model if it is none
    of these.
    """
    inspected_run = st.session_state.get(_get_inspected_key(study))
    setting = ComparisonSetting.from_spec(inspected_run) if inspected_run else study.review.setting
    spec = study.spec.model_copy(update=dict(setting or {}))
    models = [model for model in pool_runs(study.summaries()) if is_eligible(model.card)]
    base_runs = [spec.build_base_run(model.spec.method) for model in models]
    base_models = [*find_variants(models, run) for run in base_runs]
    strength_variants = [*find_variants(models, run, "strength") for run in base_runs]
    inspected_models = find_variants(models, inspected_run) if inspected_run else []
    return list(dict.fromkeys(base_models + strength_variants + inspected_models))


def select_inspected_run(study: Study, candidates: Sequence[ModelResult]) -> tuple[ModelResult, RunSpec]:
    """Render selectors for a model and a repeat. `candidates` must come from `list_inspectable_models`."""
    requested = st.session_state.get(_get_inspected_key(study)) or study.review.model or candidates[0].spec
    exact_matches = [model for model in candidates if any(run.spec == requested for run in model.runs)]
    method_matches = [model for model in candidates if model.spec.method == requested.method]
    selected_model = (exact_matches or method_matches or candidates)[0]
    selected_run = selected_model.get_run(requested.seed).spec
    models_by_title = {model.title: model for model in candidates}
    seeds = [run.spec.seed for run in selected_model.runs]

    def save_selection() -> None:
        model = models_by_title[st.session_state["inspected-model"]]
        set_inspected_run(study, model.get_run(st.session_state.get("inspected-seed", 0)).spec)

    st.session_state.update({"inspected-model": selected_model.title, "inspected-seed": selected_run.seed})
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium", width="content"):
        st.selectbox("Model", models_by_title, width=360, key="inspected-model", on_change=save_selection)
        if len(seeds) > 1:
            st.selectbox(
                "Repeat",
                seeds,
                format_func=lambda seed: str(seed + 1),
                width=100,
                key="inspected-seed",
                on_change=save_selection,
            )
    return selected_model, selected_run


def render_method_card(card: MethodCard) -> None:
    """Render a method's idea, its departures from the paper, its use of groups and its source."""
    st.markdown(text.escape_markdown(card.idea))
    if card.added:
        st.markdown(f"**Not from the paper:** {text.escape_markdown(card.added)}")
    with st.container(horizontal=True, gap="xsmall"):
        st.badge(_DEMOGRAPHICS_LABELS[card.demographics], color="gray")
        label = "Decides with an inferred group" if card.decides_with_group else "Decides without the group"
        st.badge(label, color="orange" if card.decides_with_group else "gray")
    text.render_caption(f"Source: {card.source}")

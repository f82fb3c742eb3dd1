"""Selecting a simulated scenario or a public benchmark."""

import streamlit as st

from faircore.data.benchmarks import BENCHMARKS
from faircore.data.datasets import DATASETS, load_dataset, needs_download
from faircore.data.graph import Graph
from faircore.data.simulate import SCENARIOS, SimulationParameters
from widgets import text
from widgets.form import CACHE_SUFFIX, Form, compute_cached

SIZE_OPTIONS = (200, 500, 1_000, 2_000, 6_000, 10_000, 30_000, 100_000, 300_000)
PERCENT_SLIDERS = frozendict(
    group_share=("Size of {group}", "The share of people who are in this group.", 0.05, 0.9),
    historical_bias=(
        "Past bias against {group}",
        "How much past outcomes held them back at equal merit.",
        0.0,
        1.0,
    ),
    proxy_strength=("How much the columns give groups away", "Two columns stand in for the group.", 0.0, 1.0),
    homophily=("Links kept within a group", "The rest of the links ignore groups.", 0.0, 1.0),
)
"""The label, tooltip, minimum and maximum of the slider for each `SimulationParameters` field."""
BENCHMARK_KEY = "data.benchmark"


def select_simulation() -> Graph | None:
    """Render a scenario selector with its parameters, and return the simulated graph."""
    name = _select_dataset("Example", list(SCENARIOS))
    with st.expander("Change how it is simulated"):
        parameters = _select_parameters(name)
    return compute_cached(
        "data.example", (name, parameters), lambda: load_dataset(name, dials=parameters), "Simulating"
    )


def select_benchmark() -> Graph | None:
    """Render a benchmark selector, and return its graph. Nothing is downloaded until the user asks."""
    name = _select_dataset("Benchmark", list(BENCHMARKS))
    if st.session_state.get(f"{BENCHMARK_KEY}.loaded") != name and needs_download(name):
        st.caption(
            "It is downloaded once from its authors' GitHub repository, checked, and kept on this computer."
        )
        # A failed download must not stay cached, so that the button can try again.
        st.session_state.pop(BENCHMARK_KEY + CACHE_SUFFIX, None)
        if not st.button("Download", icon=":material/download:"):
            return None
    graph = compute_cached(BENCHMARK_KEY, name, lambda: load_dataset(name), "Loading")
    st.session_state[f"{BENCHMARK_KEY}.loaded"] = graph and name
    return graph


def _select_dataset(label: str, names: list[str]) -> str:
    name = st.selectbox(
        label, names, format_func=lambda name: DATASETS[name].title, width=420, **Form("data").store_as(label)
    )
    text.render_caption(DATASETS[name].description)
    return name


def _select_parameters(scenario_name: str) -> SimulationParameters:
    scenario = SCENARIOS[scenario_name]
    defaults = scenario.default_parameters
    form = Form(f"data.{scenario_name}")
    columns = st.columns(3, gap="medium")
    values: dict[str, float] = {}
    values["size"] = columns[0].select_slider(
        "People",
        sorted({*SIZE_OPTIONS, defaults.size}),
        defaults.size,
        format_func="{:,}".format,
        **form.store_as("size"),
    )
    for index, (field, (label, tooltip, minimum, maximum)) in enumerate(PERCENT_SLIDERS.items(), 1):
        value = columns[index % len(columns)].slider(
            label.format(group=scenario.group_names[-1]),
            min_value=minimum,
            max_value=maximum,
            value=float(getattr(defaults, field)),
            step=0.05,
            format="percent",
            help=tooltip,
            **form.store_as(field),
        )
        values[field] = round(value, 2)
    return defaults.model_copy(update=values)

"""Rendering and laying out Plotly figures."""

from typing import Any

import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from faircore.data.graph import Graph
from widgets import text
lazy from faircore.reporting.charts.network import NetworkSample, sample_network

MAIN_CHART_HEIGHT_PX = 420
"""The height that fits a 1280×720 screen below the finding and one row of controls."""


def render_chart(
    figure: go.Figure, alt_text: str, container: DeltaGenerator | None = None, **chart_options: Any
) -> None:
    """Render `figure`, with `alt_text` for screen readers. `chart_options` go to `st.plotly_chart`."""
    (container or st).plotly_chart(figure, alt=alt_text, config={"displayModeBar": False}, **chart_options)


def create_main_container() -> DeltaGenerator:
    """Return the container of the page's main chart, which must fit on the first screen below the finding."""
    return st.container(key="main-chart", gap="xsmall")


def render_titled_chart(
    container: DeltaGenerator, heading: str, caption: str, figure: go.Figure, alt_text: str
) -> None:
    """Render `figure` in `container`, below a plain-text `heading` and `caption`."""
    with container:
        text.render_heading(heading, caption)
        render_chart(figure, alt_text)


def load_plotly() -> None:
    """Render a hidden chart, so that the browser loads Plotly (about a second) before it is needed."""
    with st.container(key="preload"):
        st.plotly_chart(go.Figure(layout={"template": {}}))


def create_grid(cell_count: int, max_columns: int = 2, min_column_width: int = 340) -> list[DeltaGenerator]:
    """Return `cell_count` side-by-side containers, which stack on a narrow screen."""
    grid = st.grid(min(cell_count, max_columns), min_column_width=min_column_width, gap=("small", "medium"))
    return [grid.cell() for _ in range(cell_count)]


@st.cache_resource(
    max_entries=32, hash_funcs={Graph: lambda graph: graph.fingerprint}, show_spinner="Drawing the network"
)
def get_network_sample(graph: Graph) -> NetworkSample:
    """Return the sampled and laid-out subgraph of `graph`, cached across sessions."""
    return sample_network(graph)

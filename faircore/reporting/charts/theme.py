"""The shared chart style: a colour and a symbol for each group and method, and escaping of user text.

Every colour has medium lightness, so one figure is legible on a light page, a dark page and paper.
"""

import html
import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import plotly.graph_objects as go

from faircore.methods.registry import METHODS
from faircore.selection.models import CURRENT_MODEL_CARD
from faircore.stats.contingency import UNKNOWN

ACCENT = "#1B929B"
NEUTRAL = "#84909A"
ALERT = "#D55E00"
FAINT = "rgba(132, 144, 154, 0.25)"
DARK_TEXT = "#14232B"
UNKNOWN_NAME = "Not recorded"

# Okabe and Ito's colour-blind-safe hues come first. The lengths are coprime, so combinations rarely repeat.
_COLOURS = ("#2B83CB", "#E08E00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#9370DB", "#A39B1C", "#A9714B")
_SYMBOLS = ("circle", "diamond", "square", "triangle-up", "cross", "triangle-down", "star", "x")
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_PATTERNS = ("", "/", ".", "x", "\\", "-", "+")


class SeriesStyle(NamedTuple):
    """The colour of a series, with a symbol, dash and pattern so that colour is never the only cue."""

    colour: str
    symbol: str
    dash: str = "solid"
    pattern: str = ""

    def to_marker(self, size: float | list[int] = 9, **overrides: Any) -> dict[str, Any]:
        """Return the `marker` of a scatter trace."""
        return {"color": self.colour, "symbol": self.symbol, "size": size, **overrides}

    def to_line(self, width: float = 2) -> dict[str, Any]:
        """Return the `line` of a scatter trace."""
        return {"color": self.colour, "dash": self.dash, "width": width}

    def to_bar_marker(self) -> dict[str, Any]:
        """Return the `marker` of a bar trace."""
        pattern = {"shape": self.pattern, "fillmode": "overlay", "fgcolor": "white", "solidity": 0.15}
        return {"color": self.colour, "pattern": pattern}


def get_series_style(index: int) -> SeriesStyle:
    """Return the style of the series at `index`."""
    return SeriesStyle(*(cycle[index % len(cycle)] for cycle in (_COLOURS, _SYMBOLS, _DASHES, _PATTERNS)))


def get_group_style(group: int) -> SeriesStyle:
    """Return the style of `group`, an index into `Graph.group_names` or `UNKNOWN`."""
    return SeriesStyle(NEUTRAL, "circle-open", "dot") if group == UNKNOWN else get_series_style(group)


def get_outcome_style(label: int) -> SeriesStyle:
    """Return the style of an outcome or decision, distinct from the groups that are shown beside it."""
    return SeriesStyle(ACCENT, "triangle-up") if label else SeriesStyle("#C4679B", "x", "dash", "/")


def get_method_style(method: str) -> SeriesStyle:
    """Return the style of `method`. A reference is grey, and an ablation is hollow in its method's colour."""
    if method == CURRENT_MODEL_CARD.name:
        return SeriesStyle("#D1467F", "star-square")
    card = METHODS[method]
    if card.ablation_of:
        ablations = [other.name for other in METHODS.values() if other.ablation_of == card.ablation_of]
        symbol = _SYMBOLS[ablations.index(method)]
        return SeriesStyle(get_method_style(card.ablation_of).colour, f"{symbol}-open", "dot", "/")
    if card.kind == "reference":
        references = [other.name for other in METHODS.values() if other.kind == "reference"]
        symbol = ("x", "hexagram", "pentagon", "hourglass")[references.index(method) % 4]
        return SeriesStyle(NEUTRAL, symbol, "dot")
    kinds = ("framework", "ours", "baseline")
    fair_methods = [other.name for kind in kinds for other in METHODS.values() if other.kind == kind]
    # Skip the colours of the first two groups, since groups and methods often share a page.
    return get_series_style(fair_methods.index(method) + 2)._replace(dash="solid")


def escape_plotly_text(text: str) -> str:
    """Escape the HTML tags, TeX and template fields in `text`, so that Plotly shows it literally."""
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def wrap_label(text: str, width: int) -> str:
    """Escape `text` and wrap it at `width` characters, for a tick or a legend entry."""
    return "<br>".join(map(escape_plotly_text, textwrap.wrap(text, width, break_on_hyphens=False)))


def with_opacity(colour: str, opacity: float) -> str:
    """Convert a "#RRGGBB" `colour` to an "rgba(…)" string."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red}, {green}, {blue}, {opacity})"


def create_figure(
    traces: Iterable[Any] = (), *, x_title: str = "", y_title: str = "", height: int = 380, **layout: Any
) -> go.Figure:
    """Create a figure in the shared style. `layout` overrides any of its layout properties."""
    axis = {"automargin": True, "gridcolor": FAINT, "zerolinecolor": FAINT, "tickfont": {"size": 13}}
    traces = list(traces)
    has_top_legend = layout.get("showlegend", len(traces) > 1) and "x" not in layout.get("legend", {})
    default_layout = {
        "template": {"layout": {"colorway": _COLOURS}},
        "height": height,
        # The margins fit typical labels, because Plotly redraws the whole figure when one has to grow.
        "margin": {
            "l": 84 if y_title else 10,
            "r": 20,
            "t": 44 if has_top_legend else 16,
            "b": 66 if x_title else 10,
        },
        "paper_bgcolor": "rgba(0, 0, 0, 0)",
        "plot_bgcolor": "rgba(0, 0, 0, 0)",
        "font": {"size": 13},
        "dragmode": False,
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "font": {"size": 13}},
        "xaxis": {**axis, "title": {"text": x_title}},
        "yaxis": {**axis, "title": {"text": y_title}},
    }
    return go.Figure(traces, default_layout).update_layout(**layout)

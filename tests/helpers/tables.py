"""Small node and edge tables, and functions that wrap them as uploads."""

import io
import zipfile

import numpy as np
import pandas as pd

from faircore.data.options import DecisionColumn
from faircore.data.reading import read_graph
from faircore.data.reading.columns.decisions import read_decisions
from faircore.data.reading.sources import Upload

NODE_COUNT = 90
ROLE_OPTIONS = {"id": "id", "label": "hired", "favourable": "yes", "group": "gender"}
HIRING_TABLE = pd.DataFrame(
    {
        "id": range(1, 201),
        "sex": ["Female"] * 100 + ["Male"] * 100,
        "hired": ["yes"] * 30 + ["no"] * 70 + ["yes"] * 60 + ["no"] * 40,
        "years": np.random.default_rng(0).integers(0, 31, 200),
    }
)
EXPECTED_SELECTIONS = {"Female": (30, 100), "Male": (60, 100)}


def count_selections(
    file, decision="hired", selected=(), *, threshold=None, lower=False, undecided=(), **options
):
    """Read `file`, and return (selected count, decided count) for each group."""
    graph = read_graph(file, **{"group": "sex", "drop": decision} | options)
    column = DecisionColumn(name=decision, selected=selected, undecided=undecided, is_score=bool(threshold))
    decisions = read_decisions(graph.table, column)
    is_selected, is_decided = decisions.compute_selected(threshold, lower), ~np.isnan(decisions.values)
    members = {name: is_decided & (graph.groups == code) for code, name in enumerate(graph.group_names)}
    return {name: (is_selected[mask].sum(), mask.sum()) for name, mask in members.items()}


def build_node_table(size=NODE_COUNT):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": 1001 + 3 * np.arange(size),
            "name": [f"Zoë Müller {number}" for number in range(size)],
            "gender": rng.choice(["Female", "Male", None], size, p=[0.45, 0.45, 0.1]),
            "city": rng.choice(["Zürich", "São Paulo", "New York"], size),
            "income": rng.integers(500, 90_000, size),
            "score": np.where(np.arange(size) % 11 == 0, np.nan, rng.normal(0, 3, size).round(2)),
            "share": rng.integers(0, 100, size) / 100,
            "member": rng.choice(["yes", "no"], size),
            "joined": np.datetime_as_string(np.datetime64("2020-01-01") + rng.integers(0, 1500, size)),
            "hired": rng.choice(["yes", "no"], size),
        }
    )


def build_edge_table(size=NODE_COUNT):
    """Return edges from node i to nodes i + 1 and i + 5, modulo `size`."""
    ids = build_node_table(size)["id"].to_numpy()
    return pd.DataFrame({"source": np.tile(ids, 2), "target": np.r_[np.roll(ids, -1), np.roll(ids, -5)]})


def to_csv_text(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def make_upload(content, name="people.csv"):
    """Wrap a DataFrame (as CSV), a string or bytes in an `Upload`."""
    content = to_csv_text(content) if isinstance(content, pd.DataFrame) else content
    return Upload(name, content.encode() if isinstance(content, str) else content)


def make_workbook_upload(sheets, **options):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, **options)
    return Upload("book.xlsx", content.getvalue())


def make_zip_upload(files, name="data.zip"):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return Upload(name, content.getvalue())


def build_clean_graph(**options):
    return read_graph(
        make_upload(build_node_table()),
        make_upload(build_edge_table(), "links.csv"),
        **ROLE_OPTIONS | options,
    )


def assert_same_graph(graph, expected):
    assert graph.feature_names == expected.feature_names
    assert graph.group_names == expected.group_names
    for attribute in ("ids", "labels", "groups", "edges", "features"):
        np.testing.assert_array_equal(
            getattr(graph, attribute), getattr(expected, attribute), err_msg=attribute
        )


def get_warnings(graph, code):
    """Return the warnings of `graph` that have this `code`."""
    return [warning for warning in graph.metadata.warnings if warning.code == code]

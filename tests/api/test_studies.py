import json
import subprocess
import sys

import pytest

import faircore
from helpers.graphs import SMALL_GRAPH_OPTIONS, build_small_graph, build_small_tables

SCRIPT = """
import faircore
print("once")
graph = faircore.load_dataset("lending", dials={"size": 300})
study = faircore.compare(graph, ["constant", "gcn"], missing=0.4, seeds=2, workers=1)
print(study.table().to_json(orient="records"))
import sys; assert "torch" not in sys.modules
"""


def test_compare_works_in_an_unguarded_script_and_leaves_no_files(tmp_path, data_directory, monkeypatch):
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    first_line, table = subprocess.check_output(
        [sys.executable, tmp_path / "script.py"], text=True
    ).splitlines()
    assert first_line == "once"
    assert [(row["method"], row["seed"], row["status"]) for row in json.loads(table)] == [
        (method, seed, "done") for seed in (0, 1) for method in ("constant", "gcn")
    ]
    assert not data_directory.exists()
    assert not list(tmp_path.glob("faircore-*"))


def test_named_study_is_saved_exported_and_repeated(data_directory, tmp_path):
    study = faircore.compare(build_small_graph(), "constant", seeds=2, name="Review", workers=1)
    assert study.spec.missing == 0
    assert faircore.open_study(study.id).name == "Review"
    faircore.export(study, tmp_path / "review.faircore", people=True)
    result = faircore.repeat(tmp_path / "review.faircore", workers=1)
    assert (result.matches, result.run_count) == (True, 2)


def test_export_without_rows_repeats_from_the_graph_that_held_the_current_decisions(data_directory, tmp_path):
    nodes, edges = build_small_tables()
    graph = faircore.read_graph(nodes.assign(hired=nodes["a"] > 0), edges, **SMALL_GRAPH_OPTIONS)
    study = faircore.compare(graph, "constant", seeds=1, current="hired", selected=True, workers=1)
    faircore.export(study, tmp_path / "review.faircore")
    assert "hired" in graph.feature_sources
    assert faircore.repeat(tmp_path / "review.faircore", graph, workers=1).matches


def test_graph_repr_has_counts_and_warnings_but_no_rows():
    graph = faircore.read_graph(*build_small_tables(), id="person")
    assert "nodes=200" in repr(graph) and graph.metadata.warnings[0].message in repr(graph)
    assert "array" not in repr(graph)


def test_compare_rejects_a_dataset_name():
    with pytest.raises(faircore.InputError, match="from_pyg"):
        faircore.compare("lending")


def test_every_public_name_resolves():
    assert all(getattr(faircore, name) for name in faircore.__all__)

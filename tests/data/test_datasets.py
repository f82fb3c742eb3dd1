"""Built-in datasets, with downloads from a loopback server."""

import shutil
import threading
from copy import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from faircore.data import benchmarks, downloads
from faircore.data.datasets import load_dataset, needs_download, reveal_groups
from faircore.data.reading import read_graph
from faircore.data.simulate import SCENARIOS, simulate, simulate_proxy_tables
from faircore.data.summary import summarize_graph
from faircore.errors import InputError
from helpers.tables import make_upload

NODE_CSV = b"GoodCustomer,Gender,PurposeOfLoan,OtherLoansAtStore,Age\n1,Male,Car,0,30\n-1,Female,Car,1,40\n"


@pytest.fixture(autouse=True)
def served_directory(tmp_path, monkeypatch):
    """An empty cache, and a directory served on loopback in place of GitHub."""
    directory = tmp_path / "served"
    directory.mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(downloads, "user_cache_path", lambda _: tmp_path / "cache")
        yield directory
        server.shutdown()


@pytest.fixture
def served_node_file(served_directory, monkeypatch):
    """The node file of a two-node substitute for the "german" benchmark."""
    monkeypatch.delenv("FAIRCORE_DATA", raising=False)
    (directory := served_directory / "owner" / "commit").mkdir(parents=True)
    pinned_files = {}
    for field, content in {"node_file": NODE_CSV, "edge_file": b"0 1\n"}.items():
        (directory / field).write_bytes(content)
        pinned_files[field] = downloads.PinnedFile(
            "owner", "commit", field, downloads.compute_blob_id(content)
        )
    monkeypatch.setitem(
        benchmarks.BENCHMARKS, "german", replace(benchmarks.BENCHMARKS["german"], **pinned_files)
    )
    return directory / "node_file"


def test_blob_id_matches_git():
    assert downloads.compute_blob_id(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_download_is_cached(served_node_file):
    assert needs_download("german")
    first = load_dataset("german")
    served_node_file.unlink()
    assert not needs_download("german")
    assert load_dataset("german").fingerprint == first.fingerprint


def test_corrupt_cached_file_is_downloaded_again(served_node_file, tmp_path):
    load_dataset("german")
    (tmp_path / "cache/benchmarks/german/node_file").write_bytes(NODE_CSV[:-9])
    assert load_dataset("german").node_count == 2


def test_modified_or_missing_remote_file_is_not_cached(served_node_file, tmp_path):
    served_node_file.write_bytes(NODE_CSV + b"1,Male,Car,0,50\n")
    with pytest.raises(InputError, match="checksum"):
        load_dataset("german")
    served_node_file.unlink()
    with pytest.raises(InputError, match=r"could not be downloaded.*FAIRCORE_DATA"):
        load_dataset("german")
    assert not any(path.is_file() for path in (tmp_path / "cache").rglob("*"))


def test_faircore_data_takes_priority_and_is_not_written(served_node_file, tmp_path, monkeypatch):
    (data_directory := tmp_path / "own/german").mkdir(parents=True)
    (data_directory / "node_file").write_bytes(NODE_CSV + b"1,Male,Car,0,50\n")
    monkeypatch.setenv("FAIRCORE_DATA", str(data_directory.parent))
    assert load_dataset("german").node_count == 3
    assert [path.name for path in data_directory.iterdir()] == ["node_file"]


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario_matches_its_uploaded_tables(name):
    scenario, graph = SCENARIOS[name], load_dataset(name, seed=3)
    options = {
        "label": scenario.label_column,
        "favourable": scenario.outcome_names[1],
        "group": scenario.group_column,
        "clues": simulate_proxy_tables(name),
    }
    assert (
        read_graph(*map(make_upload, simulate(name, seed=3)), id="person", **options).fingerprint
        == graph.fingerprint
    )
    assert graph.group_names == scenario.group_names
    assert graph.metadata.simulated and graph.metadata.built_in


def test_load_dataset_validates_name_and_parameters():
    assert load_dataset(dials={"size": 300}).node_count == 300
    for arguments, message in [
        ({"dials": {"homophily": 2}}, "homophily cannot be 2"),
        ({"name": "nba", "dials": {"size": 300}}, "has no dials"),
        ({"name": "lendng"}, "Choose from 'lending'"),
    ]:
        with pytest.raises(InputError, match=message):
            load_dataset(**arguments)


@pytest.mark.parametrize(
    ("name", "shape", "groups", "outcomes"),
    [
        ("nba", (403, 10_621, 95), {"US": 296, "Overseas": 107}, (313, 159)),
        ("german", (1000, 21_742, 26), {"Female": 310, "Male": 690}, (1000, 700)),
        ("credit", (30_000, 137_376, 12), {"Older": 27_315, "Youngest": 2685}, (30_000, 23_364)),
    ],
)
def test_benchmark_counts_and_checksums(real_graphs_directory, name, shape, groups, outcomes):
    summary = summarize_graph(load_dataset(name))
    assert (summary["nodes"], summary["edges"], len(summary["features"])) == shape
    assert summary["groups"] == groups
    assert (summary["labelled"], summary["favourable"]) == outcomes
    for file in filter(None, (benchmarks.BENCHMARKS[name].node_file, benchmarks.BENCHMARKS[name].edge_file)):
        assert (
            downloads.compute_blob_id((real_graphs_directory / name / file.name).read_bytes()) == file.blob_id
        )


@pytest.mark.parametrize(("name", "stem"), [("pokec-z", "region_job"), ("pokec-n", "region_job_2")])
def test_pokec_loads_from_its_published_format(real_graphs_directory, tmp_path, monkeypatch, name, stem):
    (tmp_path / name).mkdir()
    for suffix in (".csv", "_relationship.txt"):
        sample = real_graphs_directory / "pokec-format-sample" / f"region_job_2{suffix}"
        shutil.copyfile(sample, tmp_path / name / f"{stem}{suffix}")
    monkeypatch.setenv("FAIRCORE_DATA", str(tmp_path))
    graph = load_dataset(name)
    outcomes = np.loadtxt(tmp_path / name / f"{stem}.csv", delimiter=",", skiprows=1, usecols=6)
    assert (graph.node_count, graph.edges.shape[1], len(graph.feature_names)) == (3341, 1915, 265)
    np.testing.assert_array_equal(graph.labels, np.sign(outcomes))


def test_revealed_groups_are_the_simulations_own_and_only_for_built_in_data(monkeypatch):
    arguments = {"dials": {"size": 300, "group_share": 0.3}, "seed": 4}
    graph = load_dataset("hiring", **arguments)
    monkeypatch.setitem(SCENARIOS, "hiring", replace(SCENARIOS["hiring"], missing_group_rate=0))
    assert (graph.groups < 0).any()
    assert np.array_equal(reveal_groups(graph).groups, load_dataset("hiring", **arguments).groups)
    assert reveal_groups(replace(graph, groups=graph.groups[::-1])) is None
    assert reveal_groups(replace(graph, metadata=replace(graph.metadata, built_in=False))) is None

"""Changing the roles of a saved study's columns, without its files."""

import numpy as np
import pandas as pd
import pytest

from faircore.data.datasets import load_dataset
from faircore.data.reading import read_graph
from faircore.data.reading.rebuild import rebuild_graph, recover_options
from faircore.errors import InputError
from faircore.studies.run import RunSummary
from faircore.studies.spec import StudySpec
from faircore.studies.store import StudyStore
from helpers.tables import build_edge_table, build_node_table


@pytest.fixture
def store(tmp_path):
    return StudyStore(tmp_path)


def apply_changes(graph, **changes):
    return rebuild_graph(graph, recover_options(graph).replace(**changes))


def get_warning_codes(graph):
    return sorted(warning.code for warning in graph.metadata.warnings)


@pytest.mark.parametrize(
    "changes",
    [{}, {"label": "hired", "favourable": "yes"}, {"group": ()}, {"drop": "score"}, {"group": "score"}],
    ids=str,
)
@pytest.mark.parametrize("has_edges", [False, True])
def test_rebuild_equals_reading_the_files_again(store, changes, has_edges):
    files = build_node_table(), build_edge_table() if has_edges else None
    options = {"id": "id", "group": "gender", "skip_rows": "2-4", "neighbours": 3}
    rebuilt = apply_changes(store.add_graph(read_graph(*files, **options)).graph, **changes)
    expected = read_graph(*files, **options | changes)
    assert (rebuilt.fingerprint, rebuilt.encoding) == (expected.fingerprint, expected.encoding)
    assert np.array_equal(rebuilt.ids, expected.ids)
    assert get_warning_codes(rebuilt) == get_warning_codes(expected)


@pytest.mark.parametrize("name", ["lending", "lending-clues"])
def test_rebuild_keeps_edges_and_proxies_of_built_in_data(store, name):
    graph = store.add_graph(load_dataset(name, dials={"size": 300})).graph
    rebuilt = apply_changes(graph)
    assert (rebuilt.fingerprint, rebuilt.encoding) == (graph.fingerprint, graph.encoding)
    assert rebuilt.metadata.is_published and rebuilt.metadata.clue_sources == graph.metadata.clue_sources


def test_rebuild_keeps_choices_about_rare_group_values(store):
    table = pd.DataFrame({"sex": ["F"] * 9 + ["M"] * 9 + ["Fem", "Robot", "Unknown"], "x": range(21)})
    choices = {"group_names": {"Fem": "F"}, "unknown_groups": "Robot", "real_groups": "Unknown"}
    graph = store.add_graph(read_graph(table, group="sex", **choices)).graph
    rebuilt = apply_changes(graph, drop="x")
    assert rebuilt.group_names == graph.group_names == ("F", "M", "Unknown")
    assert np.array_equal(rebuilt.groups, graph.groups)
    assert "Robot" not in rebuilt.encoding.model_dump_json()


def test_expanding_counts_can_be_undone_and_keeps_the_row_filter(store):
    table = pd.DataFrame({"sex": list("FFMMM"), "hired": list("ynyny"), "n": [10, 40, 30, 20, 7]})
    study = store.add_graph(read_graph(table, group="sex", keep="n", skip_rows="1"))
    for count, expected_rows in (("n", 97), (None, 4), ("n", 97)):
        study = store.change_graph(study.id, apply_changes(study.graph, count=count))
        assert study.graph.node_count == expected_rows
    assert len(store.list_studies()) == 1


def test_repeating_id_is_refused_with_edges(store):
    graph = store.add_graph(read_graph(build_node_table(), build_edge_table(), id="id")).graph
    with pytest.raises(InputError):
        apply_changes(graph, id="hired")


def test_trained_study_is_copied_only_if_its_training_data_changes(store):
    graph = read_graph(build_node_table(), id="id", group="gender", label="hired", favourable="yes")
    study = store.create_study(graph, StudySpec(methods=("constant",), seeds=1))
    for run in study.runs:
        study.save_run(RunSummary(spec=run, status="skipped"), None)
    store.update_review(study.id, limit=0.7)

    same = store.change_graph(study.id, apply_changes(study.graph, real_groups="Female"))
    assert (same.id, len(same.summaries())) == (study.id, len(study.runs))
    assert same.graph.encoding.choices.real_groups == ("Female",)

    changed = store.change_graph(study.id, apply_changes(same.graph, drop="score"))
    assert changed.id != study.id and not changed.runs and changed.review.limit == 0.7
    assert store.open_study(study.id).record == same.record

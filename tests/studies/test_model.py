import re
from dataclasses import replace

import numpy as np
import pytest

from faircore import InputError, Model, from_pyg, read_graph, to_pyg
from faircore.methods.registry import METHODS
from faircore.studies.spec import StudySpec
from helpers.graphs import SMALL_GRAPH_OPTIONS, build_small_tables
from helpers.studies import create_trained_study


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    graph = read_graph(*build_small_tables(), **SMALL_GRAPH_OPTIONS)
    return create_trained_study(
        tmp_path_factory.mktemp("scoring"), graph, StudySpec(methods="unconstrained", seeds=1)
    )


def test_saved_model_reproduces_scores_on_a_reordered_file(study, tmp_path):
    Model.of(study, "unconstrained").save(tmp_path / "model")
    nodes, edges = build_small_tables()
    shuffled = nodes.drop(columns=["repaid", "region"]).sample(frac=1, random_state=0).iloc[:, ::-1]
    predictions = Model.load(tmp_path / "model").predict(shuffled, edges).set_index("id").loc[nodes["person"]]
    detail = study.detail(study.runs[0])
    np.testing.assert_allclose(predictions["score"], detail.scores, atol=1e-5)
    np.testing.assert_array_equal(predictions["favourable"], detail.decisions)


def test_model_scores_a_new_pyg_object(tmp_path):
    data = to_pyg(read_graph(*build_small_tables(), **SMALL_GRAPH_OPTIONS))
    data.train_mask = data.y > 0
    study = create_trained_study(tmp_path, from_pyg(data), StudySpec(methods="unconstrained", seeds=1))
    del data.y, data.group, data.train_mask
    predictions = Model.of(study, "unconstrained").predict(data)
    assert predictions["id"].tolist() == data.ids
    np.testing.assert_allclose(predictions["score"], study.detail("unconstrained").scores, atol=1e-5)


def test_new_rows_use_the_training_scaling(study):
    nodes, edges = build_small_tables(seed=1)
    model = Model.of(study, "unconstrained")
    shifted_predictions = model.predict(nodes.assign(a=nodes["a"] + 1), edges)
    assert shifted_predictions["favourable"].mean() > model.predict(nodes, edges)["favourable"].mean() + 0.1
    with pytest.raises(InputError, match="encoded differently"):
        model.predict(read_graph(nodes, edges, **SMALL_GRAPH_OPTIONS))


def test_missing_column_raises_input_error(study):
    nodes, edges = build_small_tables()
    with pytest.raises(InputError, match=r"lacks .b."):
        Model.of(study, "unconstrained").predict(nodes.drop(columns="b"), edges)


def test_untrained_or_transductive_model_raises_input_error(study, monkeypatch):
    with pytest.raises(InputError, match="no finished GIN model"):
        Model.of(study, "gin")
    monkeypatch.setitem(METHODS, "gin", replace(METHODS["gin"], scores_new_graphs=False))
    with pytest.raises(InputError, match="GIN cannot score a new file"):
        Model.of(study, "gin")


def test_damaged_or_newer_model_file_is_rejected(study, tmp_path):
    model, path = Model.of(study, "unconstrained"), tmp_path / "model"
    path.write_bytes(model.to_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        Model.load(path)
    Model(model.header.model_copy(update={"format": 4}), model.state).save(path)
    with pytest.raises(InputError, match="newer"):
        Model.load(path)


def test_outcome_column_is_ignored_when_scoring(study):
    nodes, edges = build_small_tables()
    model = Model.of(study, "unconstrained")
    pending_nodes = nodes.assign(repaid=np.resize(["pending", "under review"], len(nodes)))
    assert model.predict(pending_nodes, edges).equals(model.predict(nodes, edges))


@pytest.mark.parametrize("method", ["unconstrained", "gapcap"])
def test_saved_model_omits_rare_values(tmp_path, method):
    nodes = build_small_tables(400)[0].assign(job=np.resize(["Sales", "Stores", "Office"], 400))
    nodes.loc[0, "job"], nodes.loc[1, "region"], nodes.loc[2, "a"] = "Zookeeper", "Atlantis", 987654
    study = create_trained_study(
        tmp_path, read_graph(nodes, **SMALL_GRAPH_OPTIONS), StudySpec(methods=method, seeds=1, missing=0)
    )
    model = Model.of(study, method)
    assert not re.search(rb"(?i)zookeeper|atlantis|987,?654", model.to_bytes())
    detail = study.detail(study.runs[0])
    unrecorded = nodes.assign(region=nodes["region"].mask(nodes.index.isin(detail.split.test)))
    np.testing.assert_allclose(model.predict(unrecorded)["score"][3:], detail.scores[3:], atol=1e-5)

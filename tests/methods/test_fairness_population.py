"""Fairness terms cover the rows that the audit counts: unlabelled rows, and partly recorded rows."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from faircore.data.reading import read_graph
from faircore.data.splits import sample_hidden_indices, split_unlabelled_nodes
from faircore.data.visible import to_scoring_graph
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec
from faircore.studies.storage.serialization import pack_graph, unpack_graph
from helpers.fitting import create_estimator

ROW_COUNT = 2000
STAGES = {}


@cache
def build_graph(case):
    """Return a graph in which `proxy` and `skill` favour men, with selective labels or a sparse column."""
    rng = np.random.default_rng(0)
    is_male = rng.random(ROW_COUNT) < 0.5
    proxy, skill = rng.normal(2.5 * is_male - 1.25), rng.normal(size=ROW_COUNT)
    score = skill + 0.3 * proxy
    frame = pd.DataFrame(
        {
            "sex": np.where(is_male, "M", "F"),
            "proxy": proxy,
            "skill": skill,
            "good": np.where(rng.random(ROW_COUNT) < expit(2 * score), "yes", "no"),
        }
    )
    if case == "selective labels":
        frame["good"] = frame["good"].where(score + rng.normal(0, 0.3, ROW_COUNT) > -0.2)
        return read_graph(frame, label="good", favourable="yes", group="sex")
    frame["race"] = np.where(rng.random(ROW_COUNT) < 0.04, rng.choice(["B", "W"], ROW_COUNT), "")
    return read_graph(frame, label="good", favourable="yes", group=["sex", "race"])


def run_method(graph, method):
    spec = RunSpec(method=method, missing=0, select=0.5, backbone="hops")
    return execute_run(graph, spec, stages=STAGES)[1]


@pytest.mark.parametrize("case", ["selective labels", "sparse column"])
@pytest.mark.parametrize("method", ["wod", "dfgr", "gapcap"])
def test_gap_by_sex_among_all_rows_shrinks(case, method):
    graph = build_graph(case)
    codes = graph.group_factors[0].codes if graph.group_factors else graph.groups
    before, after = (
        abs(decisions[codes == 0].mean() - decisions[codes == 1].mean())
        for decisions in (run_method(graph, name).decisions for name in ("unconstrained", method))
    )
    assert before > 0.15 and after < before / 3


def test_groups_of_unlabelled_test_rows_change_no_score():
    graph = build_graph("selective labels")
    groups, test_indices = graph.groups.copy(), split_unlabelled_nodes(graph, 0).test
    groups[test_indices] = 1 - groups[test_indices]
    assert np.array_equal(
        run_method(graph, "gapcap").scores, run_method(replace(graph, groups=groups), "gapcap").scores
    )


def test_built_in_data_has_no_unlabelled_split():
    graph = build_graph("selective labels")
    for field in ("built_in", "imported_built_in"):
        metadata = graph.metadata.model_copy(update={field: True})
        assert not split_unlabelled_nodes(replace(graph, metadata=metadata), 0).train.size


def test_restored_gapcap_has_its_factor_models():
    graph = unpack_graph(pack_graph(build_graph("sparse column")))
    detail = run_method(graph, "gapcap")
    restored = create_estimator("gapcap").load_state(detail.model)
    assert len(restored.factor_models_) == 2
    np.testing.assert_allclose(restored.predict(to_scoring_graph(graph)).scores, detail.scores, atol=1e-5)


def test_partly_recorded_rows_are_hidden_too():
    hidden_indices = sample_hidden_indices(build_graph("sparse column"), np.arange(ROW_COUNT), 1, "group", 0)
    assert len(hidden_indices) == ROW_COUNT

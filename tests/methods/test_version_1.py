"""Models saved in format version 1, and the scores that they gave to a new table."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from faircore import Model
from faircore.studies.run import RunSpec

ARCHIVE = zipfile.Path(Path(__file__).with_name("version-1-models.zip"))
NODES, EDGES, EXPECTED_SCORES = (
    pd.read_csv((ARCHIVE / f"{name}.csv").open()) for name in ("people", "links", "scores")
)


@pytest.mark.parametrize("name", EXPECTED_SCORES.columns)
def test_version_1_model_gives_same_scores_and_decisions(name, tmp_path):
    (tmp_path / "model").write_bytes((ARCHIVE / f"{name}.faircore-model").read_bytes())
    predictions = Model.load(tmp_path / "model").predict(NODES, EDGES)
    np.testing.assert_allclose(predictions["score"], EXPECTED_SCORES[name], atol=1e-6)
    assert predictions["favourable"].equals(EXPECTED_SCORES[name] > 0.5)


def test_run_key_is_stable():
    assert RunSpec(method="wod", backbone="hops", strength=2).key == "158192199ca16750"

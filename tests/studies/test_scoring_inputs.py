"""`predict` refuses inputs that differ from the training data's, and reads codes as their labels."""

import copy

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from faircore import InputError, Model, read_graph
from faircore.data.reading.builder import read_with_encoding
from faircore.data.reading.mismatches import find_input_mismatches
from faircore.data.table import convert_frame
from faircore.studies.spec import StudySpec
from helpers.studies import create_trained_study

OPTIONS = {"id": "id", "label": "repaid", "favourable": 1, "group": "sex"}
LABELS = {
    "sex": {1: "Male", 2: "Female"},
    "job": {1: "Salaried", 2: "Hourly", 3: "Contract", 4: "Astronaut"},
    "owner": {1: "No", 2: "Yes"},
    "children": {1: "0", 2: "1", 3: "2"},
    "rating": {1: "Poor", 10: "Outstanding", 99: "Not rated"},
}
EXTREME_VALUE = 7_654_321


def build_codes(size, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"A{number}" for number in range(size)],
            "income": rng.lognormal(11, 0.4, size).round(),
            "dti": rng.uniform(0.1, 0.6, size).round(2),
            "utilisation": rng.integers(0, 101, size),
            "gains": np.where(rng.random(size) < 0.1, rng.lognormal(8, 1, size).round(), 0),
            "year": rng.integers(2020, 2023, size),
            "rating": rng.integers(1, 11, size),
            **{name: rng.integers(1, 4, size) for name in ("job", "children")},
            **{name: rng.integers(1, 3, size) for name in ("sex", "owner")},
            "repaid": rng.integers(0, 2, size),
        }
    )


def apply_labels(codes):
    return codes.assign(**{name: codes[name].map(LABELS[name]) for name in LABELS if name != "rating"})


def write_labelled_file(codes, path):
    pyreadstat.write_sav(codes, path, variable_value_labels=LABELS)
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory, codes = tmp_path_factory.mktemp("scoring"), build_codes(600, 0).assign(bonus=0)
    codes.loc[0, ["income", "bonus", "job"]] = EXTREME_VALUE, EXTREME_VALUE, 4
    graph = read_graph(write_labelled_file(codes, directory / "train.sav"), **OPTIONS)
    return Model.of(
        create_trained_study(directory, graph, StudySpec(methods="unconstrained", seeds=1)), "unconstrained"
    )


@pytest.fixture(scope="module", params=["current", "format 2"])
def encoders(request):
    encoders = read_graph(apply_labels(build_codes(600, 0)), **OPTIONS).encoding.encoders
    return (
        encoders
        if request.param == "current"
        else [copy.replace(encoder, value_range=None) for encoder in encoders]
    )


def find_mismatches(encoders, frame):
    return find_input_mismatches(convert_frame(frame, "new"), encoders)


BATCH = apply_labels(build_codes(200, 1)).assign(bonus=0)


def test_predict_names_the_column_and_both_ranges_unless_overridden(model):
    percentages = BATCH.assign(dti=100 * BATCH.dti)
    with pytest.raises(InputError, match=r"'dti' holds 10 to 59, .* 0\.1 to 0\.59\..*--allow-mismatch"):
        model.predict(percentages)
    assert "'dti'" in model.predict(percentages, allow_mismatch=True).attrs["warnings"][0]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("dti", BATCH.dti / 100),
        ("dti", BATCH.dti * np.resize([1, 100], len(BATCH))),
        ("dti", None),
        ("dti", "see file"),
        ("income", BATCH.income / 1000),
        ("income", BATCH.income / 12),
        ("income", BATCH.income * 12),
        ("income", np.log(BATCH.income)),
        ("utilisation", BATCH.utilisation / 100),
        ("gains", BATCH.gains * 100),
        ("job", BATCH.job.str[0]),
        ("job", "n/a"),
        ("owner", "Owns"),
    ],
)
def test_changed_column_is_a_mismatch(encoders, column, values):
    (message,) = find_mismatches(encoders, BATCH.assign(**{column: values}))
    assert message.startswith(f"'{column}'")


def test_ordinary_files_match(encoders):
    batches = [
        *(BATCH[start : start + size] for size in (1, 3, 10, 50) for start in range(0, 100, 25)),
        *(BATCH.nlargest(20, column) for column in ("income", "gains")),
        BATCH.nsmallest(20, "income"),
        BATCH.assign(year=2025, income=1.3 * BATCH.income, gains=0, job="Hourly"),
        BATCH[:1].assign(dti=None, income=900_000, job="Pilot"),
        BATCH.assign(dti=["?!", *BATCH.dti[1:]]),
    ]
    assert [find_mismatches(encoders, batch) for batch in batches] == [[]] * len(batches)


def test_one_row_in_another_unit_is_a_mismatch(encoders):
    assert find_mismatches(encoders, BATCH[:1].assign(dti=45))


def test_saved_model_holds_no_extreme_value_or_rare_label(model):
    encoders = {encoder.name: encoder for encoder in model.header.encoding.encoders}
    assert encoders["income"].value_range[1] < 200_000
    assert (encoders["bonus"].value_range, encoders["bonus"].tail_scale) == (None, 1)
    assert "Astronaut" not in model.header.model_dump_json()


@pytest.mark.parametrize("row_count", [1, 200])
def test_codes_score_as_their_labels(model, tmp_path, row_count):
    codes = build_codes(200, 1).assign(bonus=0).nlargest(row_count, "rating")
    codes["children"] = np.resize([3, 2, 1], row_count)
    expected = model.predict(apply_labels(codes))
    assert model.predict(codes).equals(expected)
    assert model.predict(write_labelled_file(codes, tmp_path / "new.sav")).equals(expected)


def test_labelled_file_matches_a_model_trained_on_codes(tmp_path):
    codes = build_codes(200, 0)
    graph = read_graph(codes, read_as={"job": "category"}, **OPTIONS)
    scored = read_with_encoding(graph.encoding, write_labelled_file(codes, tmp_path / "new.sav"))
    np.testing.assert_array_equal(scored.features, graph.features)


def test_format_2_model_still_sees_the_labels_of_a_scale(tmp_path):
    codes = build_codes(200, 0)
    graph = read_graph(apply_labels(codes).replace({"rating": LABELS["rating"]}), **OPTIONS)
    encoding = copy.replace(graph.encoding, value_labels=None)
    scored = read_with_encoding(encoding, write_labelled_file(codes, tmp_path / "new.sav"))
    np.testing.assert_array_equal(scored.features, graph.features)

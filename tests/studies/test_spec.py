import pytest

from faircore.errors import InputError
from faircore.methods.registry import METHODS
from faircore.studies.spec import StudySpec, parse_method_names
from helpers.graphs import build_small_graph


def test_all_expands_to_every_method_except_ablations():
    assert set(parse_method_names("all")) == {
        *("constant", "unconstrained", "gcn", "gin", "wod", "dfgr", "gapcap", "penalty"),
        *("fairgnn", "fairgkd", "fairac", "fairrf", "ksmote", "fairkd", "reckoner"),
    }


def test_method_names_ignore_case_spaces_and_duplicates():
    assert parse_method_names("GCN, wod,gcn,") == ("gcn", "wod")


def test_runs_are_ordered_by_seed():
    runs = StudySpec(methods=("gcn", "wod"), seeds=2).list_runs()
    assert [(run.seed, run.method) for run in runs] == [(0, "gcn"), (0, "wod"), (1, "gcn"), (1, "wod")]


def test_strength_sweep_includes_the_default_once():
    knob = METHODS["wod"].strength
    runs = StudySpec(methods=("gcn", "wod"), seeds=1, sweeps=("strength",)).list_runs()
    strengths = [run.strength for run in runs if run.method == "wod"]
    assert strengths == [None, *(value for value in knob.sweep if value != knob.default)]
    assert [run.method for run in runs].count("gcn") == 1


def test_missing_sweep_crosses_shares_with_reasons():
    spec = StudySpec(methods=("wod",), seeds=1, sweeps=("missing",), shares=(0.4, 1))
    assert sorted((run.reason, run.missing) for run in spec.list_runs()) == [
        (reason, share) for reason in ("group", "neighbourhood", "random") for share in (0.4, 1)
    ]


def test_parameter_sweep_varies_one_parameter_at_a_time():
    base, *varied = StudySpec(methods=("dfgr",), seeds=1, sweeps=("parameters",)).list_runs()
    assert base.parameters == {}
    assert {tuple(run.parameters) for run in varied} == {(name,) for name in METHODS["dfgr"].parameters}


def test_ablations_inherit_applicable_settings():
    spec = StudySpec(
        methods=("wod",),
        seeds=1,
        sweeps=("ablations",),
        strengths={"wod": 7},
        parameters={"wod": {"channels": 3}},
    )
    assert {run.method: (run.strength, run.parameters) for run in spec.list_runs()} == {
        "wod": (7, {"channels": 3}),
        "wod-ny": (7, {"channels": 3}),
        "wod-ni": (7, {}),
        "wod-nf": (None, {"channels": 3}),
        "wod-paper": (7, {"channels": 3}),
    }


def test_columns_sweep_selects_the_most_associated_column(monkeypatch):
    monkeypatch.setattr("faircore.studies.spec.MAX_SWEPT_COLUMNS", 1)
    spec = StudySpec(methods=("wod",), seeds=1, sweeps=("columns",), select=0.3).with_graph(
        build_small_graph(2000)
    )
    # Only “b” is correlated with both the group and the outcome.
    assert [(run.method, run.without, run.select) for run in spec.list_runs()] == [
        ("wod", (), 0.3),
        ("unconstrained", (), 0.3),
        ("unconstrained", ("b",), 0.3),
    ]
    with pytest.raises(InputError, match="“e” cannot be left out"):
        StudySpec(columns=("e",)).with_graph(build_small_graph())


def test_explicit_defaults_give_the_same_runs():
    card = METHODS["wod"]
    defaults = {name: knob.default for name, knob in card.parameters.items()}
    explicit_spec = StudySpec(strengths={"wod": card.strength.default}, parameters={"wod": defaults})
    assert explicit_spec.list_runs() == StudySpec().list_runs()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"methods": "gcn,nope"}, "no method “nope”"),
        ({"methods": ""}, "methods"),
        ({"missing": 40}, "“missing” cannot be 40"),
        ({"missing": float("nan")}, "“missing” cannot be nan"),
        ({"seeds": 0}, "“seeds” cannot be 0"),
        ({"seed": 3}, "no setting “seed”"),
        ({"device": "gpu"}, "cpu, cuda"),
        ({"strengths": {"gcn": 1}}, "no strength"),
        ({"strengths": {"wod": -1}}, "takes a number"),
        ({"strengths": {"wod": float("inf")}}, "finite"),
        ({"strengths": {"gin": 1}}, "not among the methods"),
        ({"parameters": {"wod": {"width": 1}}}, "no setting “width”"),
        (
            {"seeds": 100, "sweeps": ["missing"], "shares": [step / 99 for step in range(100)]},
            "at most 20,000",
        ),
    ],
)
def test_invalid_fields_raise_input_error(fields, message):
    with pytest.raises(InputError, match=message):
        StudySpec(**fields).list_runs()

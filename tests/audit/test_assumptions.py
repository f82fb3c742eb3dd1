"""An assumption is a question if it changes the verdict, and one line otherwise."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

from faircore import InputError, QuestionError, compare, load_dataset, read_graph, write_report
from faircore.audit import audit
from faircore.audit.assumptions import check_assumptions, count_assumptions
from faircore.audit.inputs import AuditInput, build_column_input
from faircore.audit.options import AuditOptions
from faircore.audit.results import FLAGGED_VERDICTS
from faircore.cli import main
from faircore.data.datasets import DATASETS
from faircore.data.simulate import SCENARIOS
from faircore.reporting.auditing import audit_study
from faircore.studies.review import ReviewOptions
from faircore.studies.store import StudyStore


def build_table(counts, group="sex"):
    """Build a table from {group value: {status: row count}}."""
    rows = [
        (name, status) for name, row in counts.items() for status, size in row.items() for _ in range(size)
    ]
    return pd.DataFrame(rows, columns=[group, "status"])


def build_rate_table(group, rates):
    """Build a table from {group value: (selected count, row count)}."""
    counts = {name: {"Hired": hired, "Rejected": size - hired} for name, (hired, size) in rates.items()}
    return build_table(counts, group)


def build_age_table(adverse_ages, column="age"):
    """Build 120 rows for each age from 20 to 66. Half are selected, or a quarter at `adverse_ages`."""
    rates = {age: (30 if age in adverse_ages else 60, 120) for age in range(20, 67)}
    return build_rate_table(column, rates)


def audit_status(table, **options):
    return audit(table, **{"decision": "status", "group": table.columns[0]} | options)


def get_question(table, **options):
    with pytest.raises(QuestionError) as error_info:
        audit_status(table, **options)
    (question,) = error_info.value.questions
    return question


def list_open_kinds(audit_input, options):
    checks = check_assumptions(count_assumptions(audit_input, options), options)
    return [check.assumption.kind for check in checks if check.is_open]


def run_cli(monkeypatch, capsys, arguments):
    monkeypatch.setattr("sys.argv", ["faircore", *arguments])
    with pytest.raises(SystemExit) as exit_info:
        main()
    return exit_info.value.code, capsys.readouterr()


ACTION_CODES = build_table({"F": {1: 680, 3: 320, 4: 100, 5: 100}, "M": {1: 840, 3: 160, 4: 250, 5: 230}})
PENDING = build_table(
    {"F": {"Hired": 300, "Rejected": 300, "Pending": 600}, "M": {"Hired": 600, "Rejected": 600}}
)
BASE_RATES = {"White": (500, 1000), "Black": (500, 1000)}
CODED_RATES = {1: (500, 1000), 2: (500, 1000)}
SCORES = pd.DataFrame(
    {
        "sex": ["F"] * 1500 + ["M"] * 1000,
        "status": [*range(300, 800)] * 2 + [0] * 500 + [*range(300, 800)] * 2,
    }
)
CASES = {
    "action codes": (ACTION_CODES, {"selected": 1}, "decision_values", ("within", "beyond")),
    "statuses": (
        build_table(
            {
                "F": {"Hired": 400, "Offer declined": 20, "Rejected": 580, "Zurückgezogen": 900},
                "M": {"Hired": 400, "Offer declined": 20, "Rejected": 580, "Zurückgezogen": 30},
            }
        ),
        {"selected": ["Hired", "Offer declined"]},
        "decision_values",
        ("beyond", "within"),
    ),
    "refusal word": (
        PENDING.replace({"Pending": "Failed to attend"}),
        {"selected": "Hired"},
        "decision_values",
        ("beyond", "within"),
    ),
    "blank as the only refusal": (
        PENDING.replace({"Pending": "Waitlist", "Rejected": None}),
        {"selected": "Hired"},
        "decision_values",
        ("beyond", "within"),
    ),
    "unnamed codes": (
        build_rate_table("v2", CODED_RATES | {3: (60, 300)}),
        {},
        "group_codes",
        ("beyond", "within"),
    ),
    "pending": (PENDING, {}, "decision_values", ("within", "beyond")),
    "pending as refused": (PENDING, {"selected": "Hired"}, "decision_values", ("beyond", "within")),
    "blank": (PENDING.replace({"Pending": None}), {}, "decision_values", ("within", "beyond")),
    "sentinel": (
        PENDING.replace({"Hired": 1, "Rejected": 0, "Pending": -99}),
        {"selected": 1},
        "decision_values",
        ("within", "beyond"),
    ),
    "score code": (SCORES, {"threshold": 550}, "score_codes", ("beyond", "within")),
    "sex codes": (
        build_rate_table("sex", CODED_RATES | {3: (60, 300), 4: (20, 100)}),
        {},
        "group_codes",
        ("beyond", "within"),
    ),
    "sex letters": (
        build_rate_table("gender", {"F": (500, 1000), "M": (500, 1000), "U": (60, 300)}),
        {},
        "group_codes",
        ("beyond", "within"),
    ),
    "race codes": (
        build_rate_table("race", dict.fromkeys(range(1, 6), (500, 1000)) | {6: (60, 300)}),
        {},
        "group_codes",
        ("beyond", "within"),
    ),
    "NA": (build_rate_table("race", BASE_RATES | {"NA": (6, 60)}), {}, "unknown_group", ("within", "beyond")),
    "None": (
        build_rate_table("group", BASE_RATES | {"None": (6, 60)}),
        {},
        "unknown_group",
        ("within", "beyond"),
    ),
    "refusal with a reason": (
        PENDING.replace({"Pending": "Rejected - Duplicate"}),
        {"selected": "Hired"},
        "decision_values",
        ("beyond", "within"),
    ),
    "score code beside a sparse tail": (
        SCORES.replace({"status": {300: 150}}),
        {"threshold": 550},
        "score_codes",
        ("beyond", "within"),
    ),
    "oldest": (build_age_table(range(63, 67)), {}, "bands", ("within", "beyond")),
    "highest": (build_age_table(range(63, 67), "height"), {}, "bands", ("within", "beyond")),
}


@pytest.mark.parametrize(("table", "options", "kind", "verdicts"), CASES.values(), ids=CASES)
def test_question_is_asked_once(table, options, kind, verdicts, tmp_path, monkeypatch, capsys):
    question = get_question(table, **options)
    assert question.kind == kind
    actual = [answer.verdict for answer in question.answers[:2]]
    assert ["beyond" if verdict in FLAGGED_VERDICTS else verdict for verdict in actual] == list(verdicts)

    table.to_csv(path := tmp_path / "people.csv", index=False)
    command = ["audit", "--nodes", str(path), "--decision", "status", "--group", table.columns[0], "--json"]
    command += (f"--{name}={value}" for name, values in options.items() for value in np.atleast_1d(values))
    status, printed = run_cli(monkeypatch, capsys, command)
    assert (status, printed.out) == (2, "")
    for answer in question.answers[:2]:
        assert answer.flags in printed.err and answer.result in printed.err
        status, answered = run_cli(monkeypatch, capsys, [*command, *shlex.split(answer.flags)])
        result = json.loads(answered.out)
        assert status == 0 and kind not in [note["kind"] for note in result["assumptions"]]
        assert (result["verdict"] in FLAGGED_VERDICTS) == (answer.verdict in FLAGGED_VERDICTS)


@pytest.mark.parametrize(
    ("column", "names", "expected"),
    [
        ("Gender", ["M", "F", "PNTS"], ["group_codes"]),
        ("Geschlecht", ["männlich", "weiblich", "keine Angabe"], ["group_codes"]),
        ("veteran", ["Yes", "No", "Unassigned"], ["group_codes"]),
        ("Race", ["White", "Black", "Not on file"], ["group_codes"]),
        ("Gender", ["Male", "Female", "Non-binary"], []),
        ("Ethnicity", ["Mexican", "Cuban", "Not Hispanic or Latino"], []),
        ("Race", ["Maori", "Asian", "Non-Maori"], []),
        ("disability", ["Physical", "Sensory", "No disability"], []),
    ],
)
def test_worded_nonresponse_is_a_question_and_an_identity_is_not(column, names, expected):
    table = build_rate_table(column, dict.fromkeys(names, (500, 1000)) | {names[-1]: (40, 200)})
    options = AuditOptions.from_column("status", threshold=None)
    audit_input = build_column_input(read_graph(table, group=column, drop="status"), options)
    assert list_open_kinds(audit_input, options) == expected


def test_refused_leaves_out_every_other_value():
    result = audit_status(ACTION_CODES, selected=1, refused=3)
    assert (result.people, result.verdict) == (2000, "beyond")
    assert result.refusal_gaps[0].recorded.ratio.value == pytest.approx(2)


@pytest.mark.parametrize(
    ("statuses", "options", "expected"),
    [
        (["a", "b", "b"], {"refused": "b"}, (10, 30)),
        (["X", None, None], {"refused": "X"}, (20, 30)),
        (["Hired", "Rejected", "Pending"], {"refused": "Rejected"}, (10, 20)),
        (["Hired", "Rejected", None], {"selected": "Hired", "refused": ["Rejected", "(blank)"]}, (10, 30)),
        (["Y", "N", "FALSE", "late"], {"selected": "yes", "refused": "no"}, (10, 30)),
        (["a", "b", "N/A", "c"], {"selected": "a", "refused": ["b", "n/a"]}, (10, 30)),
    ],
)
def test_refused_values_are_matched(statuses, options, expected):
    result = audit_status(pd.DataFrame({"sex": "F", "status": statuses * 10}), **options)
    assert (result.selected, result.people) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selected": 1, "refused": 1}, "Choose one"),
        ({"selected": 1, "refused": 3, "undecided": 3}, "Choose one"),
        ({"selected": 1, "refused": 30}, "never holds '30'"),
        ({"refused": 3}, "--selected"),
        ({"refused": 3, "threshold": 2}, "not both"),
    ],
)
def test_invalid_refused_values_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        audit_status(ACTION_CODES, **options)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (
            build_table({sex: {"Hired": 500, "Rejected": 500, "Withdrawn": 50} for sex in "FM"}),
            "decision_values",
        ),
        (build_table({"F": {"Hired": 200, None: 800}, "M": {"Hired": 500, None: 500}}), "blank_decisions"),
        (build_rate_table("sex", CODED_RATES | {2: (200, 1000), 3: (50, 100)}), "group_codes"),
        (build_rate_table("race", BASE_RATES | {"NA": (20, 40)}), "unknown_group"),
        (build_age_table(range(50, 67)), "bands"),
    ],
)
def test_harmless_assumption_is_listed(table, kind):
    result = audit_status(table, selected="Hired")
    assert ([note.kind for note in result.assumptions], result.questions) == ([kind], [])


def test_change_of_the_worst_off_group_is_a_question():
    question = get_question(build_rate_table("race", BASE_RATES | {"Black": (300, 1000), "NA": (5, 100)}))
    assert [answer.verdict for answer in question.answers] == ["beyond", "beyond"]


def test_firm_verdict_that_another_reading_only_makes_likely_is_a_question():
    table = build_table(
        {"F": {"Hired": 380, "Rejected": 620, "Open": 300}, "M": {"Hired": 500, "Rejected": 500}}
    )
    question = get_question(table, selected="Hired")
    assert [answer.verdict for answer in question.answers] == ["beyond", "likely_beyond"]


def test_answer_about_a_code_applies_to_one_group_column():
    table = build_rate_table("sex", CODED_RATES | {3: (60, 300)})
    table["race"] = np.arange(len(table)) % 3 + 1
    changes = get_question(table, group=["sex", "race"]).answers[1].reading.changes
    by_sex, by_race = audit_status(table, group=["sex", "race"], **changes).by_column
    assert (by_sex.unknown_group, by_race.unknown_group) == (300, 0)


def test_outcome_that_may_be_pending_is_a_question():
    table = build_rate_table("sex", {"F": (500, 1000), "M": (500, 1000)})
    table["loan"] = np.where(np.arange(2000) % 2, "Repaid", np.where(table.sex == "F", "Open", "Default"))
    assumptions = audit_status(table, label="loan", favourable="Repaid").assumptions
    assert [note.kind for note in assumptions] == ["outcome_values"]


def test_compare_asks_before_training(data_directory):
    table = ACTION_CODES.assign(good=np.arange(len(ACTION_CODES)) % 2, years=np.arange(len(ACTION_CODES)) % 7)
    graph = read_graph(table, group="sex", label="good", favourable=1)
    with pytest.raises(QuestionError, match="--refused 3"):
        compare(graph, current="status", selected=1, save=True)
    assert not list(data_directory.rglob("*.json"))


@pytest.mark.parametrize("case", ["pending", "NA", "oldest"])
def test_saved_study_reports_an_open_question_and_no_all_clear(case, data_directory, tmp_path):
    table = CASES[case][0]
    graph = read_graph(table, group=table.columns[0], drop="status")
    study_id = StudyStore().add_graph(graph, ReviewOptions.from_column("status", threshold=None)).id
    study = StudyStore().open_study(study_id)
    result = audit_study(study, study.review)
    assert (result.verdict, len(result.questions)) == ("cannot_tell", 1)
    assert result.summary.startswith("No all-clear") and "within" not in {gap.verdict for gap in result.gaps}
    write_report(study, path := tmp_path / "report.html")
    for text in (path.read_text(), result.model_dump_json()):
        assert "No large gap" not in text and "gap is within the limit" not in text
        assert result.questions[0].answers[1].result not in text


def simulate_clean_table(seed):
    """Return a table with one row for each person, and its options. Half of the seeds have a real gap."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(80, 1500))
    column, names = [
        ("sex", ["F", "M"]),
        ("Gender", ["Woman", "Man", "Non-binary"]),
        ("sex", [1, 2]),
        ("minority", [0, 1]),
        ("race", ["White", "Black", "Asian", "Hispanic"]),
        ("race", [1, 2, 3, 4, 5]),
        ("disability", ["None", "Physical"]),
        ("age", None),
    ][seed // 2 % 8]
    if names:
        groups = rng.choice(np.array(names, object), size, p=rng.dirichlet([8] * len(names)))
        is_adverse = groups == names[rng.integers(len(names))]
        groups[rng.random(size) < rng.choice([0, 0.15])] = None
    else:
        groups = rng.integers(18, 70, size)
        is_adverse = groups >= np.quantile(groups, 2 / 3)
    decision, favourable, unfavourable = [
        ("hired", "yes", ["no"]),
        ("approved", 1, [0]),
        ("Outcome", "Admitted", ["Rejected"]),
        ("result", "Angenommen", ["Abgelehnt"]),
        ("shortlisted", "X", [None]),
        ("status", "Hired", ["Rejected - skills", "Rejected - experience", "Not hired"]),
        ("action", 1, [2]),
        ("promoted", True, [False]),
        ("score", None, None),
    ][seed % 9]
    rates = rng.uniform(0.3, 0.85) * np.where(is_adverse & (seed % 2 == 1), rng.uniform(0.3, 0.7), 1)
    scores = rng.random(size) + rates
    if unfavourable:
        refusals = rng.choice(np.array(unfavourable, object), size)
        decisions, options = np.where(scores >= 1, favourable, refusals), {"selected": favourable}
    else:
        decisions, options = (50 * scores).round(), {"threshold": 50}
    other_columns = {
        "applicant_id": rng.permutation(size) + 1000,
        "years": rng.poisson(6, size),
        "income": rng.lognormal(10, 0.5, size).round(-2),
        "children": rng.integers(0, 4, size),
        "site": rng.choice(["North", "South", "East"], size),
        "rating": rng.normal(3, 1, size).round(1),
    }
    columns = {name: values for name, values in other_columns.items() if rng.random() < 0.5}
    return pd.DataFrame({column: groups, decision: decisions} | columns), column, decision, options


def test_clean_files_get_no_question():
    open_kinds = {}
    for seed in range(200):
        table, group, decision, fields = simulate_clean_table(seed)
        options = AuditOptions.from_column(decision, **{"threshold": None} | fields)
        audit_input = build_column_input(read_graph(table, group=group, drop=decision), options)
        open_kinds[seed] = list_open_kinds(audit_input, options)
    assert {seed: kinds for seed, kinds in open_kinds.items() if kinds} == {}


@pytest.mark.parametrize("name", DATASETS)
def test_built_in_data_gets_no_question(name, request):
    if not (name in SCENARIOS or (request.getfixturevalue("real_graphs_directory") / name).is_dir()):
        pytest.skip(f"FAIRCORE_DATA has no {name}")
    graph = load_dataset(name)
    model_input = AuditInput(graph, graph.labels == 1, np.arange(graph.node_count))
    assert list_open_kinds(model_input, AuditOptions()) == []
    choices = graph.encoding.choices
    options = AuditOptions.from_column(choices.label, choices.favourable, choices.unlabelled, threshold=None)
    assert list_open_kinds(build_column_input(graph, options), options) == []


@pytest.mark.parametrize(
    ("path", "decision", "fields", "read_options"),
    [
        ("decisions/ricci.csv", "Combine", {"threshold": 70}, {"group": "Race"}),
        ("decisions/boston-hmda.csv", "deny", {"selected": "no"}, {"group": "afam"}),
        ("decisions/berkeley-counts.csv", "Admit", {}, {"group": "Gender", "count": "Freq"}),
        ("decisions/nyc-selection-counts.csv", "selected", {}, {"group": ["sex", "race"], "count": "count"}),
        ("hmda-priced/loans.csv.gz", "high_priced", {"selected": 0}, {"group": "race"}),
        ("florida/voters.csv", "fifty_or_over", {"selected": 1}, {"group": "race"}),
    ],
)
def test_real_tables_get_no_question(real_graphs_directory, path, decision, fields, read_options):
    options = AuditOptions.from_column(decision, **{"threshold": None} | fields)
    graph = read_graph(real_graphs_directory / path, drop=decision, **read_options)
    assert list_open_kinds(build_column_input(graph, options), options) == []

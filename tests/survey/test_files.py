import json
import shutil

import pandas as pd
import pytest

from faircore import InputError, draw_sample, read_graph
from faircore.audit import audit
from faircore.cli import main
from faircore.studies.review import ReviewOptions
from faircore.studies.store import StudyStore
from helpers.surveys import SURVEY_OPTIONS, answer_list, simulate_withholding

TRUTH, TABLE = (table[["id", "tenure", "hired", "sex"]] for table in simulate_withholding())
SAMPLE = draw_sample(TABLE, size=200, **SURVEY_OPTIONS)
ANSWERS = answer_list(SAMPLE.people, TRUTH)
UNDRAWN_ID = min(set(TABLE.id[TABLE.sex.isna()]) - set(ANSWERS.id))


def estimate_gap(*sources, table=TABLE):
    return audit(table, survey=list(sources), **SURVEY_OPTIONS).gaps[0].estimated


def fill_list(directory):
    path = directory / "people-to-ask.csv"
    answer_list(pd.read_csv(path, dtype=str), TRUTH).to_csv(path, index=False)


@pytest.fixture(scope="module")
def expected():
    return estimate_gap(SAMPLE.design, ANSWERS)


@pytest.fixture
def directory(tmp_path):
    SAMPLE.save(tmp_path / "survey")
    return tmp_path / "survey"


def test_command_line_draws_a_list_and_audits_its_answers(tmp_path, monkeypatch, capsys, expected):
    def run_command(line):
        monkeypatch.setattr(
            "sys.argv", f"faircore {line} --nodes people.csv --id id --group sex --decision hired".split()
        )
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("people.csv", index=False)
    assert run_command("sample --size 200 --seed 0 --output survey")[0] == 0
    assert sorted(path.name for path in (tmp_path / "survey").iterdir()) == [
        "design.json",
        "people-to-ask.csv",
    ]
    status, printed = run_command("audit --survey survey")
    assert status == 2 and "no answers yet" in printed
    fill_list(tmp_path / "survey")
    status, printed = run_command("audit --survey survey --json --report report.html")
    assert status == 0 and json.loads(printed)["gaps"][0]["estimated"] == expected.model_dump()
    report = (tmp_path / "report.html").read_text()
    assert all(
        sentence in report for sentence in ("200 were drawn", "200 gave their group", "The verdict assumes")
    )
    assert not any(f">{person}<" in report for person in ANSWERS.id)


def test_list_saved_by_excel_without_leading_zeros_gives_the_same_result(directory, expected):
    ANSWERS.assign(id=ANSWERS.id.astype(int)).sample(frac=1, random_state=0).to_excel(
        directory / "people-to-ask.xlsx", index=False
    )
    assert estimate_gap(directory) == expected


def test_survey_tool_export_gives_the_same_result(directory, tmp_path, expected):
    export = pd.DataFrame(
        {
            "ID": ["Response", '{"ImportId":"_recordId"}', *range(1, 201)],
            "Reference": ["External reference", '{"ImportId":"reference"}', *ANSWERS.id],
            "Q1": [
                "How do you describe yourself?",
                '{"ImportId":"QID1"}',
                *ANSWERS.sex.map({"Female": "Woman ", "Male": "m"}),
            ],
            "Finished": ["Finished", '{"ImportId":"finished"}', *[True] * 200],
        }
    )
    export.to_csv(tmp_path / "export.csv", index=False, sep=";", encoding="utf-8-sig")
    assert estimate_gap(directory, tmp_path / "export.csv") == expected
    export.to_csv(tmp_path / "export.csv", encoding="utf-16")
    with pytest.raises(InputError, match="Save it as CSV UTF-8"):
        estimate_gap(directory, tmp_path / "export.csv")


def test_id_that_looks_like_a_formula_is_escaped_and_read_back(tmp_path):
    truth, table = (frame.assign(id="=" + frame.id) for frame in (TRUTH, TABLE))
    sample = draw_sample(table, size=50, output=tmp_path, **SURVEY_OPTIONS)
    people = pd.read_csv(tmp_path / "people-to-ask.csv")
    assert people.id.str.startswith("'=").all()
    people.assign(sex=answer_list(sample.people, truth).sex).to_csv(
        tmp_path / "people-to-ask.csv", index=False
    )
    assert audit(table, survey=tmp_path, **SURVEY_OPTIONS).survey.answered == 50


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (
            pd.concat([ANSWERS, TRUTH[TRUTH.id == UNDRAWN_ID][["id", "sex"]]]),
            f"1 row for people who were not drawn, such as '{UNDRAWN_ID}'",
        ),
        (TRUTH[["id", "sex"]][:200], "another study"),
        (ANSWERS.rename(columns={"id": "ticket"}).assign(ticket="x"), "another study"),
        (pd.concat([ANSWERS, ANSWERS[:1]]), f"'{ANSWERS.id[0]}' is repeated .* row 1 and row 201"),
        (
            ANSWERS.assign(sex=ANSWERS.sex.map({"Female": 2, "Male": 1})),
            "name '1' and '2', which 'sex' does not have",
        ),
        (ANSWERS[["id"]].assign(Q1="a", Q2="b"), "not clear which column"),
    ],
    ids=["undrawn", "other list", "no id", "repeated", "other codes", "unclear column"],
)
def test_unusable_answers_are_refused_with_the_cause(answers, message):
    with pytest.raises(InputError, match=message):
        estimate_gap(SAMPLE.design, answers)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE[:-1], "the number of rows"),
        (TABLE.assign(hired=TABLE.hired.mask(TABLE.index < 20, "yes")), "'hired'"),
        (
            TABLE.assign(sex=TABLE.sex.fillna(TABLE.id.map(ANSWERS.set_index("id").sex))),
            "the people with no recorded group",
        ),
        (simulate_withholding(seed=1)[1], "another study"),
    ],
    ids=["row removed", "decisions changed", "answers typed into the data", "other data"],
)
def test_changed_data_is_refused_with_what_changed(table, cause):
    with pytest.raises(InputError, match=cause):
        estimate_gap(SAMPLE.design, ANSWERS, table=table)


def test_data_saved_again_in_another_order_gives_the_same_result(tmp_path, expected):
    TABLE.to_csv(tmp_path / "people.csv", index=False)
    TABLE.sample(frac=1, random_state=0).to_csv(tmp_path / "sorted.csv", index=False, sep=";")
    design = draw_sample(tmp_path / "people.csv", size=200, **SURVEY_OPTIONS).design
    result = audit(tmp_path / "sorted.csv", survey=[design, ANSWERS], **SURVEY_OPTIONS)
    assert dict(result.gaps[0].estimated.ratio) == pytest.approx(dict(expected.ratio))
    assert "survey_file_changed" in [warning.code for warning in result.warnings]


def test_second_wave_adds_to_the_first_in_the_same_or_another_directory(directory, tmp_path, expected):
    fill_list(directory)
    first_list, other = (directory / "people-to-ask.csv").read_bytes(), tmp_path / "other"
    sample = draw_sample(TABLE, size=400, survey=directory, output=other, **SURVEY_OPTIONS)
    assert set(sample.people.id).isdisjoint(ANSWERS.id)
    assert estimate_gap(other) == expected
    sample.save(directory)
    assert (directory / "people-to-ask-wave-1.csv").read_bytes() == first_list
    fill_list(directory)
    fill_list(other)
    result = audit(TABLE, survey=other, **SURVEY_OPTIONS)
    estimate = result.gaps[0].estimated
    assert [wave.answered for wave in result.survey.waves] == [200, 400]
    assert estimate.high - estimate.low < expected.high - expected.low
    assert estimate == estimate_gap(directory) == estimate_gap(directory, other)


def test_new_draw_never_replaces_answers(directory, tmp_path):
    fill_list(directory)
    contents = {path: path.read_bytes() for path in directory.iterdir()}
    SAMPLE.save(directory)
    with pytest.raises(InputError, match="already holds a survey"):
        draw_sample(TABLE, size=200, seed=1, output=directory, **SURVEY_OPTIONS)
    assert {path: path.read_bytes() for path in directory.iterdir()} == contents
    draw_sample(TABLE, size=200, seed=1, output=tmp_path / "other", **SURVEY_OPTIONS)
    with pytest.raises(InputError, match="drawn separately"):
        estimate_gap(directory, tmp_path / "other")


def test_missing_or_damaged_design_is_refused(directory):
    fill_list(directory)
    design = json.loads((directory / "design.json").read_text())
    for changes in (
        {"waves": []},
        {"waves": [design["waves"][0] | {"packed_probabilities": "AAAA"}]},
        {"answers": {"x": ["Male"]}},
    ):
        (directory / "design.json").write_text(json.dumps(design | changes))
        with pytest.raises(InputError, match="damaged"):
            estimate_gap(directory)
    shutil.rmtree(directory)
    with pytest.raises(InputError, match="cannot be read"):
        estimate_gap(directory)


def test_list_without_ids_gives_spreadsheet_rows_in_a_saved_study_too(tmp_path, data_directory):
    path = tmp_path / "people.csv"
    path.write_text("Applicants in 2026\n" + TABLE.drop(columns="id").to_csv(index=False))
    sample = draw_sample(path, size=50, group="sex", decision="hired")
    rows, lines = sample.people["row in the file"].astype(int), path.read_text().splitlines()
    assert rows.is_monotonic_increasing and all(lines[row - 1].endswith(",") for row in rows)
    study = StudyStore().add_graph(read_graph(path, group="sex"), ReviewOptions())
    answers = sample.people.assign(sex=TRUTH.sex[rows - 3].to_numpy())
    assert audit(study.graph, decision="hired", survey=[sample.design, answers]).survey.answered == 50

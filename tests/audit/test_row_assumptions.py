"""What a row stands for: counts, funnel stages, sampling weights, repeated people and other sheets."""

import io
import shlex
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint
from typer.testing import CliRunner

from faircore import QuestionError
from faircore.audit import audit
from faircore.cli import app
from faircore.data.assumptions import ReadingError
from faircore.data.reading import read_graph
from faircore.data.reading.validation import check_trainable
from faircore.errors import InputError
from helpers.tables import make_upload

HIRING = {"decision": "hired", "group": "sex"}


def get_counts(result):
    return {row.name: (row.selected, row.count) for row in result.groups}


def get_question(table, **options):
    with pytest.raises(QuestionError) as raised:
        audit(table, **HIRING | options)
    return raised.value.questions[0]


def draw_people(rates, size=800, seed=0):
    rng = np.random.default_rng(seed)
    sex = np.repeat(list(rates), size)
    is_hired = rng.random(len(sex)) < np.repeat(list(rates.values()), size)
    return pd.DataFrame({"sex": sex, "hired": np.where(is_hired, "yes", "no")})


def build_count_table(column, site_count=20, repeat_count=15):
    """Return rows that list both decisions equally often, with counts that give 20% against 60%."""
    rng = np.random.default_rng(0)
    rows = [
        (f"S{site}", sex, hired, 1 + rng.poisson(mean))
        for site in range(site_count)
        for _ in range(repeat_count)
        for sex, hired, mean in [("F", "yes", 3), ("F", "no", 15), ("M", "yes", 11), ("M", "no", 7)]
    ]
    return pd.DataFrame(rows, columns=["site", "sex", "hired", column])


def build_weighted_sample(column="sample_weight", scale=1.0):
    """Return equal rates of 50%, which the weights turn into about 29% against 50%."""
    table = draw_people({"F": 0.5, "M": 0.5})
    is_oversampled = (table["sex"] == "F") & (table["hired"] == "yes")
    noise = np.random.default_rng(1).uniform(0.8, 1.2, len(table))
    return table.assign(**{column: np.where(is_oversampled, 1, 2.4) * noise * scale})


@pytest.mark.parametrize(
    "transform",
    [
        lambda table: table,
        lambda table: table.drop(columns="site"),
        lambda table: table.sample(frac=0.98, random_state=0),
        lambda table: table.assign(year=2010 + table.index // 4 % 15, share=table.iloc[:, 3] / 77),
        lambda table: table.groupby(["sex", "hired"]).sum(numeric_only=True).reset_index(),
    ],
)
@pytest.mark.parametrize("column", ["Total", "Case No"])
def test_count_column_under_any_name_raises_a_question(transform, column):
    table = transform(build_count_table(column))
    question = get_question(table)
    assert (question.kind, question.answers[1].reading.changes) == ("row_counts", {"count": column})
    result = audit(table, **HIRING, count=column)
    assert [row.rate for row in result.groups] == pytest.approx([0.2, 0.6], abs=0.02)
    assert audit(table, **HIRING, keep=column).people == len(table)


def test_counts_that_cannot_be_expanded_still_raise_a_question():
    table = build_count_table("Total")
    assert get_question(table.assign(Total=table["Total"] * 10**4)).answers[1].flags == "--weight Total"
    masked = table.assign(Total=table["Total"].astype(str).replace("1", "<2"))
    assert get_question(masked).answers[1].reading.changes["missing_values"] == ["Total=<2"]


def test_counts_of_each_score_raise_a_question():
    scores = np.arange(10)
    table = pd.DataFrame({"sex": np.repeat(["F", "M"], 10), "score": [*scores, *scores]})
    table["Total"] = [*(100 - 10 * scores), *(10 + 10 * scores)]
    assert get_question(table, decision="score", threshold=5).answers[1].flags == "--count Total"


def test_training_on_a_count_table_is_refused():
    graph = read_graph(build_count_table("Total"), group="sex", label="hired", favourable="yes")
    with pytest.raises(InputError, match="--count Total"):
        check_trainable(graph)


@pytest.mark.parametrize(
    ("column", "scale"), [("income", 20_000), ("age", 20), ("weight", 35), ("body_weight_kg", 35)]
)
def test_numeric_column_of_people_raises_no_question(column, scale):
    table = build_weighted_sample(column, scale).round()
    result = audit(table, **HIRING)
    assert (result.people, result.assumptions) == (len(table), [])


def test_one_hire_for_each_vacancy_is_not_a_count_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"vacancy": [f"V{row // 2}" for row in range(600)], "hired": ["yes", "no"] * 300})
    table = table.assign(sex=rng.choice(["F", "M"], 600), age=rng.integers(20, 60, 600))
    assert audit(table, **HIRING).assumptions == []


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("sex,Applicants,Hired\nF,300,60\nM,500,200", {}),
        (
            "sex,Applicants,Hired\nF,300,60\nM,500,200\nTotal,800,260",
            {"selected": 200, "count": "Applicants"},
        ),
        ("sex,Yes,No\nF,60,240\nM,200,300", {"decision": "Yes"}),
        ("sex,Hired,Rejected\nF,60,240\nM,200,300", {}),
        ("sex,Hired,Not hired\nF,60,240\nM,200,300", {"decision": "Not hired"}),
        (
            "sex,Applied,Interviewed,No. of hires,Rate\nF,300,90,60,20%\nM,500,250,200,40%",
            {"decision": "No. of hires"},
        ),
        ("sex,year,Hired,Denied\nF,2023,20,90\nM,2023,90,100\nF,2024,40,150\nM,2024,110,200", {}),
        ("sex,Total,Hired\nF,100,20\nM,200,90\nF,200,40\nM,300,110", {}),
        ("sex,a,b\nF,60,240\nM,200,300", {"decision": "a", "selected": "yes", "other_counts": "b"}),
    ],
)
def test_counts_side_by_side_are_read_as_counts(text, options):
    result = audit(make_upload(text), **HIRING | options)
    assert (get_counts(result), result.verdict) == ({"F": (60, 300), "M": (200, 500)}, "beyond")


def test_unclear_total_beside_a_count_raises_a_question():
    question = get_question(make_upload("sex,hired,rest\nF,600,1000\nM,800,1000"))
    assert [answer.flags for answer in question.answers] == ["--count rest", "--other-count rest"]


@pytest.mark.parametrize("column", ["Approved %", "pct_hired", "HireRate"])
def test_percentage_is_not_read_as_a_count(column):
    with pytest.raises(InputError, match="percentage"):
        audit(make_upload(f"sex,Applicants,{column}\nF,900,60\nM,200,60"), decision=column, group="sex")


@pytest.mark.parametrize("options", [{}, {"selected": 1}])
def test_count_of_zero_or_one_beside_a_total_raises_a_question(options):
    table = pd.DataFrame({"vacancy": range(1600), "sex": ["F", "M"] * 800, "Applicants": [6, 3] * 800})
    table["hired"] = table.index // 2 % 2
    changes = get_question(table, **options).answers[-1].reading.changes
    assert get_counts(audit(table, **HIRING | changes)) == {"F": (400, 4800), "M": (400, 2400)}
    assert audit(table, **HIRING, keep="Applicants").people == 1600


def test_integer_scores_are_not_read_as_counts():
    table = draw_people({"F": 0.5, "M": 0.5}).assign(score=lambda table: table.index % 30, total=100)
    with pytest.raises(InputError, match="--threshold"):
        audit(table, decision="score", group="sex")


FUNNEL = pd.DataFrame(
    {
        "sex": ["M"] * 3 + ["F"] * 3,
        "stage": ["Applied", "Interviewed", "Hired"] * 2,
        "count": [500, 450, 400, 500, 350, 300],
    }
)
FUNNEL_OPTIONS = {"decision": "stage", "selected": "Hired", "group": "sex"}


def test_funnel_question_gives_flags_that_count_each_person_once(tmp_path):
    FUNNEL.assign(percent=FUNNEL["count"] / 5).to_csv(path := tmp_path / "funnel.csv", index=False)
    question = get_question(path, **FUNNEL_OPTIONS, count="count")
    assert question.kind == "funnel_stages"
    arguments = f"audit --nodes {path} --decision stage --selected Hired --group sex --count count"
    outputs = [
        CliRunner().invoke(app, shlex.split(f"{arguments} {answer.flags}")) for answer in question.answers
    ]
    assert [output.exit_code for output in outputs] == [0, 0]
    assert "60.0% of 500" in outputs[1].output


def test_open_funnel_is_the_only_question_about_its_column():
    table = FUNNEL.assign(count=[1000, 700, 600, 1000, 600, 450])
    with pytest.raises(QuestionError) as raised:
        audit(table, **FUNNEL_OPTIONS, count="count")
    assert [question.kind for question in raised.value.questions] == ["funnel_stages"]


def test_funnel_with_a_row_for_each_person_and_stage():
    rows = [(f"{sex}{index}", sex, stage) for sex, stage, count in FUNNEL.values for index in range(count)]
    table = pd.DataFrame(rows, columns=["candidate_id", "sex", "stage"])
    changes = get_question(table, **FUNNEL_OPTIONS).answers[1].reading.changes
    assert get_counts(audit(table, **FUNNEL_OPTIONS | changes)) == {"F": (300, 500), "M": (400, 500)}


def test_stages_in_the_wrong_order_are_rejected():
    with pytest.raises(InputError, match="fewer people than a later one"):
        audit(FUNNEL, **FUNNEL_OPTIONS, count="count", stages={"stage": ["Hired", "Applied"]})


@pytest.mark.parametrize("refusal", ["Rejected", "Not selected", "Unsuccessful"])
def test_counts_of_refusals_are_not_a_funnel(refusal):
    table = FUNNEL[FUNNEL["stage"] != "Interviewed"].replace("Applied", refusal)
    assert audit(table, **FUNNEL_OPTIONS, count="count").people == 1700


@pytest.mark.parametrize(
    ("column", "scale"), [("sample_weight", 1), ("PERWT", 60), ("weight", 900), ("x", None)]
)
def test_sampling_weights_raise_a_question(column, scale):
    table = build_weighted_sample(column)
    table[column] *= scale or 1 / table[column].mean()
    question = get_question(table)
    assert [(answer.verdict, answer.flags) for answer in question.answers] == [
        ("within", f"--drop {column}"),
        ("beyond", f"--weight {column}"),
    ]


def test_weighted_rates_and_kish_intervals_match_an_oracle():
    table = build_weighted_sample()
    row = audit(table, **HIRING, weight="sample_weight").groups[0]
    women = table[table["sex"] == "F"]
    weights, is_hired = women["sample_weight"], women["hired"] == "yes"
    rate, size = np.average(is_hired, weights=weights), weights.sum() ** 2 / (weights**2).sum()
    assert (row.count, row.selected) == (len(women), is_hired.sum())
    assert (row.rate, row.effective_count) == pytest.approx((rate, size))
    assert (row.low, row.high) == pytest.approx(
        proportion_confint(rate * size, size, method="wilson"), abs=1e-4
    )


def test_constant_weights_change_no_estimate_and_zero_weights_exclude_rows():
    table = draw_people({"F": 0.3, "M": 0.5}).assign(site=lambda table: table.index % 2)
    table.loc[::5, "sex"] = None
    expected = audit(table, **HIRING, by="site")
    padded = pd.concat([table.assign(w=7), table[:100].assign(w=0, hired="no")])
    result = audit(padded, **HIRING, by="site", weight="w")
    assert result.people == expected.people
    assert result.gaps[0].recorded.low == pytest.approx(expected.gaps[0].recorded.low)
    assert result.gaps[0].estimated.low == pytest.approx(expected.gaps[0].estimated.low, abs=0.003)
    assert result.across[0].ratio.low == pytest.approx(expected.across[0].ratio.low, abs=0.01)


def test_weights_apply_to_blank_groups_and_to_strata():
    table = build_weighted_sample().assign(site=lambda table: table.index % 2)
    complete = audit(table, **HIRING, weight="sample_weight").gaps[0].recorded.ratio.value
    table.loc[::3, "sex"] = None
    result = audit(table, **HIRING, weight="sample_weight", by="site")
    ratios = [gap.estimated.ratio.value for gap in (*result.gaps, *(*site.gaps for site in result.strata))]
    assert [*ratios, result.across[0].ratio.value] == pytest.approx([complete] * 4, abs=0.08)


def test_weights_reveal_a_gap_that_pooling_hides():
    site = build_weighted_sample()
    mirrored = site.assign(sex=site["sex"].map({"F": "M", "M": "F"}))
    result = audit(
        pd.concat([site.assign(site="A"), mirrored.assign(site="B")]), **HIRING, weight="sample_weight"
    )
    assert (result.verdict, result.looks[0].column) == ("cannot_tell", "site")


def test_weights_are_refused_where_they_would_be_ignored():
    table = build_weighted_sample().assign(years=lambda table: table.index % 9, race="White")
    for options in ({"control": "years"}, {"standard": "nyc-144", "group": ["sex", "race"]}):
        with pytest.raises(InputError, match="--weight"):
            audit(table, **HIRING | options, weight="sample_weight")
    with pytest.raises(InputError, match="--weight"):
        check_trainable(read_graph(table, label="hired", favourable="yes", weight="sample_weight"))
    with pytest.raises(InputError, match="row 1 holds '-1'"):
        audit(table.assign(years=-1), **HIRING, weight="years")


def build_multi_sheet_upload(sheets, suffix):
    content = io.BytesIO()
    if suffix == "zip":
        with zipfile.ZipFile(content, "w") as archive:
            for name, table in sheets.items():
                archive.writestr(f"sites/{name}.csv", table.to_csv(index=False))
    else:
        with pd.ExcelWriter(content, engine="openpyxl") as writer:
            for name, table in sheets.items():
                table.to_excel(writer, sheet_name=name, index=False)
    return make_upload(content.getvalue(), f"sites.{suffix}")


@pytest.mark.parametrize("suffix", ["xlsx", "zip"])
def test_other_sheets_raise_a_question_and_can_be_read_together(suffix):
    north = draw_people({"F": 0.6, "M": 0.6}, 500).assign(desk=1)
    south = draw_people({"F": 0.1, "M": 0.6}, 400)[["hired", "sex"]].rename(columns=str.title)
    file = build_multi_sheet_upload({"North": north, "South": south}, suffix)
    assert get_question(file).answers[1].flags == "--all-sheets"
    result = audit(file, **HIRING, all_sheets=True, by="Sheet")
    assert [(site.value, site.people, site.verdict) for site in result.strata] == [
        ("North", 1000, "within"),
        ("South", 800, "beyond"),
    ]
    with pytest.raises(InputError, match="--all-sheets"):
        check_trainable(read_graph(file, label="hired", favourable="yes"))


@pytest.mark.parametrize("name", ["South", "Edgewater"])
def test_sheet_with_the_decision_column_holds_people(name):
    north = draw_people({"F": 0.6, "M": 0.6}, 500).assign(desk=1, years=2, grade=3)
    south = draw_people({"F": 0.1, "M": 0.6}, 400).assign(team=1, tenure=2)
    file = build_multi_sheet_upload({"North": north, name: south}, "zip")
    assert get_question(file).answers[1].flags == "--all-sheets"
    assert audit(file, **HIRING, all_sheets=True).people == 1800
    if name == "South":  # Without a decision column, a shared yes/no column stands in for it.
        assert read_graph(file, group="sex", all_sheets=True).node_count == 1800


@pytest.mark.parametrize("all_sheets", [False, True])
def test_sheet_without_the_group_column_is_refused(all_sheets):
    north = draw_people({"F": 0.6, "M": 0.6}, 500)
    file = build_multi_sheet_upload({"North": north, "South": north.rename(columns={"sex": "gender"})}, "zip")
    with pytest.raises(ReadingError, match="no column 'sex'") as raised:
        audit(file, **HIRING, all_sheets=all_sheets)
    assert audit(file, **HIRING, **raised.value.readings[0].changes).people == 1000


def test_summary_sheet_raises_no_question():
    sheets = {
        "People": draw_people({"F": 0.6, "M": 0.6}),
        "Summary": pd.DataFrame({"site": ["A", "B"], "hired": [400, 560]}),
    }
    assert audit(build_multi_sheet_upload(sheets, "zip"), **HIRING).assumptions == []


def test_small_sheet_with_a_gap_raises_a_question_and_one_without_is_listed():
    def build_upload(rate):
        sheets = {"A": draw_people({"F": 0.6, "M": 0.6}, 1500), "B": draw_people({"F": rate, "M": 0.6}, 60)}
        return build_multi_sheet_upload(sheets, "zip")

    assert get_question(build_upload(0.1)).answers[1].flags == "--sheet sites/B.csv"
    assert [note.kind for note in audit(build_upload(0.6), **HIRING).assumptions] == ["other_sheets"]


@pytest.mark.parametrize(
    ("column", "format_id"),
    [
        ("employee_id", "E{}".format),
        ("badge", "B{}".format),
        ("CandidateName", "N{}".format),
        ("last_first", "N{}".format),
        ("mitarbeiter", int),
    ],
)
def test_repeated_people_without_an_id_raise_a_question(column, format_id):
    people = pd.DataFrame({"sex": ["F", "M"] * 40, column: list(map(format_id, range(80)))})
    people["hired"] = np.where(people.index < np.where(people["sex"] == "F", 28, 44), "yes", "no")
    table = pd.concat([people.assign(month=month) for month in range(20)])
    assert [(answer.verdict, answer.flags) for answer in get_question(table).answers] == [
        ("beyond", f"--drop {column}"),
        ("cannot_tell", f"--id {column}"),
    ]


def test_few_people_with_many_rows_raise_a_question():
    people = draw_people({"F": 0.5, "M": 0.5}).assign(Email=lambda table: table.index.map("u{}@x.org".format))
    repeated = people[(people["sex"] == "F") & (people["hired"] == "no")][:25]
    assert get_question(pd.concat([people, *[repeated] * 24])).answers[1].flags == "--id Email"


def test_shared_values_that_determine_the_group_are_not_people():
    rng = np.random.default_rng(0)
    table = draw_people({"F": 0.4, "M": 0.5}).assign(age=rng.integers(18, 70, 1600))
    table["first_name"] = table["sex"] + rng.integers(40, size=1600).astype(str)
    table["job_id"], table["band"] = rng.integers(100, size=1600), np.where(table["age"] < 40, "A", "B")
    for group in ("sex", "band"):
        assert audit(table, decision="hired", group=group).assumptions == []


def test_network_with_repeats_in_its_named_id_column():
    network = nx.path_graph(40)
    for node, attributes in network.nodes.items():
        attributes |= {"person": f"P{node // 2}", "sex": "FM"[node // 20]}
    graph = read_graph(network, id="person", group="sex")
    assert graph.has_repeated_ids and graph.edges.shape[1] == 39
    assert "repeated_ids" in [warning.code for warning in graph.metadata.warnings]


def test_equal_decisions_of_a_repeated_person_all_count():
    table = pd.DataFrame(
        {
            "id": np.repeat(np.arange(40), 4),
            "sex": np.repeat(["F", "M"], 80),
            "hired": np.tile([1, 0, 0, 0], 40),
        }
    )
    result = audit(table, decision="hired", group="sex", id="id")
    assert [(group.selected, group.count) for group in result.groups] == [(20, 80), (20, 80)]

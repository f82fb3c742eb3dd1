import io
import json

import pandas as pd
import pytest

import faircore
from faircore.cli import main
from faircore.studies.store import StudyStore
from faircore.studies.workers.pool import WorkerPool
from helpers.graphs import build_small_tables
from helpers.studies import ThreadWorker

FILE_OPTIONS = "--nodes people.csv --edges links.csv"
DATA_OPTIONS = f"{FILE_OPTIONS} --id person --label repaid --favourable yes --group region"


@pytest.fixture
def worker(monkeypatch):
    with WorkerPool([ThreadWorker()]) as pool:
        for module in ("faircore.api.studies", "faircore.cli.compare"):
            monkeypatch.setattr(f"{module}.get_shared_pool", lambda worker_count: pool)
        yield pool.workers[0]


@pytest.fixture
def run_cli(worker, data_directory, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for table, name in zip(build_small_tables(), ("people.csv", "links.csv"), strict=True):
        table.to_csv(name, index=False)

    def run_command(line, status=0):
        monkeypatch.setattr("sys.argv", ["faircore", *line.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        printed = capsys.readouterr()
        assert exit_info.value.code == status, printed.err
        return printed

    return run_command


def test_selection_rate_defaults_to_that_of_the_current_column(run_cli):
    def get_selection_rate(options):
        result = json.loads(
            run_cli(f"compare {DATA_OPTIONS} --methods unconstrained --seeds 1 {options} --json").out
        )
        study = StudyStore().open_study(result["study"])
        assert "a" not in study.graph.feature_sources
        return study.summaries()[0].selected

    assert get_selection_rate("--current a --threshold 0.5") == (build_small_tables()[0]["a"] >= 0.5).mean()
    assert get_selection_rate("--current a --threshold 0.5 --select 0.7") == 0.7
    assert "--current" in run_cli(f"compare {DATA_OPTIONS} --threshold 0.5", status=2).err


def test_max_loss_adds_the_strength_sweep_and_is_saved(run_cli):
    command = f"compare {DATA_OPTIONS} --methods unconstrained,gapcap --seeds 1 --json"
    result = json.loads(run_cli(f"{command} --max-loss 1.5").out)
    assert len(result["runs"]) == 7
    assert faircore.recommend(faircore.open_study(result["study"])) == result["recommendation"]
    assert result["recommendation"]["max_loss"] == 1.5
    assert json.loads(run_cli(f"{command} --sweep").out)["recommendation"]["max_loss"] is None
    assert len(json.loads(run_cli(command).out)["runs"]) == 2


def test_json_has_one_row_per_run(run_cli):
    result = json.loads(run_cli(f"compare {DATA_OPTIONS} --methods constant,gcn --seeds 2 --json").out)
    assert StudyStore().open_study(result["study"]).is_complete
    assert [(row["method"], row["seed"], row["missing"]) for row in result["runs"]] == [
        (method, seed, 0) for seed in (0, 1) for method in ("constant", "gcn")
    ]
    constant = result["runs"][0]
    assert (constant["balanced_accuracy"], constant["auc"], constant["dp_gap"], constant["eo_gap"]) == (
        0.5,
        0.5,
        0,
        0,
    )
    assert constant["strength"] is constant["proxy_auc"] is None
    assert {"accuracy", "f1", "selection_rate", "seconds"} <= constant.keys()


def test_dataset_defaults_to_40_percent_missing_and_runs_are_reused(run_cli, worker):
    first_output, second_output = (
        run_cli("compare --dial size=300 --methods constant --json").out for _ in range(2)
    )
    assert first_output == second_output
    assert [row["missing"] for row in json.loads(first_output)["runs"]] == [0.4] * 5
    assert len(worker.executed_runs) == 5


def test_skipped_method_is_explained_and_others_are_reported(run_cli):
    printed = run_cli(
        f"compare {DATA_OPTIONS} --methods dfgr,gcn --missing 1 --seeds 2 "
        "--set dfgr.strength=2.5 --set dfgr.a=7"
    )
    assert "DFGR was skipped in 2 runs." in printed.err
    assert "\nGCN  " in printed.out and "\nNext: " in printed.out
    run_spec = StudyStore().list_studies()[0].runs[0]
    assert (run_spec.strength, run_spec.parameters) == (2.5, {"a": 7})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--methods gnn", "no method “gnn”"),
        ("--missing 40", "“missing” cannot be 40"),
        ("--reason shy", "neighbourhood"),
        ("--max-loss -1", "from 0 to 100"),
        ("--max-loss nan", "from 0 to 100"),
        ("--set wod", "METHOD.NAME=VALUE"),
        ("--set wod.strength=high", "high"),
        (f"{FILE_OPTIONS} --id person", "outcome"),
        (f"{DATA_OPTIONS} --drop income", "income"),
        ("--study people.csv", "not a faircore study"),
        ("--study lost.faircore", "No such file"),
        ("--study abc --seeds 2", "repeats a study as it was"),
    ],
)
def test_bad_input_exits_with_2_and_saves_nothing(run_cli, options, message):
    printed = run_cli(f"compare {options} --json", status=2)
    assert message in printed.err
    assert (printed.out, StudyStore().list_studies()) == ("", [])


def test_repeat_retrains_and_detects_a_changed_metric(run_cli, worker):
    study = StudyStore().open_study(
        json.loads(run_cli(f"compare {DATA_OPTIONS} --methods gcn --seeds 1 --json").out)["study"]
    )
    assert "holds people's rows" in run_cli(f"studies export {study.id} --output whole.faircore --people").out
    assert "The results match" in run_cli("compare --study whole.faircore").out
    assert len(worker.executed_runs) == 2

    (summary,) = study.summaries()
    study.save_run(summary.model_copy(update={"test": summary.test | {"accuracy": 1.0}}), None)
    result = json.loads(run_cli(f"compare --study {study.id} --json", status=3).out)
    assert not result["matches"]
    assert [(difference["figure"], difference["before"]) for difference in result["differences"]] == [
        ("test accuracy", 1)
    ]


def test_repeat_without_rows_requires_the_same_data(run_cli):
    study = json.loads(run_cli(f"compare {DATA_OPTIONS} --methods gcn --seeds 1 --json").out)["study"]
    assert "no row about any person" in run_cli(f"studies export {study} --output bare.faircore").out
    assert "Name its data too" in run_cli("compare --study bare.faircore", status=2).err
    assert "not the data" in run_cli(f"compare --study bare.faircore {DATA_OPTIONS} --drop a", status=2).err
    assert "The results match" in run_cli(f"compare --study bare.faircore {DATA_OPTIONS}").out


def test_studies_rename_export_delete_import_and_resume(run_cli):
    study_id = json.loads(run_cli(f"compare {DATA_OPTIONS} --methods constant --json").out)["study"]
    run_cli(f"studies rename {study_id} Review")
    (
        StudyStore().open_study(study_id).cache_directory
        / f"{StudyStore().open_study(study_id).runs[0].key}.json"
    ).unlink()
    run_cli(f"studies export {study_id} --output review.faircore --people")
    run_cli(f"studies delete {study_id} --yes")
    run_cli("studies import review.faircore")
    (listed,) = json.loads(run_cli("studies list --json").out)["studies"]
    assert (listed["name"], listed["ended"], listed["runs"]) == ("Review", 4, 5)
    assert "1 run still to train" in run_cli(f"studies show {listed['id']}").out
    assert len(json.loads(run_cli(f"studies resume {listed['id']} --json").out)["runs"]) == 5


def test_predict_gives_spreadsheet_rows_without_an_id_column(run_cli):
    options = "--nodes people.csv --drop person --label repaid --favourable yes --group region"
    study_id = json.loads(run_cli(f"compare {options} --methods constant --seeds 1 --json").out)["study"]
    run_cli(f"studies save-model {study_id} --method constant --output model")
    predictions = pd.read_csv(io.StringIO(run_cli("predict model --nodes people.csv").out))
    assert predictions["id"][0] == 0 and predictions["row"].equals(predictions["id"] + 2)


def test_predict_scores_a_file_with_a_saved_model(run_cli):
    study = StudyStore().open_study(
        json.loads(run_cli(f"compare {DATA_OPTIONS} --methods gcn --seeds 1 --json").out)["study"]
    )
    run_cli(f"studies save-model {study.id} --method gcn --output model")
    predictions = pd.read_csv(io.StringIO(run_cli(f"predict model {FILE_OPTIONS}").out))
    assert list(predictions) == ["id", "score", "favourable"]
    assert predictions["id"].tolist() == study.graph.ids.tolist()
    assert predictions["favourable"].tolist() == study.detail(study.runs[0]).decisions.tolist()
    run_cli(f"predict model {FILE_OPTIONS} --output scores.csv")
    pd.testing.assert_frame_equal(pd.read_csv("scores.csv"), predictions)
    assert "is an input" in run_cli(f"predict model {FILE_OPTIONS} --output people.csv", status=2).err
    assert (
        "could not be saved" in run_cli(f"predict model {FILE_OPTIONS} --output no/folder.csv", status=2).err
    )

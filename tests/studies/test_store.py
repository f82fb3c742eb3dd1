import errno
import gc
import io
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from faircore import read_graph
from faircore.api.studies import export_study
from faircore.errors import InputError
from faircore.server.service import StudyService, get_operator_token, resolve_owner
from faircore.studies.execute import execute_run
from faircore.studies.review import ReviewOptions
from faircore.studies.spec import StudySpec
from faircore.studies.store import OPERATOR, StudyStore
from faircore.studies.study import clear_row_caches
from helpers.graphs import SMALL_GRAPH_OPTIONS, build_small_graph, build_small_tables
from helpers.studies import train_in_process

SOURCE_DIGEST = "faircore.studies.storage.records.compute_source_digest"
SPEC = StudySpec(methods=("constant",), seeds=2)


@pytest.fixture
def store(data_directory):
    return StudyStore(owner=resolve_owner("ann's token"))


@pytest.fixture
def other_store(data_directory):
    return StudyStore(owner=resolve_owner("ben's token"))


def list_saved_files(directory):
    return [path for path in directory.rglob("*") if path.is_file() and path.name != "lock"]


def test_saved_study_round_trips_graph_and_run(store):
    graph = build_small_graph()
    study = StudyStore().open_study(
        train_in_process(store.create_study(graph, StudySpec(methods=("gcn",), seeds=1))).id
    )
    summary, detail = execute_run(graph, study.runs[0])
    assert study.summaries()[0].test == summary.test
    np.testing.assert_equal(vars(study.graph) | {"fingerprint": study.graph.fingerprint}, vars(graph))
    saved = study.detail(study.runs[0])
    np.testing.assert_equal(
        vars(saved) | {"split": vars(saved.split)}, vars(detail) | {"split": vars(detail.split)}
    )


def test_files_are_owner_only_and_omit_the_token(store, data_directory):
    train_in_process(store.create_study(build_small_graph(), SPEC))
    if sys.platform != "win32":  # Windows restricts the user's directory with an ACL.
        assert {path.stat().st_mode & 0o077 for path in (data_directory, *data_directory.rglob("*"))} == {0}
    assert not any(
        b"ann's token" in bytes(path) + path.read_bytes() for path in list_saved_files(data_directory)
    )


def test_identical_runs_are_reused(store):
    first = train_in_process(store.create_study(build_small_graph(), SPEC))
    assert store.create_study(build_small_graph(), SPEC).id == first.id
    superset = store.create_study(
        build_small_graph(name="Renamed"), StudySpec(methods=("constant",), seeds=3)
    )
    assert [run.seed for run in superset.list_unfinished_runs()] == [2]
    assert (first.graph.metadata.name, superset.graph.metadata.name) == ("Small", "Renamed")


def test_different_data_or_code_reuses_no_run(store, monkeypatch):
    first = train_in_process(store.create_study(build_small_graph(), SPEC))
    assert store.create_study(build_small_graph(seed=1), SPEC).summaries() == []
    monkeypatch.setattr(SOURCE_DIGEST, lambda: "0" * 16)
    assert store.create_study(build_small_graph(), SPEC).summaries() == []
    assert len(store.open_study(first.id).summaries()) == 2


def test_resuming_under_different_code_reuses_no_run(store, monkeypatch):
    train_in_process(store.create_study(build_small_graph(), StudySpec(methods=("constant",), seeds=1)))
    partial_study = store.create_study(build_small_graph(), SPEC)
    assert store.make_resumable(partial_study).id == partial_study.id
    monkeypatch.setattr(SOURCE_DIGEST, lambda: "0" * 16)
    assert store.make_resumable(partial_study).summaries() == []
    assert len(partial_study.summaries()) == 1


@pytest.mark.parametrize("built_in", [False, True])
def test_owners_share_runs_only_on_built_in_data(store, other_store, built_in):
    train_in_process(store.create_study(build_small_graph(built_in=built_in), SPEC))
    assert other_store.create_study(build_small_graph(built_in=built_in), SPEC).is_complete == built_in


def test_owner_accesses_only_own_studies_and_operator_accesses_all(store, other_store):
    study = store.create_study(build_small_graph(), SPEC)
    assert other_store.list_studies() == []
    for operation in (
        other_store.open_study,
        other_store.mark_opened,
        other_store.delete_study,
        lambda study_id: other_store.rename_study(study_id, "Mine"),
    ):
        for study_id in (study.id, "*", f"../{store.owner}/{study.id}"):
            with pytest.raises(InputError, match="no saved study"):
                operation(study_id)
    assert [listed.name for listed in StudyStore().list_studies()] == ["Small"]


def test_recreating_a_study_keeps_its_name(store):
    store.rename_study(store.create_study(build_small_graph(), SPEC).id, " Q3 review ")
    assert store.create_study(build_small_graph(), SPEC).name == "Q3 review"


def test_delete_removes_only_unreferenced_files(store, data_directory):
    superset = train_in_process(store.create_study(build_small_graph(), SPEC))
    subset = store.create_study(build_small_graph(), StudySpec(methods=("constant",), seeds=1))
    store.delete_study(superset.id)
    assert subset.is_complete
    assert subset.graph.node_count == 200
    assert not superset.get_detail_path(superset.runs[1]).exists()
    store.delete_study(subset.id)
    assert list_saved_files(data_directory) == []
    with pytest.raises(InputError):
        _ = subset.graph


def test_source_columns_and_group_factors_round_trip(store):
    nodes = build_small_tables()[0].assign(code="007", site=np.resize(["East", "West", None], 200))
    graph = read_graph(nodes, **SMALL_GRAPH_OPTIONS | {"group": ["region", "site"]})
    saved = store.open_study(store.add_graph(graph).id).graph
    assert saved.table.get_text("code").to_pylist() == ["007"] * 200
    assert [(factor.column, factor.names) for factor in saved.group_factors] == [
        ("region", ("North", "South")),
        ("site", ("East", "West")),
    ]
    np.testing.assert_equal(saved.group_factors[1].codes, np.resize([0, 1, -1], 200))


def test_extend_keeps_completed_and_waiting_runs_and_drops_cancelled_ones(store):
    study = store.add_graph(build_small_graph(), ReviewOptions(limit=0.9), "Q3")
    train_in_process(store.extend_study(study.id, SPEC))
    store.extend_study(study.id, StudySpec(methods=("gin",), seeds=1))
    store.update_record(study.id, stopped=True)
    store.extend_study(study.id, StudySpec(methods=("gcn",), seeds=1))
    changed = store.extend_study(study.id, StudySpec(methods=("dfgr",), seeds=1))
    assert [(listed.id, listed.name, listed.review.limit) for listed in store.list_studies()] == [
        (study.id, "Q3", 0.9)
    ]
    assert [run.method for run in changed.runs] == ["constant", "constant", "gcn", "dfgr"]
    assert [run.method for run in changed.list_unfinished_runs()] == ["gcn", "dfgr"]


def test_untrained_study_from_different_code_is_extended_in_place(store, monkeypatch):
    train_in_process(store.create_study(build_small_graph(), SPEC))
    untrained = store.add_graph(build_small_graph())
    monkeypatch.setattr(SOURCE_DIGEST, lambda: "0" * 16)
    extended = store.extend_study(untrained.id, SPEC)
    assert (extended.id, extended.summaries(), extended.graph.node_count) == (untrained.id, [], 200)


def test_replace_graph_keeps_one_copy_and_requires_no_runs(store, data_directory):
    graph = build_small_graph()
    study = store.add_graph(
        replace(graph, labels=np.full_like(graph.labels, -1)), ReviewOptions(limit=0.9), "Q3"
    )
    with pytest.raises(InputError, match="needs an outcome"):
        store.extend_study(study.id, SPEC)
    store.replace_graph(study.id, graph)
    assert len(list_saved_files(data_directory)) == 2
    trained = train_in_process(store.extend_study(study.id, SPEC))
    assert (trained.id, trained.name, trained.review.limit, trained.is_complete) == (
        study.id,
        "Q3",
        0.9,
        True,
    )
    with pytest.raises(InputError, match="Start a new study"):
        store.replace_graph(study.id, graph)


def test_update_review_changes_only_given_fields_of_one_study(store):
    first, second = store.add_graph(build_small_graph()), store.add_graph(build_small_graph())
    store.update_review(first.id, limit=0.9)
    assert store.update_review(first.id, measure="eo_gap").review == ReviewOptions(
        limit=0.9, measure="eo_gap"
    )
    assert store.open_study(second.id).review == ReviewOptions()


def test_different_name_creates_a_separate_study(store):
    store.create_study(build_small_graph(), SPEC, "Q3")
    store.create_study(build_small_graph(), SPEC, "Q4")
    assert {study.name for study in store.list_studies()} == {"Q3", "Q4"}


def test_damaged_graph_raises_until_the_study_is_recreated(store):
    study = train_in_process(store.create_study(build_small_graph(), SPEC))
    study.graph_path.write_bytes(study.graph_path.read_bytes()[:999])
    clear_row_caches()
    for operation in (
        store.make_resumable,
        lambda study: export_study(study, io.BytesIO(), include_rows=True),
    ):
        with pytest.raises(InputError, match="damaged"):
            operation(study)
    assert store.create_study(build_small_graph(), SPEC).id == study.id
    assert store.make_resumable(study).graph.node_count == 200


def test_damaged_run_becomes_unfinished(store):
    study = train_in_process(store.create_study(build_small_graph(), SPEC))
    study.get_detail_path(study.runs[1]).write_bytes(b"PK")
    assert store.make_resumable(study).list_unfinished_runs() == [study.runs[1]]


def test_read_only_directory_raises_input_error(store, monkeypatch):
    def raise_read_only(*_, **__):
        raise PermissionError(errno.EROFS, "Read-only file system")

    study = store.add_graph(build_small_graph())
    monkeypatch.setattr(Path, "unlink", raise_read_only)
    with pytest.raises(InputError, match="could not be deleted: Read-only"):
        store.delete_study(study.id)


def test_only_the_operator_token_resolves_to_the_operator(data_directory):
    assert get_operator_token() == get_operator_token()
    assert resolve_owner(get_operator_token()) == OPERATOR != resolve_owner("0" * 64)


def test_expiry_deletes_only_uploads_past_their_retention(store):
    expiring_store = replace(store, retention=timedelta(microseconds=1))
    store.create_study(build_small_graph(seed=1), SPEC, "made earlier")
    replace(store, retention=timedelta(hours=1)).create_study(build_small_graph(seed=2), SPEC, "not yet due")
    expiring_store.create_study(build_small_graph(built_in=True), SPEC, "example")
    upload = expiring_store.create_study(build_small_graph(), SPEC, "upload")
    service = StudyService()
    with service.pool:
        service.delete_expired_studies()
    assert {study.name for study in store.list_studies()} == {"made earlier", "not yet due", "example"}
    assert not upload.cache_directory.exists()


def test_damaged_record_or_summary_affects_no_other_study(store, data_directory):
    damaged, intact = (
        train_in_process(store.create_study(build_small_graph(seed=seed), SPEC)) for seed in (0, 1)
    )
    next(data_directory.glob(f"studies/*/{damaged.id}.json")).write_text("{")
    (intact.cache_directory / f"{intact.runs[0].key}.json").write_text("")
    assert [study.id for study in store.list_studies()] == [intact.id]
    assert intact.list_unfinished_runs() == [intact.runs[0]]
    with pytest.raises(InputError, match="damaged"):
        store.open_study(damaged.id)
    store.delete_study(damaged.id)
    assert not damaged.cache_directory.exists()


def test_untrainable_graph_saves_no_study(store):
    graph = build_small_graph()
    with pytest.raises(InputError, match="outcome"):
        store.create_study(replace(graph, labels=np.ones_like(graph.labels)), SPEC)
    with pytest.raises(InputError, match="no column"):
        store.create_study(replace(graph, features=graph.features[:, :0], feature_names=()), SPEC)
    assert store.list_studies() == []


def test_temporary_store_is_deleted_with_its_last_study():
    study = StudyStore.create_temporary().create_study(build_small_graph(), SPEC)
    directory = study.directory
    gc.collect()
    assert study.graph_path.exists()
    del study
    gc.collect()
    assert not directory.exists()

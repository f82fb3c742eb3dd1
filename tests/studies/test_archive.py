import io
import json
from dataclasses import replace
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest

from faircore import read_graph
from faircore.api.studies import export_study
from faircore.data.schema import DataWarning
from faircore.errors import InputError
from faircore.studies import archive
from faircore.studies.archive import import_study
from faircore.studies.redaction import redact_run_summary
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunSummary
from faircore.studies.spec import StudySpec
from faircore.studies.storage.serialization import pack_graph, unpack_graph
from faircore.studies.store import StudyStore
from helpers.audits import build_decision_table
from helpers.graphs import build_small_graph
from helpers.studies import create_trained_study

SPEC = StudySpec(methods="gcn,dfgr", seeds=1, missing=1)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    warning = DataWarning(code="repeated_ids", message="person-0007 appears twice.")
    return create_trained_study(
        tmp_path_factory.mktemp("original"), build_small_graph(built_in=True, warnings=[warning]), SPEC
    )


def export_to_buffer(study, include_rows=True):
    export_study(study, file := io.BytesIO(), include_rows=include_rows)
    return file


def read_entries(file):
    with ZipFile(file) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist()}


def write_entries(entries):
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as target:
        for name, entry in entries.items():
            target.writestr(name, entry)
    return file


def test_export_with_rows_round_trips(study, data_directory):
    imported = import_study(StudyStore(), export_to_buffer(study), "file")
    assert imported.summaries() == study.summaries()
    assert [summary.status for summary in imported.summaries()] == ["done", "skipped"]
    np.testing.assert_equal(imported.graph.ids, study.graph.ids)
    np.testing.assert_equal(imported.detail(imported.runs[0]).model, study.detail(study.runs[0]).model)


def add_decision_study(*groups):
    graph = read_graph(build_decision_table(*groups), group="group", drop="hired")
    return StudyStore().add_graph(graph, ReviewOptions(decision={"name": "hired"}, limit=0.9))


def test_decision_column_is_exported_as_rows_or_as_audit_text(data_directory):
    study = add_decision_study(("A", 30, 100), ("B", 60, 100))
    with_rows = import_study(StudyStore(), export_to_buffer(study), "file")
    assert with_rows.review == study.review
    assert with_rows.graph.table.get_text("hired") == study.graph.table.get_text("hired")
    exported_audit = import_study(
        StudyStore(), export_to_buffer(study, include_rows=False), "file"
    ).record.exported_audit
    assert [(row["Group"], row["People"], row["Selection rate"]) for row in exported_audit.groups] == [
        ("A", "100", "30.0%"),
        ("B", "100", "60.0%"),
    ]


def test_extending_an_imported_study_keeps_its_runs(study, data_directory):
    imported = import_study(StudyStore(), export_to_buffer(study), "file")
    extended = StudyStore().extend_study(imported.id, StudySpec(methods="gcn,constant", seeds=1, missing=1))
    assert (extended.id, [run.method for run in extended.list_unfinished_runs()]) == (
        imported.id,
        ["constant"],
    )


def test_redaction_pools_a_small_group_with_the_next_smallest():
    size_1, size_12, size_36 = [[0, 0], [0, 1], [0, 0]], [[3, 3], [3, 3], [0, 0]], [[9, 9], [9, 9], [0, 0]]
    empty, size_13 = [[0, 0]] * 3, [[3, 3], [3, 4], [0, 0]]
    run = RunSummary(
        spec=SPEC.build_base_run("gcn"),
        test={"accuracy": 0.5, "dp_gap": 0.5},
        validation={"dp_gap": 0.0},
        test_counts=[size_36, size_1, size_12, empty],
        test_tallies=[{"counts": [size_36, size_1, empty]}],
        validation_counts=[size_36, empty, size_12, empty],
    )
    redacted = redact_run_summary(run)
    assert redacted.test_counts == [size_36, empty, empty, size_13]
    assert redacted.test_tallies == []
    assert (redacted.test["accuracy"], redacted.test["dp_gap"]) == (0.5, None)
    assert (redacted.validation, redacted.validation_counts) == (run.validation, run.validation_counts)


def test_export_without_rows_holds_only_the_manifest(study, data_directory):
    file = export_to_buffer(study, include_rows=False)
    assert list(read_entries(file)) == ["study.json"]
    assert b"person-" not in read_entries(file)["study.json"]
    imported = import_study(StudyStore(), file, "file")
    assert imported.summaries() == study.summaries()
    with pytest.raises(InputError, match="without people's rows"):
        _ = imported.graph


def test_imported_runs_are_not_reused_by_other_studies(study, data_directory):
    imported = import_study(StudyStore(), export_to_buffer(study), "file")
    assert not imported.graph.metadata.built_in
    assert StudyStore().create_study(imported.graph, SPEC).summaries() == []
    assert StudyStore().create_study(study.graph, SPEC).summaries() == []


def test_names_in_an_archive_do_not_choose_paths(study, data_directory):
    entries = read_entries(export_to_buffer(study))
    manifest = json.loads(entries["study.json"])
    manifest["study"] |= {"shelf": "../../stray", "id": "../../stray", "owner": "stray"}
    import_study(
        StudyStore(), write_entries(entries | {"../stray": b"", "study.json": json.dumps(manifest)}), "file"
    )
    assert not list(data_directory.parent.rglob("stray*"))


def save_npz(save, **arrays):
    save(file := io.BytesIO(), **arrays)
    return file.getvalue()


def with_out_of_range_edge(entries):
    graph = unpack_graph(entries["graph.npz"])
    graph.edges[1, -1] = graph.node_count
    manifest = json.loads(entries["study.json"])
    manifest["study"]["fingerprint"] = graph.fingerprint
    return entries | {"graph.npz": pack_graph(graph), "study.json": json.dumps(manifest)}


def with_flipped_labels(entries):
    graph = unpack_graph(entries["graph.npz"])
    return entries | {"graph.npz": pack_graph(replace(graph, labels=1 - graph.labels))}


CORRUPTIONS = {
    "no manifest": lambda entries: {"graph.npz": entries["graph.npz"]},
    "truncated manifest": lambda entries: entries | {"study.json": entries["study.json"][:99]},
    "no counts": lambda entries: (
        entries | {"study.json": entries["study.json"].replace(b"test_counts", b"x")}
    ),
    "missing run": lambda entries: {name: entry for name, entry in entries.items() if "runs/" not in name},
    "pickle": lambda entries: entries | {"graph.npz": save_npz(np.savez, ids=np.array([{}], object))},
    "compressed arrays": lambda entries: (
        entries | {"graph.npz": save_npz(np.savez_compressed, ids=np.zeros(10**6))}
    ),
    "out-of-range edge": with_out_of_range_edge,
    "flipped labels": with_flipped_labels,
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_damaged_archive_is_rejected_and_leaves_no_files(study, data_directory, corruption):
    with pytest.raises(InputError, match="review is damaged"):
        import_study(
            StudyStore(),
            write_entries(CORRUPTIONS[corruption](read_entries(export_to_buffer(study)))),
            "review",
        )
    assert StudyStore().list_studies() == list(data_directory.glob("work/*")) == []


def test_truncated_or_corrupted_bytes_are_rejected(study, data_directory):
    valid = export_to_buffer(study).getvalue()
    for corrupted in (b"", b"id,age\n1,2\n", valid[:-500], valid[:3000] + bytes(50) + valid[3050:]):
        with pytest.raises(InputError, match="review is damaged"):
            import_study(StudyStore(), io.BytesIO(corrupted), "review")


def test_newer_format_is_rejected(data_directory):
    with pytest.raises(InputError, match=r"newer faircore \(format 4"):
        import_study(StudyStore(), write_entries({"study.json": '{"format": 4}'}), "review")


def test_upload_over_the_unpacked_limit_is_rejected(study, data_directory, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_UPLOAD_BYTES", 10_000)
    with pytest.raises(InputError, match="may unpack to"):
        import_study(StudyStore(), export_to_buffer(study), "review")


def test_redaction_omits_few_missing_groups_from_counts_and_metrics():
    size_1, size_36, empty = [[0, 0], [0, 1], [0, 0]], [[9, 9], [9, 9], [0, 0]], [[0, 0]] * 3
    run = RunSummary(
        spec=SPEC.build_base_run("gcn"),
        test={"accuracy": 37 / 73, "dp_gap": 0.0},
        test_counts=[size_36, size_36, size_1],
        validation_counts=[size_36, size_36, empty],
    )
    redacted = redact_run_summary(run)
    assert redacted.test_counts == [size_36, size_36, empty]
    assert (redacted.test["accuracy"], redacted.test["selection_rate"], redacted.test["dp_gap"]) == (
        0.5,
        0.5,
        0,
    )


@pytest.mark.parametrize(("blank_count", "is_exported"), [(1, False), (5, True)])
def test_redaction_drops_crossed_tables_that_differ_by_few_people(blank_count, is_exported):
    def build_table(names, sizes):
        return {"names": names, "counts": [[[0, 0], [0, 0], [size, 0]] for size in sizes]}

    tables = [
        build_table(["F × P", "M × P"], [20, 20, 10 + blank_count]),
        build_table(["F", "M"], [20 + blank_count, 30, 0]),
        build_table(["P"], [40, 10 + blank_count]),
    ]
    counts = tables[0]["counts"]
    run = RunSummary(
        spec=SPEC.build_base_run("gcn"),
        test_counts=counts,
        validation_counts=counts,
        validation_tallies=tables,
    )
    assert bool(redact_run_summary(run).validation_tallies) == is_exported

import shutil
import sys
from pathlib import Path

import pytest

from faircore import load_dataset
from faircore.studies.execute import execute_run
from faircore.studies.provenance import PACKAGE_DIRECTORY, SOURCE_PATTERNS, compute_source_digest
from faircore.studies.run import RunSpec
from faircore.studies.spec import StudySpec
from faircore.studies.store import StudyStore
from helpers.graphs import build_small_graph

MODULE = '''"""Fit a model."""
from faircore.stats.first import solve

CARD = MethodCard(name="gcn", title="GCN", idea="Averages neighbours.", strength=Knob("Weight of it", 0.5))


def fit(x, notes):
    """Fit."""
    if x.size < 5:  # Too small.
        raise CannotRun("Too few rows.")
    notes.append("Some rows were skipped.")
    x = x.filter(regex=r"^group \\d")
    return solve(einsum("nk, kd -> nd", x, x), method="Powell", key=f"fold{x.size}")
'''


def hash_module(directory, source):
    (directory / "methods").mkdir(exist_ok=True)
    (directory / "methods" / "example.py").write_text(source)
    return compute_source_digest.__wrapped__(directory)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Fit a model.", "Train an estimator.\n\nIt takes two paragraphs."),
        ('    """Fit."""\n', ""),
        ("# Too small.", "# Below the minimum."),
        ('"Too few rows."', 'f"{x.size} rows, " + "\\n".join(notes)'),
        ('"Some rows were skipped."', 'f"{len(notes):,} rows "\n        "were left out."'),
        ('title="GCN"', 'title="Plain GCN", added="Nothing."'),
        ("Averages neighbours.", "Convolution"),
        ("Weight of it", "Weight"),
        ("(x, notes):", "(\n    x,\n    notes,\n):"),
    ],
)
def test_digest_ignores_prose_and_formatting(tmp_path, old, new):
    assert old in MODULE
    assert hash_module(tmp_path, MODULE.replace(old, new)) == hash_module(tmp_path, MODULE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("< 5", "< 6"),
        ("< 5", "<= 5"),
        ("0.5", "0.25"),
        ('name="gcn"', 'name="gin"'),
        ("stats.first", "stats.second"),
        ("CannotRun", "ValueError"),
        ("-> nd", "-> dn"),
        ("^group", "^class"),
        ("Powell", "Newton"),
        ("fold{x.size}", "fold{x.ndim}"),
        ("    notes.append", "        notes.append"),
    ],
)
def test_digest_changes_with_code(tmp_path, old, new):
    assert hash_module(tmp_path, MODULE.replace(old, new)) != hash_module(tmp_path, MODULE)


@pytest.mark.parametrize(
    ("module", "old", "new", "is_resumable"),
    [
        ("studies/evaluation.py", "computed identically", "computed alike", True),
        ("methods/registry.py", 'title="DFGR"', 'title="The DFGR framework"', True),
        ("studies/evaluation.py", "labels != UNKNOWN", "labels == 1", False),
        ("studies/execute.py", "MAX_ACTIVATION_ROWS = ", "MAX_ACTIVATION_ROWS = 1 + ", False),
    ],
)
def test_study_resumes_after_rewording_but_not_after_a_code_change(
    tmp_path, monkeypatch, module, old, new, is_resumable
):
    study = StudyStore(tmp_path / "home").create_study(build_small_graph(), StudySpec(methods="constant"))
    package = shutil.copytree(
        PACKAGE_DIRECTORY, tmp_path / "faircore", ignore=shutil.ignore_patterns("*.pyc")
    )
    source = (package / module).read_text()
    assert old in source
    (package / module).write_text(source.replace(old, new))
    monkeypatch.setattr(
        "faircore.studies.storage.records.compute_source_digest", lambda: compute_source_digest(package)
    )
    assert study.is_resumable == is_resumable


def test_digest_covers_every_module_that_a_run_calls():
    graph = load_dataset("lending-clues", dials={"size": 400})
    spec = RunSpec(method="gapcap", reason="neighbourhood")
    execute_run(graph, spec)  # Resolves the lazy imports, whose module bodies would count as calls.
    called_files = set()
    sys.setprofile(lambda frame, *_: called_files.add(frame.f_code.co_filename))
    try:
        execute_run(graph, spec)
    finally:
        sys.setprofile(None)
    called_modules = {path for path in map(Path, called_files) if path.is_relative_to(PACKAGE_DIRECTORY)}
    hashed_modules = {*PACKAGE_DIRECTORY.glob(pattern) for pattern in SOURCE_PATTERNS}
    assert PACKAGE_DIRECTORY / "studies" / "evaluation.py" in called_modules
    assert called_modules - hashed_modules <= {PACKAGE_DIRECTORY / "formatting.py"}


def test_every_source_pattern_matches_a_module():
    assert all(any(PACKAGE_DIRECTORY.glob(pattern)) for pattern in SOURCE_PATTERNS)

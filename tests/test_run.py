"""The install script, with pip and other platforms mocked."""

import ast
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import run


@pytest.fixture
def steps(tmp_path, monkeypatch):
    """A clone whose install steps are appended to `called` and not run. Those in `failing` fail."""
    for name in ("pyproject.toml", "constraints.txt", "run.py", ".python-version"):
        (tmp_path / name).write_bytes((run.ROOT / name).read_bytes())
    steps = SimpleNamespace(called=[], failing=[])

    def record_command(*command, error):
        steps.called.append(command[2] if command[1] == "-m" else "compile")
        run.get_environment_directory().mkdir(exist_ok=True)
        if steps.called[-1] in steps.failing:
            sys.exit(error)

    monkeypatch.setattr(run, "ROOT", tmp_path)
    monkeypatch.setattr(run, "get_environment_directory", lambda: tmp_path / ".venv")
    monkeypatch.setattr(run, "run_command", record_command)
    return steps


def test_script_parses_with_python_3_6_grammar():
    assert ast.parse(Path(run.__file__).read_text(), feature_version=(3, 6)).body


@pytest.mark.parametrize(
    ("version", "macos", "message"),
    [
        ((3, 9, 6), ("15.1", "arm64"), "needs Python 3.15, not 3.9"),
        ((3, 14, 2), ("", ""), "needs Python 3.15, not 3.14"),
        ((3, 16, 0), ("", ""), "needs Python 3.15, not 3.16"),
        ((3, 15, 1), ("13.6", "arm64"), "needs macOS 14 or later"),
        ((3, 15, 1), ("15.1", "x86_64"), "on Apple silicon"),
    ],
)
def test_unsupported_platform_exits_before_creating_environment(steps, monkeypatch, version, macos, message):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=message):
        patch.setattr(sys, "version_info", version)
        patch.setattr("platform.mac_ver", lambda: (macos[0], (), macos[1]))
        run.install_package(with_dev_tools=False)
    assert not run.get_environment_directory().exists()


def test_environment_without_pip_is_recreated(steps):
    assert run.is_usable(sys.executable)
    directory = run.get_environment_directory()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    run.install_package(with_dev_tools=False)
    assert steps.called == ["venv", "pip", "compile"]
    assert not Path(run.get_executable("python")).exists()


def test_install_reruns_only_after_failure_or_changed_pins(steps, monkeypatch):
    monkeypatch.setattr(run, "is_usable", lambda python: True)
    steps.failing.append("pip")
    with pytest.raises(SystemExit, match="try again"):
        run.install_package(with_dev_tools=False)
    steps.failing.clear()
    for with_dev_tools, expected_count in [(False, 2), (False, 2), (True, 3), (False, 3), (True, 3)]:
        run.install_package(with_dev_tools)
        assert steps.called.count("pip") == expected_count
    (run.ROOT / "constraints.txt").write_text("newer")
    run.install_package(with_dev_tools=False)
    assert steps.called.count("pip") == 4


def test_long_windows_path_moves_environment_to_home(monkeypatch):
    monkeypatch.setattr(run, "IS_WINDOWS", True)
    monkeypatch.setattr(run, "ROOT", Path("/Users/ana/faircore"))
    assert run.get_environment_directory() == run.ROOT / ".venv"
    monkeypatch.setattr(
        run, "ROOT", Path("/Users/ana/OneDrive - Fair Lending Office/Documents/Audits/2026/faircore")
    )
    assert run.get_environment_directory().parent == Path.home() / ".faircore"

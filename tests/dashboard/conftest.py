"""Fixtures for running pages in process, and for sharing the trained example."""

import os
import shutil

import pytest
import streamlit as st
from filelock import FileLock
from streamlit.runtime.scriptrunner.script_cache import ScriptCache

from faircore import load_dataset
from faircore.server import service
from faircore.studies.workers.pool import WorkerPool
from helpers.app import DASHBOARD_DIRECTORY
from helpers.studies import ThreadWorker, create_trained_study


@pytest.fixture(scope="session")
def _cache_app_test_setup():
    """Compile each page once, as a server does, and skip each `AppTest`'s scan of the installed packages."""
    script_cache = ScriptCache()
    with pytest.MonkeyPatch.context() as patch:
        for module in ("app_test", "local_script_runner"):
            patch.setattr(f"streamlit.testing.v1.{module}.ScriptCache", lambda: script_cache)
        patch.setattr("streamlit.components.v2.manifest_scanner.scan_component_manifests", list)
        yield


@pytest.fixture
def downloads(data_directory, monkeypatch, _cache_app_test_setup):
    """The contents passed to `st.download_button`, with a service that trains in this process."""
    contents = []
    monkeypatch.syspath_prepend(DASHBOARD_DIRECTORY)
    monkeypatch.setattr(st, "download_button", lambda label, content, *_, **__: contents.append(content))
    monkeypatch.setattr("widgets.background.start_worker", lambda: None)
    with WorkerPool([ThreadWorker()]) as pool:
        monkeypatch.setattr(service, "create_local_pool", lambda **_: pool)
        monkeypatch.setattr(service, "_services", [service.StudyService()])
        yield contents


@pytest.fixture
def cached_example(dashboard_server, tmp_path_factory, monkeypatch):
    """The lending example's runs in the server's cache. They are trained once for all xdist workers."""
    monkeypatch.syspath_prepend(DASHBOARD_DIRECTORY)
    from widgets.current_study import LENDING_EXAMPLE_SIZE, LENDING_EXAMPLE_SPEC

    base_directory = tmp_path_factory.getbasetemp()
    session_directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    graph = load_dataset("lending", dials={"size": LENDING_EXAMPLE_SIZE})
    with FileLock(session_directory / "example.lock"):
        study = create_trained_study(session_directory / "example", graph, LENDING_EXAMPLE_SPEC)
        server_cache = dashboard_server.data_directory / "work" / study.cache_directory.name
        if not server_cache.exists():
            shutil.copytree(study.cache_directory, server_cache)

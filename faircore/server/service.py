"""The state that a server's sessions share: browser tokens, the worker pool and the expiry of studies."""

import logging
import os
import secrets
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from faircore.data.graph import Graph
from faircore.errors import InputError
from faircore.methods.registry import METHODS
from faircore.studies.run import RunSpec
from faircore.studies.spec import StudySpec
from faircore.studies.storage.artifact_cache import hash_values
from faircore.studies.storage.files import write_atomically
from faircore.studies.store import OPERATOR, StudyStore, get_data_directory
from faircore.studies.study import Study
from faircore.studies.workers.pool import create_local_pool

EXPIRY_CHECK_SECONDS = 60
OPERATOR_TOKEN_FILE = "key"


def get_operator_token() -> str:
    """Return the token that identifies a browser as `OPERATOR`, creating its owner-only file if needed."""
    store = StudyStore()
    path = store.directory / OPERATOR_TOKEN_FILE
    with store.open_transaction():
        if not path.exists():
            write_atomically(path, secrets.token_hex(32).encode())
    return path.read_text("ascii")


def resolve_owner(token: str) -> str:
    """Return `OPERATOR` for the operator token, or else a hash, so that a visitor's token is never saved."""
    with suppress(FileNotFoundError):
        if secrets.compare_digest(token.encode(), (get_data_directory() / OPERATOR_TOKEN_FILE).read_bytes()):
            return OPERATOR
    return hash_values(token)


class StudyService:
    """Starts, stops and deletes visitors' studies. It reads FAIRCORE_EXPIRE_HOURS and FAIRCORE_DEVICE."""

    def __init__(self) -> None:
        hours = os.environ.get("FAIRCORE_EXPIRE_HOURS")
        self.retention = timedelta(hours=float(hours)) if hours else None
        self.device = StudySpec(device=os.environ.get("FAIRCORE_DEVICE") or "cpu").device
        self.shared_store = StudyStore()
        self.pool = create_local_pool(low_priority=True)

    def get_store(self, token: str) -> StudyStore:
        """Return the store as the browser with `token` may access it."""
        return StudyStore(self.shared_store.directory, resolve_owner(token), self.retention)

    def start_study(
        self, store: StudyStore, graph: Graph, spec: StudySpec, *, is_lesson: bool = False
    ) -> Study:
        """Save a study, or find the owner's identical one, and queue its remaining runs."""
        return self.resume_study(
            store, store.create_study(graph, self._with_device(spec), is_lesson=is_lesson)
        )

    def extend_study(
        self, store: StudyStore, study: Study, spec: StudySpec, extra_runs: Sequence[RunSpec] = ()
    ) -> Study:
        """Add the runs of `spec`, and `extra_runs`, to `study` and queue them."""
        study = store.extend_study(study.id, self._with_device(spec), extra_runs)
        self.pool.submit(study)
        return study

    def resume_study(self, store: StudyStore, study: Study) -> Study:
        """Queue the remaining runs of `study`."""
        study = store.make_resumable(study)
        self.pool.submit(study)
        return study

    def stop_study(self, store: StudyStore, study: Study) -> Study:
        """Cancel `study`, and mark it so that it does not resume automatically."""
        self.pool.cancel_study(store.open_study(study.id))
        return store.update_record(study.id, stopped=True)

    def delete_study(self, store: StudyStore, study: Study) -> None:
        """Cancel `study` and delete it."""
        self.pool.cancel_study(store.open_study(study.id))
        store.delete_study(study.id)

    def delete_expired_studies(self) -> None:
        """Delete every owner's expired studies."""
        for study in self.shared_store.list_studies():
            if study.record.expires and study.record.expires <= datetime.now(UTC):
                self.delete_study(self.shared_store, study)

    def _with_device(self, spec: StudySpec) -> StudySpec:
        return spec.model_copy(update={"device": self.device})

    def _run_expiry_loop(self) -> None:
        while True:
            try:
                self.delete_expired_studies()
            except (InputError, OSError) as error:
                logging.getLogger(__name__).warning("An expired study was not deleted: %s", error)
            time.sleep(EXPIRY_CHECK_SECONDS)


_lock = threading.Lock()
_services: list[StudyService] = []


def get_service() -> StudyService:
    """Return this process's service. The first call starts the workers' warm-up and the expiry thread."""
    with _lock:
        if not _services:
            _services.append(service := StudyService())
            service.pool.warm_up(tuple(METHODS))
            threading.Thread(target=service._run_expiry_loop, daemon=True).start()
        return _services[0]

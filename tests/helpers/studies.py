"""Training in the test's own process, which avoids starting a worker process."""

from faircore.studies.store import StudyStore
from faircore.studies.study import load_graph
from faircore.studies.workers.executor import RunExecutor
from faircore.studies.workers.pool import WorkerPool
from faircore.studies.workers.process import CallCancelledError


class ThreadWorker:
    """A pool worker that trains in the calling thread and records its runs."""

    def __init__(self):
        self.executor = RunExecutor()
        self.executed_runs = []

    def warm_up(self, methods):
        pass

    def run(self, assignment):
        def check_cancelled(stage, fraction):
            if assignment.cancelled.is_set():
                raise CallCancelledError

        self.executed_runs.append(assignment.run)
        study = assignment.study
        return self.executor.run(
            study.record.cache_key,
            load_graph(*study.training_paths),
            assignment.run,
            study.spec.device,
            check_cancelled,
        )

    def close(self):
        pass


def train_in_process(study):
    with WorkerPool([ThreadWorker()]) as pool:
        return pool.train_study(study)


def create_trained_study(directory, graph, spec, name=""):
    return train_in_process(StudyStore(directory).create_study(graph, spec, name))


def dump_summaries(study):
    """Return the deterministic fields of the summaries of `study`."""
    return [summary.model_dump(exclude={"seconds"}) for summary in study.summaries()]

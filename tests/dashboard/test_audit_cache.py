"""The cache of audits that the Start, Audit, Network and Report pages share."""

import gc
import weakref
from types import SimpleNamespace

from faircore.audit.inputs import build_column_input
from faircore.audit.statistics import compute_statistics
from faircore.data.datasets import load_dataset
from faircore.lessons.examples import EXAMPLE_DATASET, EXAMPLE_OPTIONS
from faircore.studies.review import ReviewOptions
from helpers.app import DASHBOARD_DIRECTORY


def test_audit_is_cached_by_its_options_while_its_statistics_exist(monkeypatch):
    monkeypatch.syspath_prepend(DASHBOARD_DIRECTORY)
    from widgets.audit import get_audit

    graph = load_dataset(EXAMPLE_DATASET)
    review = ReviewOptions(**dict(EXAMPLE_OPTIONS))
    statistics = compute_statistics(build_column_input(graph, review), review)
    audit, renamed_audit, strict_audit = (
        get_audit(SimpleNamespace(review=review.replace(**changes)), statistics)
        for changes in ({}, {"prepared_by": "Ann"}, {"limit": 0.95})
    )
    assert renamed_audit is audit
    assert (audit.limit, strict_audit.limit) == (0.8, 0.95)
    statistics_reference = weakref.ref(statistics)
    statistics = None
    gc.collect()
    assert statistics_reference() is None

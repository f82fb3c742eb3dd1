"""Memoization of slow results, for as long as the object that they describe is in memory."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any

MAX_ENTRIES_PER_OWNER = 256

_entries_by_owner_id: dict[int, dict[Hashable, Any]] = {}


def get_or_compute[T](owner: object, key: Hashable, compute: Callable[[], T]) -> T:
    """Return the cached result for `owner`, a graph or a run summary, and `key`. A miss calls `compute`.

    The result must not refer to `owner`, or it would never be garbage-collected.
    """
    if id(owner) not in _entries_by_owner_id:
        weakref.finalize(owner, _entries_by_owner_id.pop, id(owner), None)
    entries = _entries_by_owner_id.setdefault(id(owner), {})
    if (result := entries.get(key)) is None:
        if len(entries) >= MAX_ENTRIES_PER_OWNER:
            entries.clear()
        result = entries[key] = compute()
    return result

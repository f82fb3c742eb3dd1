"""Layout rules that `lint-imports` cannot check, because the dashboard is not an installed package."""

from collections import Counter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
MAX_MODULE_COUNT = 20


def test_no_directory_exceeds_max_module_count():
    roots = ("faircore", "dashboard", "benchmarks")
    modules = Counter(path.parent for root in roots for path in (ROOT / root).rglob("*.py"))
    assert {directory: count for directory, count in modules.items() if count > MAX_MODULE_COUNT} == {}


def test_dashboard_has_no_import_cycle(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "dashboard")
    imports = grimp.build_graph("views", "widgets", cache_dir=None)
    assert not imports.direct_import_exists(importer="widgets", imported="views", as_packages=True)
    assert {
        edge for directory in imports.modules for edge in imports.nominate_cycle_breakers(directory)
    } == set()

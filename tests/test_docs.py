import re
from pathlib import Path

import pytest

from faircore.methods.registry import METHODS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("card", METHODS.values(), ids=METHODS)
def test_manual_lists_method_with_default_strength(card):
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("methods.md", "baselines.md"))
    row = re.search(rf"^\|[^|]*`{card.name}`.*", manual, re.MULTILINE)
    assert row
    if card.strength and card.kind != "ablation":
        assert f"({card.strength.default:g})" in row[0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]

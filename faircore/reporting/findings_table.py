"""The findings table as self-contained HTML, shared by the dashboard and the report."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from faircore.audit.results import Audit, Finding
from faircore.reporting.charts.theme import get_group_style
from faircore.reporting.text.audit import terms
from faircore.reporting.text.audit.headline import list_table_notes
from faircore.reporting.text.glossary import GLOSSARY

TEMPLATES = Environment(
    loader=PackageLoader("faircore.reporting"), autoescape=True, undefined=StrictUndefined
)
TEMPLATES.globals |= {"terms": terms, "GLOSSARY": GLOSSARY}


def render_findings_table(
    audit: Audit,
    rows: Sequence[Finding] | None = None,
    *,
    is_detail: bool = False,
    has_error_ratios: bool = True,
) -> Markup:
    """Render `rows`, which default to `audit.rows` or, with `is_detail`, to `audit.detail_rows`.

    A detail table is drawn small, without the reference's row or the notes. The HTML has no script or SVG,
    escapes the user's text, and follows the page's `color-scheme`.
    """
    rows = (audit.detail_rows if is_detail else audit.rows) if rows is None else rows
    axes = [_build_axis(rows, "impact_ratio", audit.limit)]
    if any(row.measure == "refusal_gap" for row in rows):
        axes.append(_build_axis(rows, "refusal_ratio", audit.refusal_limit))
    references = {
        (row.by, row.reference): row
        # The last row of each key is kept, and must have the rate of the reference.
        for row in sorted(rows, key=lambda row: row.rates[1] is not None)
        if row.scope == "overall" and not is_detail
    }
    # Colours are assigned per group column, so they would repeat in a table that has several.
    groups = [] if audit.by_column else audit.groups
    html = TEMPLATES.get_template("findings.html").render(
        rows=rows,
        is_detail=is_detail,
        is_estimated=audit.is_surveyed,
        axes=axes,
        reference=next(iter(references.values())) if len(references) == 1 else None,
        error_names=list(dict.fromkeys([*row.error_ratios for row in rows if has_error_ratios])),
        colours={group.name: get_group_style(index).colour for index, group in enumerate(groups)},
        notes=[] if is_detail else list_table_notes(audit),
    )
    return Markup(html if rows else "")


def _build_axis(rows: Sequence[Finding], field: str, limit: float) -> dict[str, object]:
    """Return an axis that covers both limits and every ratio in `field`. Upper bounds may be clipped."""
    ratios = [getattr(row, field) for row in rows]
    values = [limit, 1 / limit, *(ratio.value for ratio in ratios if ratio.value is not None)]
    start = min(values + [ratio.low for ratio in ratios if ratio.low is not None])
    end = max(values + [min(ratio.high, 1.5 * max(values)) for ratio in ratios if ratio.high is not None])
    margin = 0.1 * (end - start) + 0.02
    return {"field": field, "limit": limit, "start": start - margin, "span": end - start + 2 * margin}

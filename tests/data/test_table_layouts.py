"""Any combination of layout features gives the same counts, or an error that names an option."""

import csv
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import event, given, seed, settings
from hypothesis import strategies as st

from faircore.audit import audit
from faircore.errors import InputError
from helpers.tables import EXPECTED_SELECTIONS, HIRING_TABLE, count_selections, make_upload

SEED = 0x12DA6DE756D0CCBBC19C4E2D7212CACB13F3B02D09D0278E7FEA9C6A7DE8AF8494A9AAF298E41E775A5C6AE0E0B89549
"""A fixed sample of layouts."""
DECISION_SPELLINGS = [
    ("yes", "no"),
    ("Y", "N"),
    (1, 0),
    ("TRUE", "FALSE"),
    ("Hired", "Rejected"),
    (" Yes ", "NO"),
]
LAYOUTS = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 99),
        "spellings": st.sampled_from(DECISION_SPELLINGS),
        "columns": st.permutations(["id", "sex", "hired", "years"]),
        "header": st.sampled_from(["plain", "plain", "capitals", "survey", "repeated", "short", "none"]),
        "title": st.sampled_from([[], [["Hiring report"], []], [["Exported by:", "Ann"], ["Q1, draft"]]]),
        "is_aggregated": st.sampled_from([False, False, True]),
        "totals": st.sampled_from([None, "Subtotal", "Leeds Total"]),
        "nonresponse": st.sampled_from([None, "", "Opt out", "N/A", "Prefer not to say", "-99"]),
        "empty_rows": st.booleans(),
        "note": st.booleans(),
        "separator": st.sampled_from([",", ";", "\t", "|", "workbook"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "line_end": st.sampled_from(["\n", "\r\n"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    }
)


def build_data_rows(layout):
    """Return the header and the shuffled rows, with the column order and spellings of `layout`."""
    table = HIRING_TABLE.assign(
        hired=HIRING_TABLE.hired.map(dict(zip(("yes", "no"), layout["spellings"], strict=True)))
    )
    if layout["nonresponse"] is not None:
        table = table.reindex(range(220), method="ffill").assign(id=range(1, 221))
        table.loc[200:, "sex"] = layout["nonresponse"]
    table = table[layout["columns"]]
    if layout["is_aggregated"]:
        table = table.assign(site=np.arange(len(table)) % 5).groupby(["site", "sex", "hired"]).size()
        table = table.reset_index(name="applicants")
    return list(table), table.sample(frac=1, random_state=layout["seed"]).to_numpy().tolist()


def apply_layout(layout):
    header, rows = build_data_rows(layout)
    header_rows = {
        "capitals": [[name.upper() for name in header]],
        "survey": [header, [f"Your {name}?" for name in header], [f"{{{name}}}" for name in header]],
        "none": [],
    }.get(layout["header"], [header])
    if layout["header"] == "short":
        rows = [[number, *row] for number, row in enumerate(rows, 1)]
    width = len(rows[0])
    if layout["totals"]:
        rows.insert(len(rows) // 2, [layout["totals"], *[""] * (width - 2), 1427])
        rows.append(["Grand total", *[""] * (width - 2), 2934])
    if layout["header"] == "repeated":
        rows.insert(9, header)
    if layout["empty_rows"]:
        rows[5:5] = [[], [""] * width]
    return [
        *layout["title"],
        *header_rows,
        *rows,
        *([[], ["Source: Zoë's office"]] if layout["note"] else []),
    ]


def make_layout_upload(rows, layout):
    if layout["separator"] == "workbook":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(content := io.BytesIO())
        return make_upload(content.getvalue(), "people.xlsx")
    text = io.StringIO()
    options = {"delimiter": layout["separator"], "quoting": layout["quoting"]}
    csv.writer(text, lineterminator=layout["line_end"], **options).writerows(rows)
    return make_upload(text.getvalue().encode(layout["encoding"]))


@seed(SEED)
@settings(max_examples=200, deadline=None, database=None)
@given(LAYOUTS)
def test_any_layout_gives_the_expected_counts_or_an_error_naming_the_option(layout):
    file = make_layout_upload(apply_layout(layout), layout)
    options = {} if layout["encoding"].startswith("utf-8") else {"encoding": layout["encoding"]}
    if layout["header"] == "none":
        event("asks for the header")
        with pytest.raises(InputError, match="--header-row"):
            count_selections(file, **options)
    elif layout["is_aggregated"]:
        event("asks about counts")
        with pytest.raises(InputError, match=r"(?i)--count applicants"):
            audit(file, decision="hired", group="sex", **options)
        assert count_selections(file, count="applicants", **options) == EXPECTED_SELECTIONS
    else:
        assert count_selections(file, **options) == EXPECTED_SELECTIONS


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param(
            {"separator": "workbook", "header": "short", "totals": "Subtotal"},
            id="short header with a subtotal",
        ),
        pytest.param(
            {"separator": "\t", "title": [["Hiring report"], []], "note": True},
            id="tabs with a title and a footnote",
        ),
    ],
)
def test_rare_layout_combinations(overrides):
    layout = {
        "seed": 0,
        "spellings": ("yes", "no"),
        "columns": ["id", "sex", "years", "hired"],
        "header": "plain",
        "title": [],
        "is_aggregated": False,
        "totals": None,
        "nonresponse": None,
        "empty_rows": False,
        "note": False,
        "quoting": csv.QUOTE_MINIMAL,
        "line_end": "\n",
        "encoding": "utf-8",
    } | overrides
    assert count_selections(make_layout_upload(apply_layout(layout), layout)) == EXPECTED_SELECTIONS

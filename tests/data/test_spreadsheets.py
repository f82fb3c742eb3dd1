"""Cell formats, hidden rows, rows of units and very long ids."""

import io

import numpy as np
import openpyxl
import pytest

from faircore import read_graph
from faircore.studies.storage.serialization import pack_graph, unpack_graph
from helpers.tables import (
    EXPECTED_SELECTIONS,
    HIRING_TABLE,
    count_selections,
    get_warnings,
    make_upload,
    to_csv_text,
)


def build_workbook(table):
    """Return a workbook with `table` on its second sheet, which is the active one."""
    workbook = openpyxl.Workbook()
    workbook.active.title = "Notes"
    workbook.active = sheet = workbook.create_sheet("R&D")
    for row in [list(table), *table.to_numpy().tolist()]:
        sheet.append(row)
    return workbook


def save_upload(workbook):
    workbook.save(content := io.BytesIO())
    return make_upload(content.getvalue(), "people.xlsx")


@pytest.mark.parametrize(
    ("number_format", "scale", "threshold"),
    [("0%", 1, 70), ("0%", 1, 0.7), ("0.0%;[Red]-0.0%", 2, 140), ('0"%"', 100, 70)],
)
def test_score_formatted_as_a_percentage(number_format, scale, threshold):
    workbook = build_workbook(
        HIRING_TABLE.assign(hired=scale * np.where(HIRING_TABLE.hired == "yes", 0.7, 0.69))
    )
    for row_number in range(1, 210):
        workbook.active.cell(row_number, 3).number_format = number_format
    assert count_selections(save_upload(workbook), threshold=threshold) == EXPECTED_SELECTIONS


def test_hidden_rows_are_read_and_counted_in_a_warning():
    workbook = build_workbook(HIRING_TABLE)
    assert not get_warnings(read_graph(save_upload(workbook)), "hidden_rows")
    for row_number in (*range(5, 45), 500):
        workbook.active.row_dimensions[row_number].hidden = True
    graph = read_graph(save_upload(workbook))
    assert graph.node_count == len(HIRING_TABLE)
    assert "40 hidden rows" in get_warnings(graph, "hidden_rows")[0].message


@pytest.mark.parametrize(
    "units",
    [
        ",,,years",
        "-,-,-,yrs",
        ",,,%",
        ",F/M,yes/no,years",
        "#,text,text,0-30",
        ",,,(0-30)",
        ",,,years (0-30)",
    ],
)
def test_row_of_units_is_not_a_person(units):
    header, body = to_csv_text(HIRING_TABLE).split("\n", 1)
    graph = read_graph(make_upload(f"{header}\n{units}\n{body}"), group="sex")
    assert graph.node_count == len(HIRING_TABLE)
    assert get_warnings(graph, "other_rows")


def test_one_long_id_does_not_widen_the_others():
    ids = ["x" * 30_000, *map(str, range(1, len(HIRING_TABLE)))]
    graph = read_graph(HIRING_TABLE.assign(id=ids), id="id")
    content = pack_graph(graph)
    assert max(graph.ids.nbytes, len(content)) < 100_000
    assert graph.ids.tolist() == unpack_graph(content).ids.tolist() == ids


def test_serial_numbers_in_a_date_column_are_dates():
    serials = 45292 + np.arange(len(HIRING_TABLE))
    dates = np.datetime_as_string(np.datetime64("2024-01-01") + np.arange(len(HIRING_TABLE)))
    graph = read_graph(HIRING_TABLE.assign(applied=serials, salary=serials))
    expected = read_graph(HIRING_TABLE.assign(applied=dates, salary=serials))
    assert graph.encoding.encoders == expected.encoding.encoders
    assert [encoder.kind for encoder in graph.encoding.encoders[-2:]] == ["date", "number"]


def test_threshold_above_1_for_fractions_is_a_percentage():
    table = HIRING_TABLE.assign(hired=np.where(HIRING_TABLE.hired == "yes", 1, 0.69))
    assert (
        count_selections(table, threshold=70) == count_selections(table, threshold=1) == EXPECTED_SELECTIONS
    )

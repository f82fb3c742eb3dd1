"""Variants of a text file or workbook give the same graph, or an error that names the cause."""

import csv
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faircore.data.options import ReadOptions
from faircore.data.reading import read_graph
from faircore.data.reading.files import read_tables
from faircore.data.reading.parsing.dates import parse_dates
from faircore.data.reading.parsing.numbers import parse_numbers_strictly
from faircore.errors import InputError
from helpers.tables import (
    ROLE_OPTIONS,
    assert_same_graph,
    build_clean_graph,
    build_edge_table,
    build_node_table,
    get_warnings,
    make_upload,
    make_workbook_upload,
    to_csv_text,
)

NODES, EDGES = build_node_table(), build_edge_table()
NODE_CSV, EDGE_CSV = to_csv_text(NODES), to_csv_text(EDGES)
HEADER, BODY = NODE_CSV.split("\n", 1)
EXPECTED_GRAPH = build_clean_graph()


def format_column(column, formatter, **options):
    return to_csv_text(NODES.assign(**{column: NODES[column].map(formatter, na_action="ignore")}), **options)


def format_dates(date_format):
    return format_column("joined", lambda day: pd.Timestamp(day).strftime(date_format))


NODE_FILES = {
    "byte-order mark": NODE_CSV.encode("utf-8-sig"),
    "accents as a Mac may write them": unicodedata.normalize("NFD", NODE_CSV),
    "Windows line ends": NODE_CSV.replace("\n", "\r\n"),
    "old Mac line ends": NODE_CSV.replace("\n", "\r"),
    "semicolons and decimal commas": to_csv_text(NODES, sep=";", decimal=","),
    "quoted decimal commas": to_csv_text(NODES, decimal=","),
    "bars": to_csv_text(NODES, sep="|"),
    "Excel's separator line": "sep=;\n" + to_csv_text(NODES, sep=";"),
    "title": "Hiring, first quarter\n\n" + NODE_CSV,
    "padded title": "Hiring report,,,,,,,,,\nExported:,2024-05-01,,,,,,,,\n,,,,,,,,,\n" + NODE_CSV,
    "headings above the header": "Who,Who,Who,Who,Money,Money,Money,Other,Other,Result\n" + NODE_CSV,
    "comments": "# exported today\n# by the personnel office\n" + NODE_CSV,
    "units": f"{HEADER}\n,,,,EUR,points,ratio,,,\n{BODY}",
    "empty rows": NODE_CSV.replace("\n", "\n\n,,,,,,,,,\n  \n", 20),
    "repeated header": NODE_CSV.replace("\n1031,", f"\n{HEADER}\n1031,"),
    "total and note": NODE_CSV + "Total,,,,4100200,12.5,,,,\n\nSource: personnel office\n",
    "trailing separator": NODE_CSV.replace("\n", ",\n"),
    "trailing separator below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "padded cells": NODE_CSV.replace(",", " , "),
    "padded quotes": to_csv_text(NODES, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "line break in a cell": format_column("name", lambda name: name.replace(" ", ",\n")),
    "row numbers from pandas": NODES.to_csv(),
    "thousands": format_column("income", "{:,}".format),
    "dollars": format_column("income", "${:,.2f}".format),
    "euros": format_column("income", lambda value: f"{value:,} €".replace(",", "."), sep=";", decimal=","),
    "spaced thousands": format_column("income", lambda value: f"{value:,}".replace(",", "\u202f")),
    "per cent": format_column("share", "{:.0%}".format),
    "bracketed negatives": format_column("score", lambda value: f"({-value})" if value < 0 else value),
    "n/a": to_csv_text(NODES, na_rep="N/A"),
    "true and false": format_column("member", {"yes": "TRUE", "no": "False"}.get),
    "ones and zeros": format_column("member", {"yes": 1, "no": 0}.get),
    "outcome in capitals": format_column("hired", {"yes": "Y", "no": "NO"}.get),
    "day first": format_dates("%d/%m/%Y"),
    "month first": format_dates("%m/%d/%y"),
    "month names": format_dates("%d-%b-%Y"),
    "long dates": format_dates("%B %d, %Y"),
    "times": format_dates("%Y-%m-%dT09:30:00Z"),
}
EDGE_FILES = {
    "no header": to_csv_text(EDGES, header=False),
    "spaces": to_csv_text(EDGES, header=False, sep=" "),
    "aligned": EDGES.to_string(index=False),
    "tabs and spaces": to_csv_text(EDGES, sep="\t").replace("\t", " ", 40),
    "comments": "# Undirected graph\n# FromNodeId\tToNodeId\n" + to_csv_text(EDGES, header=False, sep="\t"),
    "title": "Who knows whom in the office\n" + to_csv_text(EDGES, sep=" "),
    "title with commas": "Links, first quarter, draft\n" + EDGE_CSV,
    "export details": "Exported by:,Ann\nDate:,2024-05-01\n\n" + EDGE_CSV,
    "floats": to_csv_text(EDGES.astype(float), header=False, sep=" ", float_format="%.18e"),
    "whole numbers with a point": to_csv_text(EDGES.astype(float)),
    "thousands": to_csv_text(EDGES.map("{:,}".format)),
    "row numbers from pandas": EDGES.set_axis([0, 1], axis=1).to_csv(),
    "other columns first": to_csv_text(
        EDGES.set_axis(["a", "b"], axis=1).assign(kind="x")[["kind", "a", "b"]]
    ),
    "weights and decimal commas": to_csv_text(EDGES.assign(weight=0.5), header=False, sep=";", decimal=","),
}


@pytest.mark.parametrize("variant", NODE_FILES)
def test_node_file_variant_gives_the_same_graph(variant):
    assert_same_graph(read_graph(make_upload(NODE_FILES[variant]), EDGES, **ROLE_OPTIONS), EXPECTED_GRAPH)


@pytest.mark.parametrize("variant", EDGE_FILES)
def test_edge_file_variant_gives_the_same_graph(variant):
    graph = read_graph(NODES, make_upload(EDGE_FILES[variant], "links.txt"), **ROLE_OPTIONS)
    assert_same_graph(graph, EXPECTED_GRAPH)
    assert not get_warnings(graph, "unknown_ends")


def test_workbook_with_offset_tables_real_dates_and_other_sheets():
    nodes = NODES.assign(joined=pd.to_datetime(NODES["joined"]), member=NODES["member"] == "yes")
    sheets = {
        "Cover": pd.DataFrame({"Hiring": ["2024"]}),
        "Sheet2": EDGES.set_axis(["a", "b"], axis=1),
        "Sheet3": nodes,
    }
    assert_same_graph(
        read_graph(make_workbook_upload(sheets, startrow=3, startcol=2), **ROLE_OPTIONS), EXPECTED_GRAPH
    )


def test_sheet_of_node_attributes_is_not_read_as_edges():
    details = pd.DataFrame({"id": NODES["id"], "desk": NODES["id"].to_numpy()[::-1]})
    graph = read_graph(make_workbook_upload({"Staff": NODES, "Desks": details}), **ROLE_OPTIONS)
    assert not graph.edges.size
    assert "'Desks'" in get_warnings(graph, "unused_sheets")[0].message


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        pytest.param(NODE_CSV.encode("cp1252"), "cp1252", id="Excel CSV"),
        pytest.param(NODE_CSV.encode("utf-16"), "utf-16", id="UTF-16"),
        pytest.param(("\ufeff" + NODE_CSV).encode("utf-16-be"), "utf-16", id="UTF-16 big-endian"),
        pytest.param(
            to_csv_text(NODES, sep="\t").replace("\n", "\r\n").encode("utf-16"),
            "utf-16",
            id="Excel Unicode Text",
        ),
    ],
)
def test_non_utf8_file_opens_with_the_encoding_that_the_error_names(content, encoding):
    with pytest.raises(InputError, match=rf"people.csv.*\(--encoding\).*{encoding}"):
        read_graph(make_upload(content), EDGES, **ROLE_OPTIONS)
    assert_same_graph(
        read_graph(make_upload(content), EDGES, encoding=encoding, **ROLE_OPTIONS), EXPECTED_GRAPH
    )


def test_encoding_applies_to_edge_and_proxy_files():
    edge_file = make_upload(EDGE_CSV.encode("utf-16"), "links.txt")
    graph = read_graph(NODES, edge_file, encoding="utf-16", **ROLE_OPTIONS)
    assert_same_graph(graph, EXPECTED_GRAPH)
    assert not get_warnings(graph, "unknown_ends")
    proxy_file = make_upload("city,Female,Male\nZürich,60,40\n".encode("cp1252"), "cities.csv")
    (proxy_table,) = read_tables(NODES, None, ReadOptions(encoding="cp1252"), proxy_file).proxy_tables
    assert proxy_table.get_text("city").to_pylist() == ["Zürich"]


@pytest.mark.parametrize("word", ["é", "Größe", "£5", "Núñez", "naïve – “so”", "Ångström", "€", "Øst"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("ascii_row_count", [0, 3000])
def test_non_ascii_word_is_never_decoded_wrongly(word, encoding, ascii_row_count):
    file = make_upload(("id,town\n" + "1,Leeds\n" * ascii_row_count + f"2,{word}\n").encode(encoding))
    options = ReadOptions()
    if encoding != "utf-8":
        with pytest.raises(InputError, match="--encoding"):
            read_tables(file)
        options = ReadOptions(encoding=encoding)
    assert read_tables(file, None, options).nodes.get_text("town")[-1].as_py() == word


def test_encoding_option_decodes_cyrillic():
    file = make_upload("id,город\n1,Москва\n2,Омск\n".encode("cp1251"))
    assert read_tables(file, None, ReadOptions(encoding="cp1251")).nodes.columns == ("id", "город")


def read_node_table(text, **options):
    return read_tables(make_upload(text), None, ReadOptions(**options)).nodes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,x\n1,"1,200"\n2,950\n', [1200, 950]),
        ("a,x\n1,1.200\n2,950\n", [1.2, 950]),
        ("a;x\n0,5;1.200\n2;950\n", [1200, 950]),
        ("a;x\n0,5;1,200\n2;950\n", [1.2, 950]),
        ("a;x\n1;1.200.000\n2;1.200\n", [1_200_000, 1200]),
        ('a,x\n1,"-$1,200.50"\n2,12%\n3,−3\n4,1\'200\n5,"12,34,567"\n', [-1200.5, 0.12, -3, 1200, 1_234_567]),
    ],
)
def test_formatted_numbers_are_parsed(text, expected):
    assert parse_numbers_strictly(read_node_table(text), "x").tolist() == expected


def test_ambiguous_number_requires_the_decimal_option():
    text = "a;x\n1;1.200\n2;950\n"
    with pytest.raises(InputError, match=r"'x' of people.csv, '1.200'.*--decimal"):
        parse_numbers_strictly(read_node_table(text), "x")
    assert parse_numbers_strictly(read_node_table(text, decimal="comma"), "x").tolist() == [1200, 950]


def test_ambiguous_date_requires_the_date_order_option():
    text = "a,x\n1,01/02/1970\n2,03/01/1970\n"
    with pytest.raises(InputError, match=r"'01/02/1970'.*--date-order"):
        parse_dates(read_node_table(text), "x")
    assert parse_dates(read_node_table(text, date_order="day-first"), "x")[0].tolist() == [31, 2]
    assert parse_dates(read_node_table(text, date_order="month-first"), "x")[0].tolist() == [1, 59]


def test_unparsable_number_is_missing_and_reported_with_its_row():
    graph = read_graph(
        make_upload(NODE_CSV.replace(f",{NODES['income'][4]},", ",see note,")), EDGES, **ROLE_OPTIONS
    )
    assert "'see note' in row 6" in get_warnings(graph, "unread_cells")[0].example
    assert np.argmax(graph.features[:, graph.feature_names.index("income: blank")]) == 4


def test_truncated_row_is_reported():
    graph = read_graph(make_upload(NODE_CSV[:-20]), EDGES, **ROLE_OPTIONS)
    assert f"row {len(NODES) + 1}" in get_warnings(graph, "short_rows")[0].message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NODE_CSV.replace("Zoë Müller 7,", "Müller, Zoë,"), "Row 9 of people.csv has 11 cells"),
        (NODE_CSV.replace("Zoë Müller 7,", '"Zoë,'), "Row 9 of people.csv opens a quotation mark"),
        (HEADER, "no people"),
        (NODE_CSV.encode("utf-16-le"), "set its encoding"),
    ],
)
def test_malformed_table_error_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_graph(make_upload(text), **ROLE_OPTIONS)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.sampled_from([*',,,;\t\n\n\n\r "#-.', "1", "2", "yes", "no", "Total", "1/2/20", "é"]), max_size=40
    )
)
def test_arbitrary_text_is_read_or_raises_input_error(tokens):
    text = "".join(tokens)
    for nodes, edges in ((f"id,gender,x,hired\n{text}", None), (text, None), (NODE_CSV, make_upload(text))):
        try:
            graph = read_graph(make_upload(nodes), edges, **ROLE_OPTIONS)
        except InputError:
            continue
        assert np.isfinite(graph.features).all()

"""Input that exceeds a size limit is rejected before it is loaded."""

import gzip
import json
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from faircore.data import limits
from faircore.data.reading import read_graph
from faircore.errors import InputError
from helpers.tables import make_upload

MEMORY_CAPPED_SCRIPT = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))
from faircore.data.reading import read_graph
from faircore.errors import InputError
for files in json.loads(sys.argv[1]):
    try:
        read_graph(*files)
        print("accepted")
    except InputError as error:
        print(error)
"""
ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
EXPANDING_XML = (
    f'<?xml version="1.0"?><!DOCTYPE graphml [<!ENTITY e0 "ha">{ENTITIES}]><graphml>&e10;</graphml>'
)


def write_repeated_gzip(path, header, row, row_count):
    """Write a small gzip file that expands to `header` and at least `row_count` copies of `row`."""
    rows_per_block = max(1, 2**22 // len(row))
    path.write_bytes(
        gzip.compress(header) + gzip.compress(row * rows_per_block, 1) * -(-row_count // rows_per_block)
    )
    return str(path)


def write_oversized_files(directory):
    """Return (expected message, input paths) for each limit."""
    small_path = directory / "small.csv"
    small_path.write_text("id,x\n0,1\n1,2\n")
    (directory / "laughs.graphml").write_text(EXPANDING_XML)
    with zipfile.ZipFile(directory / "bomb.zip", "w") as archive:
        archive.writestr("people.csv", "id,x\n")
        archive.filelist[0].file_size = 3 * 2**30
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1048576"] = "id", 1
    workbook.save(directory / "corner.xlsx")
    pd.DataFrame({"a": np.zeros(2_000_001, np.int8), "b": 1}).to_parquet(directory / "long.parquet")
    wide_header = ",".join(f"c{number}" for number in range(1000)).encode() + b"\n"
    return [
        (
            "2 million people",
            [write_repeated_gzip(directory / "long.csv.gz", b"id,x\n", b"1,2\n", 2_100_000)],
        ),
        ("2 million people", [str(directory / "long.parquet")]),
        (
            "2 million people",
            [write_repeated_gzip(directory / "long.graphml.gz", b"<graphml>", b'<node id="1"/>', 2_100_000)],
        ),
        (
            "30 million links",
            [str(small_path), write_repeated_gzip(directory / "links.gz", b"a,b\n", b"0,1\n", 31_000_000)],
        ),
        (
            "500 million cells",
            [write_repeated_gzip(directory / "wide.gz", wide_header, b"0," * 999 + b"0\n", 510_000)],
        ),
        (
            "2 GB unpacked",
            [write_repeated_gzip(directory / "bomb.gz", b"id,x\n", b"1," + b"a" * 4093 + b"\n", 530_000)],
        ),
        ("2 GB unpacked", [str(directory / "bomb.zip")]),
        ("cells in a sheet", [str(directory / "corner.xlsx")]),
        ("XML entities", [str(directory / "laughs.graphml")]),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_oversized_files_are_rejected_within_a_memory_cap(tmp_path):
    reasons, files = zip(*write_oversized_files(tmp_path), strict=True)
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_CAPPED_SCRIPT, json.dumps(files)], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    for reason, message in zip(reasons, process.stdout.splitlines(), strict=True):
        assert reason in message


def test_upload_over_200_megabytes_is_rejected():
    with pytest.raises(InputError, match="200 MB"):
        read_graph(make_upload(bytes(limits.UPLOAD_LIMIT.maximum + 1)))


def test_encoded_features_are_counted_after_encoding():
    nodes = pd.DataFrame({f"c{number}": np.arange(500) % 100 for number in range(51)})
    with pytest.raises(InputError, match="5,000 encoded features"):
        read_graph(nodes, read_as=dict.fromkeys(nodes, "category"))


def test_group_limit_is_fifty():
    nodes = pd.DataFrame({"a": [f"g{row % 50}" for row in range(100)], "b": ["x"] * 99 + ["y"]})
    assert len(read_graph(nodes, group="a").group_names) == 50
    with pytest.raises(InputError, match="50 groups"):
        read_graph(nodes, group=["a", "b"])

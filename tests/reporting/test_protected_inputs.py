"""The report's first page names the protected columns that a study's models read."""

import pytest

from faircore.api.studies import export
from faircore.data.options import ReadOptions
from faircore.data.reading.builder import build_graph
from faircore.data.reading.files import read_tables
from faircore.reporting.alternatives import build_recommendation_section
from faircore.reporting.blocks import iter_block_text
from faircore.selection.result import select_model
from faircore.studies.archive import open_study
from faircore.studies.spec import StudySpec
from helpers.graphs import SMALL_GRAPH_OPTIONS, build_small_tables
from helpers.studies import create_trained_study


@pytest.mark.parametrize(
    ("keep", "is_earlier_release", "expected"),
    [((), False, {}), (("age",), False, {"age": "age"}), ((), True, {"age": "age"})],
)
def test_first_page_names_protected_inputs(tmp_path, keep, is_earlier_release, expected):
    nodes, edges = build_small_tables(120)
    tables = read_tables(nodes.assign(age=20 + nodes.index % 47), edges)
    options = ReadOptions().replace(**SMALL_GRAPH_OPTIONS, keep=keep)
    graph = build_graph(tables, options, allows_protected=is_earlier_release)
    study = create_trained_study(tmp_path, graph, StudySpec(methods="constant", seeds=1))
    export(study, tmp_path / "figures.faircore", people=False)
    for source in (study, open_study(tmp_path / "figures.faircore")):
        first_page = build_recommendation_section(select_model(source, source.review))
        assert source.protected_inputs == expected
        assert ("'age' (age)" in " ".join(iter_block_text([first_page]))) == bool(expected)

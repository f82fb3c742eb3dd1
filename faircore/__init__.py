"""Fairness audits of graph models when demographics are partly or wholly missing."""

# Lazy, so that `import faircore` and the command line start without loading NumPy.
lazy from faircore.api.auditing import analyze_network
lazy from faircore.api.sampling import draw_sample
lazy from faircore.api.studies import compare, export, recommend, repeat, train
lazy from faircore.audit.results import QuestionError
lazy from faircore.data.datasets import load_dataset
lazy from faircore.data.graph import Graph
lazy from faircore.data.objects import from_networkx, from_pyg, to_pyg
lazy from faircore.data.reading import read_graph
lazy from faircore.errors import InputError
lazy from faircore.methods.registry import METHODS
lazy from faircore.reporting.html_report import write_nyc144_summary, write_report
lazy from faircore.studies.archive import open_study
lazy from faircore.studies.model import Model
lazy from faircore.studies.study import Study

__all__ = [
    "METHODS",
    "Graph",
    "InputError",
    "Model",
    "QuestionError",
    "Study",
    "analyze_network",
    "compare",
    "draw_sample",
    "export",
    "from_networkx",
    "from_pyg",
    "load_dataset",
    "open_study",
    "read_graph",
    "recommend",
    "repeat",
    "to_pyg",
    "train",
    "write_nyc144_summary",
    "write_report",
]

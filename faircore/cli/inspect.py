"""`faircore inspect`: show how data is read, without training."""

import json

from faircore.cli.options import DataOptions, JsonFlag, with_data_options
from faircore.cli.output import print_text
lazy from faircore.data.summary import summarize_graph
lazy from faircore.reporting.terminal import format_graph_text


@with_data_options
def inspect_data(data: DataOptions, as_json: JsonFlag = False) -> None:
    """Show how the data is read: counts, columns and warnings."""
    graph = data.load_graph()
    print_text(json.dumps(summarize_graph(graph)) if as_json else format_graph_text(graph))

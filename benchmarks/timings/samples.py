"""The files that the timings read."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faircore.data.graph import Graph
from faircore.data.reading import read_graph
from faircore.data.simulate import ID_COLUMN, SCENARIOS, simulate

SCENARIO, SEED = "referrals", 2027
"""A draw that no default was chosen on."""
MISSING_SHARE = 0.4


@dataclass(frozen=True)
class Sample:
    """A people file and a links file, and how to read them."""

    name: str
    nodes: Path
    edges: Path
    id: str
    label: str
    favourable: str
    group: str
    unlabelled: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()

    def read(self) -> Graph:
        """Read the files with `read_graph`."""
        columns = {name: getattr(self, name) for name in ("id", "label", "favourable", "group", "unlabelled")}
        return read_graph(self.nodes, self.edges, **columns)

    @property
    def files(self) -> list[str]:
        """The command-line options that every command needs."""
        return [f"--nodes={self.nodes}", f"--edges={self.edges}", f"--id={self.id}", f"--group={self.group}"]

    @property
    def outcome(self) -> list[str]:
        """The command-line options for the outcome."""
        options = [f"--unlabelled={value}" for value in self.unlabelled]
        return [f"--label={self.label}", f"--favourable={self.favourable}", *options]


def write_simulated_sample(size: int, directory: Path) -> Sample:
    """Write CSV files of `size` nodes with ten edges per node, and 40% of groups blank."""
    scenario = SCENARIOS[SCENARIO]
    nodes, edges = simulate(
        SCENARIO, scenario.default_parameters.model_copy(update={"size": size, "links_per_person": 10}), SEED
    )
    nodes.loc[np.random.default_rng(SEED).random(size) < MISSING_SHARE, scenario.group_column] = None
    paths = directory / f"people-{size}.csv", directory / f"links-{size}.csv"
    for table, path in zip((nodes, edges), paths, strict=True):
        table.to_csv(path, index=False)
    return Sample(
        f"{size:,}",
        *paths,
        ID_COLUMN,
        scenario.label_column,
        scenario.outcome_names[1],
        scenario.group_column,
    )


def get_dblp_sample() -> Sample:
    """Locate 20,111 authors with 2,491 columns, from FAIRCORE_DATA."""
    directory = Path(os.environ["FAIRCORE_DATA"], "dblp")
    return Sample(
        "DBLP",
        directory / "nodes.csv.gz",
        directory / "edges.csv.gz",
        "id",
        "label",
        "1",
        "gender",
        ("0",),
        ("2", "3", "4"),
    )

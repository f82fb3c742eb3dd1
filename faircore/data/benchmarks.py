"""The five public benchmark graphs on which the papers report results."""

from dataclasses import dataclass
from functools import partial

from faircore.data.downloads import PinnedFile
from faircore.data.options import ReadOptions

_pin_fairgnn_file = partial(PinnedFile, "EnyanDai/FairGNN", "13cdca7627d7779a2396299cdc8edd3a790db7cc")
_pin_nifty_file = partial(PinnedFile, "chirag126/nifty", "6c270c5ec736c5138d455609112cf6dfcc63dcca")

CREDIT_SIMILARITY_THRESHOLD = 0.7


@dataclass(frozen=True)
class BenchmarkDataset:
    """The files of a benchmark and the options with which they are read.

    If `edge_file` is None, edges are built by `build_radius_edges` at `CREDIT_SIMILARITY_THRESHOLD`.
    `outcome_names` holds the unfavourable name, then the favourable one.
    """

    title: str
    description: str
    node_file: PinnedFile
    edge_file: PinnedFile | None
    options: ReadOptions
    outcome_names: tuple[str, str]
    links_are_similarity: bool = False


def _define_pokec_dataset(variant: str, stem: str, node_blob_id: str, edge_blob_id: str) -> BenchmarkDataset:
    return BenchmarkDataset(
        f"Pokec-{variant} social network",
        "Users of a Slovak social network in two regions, and their friendships. The outcome is their "
        "field of work. From Takac and Zabovsky (2012), sampled by Dai and Wang (2021).",
        _pin_fairgnn_file(f"dataset/pokec/{stem}.csv", node_blob_id),
        _pin_fairgnn_file(f"dataset/pokec/{stem}_relationship.txt", edge_blob_id),
        ReadOptions(
            id="user_id",
            label="I_am_working_in_field",
            favourable=("1", "2", "3", "4"),
            unlabelled=("-1",),
            group=("region",),
            group_names={"0": "Region A", "1": "Region B"},
        ),
        ("in the first field of work", "in another field of work"),
    )


BENCHMARKS = {
    "nba": BenchmarkDataset(
        "NBA players",
        "403 basketball players and who follows whom on Twitter. The outcome is a salary above the median. "
        "From Dai and Wang (2021), on Noah Gift's data (CC BY-NC-SA 4.0: not for commercial use).",
        _pin_fairgnn_file("dataset/NBA/nba.csv", "81cbb6eca011f472b7f408a1f96b43b4ce825fe5"),
        _pin_fairgnn_file("dataset/NBA/nba_relationship.txt", "cdd10b20ac12f9a3eec421c4a5c0109310d8fe95"),
        ReadOptions(
            id="user_id",
            label="SALARY",
            favourable=("1",),
            unlabelled=("-1",),
            group=("country",),
            group_names={"0": "US", "1": "Overseas"},
        ),
        ("lower salary", "higher salary"),
    ),
    "german": BenchmarkDataset(
        "German credit",
        "1,000 bank customers rated as good or bad risks. Links join similar customers and are not "
        "relationships. The UCI Statlog data (CC BY 4.0), made a graph by Agarwal, Lakkaraju and "
        "Zitnik (2021).",
        _pin_nifty_file("dataset/german/german.csv", "febc8f18bb8bace8203648dc8cf6e6598d926c89"),
        _pin_nifty_file("dataset/german/german_edges.txt", "3510911bdca0225647eeee212159eb23c3b9e374"),
        ReadOptions(
            label="GoodCustomer",
            favourable=("1",),
            group=("Gender",),
            drop=("PurposeOfLoan", "OtherLoansAtStore"),
        ),
        ("bad risk", "good risk"),
        links_are_similarity=True,
    ),
    "credit": BenchmarkDataset(
        "Credit card defaults",
        "30,000 card holders and whether they paid the next month. Links join similar people by a rule that "
        "includes age, so they carry some information about the group. From Yeh and Lien (2009; CC BY 4.0), "
        "made a graph by Agarwal, Lakkaraju and Zitnik (2021).",
        _pin_nifty_file("dataset/credit/credit.csv", "8f8c017fdc9eb4d841736e5987d4df7083128416"),
        None,
        ReadOptions(
            label="NoDefaultNextMonth",
            favourable=("1",),
            group=("Age",),
            drop=("Single",),
            group_names={"0": "Older", "1": "Youngest"},
        ),
        ("default", "no default"),
        links_are_similarity=True,
    ),
    "pokec-z": _define_pokec_dataset(
        "z",
        "region_job",
        "c50552a998e224f9ee214fff80c249fb5cf40bf9",
        "0b346e3a3d8f42b4eb489984cbc178f3988b0eeb",
    ),
    "pokec-n": _define_pokec_dataset(
        "n",
        "region_job_2",
        "7f836f487358af4f0cbbb2b1204e41810a45cc74",
        "d0a0833805331cffb09a03820e70066990f15c10",
    ),
}

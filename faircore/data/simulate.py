"""Synthetic populations with a known bias, for examples, lessons and tests."""

from itertools import product
from statistics import NormalDist
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from faircore.stats.adjacency import build_adjacency, canonicalize_edges, normalize_rows

UnitInterval = Annotated[float, Field(ge=0, le=1)]


class SimulationParameters(BaseModel, frozen=True):
    """The parameters of a simulated population, which the command line calls dials.

    Attributes
    ----------
    size
        The number of nodes.
    group_share
        The fraction of nodes in the last, disadvantaged group. The other groups divide the rest equally.
    homophily
        The probability that an edge's target is drawn from its source's group, and not from all nodes.
    proxy_strength
        The separation between groups in the proxy columns, as a fraction of `MAX_PROXY_SHIFT`.
    historical_bias
        The penalty on the last group's outcomes at equal merit, as a fraction of `MAX_BIAS_SHIFT` or, in a
        scenario with jobs, of `MAX_JOB_BIAS`.
    links_per_person
        The number of edges drawn per node, before duplicates and self-loops are removed.
    job_sorting
        The last group's preference for jobs with high selection rates, and the first group's for the others.
    """

    size: int = Field(default=6000, ge=100, le=2_000_000)
    group_share: float = Field(default=0.35, ge=0.02, le=0.9)
    homophily: UnitInterval = 0.6
    proxy_strength: UnitInterval = 0.6
    historical_bias: UnitInterval = 0.5
    links_per_person: float = Field(default=5, ge=0, le=15)
    job_sorting: UnitInterval = 0.5


class Scenario(BaseModel, frozen=True):
    """The column names and default parameters of one simulated setting.

    Attributes
    ----------
    outcome_names
        The unfavourable outcome, then the favourable one.
    merit_columns, proxy_columns
        The (name, mean, standard deviation) of each column that depends on merit, or on the group.
    job_selection_rates
        The first group's selection rate in each job, in decreasing order.
    missing_group_rate
        The probability that a node's group is not recorded.
    neighbour_weight
        The weight in the outcome of the neighbours' mean of the first proxy column, relative to merit's.
    has_proxy_tables
        Whether nodes have a surname and a district, drawn from `simulate_proxy_tables`.
    """

    title: str
    description: str
    group_column: str
    group_names: tuple[str, ...]
    label_column: str
    outcome_names: tuple[str, str]
    merit_columns: tuple[tuple[str, float, float], ...]
    proxy_columns: tuple[tuple[str, float, float], ...]
    default_parameters: SimulationParameters
    job_selection_rates: dict[str, float] = {}
    missing_group_rate: float = 0
    neighbour_weight: float = 0
    has_proxy_tables: bool = False


SCENARIOS = {
    "lending": Scenario(
        title="Loan applications (simulated)",
        description="Simulated applicants from two sides of a town. Past loan decisions held Southside back, "
        "and both the home columns and the links hint at where someone lives.",
        group_column="community",
        group_names=("Northside", "Southside"),
        label_column="loan",
        outcome_names=("refused", "approved"),
        merit_columns=(
            ("income", 52_000, 12_000),
            ("credit score", 670, 55),
            ("years employed", 11, 3),
            ("savings", 14_000, 3_500),
        ),
        proxy_columns=(("home value", 240_000, 40_000), ("bank branches nearby", 12, 2.5)),
        default_parameters=SimulationParameters(),
    ),
    "referrals": Scenario(
        title="Job referrals (simulated)",
        description="Simulated job seekers who mostly know people from their own background. No column gives "
        "the group away, but the network does, even when no group is recorded.",
        group_column="background",
        group_names=("Local", "Newcomer"),
        label_column="interview",
        outcome_names=("not invited", "invited"),
        merit_columns=(("test score", 65, 9), ("years of experience", 12, 3), ("work sample score", 60, 10)),
        proxy_columns=(("minutes from the office", 40, 9), ("club memberships", 8, 2)),
        default_parameters=SimulationParameters(
            group_share=0.4, homophily=0.9, proxy_strength=0.15, links_per_person=7
        ),
    ),
    "admissions": Scenario(
        title="College admissions (simulated)",
        description="Simulated applicants from three kinds of place. Their links ignore the group and the "
        "columns only hint at it, so it is hard to infer.",
        group_column="home area",
        group_names=("City", "Town", "Village"),
        label_column="offer",
        outcome_names=("rejected", "admitted"),
        merit_columns=(("exam score", 66, 8), ("school grade", 70, 7), ("essay score", 60, 10)),
        proxy_columns=(("advanced courses offered", 14, 3), ("hours of tutoring", 45, 10)),
        default_parameters=SimulationParameters(group_share=0.25, homophily=0, proxy_strength=0.35),
    ),
    "hiring": Scenario(
        title="Hiring for three jobs (simulated)",
        description="Simulated applicants, a fifth of whom left their sex blank. Every job holds women to a "
        "higher bar, but more of them apply for the job that hires most, so the overall rates look alike.",
        group_column="sex",
        group_names=("Men", "Women"),
        label_column="decision",
        outcome_names=("rejected", "hired"),
        merit_columns=(("test score", 65, 9), ("years of experience", 8, 2.5)),
        proxy_columns=(("hours wanted", 34, 4), ("longest commute in minutes", 45, 10)),
        default_parameters=SimulationParameters(group_share=0.5, homophily=0.3, proxy_strength=0.35),
        job_selection_rates={"Customer service": 0.6, "Technician": 0.3, "Engineer": 0.15},
        missing_group_rate=0.2,
    ),
    "promotions": Scenario(
        title="Promotions through contacts (simulated)",
        description="Simulated staff, linked to the colleagues they work with. Promotion follows merit and "
        "the seniority of one's contacts, and women's contacts are more often women, who are less senior.",
        group_column="sex",
        group_names=("Men", "Women"),
        label_column="promotion",
        outcome_names=("not promoted", "promoted"),
        merit_columns=(("appraisal score", 65, 9), ("targets met", 12, 3)),
        proxy_columns=(("seniority", 20, 4), ("overtime hours", 30, 8)),
        default_parameters=SimulationParameters(
            group_share=0.45, homophily=0.4, proxy_strength=0.4, historical_bias=0.05, links_per_person=4
        ),
        missing_group_rate=0.1,
        neighbour_weight=2,
    ),
}
SCENARIOS["lending-clues"] = SCENARIOS["lending"].model_copy(
    update={
        "title": "Loan applications with names (simulated)",
        "description": "The simulated loan applicants, with made-up surnames and districts, and tables of "
        "each community's share of them. These clues hint at the group even when none is recorded.",
        "default_parameters": SimulationParameters(homophily=0),
        "has_proxy_tables": True,
    }
)

ID_COLUMN = "person"
MAX_PROXY_SHIFT = 2.5
"""Standard deviations between the first and last group's proxy columns at `proxy_strength=1`."""
MAX_BIAS_SHIFT = 1.4
"""Extra standard deviations of merit that the last group needs at `historical_bias=1`."""
MAX_JOB_BIAS = 0.7
"""The fraction of its selection rate that the last group loses in every job at `historical_bias=1`."""
MERIT_NOISE_STD, OUTCOME_NOISE_STD = 0.8, 0.9
PROXY_LOG_ODDS_STD = frozendict(surname=1.7, district=1.1)
"""The standard deviation, over each table's keys, of the group log odds. Together they give AUC ≈ 0.9."""
CENSUS_POPULATION = 500_000


def simulate(
    scenario: str = "lending", dials: SimulationParameters | None = None, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draw a synthetic population. Merit is independent of the group, so every outcome gap is bias.

    Parameters
    ----------
    scenario
        A key of `SCENARIOS`.
    dials
        The simulation parameters. By default, the scenario's own.
    seed
        The random seed.

    Returns
    -------
    nodes : DataFrame
        One row per person, with an id, the features, the group and the outcome.
    edges : DataFrame
        The `source` and `target` id of each undirected edge.
    """
    spec = SCENARIOS[scenario]
    parameters = dials or spec.default_parameters
    rng = np.random.default_rng(seed)
    last_group = len(spec.group_names) - 1
    groups = sample_groups(spec, parameters, rng)
    disadvantage = groups / last_group - np.mean(groups / last_group)
    merit = rng.normal(size=parameters.size)

    nodes = pd.DataFrame({ID_COLUMN: np.arange(parameters.size)})
    merit_scale = np.hypot(1, MERIT_NOISE_STD)
    for columns, signal, noise_std in (
        (spec.merit_columns, merit / merit_scale, MERIT_NOISE_STD / merit_scale),
        (spec.proxy_columns, -MAX_PROXY_SHIFT * parameters.proxy_strength * disadvantage, 1.0),
    ):
        for name, mean, std in columns:
            nodes[name] = np.maximum(mean + std * rng.normal(signal, noise_std), 0).round().astype(int)
    if spec.job_selection_rates:
        nodes["job"], threshold = _sample_jobs(spec.job_selection_rates, groups, parameters, rng)
    else:
        threshold = MAX_BIAS_SHIFT * parameters.historical_bias * disadvantage
    scores = rng.normal(merit - threshold, OUTCOME_NOISE_STD)
    edges = _sample_edges(groups, parameters, rng)
    if spec.neighbour_weight:
        name, mean, std = spec.proxy_columns[0]
        transition = normalize_rows(build_adjacency(edges.to_numpy().T, parameters.size))
        scores += spec.neighbour_weight * (transition @ ((nodes[name].to_numpy() - mean) / std))
    for counts in simulate_proxy_tables(scenario, parameters):
        nodes[counts.index.name] = counts.index[_sample_rows(counts.to_numpy(), groups, rng)]
    recorded_groups = np.where(rng.random(parameters.size) < spec.missing_group_rate, -1, groups)
    nodes[spec.group_column] = pd.Categorical.from_codes(recorded_groups, spec.group_names)
    nodes[spec.label_column] = pd.Categorical.from_codes((scores > 0).astype(int), spec.outcome_names)
    return nodes, edges


def sample_groups(spec: Scenario, parameters: SimulationParameters, rng: np.random.Generator) -> np.ndarray:
    """Sample each node's true group. It is the first draw of `simulate`, so the same seed reproduces it."""
    return rng.choice(len(spec.group_names), parameters.size, p=_compute_group_shares(spec, parameters))


def simulate_proxy_tables(
    scenario: str, parameters: SimulationParameters | None = None
) -> list[pd.DataFrame]:
    """Return synthetic census counts of each group by surname and by district, if `scenario` has them."""
    spec = SCENARIOS[scenario]
    if not spec.has_proxy_tables:
        return []
    shares = _compute_group_shares(spec, parameters or spec.default_parameters)
    keys = {
        "surname": list(map("".join, product("BDFKMPTV", ("al", "en", "or", "um"), "aio", "nrsx"))),
        "district": [f"District {number}" for number in range(1, 41)],
    }
    tables = []
    for column, std in PROXY_LOG_ODDS_STD.items():
        log_odds = np.random.default_rng(0).normal(0, std, len(keys[column]))
        weights = np.exp(np.outer(log_odds, np.linspace(-0.5, 0.5, len(shares))))
        counts = np.ceil(CENSUS_POPULATION * weights / weights.sum(axis=0) * shares).astype(int)
        tables.append(pd.DataFrame(counts, pd.Index(keys[column], name=column), list(spec.group_names)))
    return tables


def _compute_group_shares(spec: Scenario, parameters: SimulationParameters) -> list[float]:
    other_count = len(spec.group_names) - 1
    return [(1 - parameters.group_share) / other_count] * other_count + [parameters.group_share]


def _sample_rows(weights: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample a row index of `weights` for each node, in proportion to the column of the node's group."""
    row_indices = np.empty(len(groups), int)
    for group, column in enumerate(weights.T):
        is_member = groups == group
        row_indices[is_member] = rng.choice(len(column), is_member.sum(), p=column / column.sum())
    return row_indices


def _sample_jobs(
    selection_rates: dict[str, float],
    groups: np.ndarray,
    parameters: SimulationParameters,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's job, and the merit threshold that the job applies to the node's group."""
    disadvantage = np.linspace(0, 1, groups.max() + 1)
    job_rank = np.linspace(1, -1, len(selection_rates))
    preference = 1 + parameters.job_sorting * np.outer(job_rank, 2 * disadvantage - 1)
    rates = np.outer(
        list(selection_rates.values()), 1 - MAX_JOB_BIAS * parameters.historical_bias * disadvantage
    )
    thresholds = np.vectorize(NormalDist(sigma=np.hypot(1, OUTCOME_NOISE_STD)).inv_cdf)(1 - rates)
    job_indices = _sample_rows(preference, groups, rng)
    return np.array(list(selection_rates))[job_indices], thresholds[job_indices, groups]


def _sample_edges(
    groups: np.ndarray, parameters: SimulationParameters, rng: np.random.Generator
) -> pd.DataFrame:
    edge_count = round(parameters.size * parameters.links_per_person)
    sources, uniform_targets = rng.integers(parameters.size, size=(2, edge_count))
    group_sizes = np.bincount(groups)
    group_offsets = np.cumsum(group_sizes) - group_sizes
    source_groups = groups[sources]
    sorted_indices = group_offsets[source_groups] + rng.integers(group_sizes[source_groups])
    same_group_targets = np.argsort(groups, kind="stable")[sorted_indices]
    targets = np.where(rng.random(edge_count) < parameters.homophily, same_group_targets, uniform_targets)
    return pd.DataFrame(canonicalize_edges(sources, targets).T, columns=["source", "target"], dtype=np.int64)

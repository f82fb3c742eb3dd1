"""Decisions made by a known rule on a graph, so that the rule can be run again on rewired links.

The oracle shares no code with the product: igraph rewires, and pandas takes the means over neighbours.
"""

import random
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

type Blanks = Literal["none", "random", "decision"]

RULES = frozendict(
    neighbours={"neighbours": 1.0, "merit": 0.6},
    degree={"degree": 1.0, "merit": 0.6},
    own={"proxy": 0.6, "merit": 1.0},
    group={"group": -0.6, "merit": 1.0},
    mixture={"neighbours": 1.0, "proxy": 0.12, "group": -0.1, "merit": 0.6},
    nothing={"merit": 1.0},
    neighbour_groups={"neighbour_groups": -1.0, "merit": 0.6},
    neighbour_outcomes={"neighbour_outcomes": 1.0, "merit": 0.6},
    own_band={"band": 1.5, "merit": 0.6},
    shared_noise={"shock": 1.0, "neighbours": 0.5, "group": -0.3},
)
"""The weight of each standardised signal in a rule's score. The top `SELECTION_RATE` are selected."""
EXPECTED_PARTS = frozendict(
    neighbours="neighbour_columns",
    degree="position",
    own="own_columns",
    group="unexplained",
    mixture="neighbour_columns",
    neighbour_groups="neighbour_columns",
    neighbour_outcomes="neighbour_columns",
)
LINKLESS_RULES = ("own", "group", "nothing", "own_band")
SELECTION_RATE, NOISE_STD = 0.4, 0.7
BLANK_RATES = frozendict(none=(0, 0), random=(0.4, 0.4), decision=(0.52, 0.22))
"""The share of blank groups among the refused and among the selected: 40% overall."""


@dataclass(frozen=True, eq=False)
class Population:
    """People with the columns group (1 is disadvantaged), merit, proxy and outcome, and (m, 2) links.

    The column shock is not in the user's file. It makes the decisions of linked people correlate.
    """

    people: pd.DataFrame
    links: np.ndarray

    def decide(self, rule: str, seed: int, links: np.ndarray | None = None) -> np.ndarray:
        """Apply `rule` on `links`, by default the observed ones. Signals keep their observed scale."""
        observed = self._observed_signals
        signals = observed if links is None else self._compute_signals(links)
        scales = observed.std().replace(0, 1).mask(observed.columns.isin(["group", "band"]), 1)
        scores = sum(weight * signals[name] / scales[name] for name, weight in RULES[rule].items())
        scores += np.random.default_rng([seed, 1]).normal(0, NOISE_STD, len(signals))
        return np.asarray(scores > np.quantile(scores, 1 - SELECTION_RATE))

    def compute_rewired_gap(self, rule: str, seed: int, repeat_count: int = 10) -> float:
        """Return group 1's rate minus group 0's, with `rule` applied on igraph's rewirings.

        One rewiring of 10,000 people has a standard error of about 0.01, so `repeat_count` are averaged.
        """
        import igraph

        random.seed(seed)
        graph, groups = igraph.Graph(len(self.people), self.links.tolist()), self.people["group"]
        gaps: list[float] = []
        for _ in range(repeat_count):
            graph.rewire((1 if gaps else 3) * len(self.links))
            decisions = self.decide(rule, seed, np.array(graph.get_edgelist()))
            gaps.append(decisions[groups == 1].mean() - decisions[groups == 0].mean())
        return float(np.mean(gaps))

    def build_tables(
        self, rule: str, seed: int, blanks: Blanks = "none"
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the user's tables, with the column "selected" and the groups "A", "B" and so on."""
        decisions = self.decide(rule, seed)
        blank_rates = np.take(BLANK_RATES[blanks], decisions.astype(int))
        is_blank = np.random.default_rng([seed, 2]).random(len(decisions)) < blank_rates
        names = self.people["group"].map(lambda code: f"Group {chr(ord('A') + code)}")
        people = self.people.drop(columns="shock").assign(
            group=names.mask(is_blank), selected=np.where(decisions, "yes", "no")
        )
        return people, pd.DataFrame(self.links, columns=["source", "target"])

    @cached_property
    def _observed_signals(self) -> pd.DataFrame:
        return self._compute_signals(self.links)

    def _compute_signals(self, links: np.ndarray) -> pd.DataFrame:
        people = self.people.assign(group=1.0 * (self.people["group"] == 1))
        sources, targets = np.vstack([links, links[:, ::-1]]).T
        means = people.iloc[targets].groupby(sources).mean().reindex(people.index).fillna(people.mean())
        return people.assign(
            shock=people["shock"] + 2 * means["shock"],
            neighbours=means["proxy"],
            neighbour_groups=means["group"],
            neighbour_outcomes=means["outcome"],
            degree=np.log1p(np.bincount(sources, minlength=len(people))),
            band=1.0 * people["proxy"].between(*people["proxy"].quantile([0.45, 0.85])),
        )


def draw_columns(groups: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Draw merit and shock, which ignore `groups`, and a proxy and an outcome, which are lower in group 1."""
    return pd.DataFrame(
        {
            "group": groups,
            "shock": rng.spawn(1)[0].normal(size=len(groups)),
            "merit": rng.normal(size=len(groups)).round(3),
            "proxy": rng.normal(-1.0 * (groups == 1)).round(3),
            "outcome": (rng.random(len(groups)) < np.where(groups == 1, 0.3, 0.65)).astype(int),
        }
    )


def simulate_population(size: int, homophily: float, seed: int, mean_degree: float = 10) -> Population:
    """Draw a degree-corrected block model, in which group 1 is 40% of people and has fewer links.

    `homophily` is the probability that a link's target is drawn from its source's group.
    """
    rng = np.random.default_rng(seed)
    groups = (rng.random(size) < 0.4).astype(int)
    activity = rng.lognormal(-0.3 * groups, 0.6)
    sources, targets = rng.choice(size, (2, int(size * mean_degree / 2)), p=activity / activity.sum())
    for group in (0, 1):
        is_redrawn = (groups[sources] == group) & (rng.random(len(sources)) < homophily)
        weights = activity * (groups == group)
        targets[is_redrawn] = rng.choice(size, is_redrawn.sum(), p=weights / weights.sum())
    keys = np.unique((np.minimum(sources, targets) * size + np.maximum(sources, targets))[sources != targets])
    return Population(draw_columns(groups, rng), np.column_stack(np.divmod(keys, size)))

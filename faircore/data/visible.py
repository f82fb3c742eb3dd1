"""The masked view of a graph that methods receive."""

from dataclasses import dataclass, replace

import numpy as np

from faircore.data.graph import CROSS_SEPARATOR, Graph, Grouping, SurveyAnswers
from faircore.data.splits import Split, find_partly_recorded
from faircore.stats.contingency import UNKNOWN

NO_NODES = Split(*np.empty((3, 0), np.int64))


@dataclass(frozen=True, eq=False)
class VisibleGraph:
    """A graph whose hidden groups, test groups and test labels are `UNKNOWN`.

    Fields that `Graph` also has keep their shapes and types.

    Attributes
    ----------
    train, validation
        Node indices.
    proxy_probabilities : (n, K) or None
        Every node's group probabilities from proxies. They may guide training, but never a decision.
    unlabelled
        The split of the nodes that have no label but count in a gap.
    factors
        The grouping by each crossed column if a node is visible in only some of them, and otherwise empty.
    survey
        The visible answers of a follow-up survey, with their inclusion probabilities. `groups` and `factors`
        include them.
    """

    features: np.ndarray
    edges: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    group_names: tuple[str, ...]
    feature_sources: tuple[str, ...]
    train: np.ndarray
    validation: np.ndarray
    proxy_probabilities: np.ndarray | None = None
    unlabelled: Split = NO_NODES
    factors: tuple[Grouping, ...] = ()
    survey: SurveyAnswers | None = None

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self.labels)

    @property
    def recorded_indices(self) -> np.ndarray:
        """The indices of the nodes whose group is visible."""
        return np.flatnonzero(self.groups != UNKNOWN)

    @property
    def record_groups(self) -> np.ndarray:
        """`groups` without the answers of `survey`, which no decision may read."""
        return np.where(self.survey.groups == UNKNOWN, self.groups, UNKNOWN) if self.survey else self.groups

    @property
    def group_sizes(self) -> np.ndarray:
        """The number of visible members of each group."""
        return np.bincount(self.groups[self.recorded_indices], minlength=len(self.group_names))

    def get_level_masks(self) -> list[np.ndarray]:
        """Return the result of `Grouping.get_level_masks` for the visible groups."""
        columns = CROSS_SEPARATOR.join(factor.column for factor in self.factors)
        return Grouping(columns, self.groups, self.group_names, self.factors).get_level_masks()

    def split_by_factor(self) -> dict[str, VisibleGraph]:
        """Return this graph grouped by each of `factors` alone, if that has two visible groups."""
        proxies, survey = self.proxy_probabilities, self.survey
        return {
            factor.column: replace(
                self,
                groups=factor.codes,
                group_names=factor.names,
                proxy_probabilities=None if proxies is None else proxies @ mask.astype(proxies.dtype),
                factors=(),
                survey=survey and replace(survey, groups=survey.factor_codes[index]),
            )
            for index, (factor, mask) in enumerate(zip(self.factors, self.get_level_masks(), strict=True))
            if np.count_nonzero(factor.counts) > 1
        }


def to_visible_graph(
    graph: Graph, split: Split, hidden_indices: np.ndarray, unlabelled: Split = NO_NODES
) -> VisibleGraph:
    """Mask the labels of `split.test`, and the groups of all test nodes and of `hidden_indices`."""
    labels, is_masked = graph.labels.copy(), np.zeros(graph.node_count, bool)
    labels[split.test] = UNKNOWN
    is_masked[split.test] = is_masked[unlabelled.test] = is_masked[hidden_indices] = True
    graph, survey = graph.merge_answers(), graph.survey and graph.survey.mask_rows(np.flatnonzero(is_masked))
    groups = np.where(is_masked, UNKNOWN, graph.groups)
    factors = tuple(
        replace(factor, codes=np.where(is_masked, UNKNOWN, factor.codes)) for factor in graph.group_factors
    )
    return VisibleGraph(
        graph.features,
        graph.edges,
        labels,
        groups,
        graph.group_names,
        graph.feature_sources,
        split.train,
        split.validation,
        graph.proxies.probabilities if graph.proxies else None,
        unlabelled,
        factors if find_partly_recorded(graph)[~is_masked].any() else (),
        survey,
    )


def to_scoring_graph(graph: Graph) -> VisibleGraph:
    """Return the view on which a fitted method predicts: recorded groups, no labels, proxies or answers."""
    unlabelled = replace(graph, labels=np.full_like(graph.labels, UNKNOWN), proxies=None, survey=None)
    return to_visible_graph(unlabelled, NO_NODES, NO_NODES.test)

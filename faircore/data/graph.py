"""The `Graph` type, which every other package reads, and groupings of its nodes."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from faircore.data.schema import DataWarning, TableEncoding
from faircore.stats.contingency import UNKNOWN
from faircore.stats.proxies import GroupProxies
lazy from faircore.data.table import InputTables, Table

MAX_CODE_LENGTH = 2
"""A group name this short, such as "H", is a code, and its label includes its column."""
_BARE_VALUE_PATTERN = re.compile(r"yes|no|y|n|true|false|none|[-+<>\d., –]+", re.IGNORECASE)
_SEX_NAMES = frozendict(f="Women", female="Women", woman="Women", m="Men", male="Men", man="Men")
CROSS_SEPARATOR = " × "
"""Joins the names of crossed columns and of their groups, as in "sex × race" and "F × Black"."""

# `dataclass` evaluates annotations, which would import pandas and Arrow. An alias is evaluated on demand.
type OptionalTable = Table | None
type OptionalInputTables = InputTables | None


class ProxySource(BaseModel, frozen=True):
    """One source of group probabilities.

    Attributes
    ----------
    kind
        A table keyed by "name" or by "place", or the user's own probabilities ("chances").
    columns
        The node columns that were read.
    table
        The name of the proxy table, if there is one.
    matched
        The fraction of nodes that the source covers.
    """

    kind: Literal["name", "place", "chances"]
    columns: tuple[str, ...]
    table: str = ""
    matched: float


class GraphMetadata(BaseModel, frozen=True):
    """Descriptive fields for pages and reports. No method reads them. The field names are stored keys."""

    name: str
    description: str = ""
    simulated: bool = False
    built_in: bool = False
    imported_built_in: bool = False
    group_column: str | None = None
    label_column: str | None = None
    weight_column: str | None = None
    favourable_name: str = "favourable"
    unfavourable_name: str = "unfavourable"
    links_are_similarity: bool = False
    warnings: tuple[DataWarning, ...] = ()
    clue_sources: tuple[ProxySource, ...] = ()
    file_hashes: dict[str, str] = {}
    simulation: dict[str, Any] = {}
    """For a scenario, the `name`, `dials` and `seed` with which `load_dataset` reproduces it."""

    @property
    def is_published(self) -> bool:
        """Whether this is built-in data or an import of it, which is read and split as in the papers."""
        return self.built_in or self.imported_built_in


@dataclass(frozen=True, eq=False)
class Grouping:
    """A partition of rows into named groups.

    Attributes
    ----------
    column
        The name of the group column, or of several joined by `CROSS_SEPARATOR`.
    codes : int, (n,)
        Each row's index in `names`, or `UNKNOWN`.
    factors
        The single-column groupings that were crossed. Empty for a single column, and for groupings from
        stored statistics and format 1, which record only the joined names.
    """

    column: str
    codes: np.ndarray
    names: tuple[str, ...]
    factors: tuple[Grouping, ...] = ()

    @property
    def counts(self) -> np.ndarray:
        """The number of rows in each group."""
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    @property
    def factor_columns(self) -> tuple[str, ...]:
        """The name of each crossed column, such as ("sex", "race")."""
        return tuple(factor.column for factor in self.factors) or tuple(self.column.split(CROSS_SEPARATOR))

    @property
    def levels(self) -> tuple[tuple[str, ...], ...]:
        """For each group, its value in each of `factor_columns`."""
        return tuple(map(self.get_levels, self.names))

    def get_levels(self, name: str) -> tuple[str, ...]:
        """Return the value of group `name` in each of `factor_columns`, even if the group is empty."""
        if levels := self._levels_by_name.get(name):
            return levels
        return tuple(name.split(CROSS_SEPARATOR, len(self.factor_columns) - 1))

    @property
    def labels(self) -> tuple[str, ...]:
        """The `format_label` of each group."""
        return tuple(map(self.format_label, self.names))

    def format_levels(self, name: str) -> tuple[str, ...]:
        """Return `get_levels(name)`, with "column = value" for a bare value such as Yes or 1."""
        return tuple(
            f"{column} = {level}" if _BARE_VALUE_PATTERN.fullmatch(level) else level
            for column, level in zip(self.factor_columns, self.get_levels(name), strict=False)
        )

    def format_label(self, name: str) -> str:
        """Return a group's display name: "Women" for F in a column of sexes, and "race = H" for a code."""

        def format_factor(column: str, label: str, values: tuple[str, ...]) -> str:
            is_unique = len({_SEX_NAMES.get(value.lower(), value) for value in values}) == len(set(values))
            if is_unique and (len(label) > MAX_CODE_LENGTH or re.search("sex|gender", column.lower())):
                label = _SEX_NAMES.get(label.lower(), label)
            return label if len(label) > MAX_CODE_LENGTH else f"{column} = {label}"

        labels, values = self.format_levels(name), zip(*self.levels, strict=False)
        return CROSS_SEPARATOR.join(map(format_factor, self.factor_columns, labels, values, strict=False))

    def get_level_masks(self) -> list[np.ndarray]:
        """Return, for each of `factors`, a (K, levels) mask of the level that each group has."""
        levels = self.levels
        return [
            np.equal.outer(np.array([names[index] for names in levels], str), np.array(factor.names, str))
            for index, factor in enumerate(self.factors)
        ]

    @cached_property
    def _levels_by_name(self) -> dict[str, tuple[str, ...]]:
        combinations = product(*(factor.names for factor in self.factors))
        return {CROSS_SEPARATOR.join(levels): levels for levels in combinations}


class WaveCounts(BaseModel, frozen=True):
    """The day on which one wave of a follow-up survey was drawn, and how many were asked and answered."""

    drawn: date
    asked: int
    answered: int


@dataclass(frozen=True, eq=False)
class SurveyAnswers:
    """The answers of a follow-up survey, aligned with a graph's rows.

    They stay apart from the recorded groups, since they represent the missing rows only with their weights.

    Attributes
    ----------
    groups : int16, (n,)
        For a row with a missing group that answered, its index in the graph's `group_names`. Else `UNKNOWN`.
    factor_codes
        The same for each of the graph's `group_factors`.
    inclusion_probabilities : (n,)
        For a row that was asked, the probability of that. 0 for the others.
    population_size
        The number of people from whom the survey was drawn.
    prior_group_count
        The number of groups that the graph had without the answers, which may name more.
    """

    groups: np.ndarray
    factor_codes: tuple[np.ndarray, ...]
    inclusion_probabilities: np.ndarray
    waves: tuple[WaveCounts, ...]
    population_size: int
    prior_group_count: int

    def mask_rows(self, row_indices: np.ndarray) -> SurveyAnswers:
        """Return a copy in which `row_indices` were not asked."""
        is_masked = np.zeros(len(self.groups), bool)
        is_masked[row_indices] = True
        groups, *factor_codes = (
            np.where(is_masked, UNKNOWN, codes) for codes in (self.groups, *self.factor_codes)
        )
        probabilities = np.where(is_masked, 0, self.inclusion_probabilities)
        return replace(
            self, groups=groups, factor_codes=tuple(factor_codes), inclusion_probabilities=probabilities
        )


def cross_groupings(groupings: Sequence[Grouping]) -> Grouping:
    """Return the intersections of one or more groupings of the same rows.

    Only the combinations that occur become groups, ordered by the first grouping, then the second, and so
    on. A row is `UNKNOWN` if it is unknown in any grouping. A single grouping only loses its empty groups.
    """
    is_known = np.all([grouping.codes != UNKNOWN for grouping in groupings], axis=0)
    known_codes = np.zeros(np.count_nonzero(is_known), np.int64)
    combinations: list[tuple[str, ...]] = [()]
    for grouping in groupings:
        # Renumbering after each grouping keeps the keys from overflowing.
        group_count = len(grouping.names)
        keys = known_codes * group_count + grouping.codes[is_known]
        occupied_keys = np.unique(keys)
        known_codes = np.searchsorted(occupied_keys, keys)
        combinations = [
            (*combinations[key // group_count], grouping.names[key % group_count])
            for key in occupied_keys.tolist()
        ]
    codes = np.full(len(is_known), UNKNOWN, np.int16 if len(combinations) < 2**15 else np.int64)
    codes[is_known] = known_codes
    return Grouping(
        CROSS_SEPARATOR.join(grouping.column for grouping in groupings),
        codes,
        tuple(map(CROSS_SEPARATOR.join, combinations)),
        tuple(groupings) if len(groupings) > 1 else (),
    )


@dataclass(frozen=True, eq=False)
class Graph:
    """An attributed, undirected graph with one node for each row of a table of people.

    Attributes
    ----------
    features : float32, (n, d)
        Standardized features. They never include the group or the outcome.
    edges : int32, (2, m)
        Each undirected edge once, lower index first, sorted, without self-loops.
    labels : int8, (n,)
        1 for a favourable outcome, 0 for an unfavourable one, `UNKNOWN` if unlabelled.
    groups : int16, (n,)
        Each node's index in `group_names`, or `UNKNOWN`.
    ids : str, (n,)
        The user's ids, exactly as written.
    feature_names, feature_sources : (d,)
        For each feature, its display name and its source column.
    metadata
        The graph's name, column roles and warnings.
    encoding
        The fitted encoding, with which a new file is encoded identically.
    group_factors
        The grouping by each group column, if `groups` crosses several.
    table
        Every input column as written, one row per node. No method reads it.
    proxies
        Probabilities of each of `group_names`. They substitute for groups and are never decision inputs.
    survey
        The answers of a follow-up survey. `groups` does not include them.
    has_repeated_ids
        Whether rows may share an id, in which case the audit clusters its variances by id.
    source
        The tables before rows were filtered or expanded, without the edges. It is not stored with a study.
    """

    features: np.ndarray
    edges: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    group_names: tuple[str, ...]
    ids: np.ndarray
    feature_names: tuple[str, ...]
    feature_sources: tuple[str, ...]
    metadata: GraphMetadata
    encoding: TableEncoding | None = None
    group_factors: tuple[Grouping, ...] = ()
    table: OptionalTable = None
    proxies: GroupProxies | None = None
    has_repeated_ids: bool = False
    source: OptionalInputTables = None
    survey: SurveyAnswers | None = None

    def __repr__(self) -> str:
        return (
            f"Graph(name={self.metadata.name!r}, nodes={self.node_count}, edges={self.edges.shape[1]}, "
            f"features={self.features.shape[1]}, groups={self.group_names!r}, "
            f"warnings={[warning.message for warning in self.metadata.warnings]!r})"
        )

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self.labels)

    @property
    def grouping(self) -> Grouping:
        """`groups`, `group_names` and `group_factors` as one value."""
        column = self.metadata.group_column or "group"
        return Grouping(column, self.groups, self.group_names, self.group_factors)

    def merge_answers(self) -> Graph:
        """Return a copy in which the answers of any `survey` are recorded groups, without their weights."""
        if not (survey := self.survey):
            return self
        factors = tuple(
            replace(factor, codes=np.maximum(factor.codes, codes))
            for factor, codes in zip(self.group_factors, survey.factor_codes, strict=True)
        )
        return replace(
            self, groups=np.maximum(self.groups, survey.groups), group_factors=factors, survey=None
        )

    def split_answers(self, known: Grouping, survey: SurveyAnswers) -> Graph:
        """Invert `merge_answers`: take the groups of `known`, with those that are missing here as answers.

        `survey` gives the design. Its own answers are replaced.
        """
        pairs = list(zip((known, *known.factors), (self.grouping, *self.group_factors), strict=True))
        grouping, *factors = (
            replace(new, codes=np.where(old.codes == UNKNOWN, UNKNOWN, new.codes)) for new, old in pairs
        )
        groups, *factor_codes = (np.where(old.codes == UNKNOWN, new.codes, UNKNOWN) for new, old in pairs)
        return replace(
            self,
            groups=grouping.codes,
            group_names=grouping.names,
            group_factors=tuple(factors),
            proxies=self.proxies and self.proxies.resize_groups(len(grouping.names)),
            survey=replace(survey, groups=groups, factor_codes=tuple(factor_codes)),
        )

    def remove_answers(self) -> Graph:
        """Return the graph as it was before any survey, without its answers, groups and warnings."""
        warnings = tuple(
            warning for warning in self.metadata.warnings if not warning.code.startswith("survey_")
        )
        if not self.survey and warnings == self.metadata.warnings:
            return self
        count = self.survey.prior_group_count if self.survey else len(self.group_names)
        proxies = self.proxies and self.proxies.resize_groups(count)
        metadata = self.metadata.model_copy(update={"warnings": warnings})
        return replace(
            self, group_names=self.group_names[:count], proxies=proxies, metadata=metadata, survey=None
        )

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 digest of every field that can change a training result."""
        digest = hashlib.sha256(repr((self.features.shape, self.group_names, self.feature_sources)).encode())
        proxy_arrays = vars(self.proxies).values() if self.proxies else ()
        survey_arrays = (self.survey.groups, self.survey.inclusion_probabilities) if self.survey else ()
        for array in (self.features, self.edges, self.labels, self.groups, *proxy_arrays, *survey_arrays):
            if array is not None:
                digest.update(np.ascontiguousarray(array).ravel().data)
        return digest.hexdigest()

    @cached_property
    def factor_fingerprint(self) -> str:
        """The SHA-256 digest of `group_factors`, which training reads and the stored `fingerprint` omits."""
        return hashlib.sha256(b"".join(factor.codes.tobytes() for factor in self.group_factors)).hexdigest()

"""Bayesian Improved Surname Geocoding (BISG) for any proxy tables, aligned with the recorded groups."""

import copy
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from faircore.data.assumptions import Reading, ReadingError
from faircore.data.graph import Graph, ProxySource
from faircore.data.options import ReadOptions
from faircore.data.reading.parsing.categories import count_codes, normalize_value
from faircore.data.reading.proxies.alignment import align_labels
from faircore.data.reading.proxies.areas import are_area_shares
from faircore.data.reading.proxies.keys import are_given_names, lookup_keys
from faircore.data.reading.proxies.shares import (
    ShareTable,
    classify_heading,
    get_stated_kind,
    load_census_shares,
    read_probabilities,
    read_share_table,
)
from faircore.data.schema import DataWarning
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_percent, format_quoted_list, quote_value
from faircore.stats.contingency import UNKNOWN
from faircore.stats.proxies import GroupProxies

MIN_SHARE = 1e-12
"""Replaces a share of 0, so that tables which exclude each other's groups still give a posterior."""
MIN_MATCHED_FRACTION = 0.5
"""A source that covers fewer of the nodes gets a serious warning."""
UNLISTED_GROUP_PROBABILITY = 0.01
"""Every node's probability, before normalization, of a recorded group that no proxy covers."""


@dataclass(frozen=True, eq=False)
class ParsedProxies:
    """Probabilities of the proxy sources' own `groups`, before alignment with the recorded groups."""

    groups: tuple[str, ...]
    estimates: GroupProxies
    sources: tuple[ProxySource, ...]

    @property
    def columns(self) -> list[str]:
        """The node columns that were read. None of them may be a feature."""
        return [*source.columns for source in self.sources]


def read_proxies(nodes: Table, tables: Sequence[Table], options: ReadOptions) -> ParsedProxies | None:
    """Estimate each node's group probabilities by BISG, generalized to any number of tables.

    P(group | name, place) ∝ P(group | place) · P(group | name) / P(group). A key that is absent from its
    table contributes no factor. The user's own probabilities may already reflect the same proxies, so they
    take precedence, and the tables serve only the nodes that have none.

    Parameters
    ----------
    nodes
        The node table.
    tables
        The user's proxy tables.
    options
        `surname` and `zip_code` add the US Census tables, `chances` names the user's probability columns,
        `clue_kind` states what a column holds, and `group_names` renames the groups of every source.

    Returns
    -------
    ParsedProxies or None
        Probabilities of shape (n, K), or None if there is no source.
    """
    share_tables = [read_share_table(table, nodes, options) for table in tables]
    if options.surname:
        share_tables.append(load_census_shares("name", nodes.resolve_column(options.surname)))
    if options.zip_code:
        share_tables.append(load_census_shares("place", nodes.resolve_column(options.zip_code)))
    _check_distinct_columns(share_tables)
    source_groups = [(table.name, table.groups) for table in share_tables]
    if not options.chances:
        if not share_tables:
            return None
        return _compute_posterior(nodes, share_tables, *_find_common_groups(source_groups, options), options)

    user_groups, probabilities = read_probabilities(nodes, options.chances)
    groups, mappings = _find_common_groups([("your chances", user_groups), *source_groups], options)
    probabilities = (probabilities @ mappings[0]).astype(np.float32)
    is_given = probabilities.any(axis=1)
    columns = tuple(map(nodes.resolve_column, options.chances.values()))
    stated_kind = get_stated_kind(options, *columns)
    is_area = stated_kind == "area" if stated_kind else are_area_shares(nodes, columns)
    user_source = ProxySource(
        kind="place" if is_area else "chances", columns=columns, matched=is_given.mean()
    )
    if not share_tables:
        probabilities[~is_given] = probabilities[is_given].mean(axis=0)
        return ParsedProxies(
            groups, GroupProxies(probabilities, probabilities if is_area else None), (user_source,)
        )
    fallback = _compute_posterior(nodes, share_tables, groups, mappings[1:], options)
    probabilities[~is_given] = fallback.estimates.probabilities[~is_given]
    has_geography = any(table.kind == "place" for table in share_tables)
    prior = fallback.estimates.geographic_prior
    if is_area and prior is not None:
        prior = np.where(is_given[:, None], probabilities, prior)
    estimates = GroupProxies(probabilities, prior if has_geography or is_area else None)
    return ParsedProxies(groups, estimates, (user_source, *fallback.sources))


def attach_proxies(graph: Graph, proxies: ParsedProxies, options: ReadOptions) -> Graph:
    """Return `graph` with probabilities of its own groups. If it records none, it takes the proxies'."""
    metadata = graph.metadata
    role_columns = {
        metadata.label_column,
        metadata.group_column,
        *(factor.column for factor in graph.group_factors),
    }
    if not role_columns.isdisjoint(proxies.columns):
        raise InputError("A column of clues cannot be the outcome or the group too. Choose another.")
    names, estimates = proxies.groups, proxies.estimates
    if graph.group_names or graph.group_factors:
        names, alignment = _align_with_recorded_groups(graph, proxies.groups, options)
        arrays = {field: array for field, array in vars(estimates).items() if array is not None}
        estimates = GroupProxies(
            **{field: _map_probabilities(array, alignment) for field, array in arrays.items()}
        )
    warnings = [warning for warning in metadata.warnings if warning.code != "no_groups"]
    warnings += map(_build_coverage_warning, proxies.sources)
    if encoding := graph.encoding:
        # The recorded groups come first, and keep their redacted names.
        added_names = names[len(encoding.group_names) :]
        encoding = copy.replace(encoding, group_names=(*encoding.group_names, *added_names))
    return replace(
        graph,
        group_names=names,
        proxies=estimates,
        metadata=copy.replace(metadata, clue_sources=proxies.sources, warnings=tuple(warnings)),
        encoding=encoding,
    )


def _check_distinct_columns(tables: list[ShareTable]) -> None:
    """Raise `InputError` if two tables join on the same node column."""
    tables_by_column: dict[str, ShareTable] = {}
    for table in tables:
        if (other := tables_by_column.setdefault(table.column, table)) is not table:
            raise InputError(
                f"Both {other.name} and {table.name} are about {quote_value(table.column)}, so that clue "
                "would count twice. Use one of them."
            )


def _find_common_groups(
    source_groups: list[tuple[str, tuple[str, ...]]], options: ReadOptions
) -> tuple[tuple[str, ...], list[np.ndarray]]:
    """Return the groups of the coarsest source, and for each source a 0/1 matrix that maps onto them."""
    renames = {normalize_value(value): name for value, name in options.group_names.items()}
    renamed = [
        (source, [renames.get(normalize_value(group), group) for group in groups])
        for source, groups in source_groups
    ]
    coarsest_source, coarsest_groups = min(renamed, key=lambda pair: len(set(pair[1])))
    common_groups = tuple(dict.fromkeys(coarsest_groups))
    if len(common_groups) < 2:
        raise InputError(
            f"The clues are about one group only, {quote_value(common_groups[0])}. Give two or more."
        )
    mappings = []
    for source, groups in renamed:
        mapping = align_labels(groups, common_groups)
        if not (np.all(mapping.sum(axis=1) == 1) and mapping.any(axis=0).all()):
            raise InputError(
                f"The groups in {source} are {format_quoted_list(groups, 12)}, but in {coarsest_source} they "
                f"are {format_quoted_list(common_groups, 12)}. Give the same group the same name in both "
                "(--group-name OLD=NEW)."
            )
        mappings.append(mapping.astype(float))
    return common_groups, mappings


def _merge_groups(table: ShareTable, mapping: np.ndarray) -> ShareTable:
    population_shares = None if table.population_shares is None else table.population_shares @ mapping
    return replace(table, shares=table.shares @ mapping, population_shares=population_shares)


def _compute_posterior(
    nodes: Table,
    tables: list[ShareTable],
    groups: tuple[str, ...],
    mappings: list[np.ndarray],
    options: ReadOptions,
) -> ParsedProxies:
    """Multiply the prior by each table's likelihood ratio, the geographic tables first."""
    tables = sorted(
        map(_merge_groups, tables, mappings, strict=True), key=lambda table: table.kind != "place"
    )
    joins = [(table, lookup_keys(nodes.get_text(table.column), table.keys, table.kind)) for table in tables]
    for table, key_indices in joins:
        if table.lists_surnames and not get_stated_kind(options, table.column):
            _check_surnames(table, key_indices)
        if np.all(key_indices == UNKNOWN):
            raise InputError(
                f"Nothing in {quote_value(table.column)} is found in {table.name}. Check that it is the "
                "right column, written as the table writes it."
            )
    prior = _compute_prior(joins)
    posterior = geographic_prior = np.tile(prior.astype(np.float32), (nodes.row_count, 1))
    sources = []
    for table, key_indices in joins:
        marginal = (
            prior if table.population_shares is None else np.maximum(table.population_shares, MIN_SHARE)
        )
        # `UNKNOWN` indexes the last row, whose ratios of 1 leave the posterior unchanged.
        ratios = np.vstack([np.maximum(table.shares, MIN_SHARE) / marginal, np.ones(len(prior))])
        posterior = _normalize_in_place(posterior * ratios.astype(np.float32).take(key_indices, axis=0))
        if table.kind == "place":
            geographic_prior = posterior
        matched = np.mean(key_indices != UNKNOWN)
        sources.append(
            ProxySource(
                kind="place" if table.kind == "place" else "name",
                columns=(table.column,),
                table=table.name,
                matched=matched,
            )
        )
    estimates = GroupProxies(posterior, geographic_prior, prior.astype(np.float32))
    return ParsedProxies(groups, estimates, tuple(sources))


def _check_surnames(table: ShareTable, key_indices: np.ndarray) -> None:
    """Raise `ReadingError` if the heading or the matched keys show that the node column has given names."""
    column, counts = quote_value(table.column), count_codes(key_indices, len(table.keys))
    if classify_heading(table.column) == "first name" or are_given_names(table.keys, counts):
        raise ReadingError(
            f"{column} seems to hold given names, which {table.name} would assign to the wrong groups. "
            "Choose the column of surnames (--surname), or use no names. If these are surnames, say so "
            f"(--clue-kind {shlex.quote(f'{table.column}=surname')}).",
            (
                Reading(
                    description=f"{column} holds surnames", changes={"clue_kind": {table.column: "surname"}}
                ),
            ),
        )


def _compute_prior(joins: list[tuple[ShareTable, np.ndarray]]) -> np.ndarray:
    """Return P(group): a table's population shares, or else a table's mean shares over the nodes."""
    usable_joins = [(table, key_indices) for table, key_indices in joins if table.has_group_sizes]
    if not usable_joins:
        raise InputError(
            f"{joins[0][0].name} says how each group is spread, but not how large it is. Give counts, or "
            "each row's shares."
        )
    for table, _ in usable_joins:
        if table.population_shares is not None:
            return np.maximum(table.population_shares, MIN_SHARE)
    table, key_indices = usable_joins[0]
    return np.maximum(table.shares[key_indices[key_indices != UNKNOWN]].mean(axis=0), MIN_SHARE)


def _normalize_in_place(weights: np.ndarray) -> np.ndarray:
    """Scale `weights` to sum to 1 along the last axis."""
    weights /= (weights @ np.ones(weights.shape[-1], weights.dtype))[..., None]
    return weights


def _align_with_recorded_groups(
    graph: Graph, proxy_groups: tuple[str, ...], options: ReadOptions
) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the graph's groups, plus any that only the proxies have, and a (proxy groups, groups) mask."""
    groupings = graph.group_factors or (graph.grouping,)
    if blank_columns := [grouping.column for grouping in groupings if not grouping.names]:
        raise InputError(
            f"Nobody's {quote_value(blank_columns[0])} is recorded, so it cannot be crossed with another "
            "column. Choose it as the only group column to use the clues."
        )
    grouping = max(groupings, key=lambda other: align_labels(proxy_groups, other.names).any(axis=1).sum())
    alignment = align_labels(proxy_groups, grouping.names)
    proxy_only = [group for group, row in zip(proxy_groups, alignment, strict=True) if not row.any()]
    recorded_only = [
        name for name, column in zip(grouping.names, alignment.T, strict=True) if not column.any()
    ]
    unconfirmed = [group for group in proxy_only if group not in options.group_names.values()]
    if not alignment.any() or (unconfirmed and recorded_only):
        raise InputError(
            f"The clues are about {format_quoted_list(proxy_only, 12)}, but {quote_value(grouping.column)} "
            f"records {format_quoted_list(recorded_only, 12)}. Say which is which by renaming the clues' "
            "groups (--group-name OLD=NEW), or choose another group column."
        )
    is_known = graph.groups != UNKNOWN
    if graph.group_factors:
        level_codes = np.zeros(len(graph.group_names), int)
        level_codes[graph.groups[is_known]] = grouping.codes[is_known]
        return graph.group_names, alignment[:, level_codes]
    if is_known.all():
        return grouping.names, alignment
    added_columns = np.equal.outer(proxy_groups, np.array(proxy_only, str))
    return (*grouping.names, *proxy_only), np.hstack([alignment, added_columns])


def _map_probabilities(probabilities: np.ndarray, alignment: np.ndarray) -> np.ndarray:
    """Divide each proxy group's probability equally among the recorded groups that it is aligned with."""
    weights = (alignment / np.maximum(alignment.sum(axis=1, keepdims=True), 1)).astype(np.float32)
    floors = np.where(alignment.any(axis=0), MIN_SHARE, UNLISTED_GROUP_PROBABILITY).astype(np.float32)
    return _normalize_in_place(probabilities @ weights + floors)


def _build_coverage_warning(source: ProxySource) -> DataWarning:
    """Report the fraction of nodes that `source` covers."""
    coverage = format_percent(source.matched, 1 if 0.99 < source.matched < 1 else 0)
    columns = format_quoted_list(source.columns)
    if not source.table:
        subject = "Chances" if source.kind == "chances" else "An area's shares"
        message = f"{subject} of each group are read from {columns} for {coverage} of people."
    else:
        message = (
            f"{columns} is read as a {source.kind}, a clue to the group. It is found in {source.table} for "
            f"{coverage} of people."
        )
    if source.matched < 1:
        message += " The rest fall back on the other clues, or on the overall shares."
    code = "clues" if source.matched >= MIN_MATCHED_FRACTION else "few_clues"
    return DataWarning(code=code, message=message)

"""Attach a survey's answers to a graph, read as the graph's own group columns are."""

from collections.abc import Sequence
from copy import replace

import numpy as np

from faircore.data.graph import Graph, Grouping, SurveyAnswers, WaveCounts, cross_groupings
from faircore.data.limits import GROUP_LIMIT
from faircore.data.options import ReadOptions
from faircore.data.reading.columns.groups import get_column_keys, read_groups
from faircore.data.reading.parsing.categories import normalize_value, take_by_code
from faircore.data.reading.proxies.alignment import CATCH_ALL_PATTERN, LABEL_SYNONYMS, get_canonical_label
from faircore.data.schema import DataWarning
from faircore.data.table import Table, to_text_cells
from faircore.errors import InputError
from faircore.formatting import format_count, format_quoted_list, quote_value
from faircore.stats.contingency import UNKNOWN
from faircore.stats.suppression import MIN_CELL_SIZE
from faircore.survey.design import Survey
from faircore.survey.frame import SurveyFrame, get_list_ids


def add_answers(graph: Graph, survey: Survey) -> Graph:
    """Return `graph` with the answers of `survey` as `Graph.survey`, or without one if there are none yet.

    The recorded groups keep their codes, and a group that only the answers name is appended.

    Raises
    ------
    InputError
        If `survey` was drawn from other data, or its answers name the groups in other words.
    """
    frame = SurveyFrame.from_graph(graph)
    frame.check_survey(survey)
    graph, waves = frame.graph, survey.returned_waves
    if not waves:
        return graph
    respondents = np.searchsorted(frame.ids, list(survey.answers))
    factors = []
    for recorded in graph.group_factors or (graph.grouping,):
        index, codes = survey.group_columns.index(recorded.column), np.full(len(frame.ids), UNKNOWN, np.int16)
        codes[respondents], names = _read_codes(
            graph, recorded, [row[index] for row in survey.answers.values()]
        )
        answers = frame.expand_to_rows(codes, UNKNOWN)
        factors.append(
            Grouping(recorded.column, np.where(recorded.codes == UNKNOWN, answers, recorded.codes), names)
        )
    known = _cross_in_order(factors, graph.group_names) if graph.group_factors else factors[0]
    GROUP_LIMIT.check(len(known.names), "The survey's answers")

    has_answered = np.bincount(frame.person_codes, known.codes[frame.row_indices] != UNKNOWN) > 0
    drawn = [np.searchsorted(frame.ids, wave.ids) for wave in waves]
    probabilities = survey.compute_probabilities()
    is_asked = np.isin(np.arange(len(frame.ids)), np.concatenate(drawn))
    design = SurveyAnswers(
        groups=known.codes,
        factor_codes=(),
        inclusion_probabilities=frame.expand_to_rows(probabilities * is_asked, 0),
        waves=tuple(
            WaveCounts(drawn=wave.drawn, asked=len(codes), answered=int(has_answered[codes].sum()))
            for wave, codes in zip(waves, drawn, strict=True)
        ),
        population_size=int(np.count_nonzero(probabilities)),
        prior_group_count=len(graph.group_names),
    )
    warnings = dict.fromkeys([*graph.metadata.warnings, *_list_warnings(graph, survey, factors)])
    return replace(
        graph.split_answers(known, design), metadata=replace(graph.metadata, warnings=tuple(warnings))
    )


def add_answers_or_warn(graph: Graph, survey: Survey) -> Graph:
    """Call `add_answers`. If `survey` does not fit `graph`, return `graph` with a "survey_unused" warning."""
    try:
        return add_answers(graph, survey)
    except InputError as error:
        message = "The follow-up survey is kept but not used, because the data is now read differently."
        warning = DataWarning(code="survey_unused", message=message, example=str(error))
        return replace(graph, metadata=replace(graph.metadata, warnings=(warning, *graph.metadata.warnings)))


def simulate_answers(survey: Survey, graph: Graph, response_rate: float = 1) -> Survey:
    """Return `survey` with the waves that are still out answered from `graph`, which records every group."""
    rows_by_id = {person: row for row, person in enumerate(map(str, get_list_ids(graph)[1]))}
    answers = {}
    for wave in survey.waves:
        has_replied = np.random.default_rng(wave.seed).random(len(wave.ids)) < response_rate
        for person in np.array(wave.ids)[has_replied].tolist() if wave not in survey.returned_waves else ():
            answers[person] = tuple(
                (*factor.names, "")[factor.codes[rows_by_id[person]]]
                for factor in graph.group_factors or (graph.grouping,)
            )
    return replace(survey, answers=survey.answers | answers)


def _read_codes(
    graph: Graph, recorded: Grouping, values: Sequence[str]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the group of each of `values`, as an index into the names of `recorded` and then new ones."""
    column, options = recorded.column, graph.encoding.choices if graph.encoding else ReadOptions()
    table = Table("the answers", (column,), (to_text_cells(values),))
    cuts = {name: cuts for name, cuts in options.cuts.items() if table.match_column(name)}
    read_as = {column: "category"} if recorded.names else {}
    answers = read_groups(table, options.replace(group=(column,), cuts=cuts, read_as=read_as)).grouping

    names, codes = list(recorded.names), []
    proxies = None if recorded.counts.any() else graph.proxies
    for name in answers.names:
        if (code := _match_name(name, names, has_clue_names=bool(proxies))) is None:
            code = len(names)
            names.append(name)
        codes.append(code)
    result = Grouping(column, take_by_code(codes, answers.codes, UNKNOWN), tuple(names))
    sizes = proxies.probabilities.sum(axis=0) if proxies and not graph.group_factors else recorded.counts
    _check_vocabulary(recorded, sizes, result, get_column_keys(column, options.real_groups))
    return result.codes, result.names


def _match_name(name: str, names: list[str], *, has_clue_names: bool) -> int | None:
    """Return the index of the only one of `names` that is `name` or, failing that, a synonym of it.

    The groups of a table of clues are coarse: they join Asian and Pacific Islander, and may end in "Other".
    """
    label = get_canonical_label(name)
    has_synonyms = label in LABEL_SYNONYMS and (has_clue_names or label != "asian or pacific")
    for matches in (
        [normalize_value(other) == normalize_value(name) for other in names],
        [has_synonyms and get_canonical_label(other) == label for other in names],
        [has_clue_names and bool(CATCH_ALL_PATTERN.fullmatch(other.casefold())) for other in names],
    ):
        if sum(matches) == 1:
            return matches.index(True)
    return None


def _check_vocabulary(recorded: Grouping, sizes: np.ndarray, answers: Grouping, real_keys: set[str]) -> None:
    """Raise `InputError` if a group that `sizes` makes common has no answer, while a new one has many."""
    group_count, counts = len(recorded.names), answers.counts
    expected_counts = counts.sum() * (sizes + 1) / (sizes + 1).sum()
    absent = np.flatnonzero((counts[:group_count] == 0) & (expected_counts >= MIN_CELL_SIZE))
    new_names = [
        name
        for name, count in zip(answers.names[group_count:], counts[group_count:], strict=True)
        if count >= MIN_CELL_SIZE and normalize_value(name) not in real_keys
    ]
    if len(absent) and new_names and group_count > 1:
        raise InputError(
            f"The answers name {format_quoted_list(new_names)}, which {quote_value(recorded.column)} does "
            f"not have, and nobody answered {format_quoted_list(recorded.names[code] for code in absent)}. "
            "If an answer means one of those, write it as the data does (--group-name ANSWER=GROUP). If it "
            "is a new group, say so (--real-group ANSWER)."
        )


def _cross_in_order(factors: list[Grouping], first_names: tuple[str, ...]) -> Grouping:
    """Cross `factors`, numbering the groups of `first_names` first."""
    crossed = cross_groupings(factors)
    names = tuple(dict.fromkeys([*first_names, *crossed.names]))
    codes = take_by_code(list(map(names.index, crossed.names)), crossed.codes, UNKNOWN)
    return replace(crossed, codes=codes.astype(np.int16), names=names)


def _list_warnings(graph: Graph, survey: Survey, factors: list[Grouping]) -> list[DataWarning]:
    warnings, hashes = [], set(graph.metadata.file_hashes.values())
    if hashes and survey.file_hashes and not (hashes <= survey.file_hashes or hashes >= survey.file_hashes):
        message = (
            "The data file has changed since the survey was drawn. Its people, groups and decisions still "
            "fit the survey, so the answers are used."
        )
        warnings.append(DataWarning(code="survey_file_changed", message=message))
    for recorded, known in zip(graph.group_factors or (graph.grouping,), factors, strict=True):
        if recorded.names and (new_names := known.names[len(recorded.names) :]):
            message = (
                f"The survey's answers add {format_count(len(new_names), 'group')} to "
                f"{quote_value(known.column)}. Check them for misspellings."
            )
            example = f"New: {format_quoted_list(new_names)}."
            warnings.append(
                DataWarning(code="survey_groups", column=known.column, message=message, example=example)
            )
    return warnings

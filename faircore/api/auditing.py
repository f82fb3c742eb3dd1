"""Read a table of decisions, and audit it or analyse its network, in one call."""

from copy import replace
from typing import Any

from faircore.audit.inputs import AuditInput, build_column_input, read_audit_input
from faircore.audit.options import AuditOptions
from faircore.audit.results import Audit
from faircore.data.graph import Graph
from faircore.data.options import ReadOptions
from faircore.data.reading.files import read_tables
from faircore.errors import InputError
from faircore.reporting.auditing import audit_decisions
from faircore.survey.files import apply_survey
lazy from faircore.network.results import NetworkAnalysis
lazy from faircore.reporting.auditing import analyze_column_network, analyze_study_network
lazy from faircore.selection.audit_subject import build_method_overrides
lazy from faircore.studies.study import Study

AUDIT_KEYWORDS = frozenset({*AuditOptions.model_fields, "selected", "refused", "undecided"})


def audit(nodes: Any, edges: Any = None, *, decision: str, **options: Any) -> Audit:
    """Audit a table's decisions for adverse impact, allowing for rows whose group is missing.

    Parameters
    ----------
    nodes, edges
        As for `read_graph`: a path, a DataFrame or a networkx graph, and optionally the edges. Or a `Graph`.
    decision
        The column of decisions, or of scores if `threshold` is given.
    selected, refused, undecided
        The decision values that are favourable, unfavourable, and no decision yet. With `selected` and
        `refused`, any other value is no decision. "(blank)" stands for an empty cell.
    threshold, lower_is_favourable
        A score at or above `threshold` is favourable, or at or below it with `lower_is_favourable`.
    reference
        The reference group, at most one for each group column, as "name" or "column=name". By default, the
        group with the highest selection rate.
    limit, refusal_limit
        The lowest acceptable ratio of selection rates, and the highest acceptable ratio of refusal rates.
    by
        The columns to stratify by, for a table of each stratum and a Mantel–Haenszel test over all strata.
    period
        "day", "month", "quarter" or "year": the bins of the dates in `by`. By default, at most 24 bins.
    control
        The columns to adjust for by logistic regression.
    standard, leave_out_small
        "nyc-144" for the tables of New York City's Local Law 144, and whether their impact ratios exclude
        categories with under 2% of the rows.
    clues
        Tables of each group's share by surname or area (BISG), as for `read_graph`.
    survey
        The answers of a follow-up survey: the directory that `draw_sample` wrote, or a list of that or of
        `Sample.design`, and files or DataFrames of answers.
    **options
        Besides the keywords above, those of `read_graph`: `group`, and optionally `id`, `label` and others.

    Returns
    -------
    Audit
        The verdict, its summary, and each group's rates and gaps, with small cells suppressed.

    Raises
    ------
    InputError
        If a file cannot be read, or an option is invalid or ambiguous.
    QuestionError
        An `InputError`, if the result depends on how the file is read. Its `questions` list the readings.

    Examples
    --------
    >>> result = audit("applicants.xlsx", decision="hired", group=["sex", "race"])  # doctest: +SKIP
    >>> result.verdict, result.findings  # doctest: +SKIP
    """
    return audit_decisions(*read_input(nodes, edges, decision=decision, **options))


def analyze_network(
    nodes: Any, edges: Any = None, *, method: str | None = None, **options: Any
) -> NetworkAnalysis:
    """Split each gap in selection rates into own columns, neighbours, position and the rest, and rewire.

    Parameters
    ----------
    nodes, edges, **options
        As for `faircore.audit.audit`, with `decision` among the keywords. `nodes` may also be a `Study`,
        whose saved options, such as `reference`, the keywords then override.
    method
        For a study, the trained method to analyse. By default, the decisions that its audit reads.

    Returns
    -------
    NetworkAnalysis
        The verdict, the mixing of the groups, and each gap's parts and rewiring curve.

    Raises
    ------
    InputError
        If a file cannot be read, or an option is invalid or ambiguous.
    QuestionError
        An `InputError`, if the audit's result depends on how the file is read.

    Examples
    --------
    >>> result = analyze_network("people.csv", "links.csv", decision="hired", group="sex")  # doctest: +SKIP
    >>> result.gaps[0].parts.neighbour_columns, result.gaps[0].rewired_gap  # doctest: +SKIP
    """
    if isinstance(nodes, Study):
        review = nodes.review.replace(**options | build_method_overrides(nodes, method))
        return analyze_study_network(nodes, review, strict_references="reference" in options)
    if method is not None or "decision" not in options:
        raise InputError("Give a column of decisions (decision=...), or a study and a method (method=...).")
    return analyze_column_network(*read_input(nodes, edges, **options))


def read_input(
    nodes: Any, edges: Any, *, clues: Any = (), survey: Any = None, **keywords: Any
) -> tuple[AuditInput, AuditOptions]:
    """Split `keywords` into audit options and read options, and read the decisions."""
    decision = keywords.pop("decision")
    if unknown := sorted(keywords.keys() - AUDIT_KEYWORDS - ReadOptions.model_fields.keys()):
        raise InputError(
            f"There is no setting '{unknown[0]}'. Choose from {', '.join(sorted(AUDIT_KEYWORDS))}, or from "
            f"those of read_graph: {', '.join(ReadOptions.model_fields)}."
        )
    options = AuditOptions.from_column(
        decision, **{name: keywords.pop(name) for name in AUDIT_KEYWORDS & keywords.keys()}
    )
    if isinstance(nodes, Graph):
        if keywords or clues or edges is not None or nodes.table is None:
            raise InputError(
                "A Graph must come from read_graph, from_pyg or from_networkx, which take its edges, clues "
                "and read options, such as group. Give them there."
            )
        audit_input = build_column_input(nodes, options)
    else:
        reading = ReadOptions().replace(**keywords)
        reading = reading.replace(drop=(*reading.drop, decision))
        tables = read_tables(nodes, edges, reading, clues, [decision])
        audit_input, options = read_audit_input(tables, reading, options)
    return replace(audit_input, graph=apply_survey(audit_input.graph, survey)[0]), options

"""Conversion from format version 1 (release 0.1.0) to the current format.

Version 2 needs no conversion: version 3 only adds fields, whose defaults mean the earlier behaviour.

Migration happens in memory on each read, and never rewrites a file. Except for `migrate_columns`, each
function returns data in the current format unchanged.

Version 1 stored an audit as a study with no runs. In place of the source columns it had a decisions file,
which held the decision column already parsed to numbers.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from faircore.data.graph import Graph, GraphMetadata, Grouping
from faircore.data.schema import DataWarning
from faircore.formatting import quote_value
from faircore.studies.storage.files import Arrays, unpack_arrays
lazy from faircore.data.table import convert_frame

type JsonObject = dict[str, Any]

VERSION_1_COLUMNS_ENTRY = "decisions.npz"
"""The name of the decisions file in a version 1 archive."""

_REDACTED_WARNING_MESSAGES = frozendict(
    repeated_ids="Some ids are repeated. Identical rows count once.",
    blank_ids="Some rows have no id.",
    short_rows="Some rows have too few cells. The rest count as blank.",
    unknown_ends="Links to ids that are not among the people were dropped.",
    unread_cells="Some cells of {column} could not be read, and count as blank.",
    other_rows="Rows that are not people, such as totals or notes, were left out.",
    unknown_values="Some values of {column} are read as unknown.",
    small_group="Some groups have very few people.",
    outcome_reading="Several values of {column} are read as unfavourable.",
)


def migrate_study_record(record: JsonObject, cache_root: Path) -> JsonObject:
    """Migrate a `StudyRecord`, reading its decisions file, if any, from under `cache_root`."""
    if record["format"] != 1:
        return record
    columns_file = record["decisions_file"] and f"decisions-{record['decisions_file']}"
    content = (cache_root / record["shelf"] / f"{columns_file}.npz").read_bytes() if columns_file else None
    metadata = _migrate_study_metadata(record, content)
    return metadata | {"columns_file": columns_file, "is_lesson": not record["listed"]}


def migrate_manifest(manifest: JsonObject, columns_content: bytes | None) -> JsonObject:
    """Migrate an `ArchiveManifest`. `columns_content` is the archive's decisions file, if any."""
    if manifest["format"] != 1:
        return manifest
    return manifest | {"study": _migrate_study_metadata(manifest["study"], columns_content)}


def migrate_graph_metadata(metadata: GraphMetadata, format_version: int) -> GraphMetadata:
    """Move each version 1 warning message that may quote an id or a cell to the warning's `example`."""
    if format_version != 1:
        return metadata
    return metadata.model_copy(update={"warnings": tuple(map(_migrate_warning, metadata.warnings))})


def is_version_1_columns(arrays: Arrays) -> bool:
    """Return whether `arrays` is a decisions file, which a version 2 record or archive may also refer to."""
    return "facts" in arrays


def migrate_columns(graph: Graph, decisions_file: Arrays) -> Graph:
    """Return `graph` with its `group_factors`, and a `table` that parses to the saved decisions."""
    header = _parse_decisions_header(decisions_file)
    column = _migrate_decision_column(header["column"])
    cells = decisions_file["values"]
    if not column["is_score"]:
        # The saved values are 0 (unfavourable), 1 (favourable) and NaN (no decision).
        labels = [" or ".join(header["refused"]), *column["selected"], *column["undecided"]]
        cells = np.take(labels, np.nan_to_num(cells, nan=2).astype(int))
    factors = zip(header["parts"].items(), decisions_file["parts"], strict=True)
    # Parsing the column raises the "no_decision" warning again.
    warnings = [DataWarning(**warning) for warning in header["warnings"] if warning["code"] != "no_decision"]
    return replace(
        graph,
        metadata=graph.metadata.model_copy(update={"warnings": (*warnings, *graph.metadata.warnings)}),
        group_factors=tuple(Grouping(name, codes, tuple(groups)) for (name, groups), codes in factors),
        table=convert_frame(pd.DataFrame({column["name"]: cells}), graph.metadata.name),
    )


def migrate_model_state(state: Arrays, method: str, seed: int) -> Arrays:
    """Add the keys that `Estimator.load_state` reads, with values that preserve the model's scores.

    The version is inferred from the keys, because a model saved from a version 1 study has a version 2
    header.
    """
    if "cutoff" in state or "basis" not in state:  # Version 2, or the `constant` method.
        return state
    # Version 1 selected at logit 0, read every feature and always used edges.
    defaults = {
        "cutoff": np.asarray(0.0),
        "used": np.ones(len(state["basis"]), bool),
        "linked": np.asarray(True),
    }
    match method.partition("-")[0]:
        case "wod":  # One network was both the sender and the receiver.
            for prefix in ("network.sender.", "network.receiver."):
                defaults |= {key.replace("network.", prefix): array for key, array in state.items()}
        case "dfgr":  # The embedding was not scaled.
            defaults["network.scale"] = np.asarray(1.0)
        case "reckoner":  # Noise was also sampled at prediction time.
            defaults["noise_seed"] = np.asarray(seed)
    return defaults | state


def migrate_activations(activations: Arrays) -> Arrays:
    """Add the `Frontier` fields that the `RunDetail.exhibits` of a version 1 GapCap run lack."""
    if "tuning" not in activations or "select" in activations:
        return activations
    # Its `membership` was already out-of-fold, and it selected outcome probabilities above 0.5.
    return activations | {
        "held_out": activations["membership"][activations["tuning"]],
        "select": np.asarray(np.mean(activations["outcome"] > 0.5)),
    }


def _migrate_study_metadata(metadata: JsonObject, decisions_content: bytes | None) -> JsonObject:
    """Flatten the nested version 1 options into the fields of `ReviewOptions`."""
    options = metadata.get("choices", {}).get("review", {})
    review = options | options.get("tradeoff", {})
    # "tradeoff" had its own limit, in percentage points. The audit's ratio limit replaces it.
    review |= {"limit": options.get("limit", 0.8), "model": options.get("run")}
    if decisions_content:
        header = _parse_decisions_header(unpack_arrays(decisions_content))
        review["decision"] = _migrate_decision_column(header["column"])
    return metadata | {"format": 2, "review": review}


def _migrate_warning(warning: DataWarning) -> DataWarning:
    if warning.code not in _REDACTED_WARNING_MESSAGES:
        return warning
    message = _REDACTED_WARNING_MESSAGES[warning.code].format(column=quote_value(warning.column or ""))
    return warning.model_copy(update={"message": message, "example": warning.message})


def _parse_decisions_header(decisions_file: Arrays) -> JsonObject:
    return json.loads(decisions_file["facts"].item())


def _migrate_decision_column(column: JsonObject) -> JsonObject:
    """Merge the favourable values into one, since version 1 stored each decision only as 0 or 1."""
    if column["is_score"]:
        return column
    return column | {"selected": [" or ".join(column["selected"])], "undecided": ["no decision"]}

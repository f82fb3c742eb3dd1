"""A trained model that is saved as one file and scores new data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
lazy import pandas as pd

from faircore.data.graph import Graph
from faircore.data.schema import TableEncoding
from faircore.data.visible import to_scoring_graph
from faircore.errors import InputError
from faircore.methods.estimator import Estimator
from faircore.methods.registry import get_method_card
from faircore.studies.redaction import redact_encoding, redact_group_names
from faircore.studies.run import RunSpec
from faircore.studies.storage.files import (
    add_key_prefix,
    pack_arrays,
    save_file,
    select_key_prefix,
    unpack_arrays,
    wrap_read_errors,
)
from faircore.studies.storage.migrations import migrate_model_state
from faircore.studies.storage.serialization import FORMAT_VERSION, read_format_version
from faircore.studies.study import Study, load_graph
lazy from faircore.data.objects import read_pyg_with_encoding
lazy from faircore.data.reading.builder import read_with_encoding
lazy from faircore.data.reading.mismatches import find_input_mismatches

MODEL_SUFFIX = ".faircore-model"


class ModelHeader(BaseModel, frozen=True):
    """The JSON header of a model file.

    Attributes
    ----------
    run
        The run, with every setting explicit because a later release may change the defaults.
    feature_names
        Identifies the features if there is no `encoding`, and is otherwise empty.
    """

    format: int = FORMAT_VERSION
    run: RunSpec
    feature_names: tuple[str, ...]
    group_names: tuple[str, ...]
    encoding: TableEncoding | None
    versions: dict[str, str]


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted method, with the column encoding of its training data. Create one with `of` or `load`."""

    header: ModelHeader
    state: dict[str, np.ndarray]

    def __repr__(self) -> str:
        return f"Model({self.header.run!r})"

    @classmethod
    def of(cls, study: Study, method: str | RunSpec, seed: int = 0, strength: float | None = None) -> Self:
        """Extract a model from a study, without the names of rare categories and small groups.

        Parameters
        ----------
        study
            A study that has its rows.
        method
            A method's name, or one of `study.runs`.
        seed, strength
            Select among the runs of a named method. `strength` defaults to that in the study's `spec`.

        Raises
        ------
        InputError
            If the run is not done, or the method cannot score new graphs.
        """
        run = study.spec.build_base_run(method, seed, strength) if isinstance(method, str) else method
        card = get_method_card(run.method)
        if not card.scores_new_graphs:
            raise InputError(describe_transductive_method(card.title))
        summary = study.get_summary(run) if run.key in study.runs_by_key else None
        if summary is None or summary.status != "done":
            reason = summary.message if summary else f"Its methods are: {', '.join(study.spec.methods)}."
            raise InputError(
                f"“{study.name}” has no finished {card.title} model with these settings. {reason}"
            )
        with wrap_read_errors(f"The data of “{study.name}”"):
            graph = load_graph(*study.training_paths)
        defaults = {name: knob.default for name, knob in card.parameters.items()}
        header = ModelHeader(
            run=run.model_copy(
                update={"strength": summary.strength, "parameters": defaults | run.parameters}
            ),
            feature_names=() if graph.encoding else graph.feature_names,
            group_names=redact_group_names(graph, reads_groups=card.decides_with_group),
            encoding=redact_encoding(graph, reads_groups=card.decides_with_group),
            versions=study.record.versions,
        )
        return cls(header, study.detail(run).model)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model file. Raise `InputError` if it is unreadable, damaged or in a newer format."""
        with wrap_read_errors(str(path), "model"):
            arrays = unpack_arrays(Path(path).read_bytes())
            header_json = arrays["header"].tobytes()
            read_format_version(header_json, str(path))
            return cls(ModelHeader.model_validate_json(header_json), select_key_prefix("model", arrays))

    def to_bytes(self) -> bytes:
        """Return the content of the model file."""
        return pack_arrays(add_key_prefix("model", self.state), self.header)

    def save(self, path: str | Path) -> None:
        """Write the model file to `path` atomically."""
        save_file(path, self.to_bytes())

    def predict(
        self, nodes: Any, edges: Any = None, *, allow_mismatch: bool = False, **options: Any
    ) -> pd.DataFrame:
        """Score new data, encoded and scaled as the training data was.

        Parameters
        ----------
        nodes, edges, **options
            As for `read_graph`. `nodes` may also be a PyG `Data` object, with any `feature_names` among the
            options, or a `Graph` that has the model's encoding.
        allow_mismatch
            Whether to score, with a warning, inputs that are unreadable, blank or on another scale.

        Returns
        -------
        DataFrame
            The columns `id`, `score` and `favourable`. `attrs["warnings"]` lists the reader's warnings.

        Raises
        ------
        InputError
            If a training column is missing or does not match, or a `Graph` has a different encoding.
        """
        if isinstance(nodes, Graph):
            self._check_encoding(graph := nodes)
        elif hasattr(nodes, "edge_stores"):  # Duck typing avoids importing PyG.
            graph = read_pyg_with_encoding(self.header.encoding, nodes, **options)
        else:
            graph = read_with_encoding(self.header.encoding, nodes, edges, **options)
        mismatches = (
            find_input_mismatches(graph.table, graph.encoding.encoders)
            if graph.table and graph.encoding
            else []
        )
        if mismatches and not allow_mismatch:
            raise InputError(
                f"{' '.join(mismatches)} The scores would be wrong: correct the file, or score it as it is "
                "(--allow-mismatch, or allow_mismatch=True in Python)."
            )
        scores, decisions = self.load_estimator().predict(to_scoring_graph(graph))
        predictions = pd.DataFrame({"id": graph.ids, "score": scores, "favourable": decisions})
        predictions.attrs["warnings"] = [
            *mismatches,
            *(warning.message for warning in graph.metadata.warnings),
        ]
        return predictions

    def load_estimator(self) -> Estimator:
        """Return the fitted estimator. This imports the method, and with it torch."""
        run = self.header.run
        card = get_method_card(run.method)
        estimator = card.create_estimator(
            card.build_settings(run.strength, run.parameters, run.backbone, run.seed)
        )
        with wrap_read_errors("The model", "model"):
            return estimator.load_state(migrate_model_state(self.state, run.method, run.seed))

    def _check_encoding(self, graph: Graph) -> None:
        """Reject a separately encoded graph, whose different scaling would silently give wrong scores."""
        expected = _get_scaling(self.header.encoding) or self.header.feature_names
        actual = _get_scaling(graph.encoding) or graph.feature_names
        if actual != expected:
            raise InputError(
                "This graph's columns were encoded differently from the model's. "
                "Pass the files, tables or PyG object to `predict` itself, and it will encode them."
            )


def _get_scaling(encoding: TableEncoding | None) -> tuple[dict[str, Any], ...]:
    """Return the fields of each encoder that every format version stores."""
    new_fields: Any = {"value_range": True, "repairs": {"band_percent_divisor"}}
    return tuple(encoder.model_dump(exclude=new_fields) for encoder in encoding.encoders) if encoding else ()


def describe_transductive_method(title: str) -> str:
    """Return the error message for a method whose card has `scores_new_graphs=False`."""
    return f"{title} cannot score a new file: what it learns belongs to the people it was trained on."

"""PyG's layers, patched for Python 3.15. Import them from here, never from `torch_geometric.nn`.

PyG 2.8.1 calls `typing._eval_type` without `type_params`, which Python 3.15 requires, so no message-passing
layer can be constructed. tests/nn/test_pyg.py fails once PyG no longer needs the patch.
"""

import typing
from typing import Any

from torch_geometric import inspector
from torch_geometric.nn import GAT, GATConv, GCNConv, GINConv, GraphSAGE, SimpleConv

__all__ = ["GAT", "GATConv", "GCNConv", "GINConv", "GraphSAGE", "SimpleConv"]


def _evaluate_type(annotation: Any, namespace: dict[str, Any]) -> Any:
    if isinstance(annotation, str):
        annotation = typing.ForwardRef(annotation)
    return typing._eval_type(annotation, namespace, None, type_params=())  # type: ignore[attr-defined]


inspector.eval_type = _evaluate_type

"""Identification of the code that computes stored results. A study resumes only under the same code."""

import ast
import hashlib
import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent.parent
SOURCE_PATTERNS = (
    "stats/**/*.py",
    "data/graph.py",
    "data/splits.py",
    "data/visible.py",
    "nn/**/*.py",
    "methods/**/*.py",
    "audit/**/*.py",
    "studies/execute.py",
    "studies/evaluation.py",
)
"""The modules that compute stored results. `Graph.fingerprint` covers the output of the readers."""
_LIBRARIES = ("faircore", "torch", "numpy", "scipy", "scikit-learn")
_CARD_TEXT_FIELDS = frozenset({"title", "idea", "added", "source"})
_TEXT_NODE_TYPES = frozenset({ast.Expr, ast.Constant, ast.JoinedStr, ast.Raise, ast.Call})
_PROSE_PATTERN = re.compile(r"(?!.*(->|\\))(?=.*\s).*[^\W\d_]", re.DOTALL)
"""A string with both whitespace and a letter, except an einsum specification or a regex."""


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that compute results."""
    return {name: version(name) for name in _LIBRARIES} | {"python": platform.python_version()}


@cache
def compute_source_digest(package_directory: Path = PACKAGE_DIRECTORY) -> str:
    """Hash the syntax trees of `SOURCE_PATTERNS`, since two installs from git can share a version number.

    Formatting, comments, docstrings, exception messages, method cards' text and other prose strings do not
    affect the digest. A string that affects a result must therefore not match `_PROSE_PATTERN`.
    """
    tokens: list[object] = []
    for pattern in SOURCE_PATTERNS:
        for path in sorted(package_directory.glob(pattern), key=Path.as_posix):
            _append_tokens(ast.parse(path.read_bytes()), tokens)
    return hashlib.sha256(repr(tokens).encode()).hexdigest()[:16]


def _append_tokens(node: object, tokens: list[object]) -> None:
    """Append the pre-order serialization of `node` to `tokens`, without its prose."""
    if isinstance(node, list):
        for child in node:
            _append_tokens(child, tokens)
        tokens.append("]")
    elif not isinstance(node, ast.AST):
        tokens.append(node)
    elif type(node) not in _TEXT_NODE_TYPES or not _strip_prose(node):
        tokens.append(type(node).__name__)
        for field in node._fields:
            _append_tokens(getattr(node, field), tokens)


def _strip_prose(node: ast.AST) -> bool:
    """Remove the text arguments of `node` in place, and return whether all of `node` is prose."""
    match node:
        case ast.Expr(ast.Constant(str())):
            return True
        case ast.Constant(str(text)):
            return bool(_PROSE_PATTERN.match(text))
        case ast.JoinedStr(parts):
            literals = (str(part.value) for part in parts if isinstance(part, ast.Constant))
            return bool(_PROSE_PATTERN.match("".join(literals)))
        case ast.Raise(ast.Call(args=arguments)):
            arguments.clear()
        case ast.Call(ast.Name("Knob"), args=arguments):
            del arguments[:1]
        case ast.Call(ast.Name("MethodCard" | "replace"), keywords=keywords):
            keywords[:] = [keyword for keyword in keywords if keyword.arg not in _CARD_TEXT_FIELDS]
    return False

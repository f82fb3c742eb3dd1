"""Unsaved input: widgets and cached results that persist across page changes, for the session.

Each belongs to the upload or to one study. For a saved option, use `widgets.binding` instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from faircore.data.assumptions import Reading
from faircore.data.limits import UPLOAD_LIMIT
from faircore.data.reading.sources import Upload
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.studies.study import Study
from widgets import errors, text

MAX_VALUE_OPTIONS = 500
"""The maximum number of a column's distinct values that a widget lists."""
CACHE_SUFFIX = ".cache"
"""The suffix of every session-state key that holds a cached result."""
UPLOAD_KEY = "data.upload"
"""The prefix of every session-state key that holds the uploaded files or anything read from them."""
_TABLE_CACHE_KEY = f"{UPLOAD_KEY}.table{CACHE_SUFFIX}"


@dataclass(frozen=True)
class Form:
    """A namespace of session-state keys for widgets. A different `key` resets them to their defaults."""

    key: str

    @classmethod
    def from_study(cls, study: Study, *defaults: object) -> Self:
        """Return a form that belongs to `study`, with separate values for each set of hashable `defaults`."""
        return cls(f"study.{study.id}.{hash(defaults)}")

    def store_as(self, name: str) -> dict[str, Any]:
        """Return the keyword arguments that persist a widget's value under `name` for the session."""
        return {"key": f"{self.key}.{name}", "persist_state": "session"}

    def select_one(
        self,
        label: str,
        options: Sequence[str],
        default: str | None = None,
        none_label: str = "None",
        container: DeltaGenerator | None = None,
        **widget_options: Any,
    ) -> str | None:
        """Render a selectbox whose first entry, shown as `none_label`, returns None."""
        selected = (container or st).selectbox(
            label,
            ["", *options],
            index=options.index(default) + 1 if default in options else 0,
            format_func=lambda option: option or none_label,
            **widget_options,
            **self.store_as(label),
        )
        return selected or None

    def select_many(
        self,
        label: str,
        options: Sequence[str],
        default: Sequence[str] = (),
        scope: str = "",
        placeholder: str = "None",
        container: DeltaGenerator | None = None,
        **widget_options: Any,
    ) -> list[str]:
        """Render a multiselect that keeps a separate selection for each `scope`, such as a column name."""
        return (container or st).multiselect(
            label,
            list(dict.fromkeys([*options, *default])),
            default,
            placeholder=placeholder,
            **widget_options,
            **self.store_as(f"{label}.{scope}"),
        )

    def upload_files(self, label: str, *, is_multiple: bool = False) -> tuple[Upload, ...]:
        """Render an uploader, and return copies of its files, since it drops them on a page change."""
        key = f"{self.key}.{label}"

        def store_uploads() -> None:
            files = st.session_state[f"{key}.widget"]
            files = files if is_multiple else filter(None, [files])
            st.session_state[key] = tuple(Upload(file.name, file.getvalue()) for file in files)

        widget_files = st.file_uploader(
            label,
            accept_multiple_files=is_multiple,
            key=f"{key}.widget",
            on_change=store_uploads,
            max_upload_size=UPLOAD_LIMIT.maximum // 2**20,
        )
        uploads = st.session_state.get(key, ())
        if uploads and not widget_files:
            st.button(
                text.escape_markdown(f"Remove {', '.join(upload.name for upload in uploads)}"),
                key=f"{key}.remove",
                icon=":material/close:",
                on_click=st.session_state.pop,
                args=(key,),
            )
        return uploads


def compute_cached[T](
    key: str,
    inputs: object,
    compute: Callable[[], T],
    spinner_text: str,
    on_reading: Callable[[Reading], object] | None = None,
) -> T | None:
    """Return `compute()`, recomputing it only when `inputs` differ from those last seen under `key`.

    An `InputError` is cached too: it is rendered with `on_reading`, and None is returned.
    """
    cache_key = key + CACHE_SUFFIX
    if cache_key not in st.session_state or st.session_state[cache_key][0] != inputs:
        try:
            with st.spinner(spinner_text):
                st.session_state[cache_key] = inputs, compute(), None
        except InputError as error:
            st.session_state[cache_key] = inputs, None, error.with_traceback(None)
    _, result, cached_error = st.session_state[cache_key]
    if cached_error is not None:
        errors.render_input_error(cached_error, on_reading)
    return result


def call_memoized[T](function: Callable[..., T], table: Table, *arguments: Any) -> T:
    """Return `function(table, *arguments)`, memoized until the session passes a different `table`."""
    if st.session_state.get(_TABLE_CACHE_KEY, (None,))[0] is not table:
        st.session_state[_TABLE_CACHE_KEY] = table, {}
    results = st.session_state[_TABLE_CACHE_KEY][1]
    call_key = function.__qualname__, repr(arguments)
    if call_key not in results:
        results[call_key] = function(table, *arguments)
    return results[call_key]


def clear_state(prefix: str, suffix: str = "") -> None:
    """Delete the session-state entries whose keys start with `prefix` and end with `suffix`."""
    for key in map(str, list(st.session_state)):
        if key.startswith(prefix) and key.endswith(suffix):
            del st.session_state[key]

"""Widgets bound to a study's saved `ReviewOptions`.

Each `bind_*` function returns keyword arguments for a Streamlit widget, such that the widget always shows
the saved value and only a user's change is saved. Two rules ensure this:

- The saved value is the widget's default. The frontend falls back to the default whenever it remounts a
  widget or a number input is emptied, and reports the result as if the user had chosen it.
- A widget gets a new key when its state differs from the saved value, so stale state is never reported as
  a change. A user's own change keeps the key, and with it the keyboard focus.

All take the same parameters: `name` is the option to save, `value` is its saved value as the widget shows
it, and `to_changes`, if given, maps the widget's new value to the options to save instead.
"""

import uuid
from collections.abc import Callable, Collection
from datetime import date
from typing import Any

import streamlit as st

from faircore.studies.study import Study
from widgets import errors, session

type Arguments = dict[str, Any]
type ToChanges = Callable[[Any], dict[str, Any]] | None


def bind_value(study: Study, name: str, value: Any, to_changes: ToChanges = None) -> Arguments:
    """Bind a slider, toggle, text input or number input."""
    return _bind_widget(study, name, value, to_changes) | {"value": value}


def bind_index(
    study: Study, name: str, options: Collection[Any], value: Any, to_changes: ToChanges = None
) -> Arguments:
    """Bind a selectbox or radio."""
    index = list(options).index(value) if value in options else 0
    return _bind_widget(study, name, value, to_changes) | {"options": list(options), "index": index}


def bind_selection(study: Study, name: str, options: Collection[Any], value: Any) -> Arguments:
    """Bind a multiselect or segmented control."""
    return _bind_widget(study, name, value, None) | {"options": list(options), "default": value}


def bind_optional_number(study: Study, name: str, value: float | date | None) -> Arguments:
    """Bind a number or date input that may be emptied, which requires a default of None."""
    arguments = _bind_widget(study, name, value, None)
    st.session_state[arguments["key"]] = value
    return arguments | {"value": None}


def _bind_widget(study: Study, name: str, value: Any, to_changes: ToChanges) -> Arguments:
    keys = st.session_state.setdefault("bound-widget-keys", {})
    key = keys.get((study.id, name))
    if key is None or key not in st.session_state or st.session_state[key] != value:
        key = keys[study.id, name] = f"option-{study.id}-{name}-{uuid.uuid4().hex}"

    def save_change() -> None:
        new_value = st.session_state[key]
        with errors.handle_input_error():
            session.update_review(study, **to_changes(new_value) if to_changes else {name: new_value})

    return {"key": key, "on_change": save_change}

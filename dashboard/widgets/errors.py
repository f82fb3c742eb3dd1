"""Showing an `InputError` as an alert on the page."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import streamlit as st

from faircore.data.assumptions import Reading, ReadingError
from faircore.errors import InputError
from faircore.formatting import capitalize_first, strip_cli_options
from widgets import text

FILE_SETTINGS_LABEL, OTHER_COLUMNS_LABEL = "File settings", "Other columns"
FLAGS_BY_SECTION = frozendict(
    {
        FILE_SETTINGS_LABEL: (
            *("--decimal", "--date-order", "--encoding", "--header-row", "--skip-rows", "--where"),
            *("--sheet", "--all-sheets"),
        ),
        f"{OTHER_COLUMNS_LABEL}, on Data": ("--count", "--weight", "--keep"),
    }
)


def replace_cli_hints(message: str) -> str:
    """Strip command-line flags from `message`, and name the Data page's section for one of them."""
    for section, flags in FLAGS_BY_SECTION.items():
        if any(f"({flag}" in message for flag in flags):
            return f"{strip_cli_options(message)} You will find it under {section}."
    return strip_cli_options(message)


def render_error(message: str) -> None:
    """Render plain text as an error alert."""
    st.error(text.escape_markdown(message))


def render_info(message: str) -> None:
    """Render plain text as an informational alert."""
    st.info(text.escape_markdown(message))


def render_data_error(message: str) -> None:
    """Render an error about the user's data, whose `message` may name command-line flags."""
    st.error(text.escape_markdown(replace_cli_hints(message)), icon=":material/error:")


def render_input_error(error: InputError, on_reading: Callable[[Reading], object] | None = None) -> None:
    """Render `error`. If it lists readings, add a button for each, which calls `on_reading` and reruns."""
    render_data_error(str(error))
    if on_reading and isinstance(error, ReadingError):
        with st.container(horizontal=True):
            for reading in error.readings:
                if st.button(text.escape_markdown(capitalize_first(reading.description)), wrap=True):
                    on_reading(reading)
                    st.rerun()


@contextmanager
def handle_input_error(render_message: Callable[[str], object] = render_error) -> Iterator[None]:
    """Catch an `InputError` raised in the block, and pass its message to `render_message`."""
    try:
        yield
    except InputError as error:
        render_message(str(error))

"""A download button whose file always matches the page.

`st.download_button` fetches its file without rerunning the script, so it misses an uncommitted input, a
change made in another tab, and a server restart. This button reruns the script first.
"""

import secrets
from collections.abc import Callable

import streamlit as st

from widgets import errors, text

# The browser fetches the button's code on first use, which can take many seconds from a busy server.
_CLICK_SCRIPT = """<script>(function clickWhenMounted(attemptsLeft) {
  const button = document.querySelector('.st-key-%s button');
  if (button) button.click(); else if (attemptsLeft) setTimeout(clickWhenMounted, 20, attemptsLeft - 1);
})(6000)</script>"""


def render_download_button(
    label: str,
    build_content: Callable[[], bytes | str],
    file_name: str,
    *,
    key: str,
    type: text.ButtonType = "secondary",
    icon: str = ":material/download:",
    help: str | None = None,
    is_requested: bool = False,
) -> None:
    """Render a button that builds a file and downloads it, which `is_requested` does without a click.

    `key` must contain the id of the file's study.
    """
    if not (st.button(label, key=key, type=type, icon=icon, help=help) or is_requested):
        return
    with errors.handle_input_error():
        with st.spinner("Making the file"):
            content = build_content()
        file_key = f"ready-{secrets.token_hex(8)}"
        st.download_button(
            "Save it again", content, file_name, key=file_key, type="tertiary", on_click="ignore"
        )
        st.html(_CLICK_SCRIPT % file_key, unsafe_allow_javascript=True)

"""The page list, and navigation between pages. A page is identified by its URL path, such as "train"."""

from pathlib import Path
from typing import NoReturn

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from widgets import text

VIEWS_DIRECTORY = Path(__file__).parent.parent / "views"
MENU_SECTIONS = frozendict(
    {
        "": [("start", "Start", "home"), ("studies", "Studies", "folder_open")],
        "Check decisions": [
            ("data", "Data", "table"),
            ("audit", "Audit", "fact_check"),
            ("survey", "Survey", "ballot"),
            ("network", "Network", "hub"),
            ("report", "Report", "description"),
        ],
        "Find a better model": [
            ("train", "Train", "play_circle"),
            ("tradeoff", "Trade-off", "balance"),
            ("groups", "Groups", "groups"),
            ("inside", "Inside the models", "layers"),
        ],
        "Teach": [("learn", "Learn", "school")],
    }
)
"""The URL path, title and icon of each page, by sidebar section."""
_SCROLL_SCRIPT = "<script>/* %s */ document.querySelector('[data-testid=stMain]').scrollTo(0, 0)</script>"
"""`st.switch_page` keeps the scroll offset. The script runs again only when the URL path in it changes."""


def get_script_path(page: str) -> Path:
    """Return the script of `page`: `page.py` in its directory if it has one, otherwise its own module."""
    directory = VIEWS_DIRECTORY / page
    return directory / "page.py" if directory.is_dir() else directory.with_suffix(".py")


def render_menu() -> StreamlitPage:
    """Render the sidebar menu, and return the selected page."""
    pages_by_section = {
        section: [
            st.Page(get_script_path(page), title=title, icon=f":material/{icon}:", url_path=page)
            for page, title, icon in entries
        ]
        for section, entries in MENU_SECTIONS.items()
    }
    page = st.navigation(pages_by_section, expanded=True)
    st.sidebar.html(_SCROLL_SCRIPT % page.url_path, unsafe_allow_javascript=True)
    return page


def switch_page(page: str) -> NoReturn:
    """Stop the script and open `page`."""
    st.switch_page(get_script_path(page))


def render_link(label: str, page: str) -> None:
    """Render a link to `page`."""
    st.page_link(get_script_path(page), label=label, icon=":material/arrow_forward:", icon_position="right")


def render_button(label: str, page: str) -> None:
    """Render a primary button that opens `page`."""
    if st.button(label, type="primary"):
        switch_page(page)


def stop_with_empty_state(message: str, button_label: str, page: str) -> NoReturn:
    """Render `message` and a button that opens `page`, then stop the script."""
    text.render_summary(message)
    render_button(button_label, page)
    st.stop()

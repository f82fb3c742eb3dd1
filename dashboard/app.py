"""The dashboard's entry point: it declares the pages and runs the selected one."""

from pathlib import Path

# This import must stay eager. Plotly uses pandas whenever it is in sys.modules, even while another session's
# thread is still importing it.
import pandas  # noqa: F401
import streamlit as st

from widgets import background, current_study, errors, navigation, session

STATIC_DIRECTORY = Path(__file__).parent / "static"

st.set_page_config(page_icon=STATIC_DIRECTORY / "icon.svg", layout="wide", initial_sidebar_state=220)
st.logo(STATIC_DIRECTORY / "logo.svg", icon_image=STATIC_DIRECTORY / "icon.svg", size="large")
st.html(STATIC_DIRECTORY / "style.css")
session.initialize_session()
page = navigation.render_menu()
try:
    with errors.handle_input_error():
        current_study.render_toolbar()
        page.run()
finally:
    background.start_worker()

"""The Studies page. Each study has its own buttons, because a selectbox cannot separate equal names."""

import io
from contextlib import suppress

import streamlit as st

from faircore.api.studies import export_study
from faircore.errors import InputError
from faircore.formatting import format_count
from faircore.reporting.text.export import describe_export_contents, format_export_stem, list_study_columns
from faircore.reporting.text.models.overview import describe_study
from faircore.server.service import get_service
from faircore.studies.archive import ARCHIVE_SUFFIX, import_study, should_export_rows
from faircore.studies.study import Study
from widgets import current_study, errors, form, navigation, session, text
from widgets.download import render_download_button


def render_study_card(study: Study, is_current: bool) -> None:
    is_waiting = False
    with suppress(InputError):  # A study with a damaged survey can still be deleted.
        is_waiting = study.has_wave_out
    with st.container(gap="xxsmall"):
        badges = (
            " :green-badge[Current]" * is_current + " :orange-badge[Waiting for survey answers]" * is_waiting
        )
        st.markdown(current_study.format_study_name(study) + badges)
        columns = list_study_columns(study).items()
        st.markdown(" &emsp; ".join(f":gray[{role}] {text.escape_markdown(name)}" for role, name in columns))
        text.render_caption(describe_study(study))
    with st.container(horizontal=True, width="content", gap="xsmall"):
        if st.button("Open study", key=f"open-{study.id}"):
            session.set_study(study)
            navigation.switch_page("survey" if is_waiting else "audit" if study.review.decision else "train")
        current_study.render_rename_button(study, "list")
        with st.popover("Export", icon=":material/download:", type="tertiary", key=f"export-{study.id}"):
            render_export_form(study)
        with st.popover("Delete", icon=":material/delete:", type="tertiary", key=f"delete-{study.id}"):
            render_delete_form(study)


def render_export_form(study: Study) -> None:
    include_rows = study.has_rows and st.checkbox(
        "Include people's rows and inferred groups", should_export_rows(study), key=f"people-{study.id}"
    )
    st.write(describe_export_contents(include_rows))

    def build_archive() -> bytes:
        export_study(study, buffer := io.BytesIO(), include_rows=include_rows)
        return buffer.getvalue()

    file_name = format_export_stem(study, include_rows) + ARCHIVE_SUFFIX
    render_download_button("Download study", build_archive, file_name, key=f"download-{study.id}")


def render_delete_form(study: Study) -> None:
    st.markdown(f"Delete {current_study.format_study_name(study)} and its data? This cannot be undone.")
    if study.has_rows:
        st.caption("Only an export that includes people's rows can bring it back.")
    if st.button("Delete for good", key=f"confirm-{study.id}"):
        get_service().delete_study(session.get_store(), study)
        # Cached results may hold the study's rows.
        form.clear_state("", form.CACHE_SUFFIX)
        if study.id == session.get_study_id():
            session.set_study(None)
        st.rerun()


def render_import_form() -> None:
    # The key includes the number of imports, so that each import empties the uploader.
    uploader_key = f"import-{st.session_state.setdefault('import-count', 0)}"
    with st.expander("Import a study"):
        if upload := st.file_uploader(
            "A study exported from faircore", type=ARCHIVE_SUFFIX, key=uploader_key
        ):
            session.set_study(import_study(session.get_store(), upload, upload.name))
            st.session_state["import-count"] += 1
            st.rerun()


text.render_title("Studies")
studies = session.list_studies()
if studies:
    study_count = format_count(len(studies), "saved study", "saved studies")
    text.render_summary(f"You have {study_count}. Other visitors cannot see yours.")
else:
    text.render_summary("Nothing is saved yet. A study is saved from the moment that you choose its data.")
    navigation.render_link("Choose data", "data")
for study in sorted(
    studies, key=lambda study: (study.record.created, study.record.imported, study.id), reverse=True
):
    card = st.container(border=True, horizontal=True, vertical_alignment="center", key=f"study-{study.id}")
    with card, errors.handle_input_error():
        render_study_card(study, is_current=study.id == session.get_study_id())
render_import_form()

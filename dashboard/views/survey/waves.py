"""A survey's waves: their lists, and adding or removing their answers."""

from copy import replace

import streamlit as st

from faircore.data.limits import UPLOAD_LIMIT
from faircore.data.reading.sources import Upload
from faircore.errors import InputError
from faircore.formatting import strip_cli_options
from faircore.reporting.csv_export import encode_csv
from faircore.reporting.text.audit.survey import describe_new_answers, describe_wave
from faircore.survey.design import Survey
from faircore.survey.files import LIST_NAME, build_people_list
from faircore.survey.replies import read_answers
from views.survey.plan import NEW_WAVE_KEY
from views.survey.subject import SurveySubject
from widgets import session, text
from widgets.download import render_download_button

REMINDER_NAME = "people-to-remind.csv"


def render_list_button(
    subject: SurveySubject, survey: Survey, index: int, button_type: text.ButtonType
) -> None:
    """Render the download of wave `index`'s list, which starts by itself if the wave was just drawn."""
    render_download_button(
        "Download the list",
        lambda: encode_csv(build_people_list(survey, index)),
        LIST_NAME,
        key=f"{subject.form.key}.list-{index}-{button_type}",
        type=button_type,
        is_requested=st.session_state.pop(NEW_WAVE_KEY, None) == survey.waves[index],
    )


def render_uploader(subject: SurveySubject) -> None:
    """Render the uploader of answers, and the result of its last file. Each file empties the uploader."""
    result_key = f"survey-upload-{subject.study.id}"
    upload_count, message, is_error = st.session_state.get(result_key, (0, "", False))
    key = f"{result_key}-{upload_count}"

    def save_answers() -> None:
        # Another tab may have changed the survey since this one rendered it.
        file, store = st.session_state[key], session.get_store()
        try:
            study = store.open_study(subject.study.id)
            if not (file and (earlier := study.survey)):
                return
            survey = read_answers(study.graph, earlier, [Upload(file.name, file.getvalue())])
            store.save_survey(study, survey)
            result = describe_new_answers(file.name, earlier, survey), survey == earlier
        except InputError as error:
            result = f"{error} Nothing from this file was used.", True
        st.session_state[result_key] = upload_count + 1, *result

    st.file_uploader(
        "Upload the answers" if subject.study.has_wave_out else "Add late or corrected answers",
        key=key,
        on_change=save_answers,
        max_upload_size=UPLOAD_LIMIT.maximum // 2**20,
        help="The list with its groups filled in, or a survey tool's export with the same ids, as CSV or "
        "Excel. A blank is no answer, and a new answer replaces that person's earlier one.",
    )
    if message:
        (st.error if is_error else st.success)(text.escape_markdown(strip_cli_options(message)))
        st.session_state[result_key] = upload_count, "", False


def render_waves(subject: SurveySubject, survey: Survey) -> None:
    """Render a row for each wave, with its downloads and the button that removes it or its answers."""
    for index, wave in enumerate(survey.waves):
        key = f"{subject.form.key}.wave-{index}"
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**Wave {index + 1}.** {describe_wave(survey, wave)}")
            if not subject.session_key:
                render_list_button(subject, survey, index, "tertiary")
                if 0 < survey.count_replies(wave) < len(wave.ids):
                    _render_reminder_button(survey, index, key)
            if survey.count_replies(wave):
                answers = {person: survey.answers[person] for person in survey.answers.keys() - set(wave.ids)}
                warning = "Use this to replace a wrong file. The list is kept, and you can upload again."
                render_removal(subject, "Remove its answers", warning, replace(survey, answers=answers), key)
            elif wave is survey.waves[-1]:
                warning = "If the list was sent out, its answers can no longer be used."
                render_removal(
                    subject, "Discard this wave", warning, replace(survey, waves=survey.waves[:-1]), key
                )


def render_removal(subject: SurveySubject, label: str, warning: str, remainder: Survey, key: str) -> None:
    """Render a popover that shows `warning`, and saves `remainder` once it is confirmed."""
    with st.popover(label, icon=":material/delete:", type="tertiary", key=f"{key}.remove"):
        st.markdown(warning)
        if st.button(f"Yes, {label.lower()}", key=f"{key}.confirm"):
            subject.save(remainder)
            st.rerun()


def _render_reminder_button(survey: Survey, index: int, key: str) -> None:
    people = build_people_list(survey, index)
    render_download_button(
        "Who has not replied",
        lambda: encode_csv(people[~people[survey.id_column].isin(list(survey.answers))]),
        REMINDER_NAME,
        key=f"{key}.reminder",
        type="tertiary",
    )

"""The session's owner token and current study, whose id is the URL's `study` query parameter."""

import re
import secrets
from contextlib import suppress
from typing import Any

import streamlit as st

from faircore.errors import InputError
from faircore.server.service import get_service, resolve_owner
from faircore.studies.storage.records import StudyRecord
from faircore.studies.store import OPERATOR, StudyStore
from faircore.studies.study import Study
from faircore.studies.workers.pool import StudyProgress

COOKIE_NAME = "faircore_visitor"
COOKIE_MAX_AGE_SECONDS = 400 * 86400
_TOKEN_PATTERN = re.compile(r"[0-9a-f]{64}")
_SESSION_HTML = """<style>div:has(> .st-key-session) { display: none }</style><script>
document.cookie = '%s' + (location.protocol === 'https:' ? '; Secure' : '');
// Streamlit omits bound query parameters from a page link's href, which "Open link in new tab" uses.
document.onpointerdown = event => {
  const link = event.target.closest('a[data-testid$=NavLink]');
  const study = new URLSearchParams(location.search).get('study');
  if (link) link.search = study ? new URLSearchParams({study}) : '';
};
window.onfocus = () => document.querySelector('.st-key-session button')?.click();
</script>"""


def initialize_session() -> None:
    """Refresh the token cookie, and synchronize the current study with the URL.

    Call it on every run before `st.navigation`, so that no history entry pairs a new page with the previous
    study.
    """
    _apply_operator_key()
    cookie = f"{COOKIE_NAME}={_get_token()}; path=/; max-age={COOKIE_MAX_AGE_SECONDS}; SameSite=Strict"
    if "_study" in st.session_state:
        st.session_state["study"] = get_study_id()
    elif "study" not in st.query_params and (studies := list_studies()):
        st.session_state["study"] = st.query_params["study"] = studies[0].id
    with st.sidebar.container(key="session"):
        st.html(_SESSION_HTML % cookie, unsafe_allow_javascript=True)
        # Only a query parameter that is bound to a widget of the entry point survives a page change. The URL
        # overrides the assignment above in a new session, and after Back or Forward.
        study_id = st.text_input("Study id", key="study", bind="query-params")
        if study_id != st.session_state.get("_study"):
            _restore_study(study_id)
        _rerun_if_changed(_get_record())


@st.fragment
def _rerun_if_changed(rendered_record: StudyRecord | None) -> None:
    """Render the button that the tab clicks on gaining focus, so that it shows what another tab saved."""
    if st.button("Refresh") and _get_record() != rendered_record:
        st.rerun()


def _get_record() -> StudyRecord | None:
    return study.record if (study := get_study()) else None


def get_store() -> StudyStore:
    """Return the store of this user's studies, which excludes everyone else's."""
    return get_service().get_store(_get_token())


def list_studies() -> list[Study]:
    """Return the studies that this user created or imported, most recently opened first."""
    return [study for study in get_store().list_studies() if not study.record.is_lesson]


def get_study_id() -> str:
    """Return the id in the URL, which may name no study of this user's, or "" if there is none."""
    return st.session_state["_study"]


def get_study() -> Study | None:
    """Return the current study as it is saved now, or None if `get_study_id` names none of this user's."""
    with suppress(InputError):
        return get_store().open_study(get_study_id())
    return None


def set_study(study: Study | None) -> None:
    """Make `study` current in this tab. The URL follows on the next run."""
    st.session_state["_study"] = get_store().mark_opened(study.id).id if study else ""


def update_review(study: Study, **changes: Any) -> Study:
    """Save `changes` to the study's `ReviewOptions`, and return the updated study."""
    return get_store().update_review(study.id, **changes)


def resume_study(study: Study) -> None:
    """Queue the study's missing runs. A study saved by another version is retrained in a copy."""
    resumed_study = get_service().resume_study(get_store(), study)
    if get_study_id() == study.id != resumed_study.id:
        set_study(resumed_study)


def get_progress(study: Study) -> StudyProgress:
    """Return the training progress of `study`."""
    return get_service().pool.get_progress(study)


def _get_token() -> str:
    if "_token" not in st.session_state:
        cookie = str(st.context.cookies.get(COOKIE_NAME))
        st.session_state["_token"] = cookie if _TOKEN_PATTERN.fullmatch(cookie) else secrets.token_hex(32)
    return st.session_state["_token"]


def _apply_operator_key() -> None:
    """Adopt the operator's token from the `key` query parameter, and move this browser's studies to it."""
    key = st.query_params.pop("key", None)
    if key and resolve_owner(key) == OPERATOR:
        if key != _get_token():
            get_store().move_to_owner(OPERATOR)
        st.session_state["_token"] = key


def _restore_study(study_id: str) -> None:
    """Make `study_id` current, and resume its training unless it was cancelled."""
    st.session_state["_study"] = study_id
    study = get_study()
    if study and not study.record.stopped and study.is_resumable and study.list_unfinished_runs():
        with suppress(InputError):  # The page offers Resume, which reports the error.
            resume_study(study)

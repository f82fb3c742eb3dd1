"""Random sessions among studies with equal names: each action affects only the study that the page names."""

import copy
import html
import json
import random
import re
from dataclasses import dataclass
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pytest

from faircore.methods.registry import METHODS
from faircore.studies.store import StudyStore
from helpers.app import start_app, visit_page
from helpers.graphs import build_small_tables
from helpers.server import wait_until

STEP_COUNT = 25


@dataclass
class ExpectedStudy:
    """The state that a study should have. `row_count` is unique to each upload."""

    row_count: int
    name: str = "people.csv"
    limit: float = 0.8
    audit_subject: str = "hired"
    methods: frozenset = frozenset()


class SimulatedUser:
    """Performs actions on the dashboard, and tracks the expected state of every study."""

    def __init__(self, seed, downloads):
        self.rng = random.Random(seed)
        self.downloads = downloads
        self.expected_studies = {}
        self.opened_ids = []
        self.reload_page()

    @property
    def current_id(self):
        return self.opened_ids[-1]

    def mark_opened(self, study_id):
        self.opened_ids = [*(other_id for other_id in self.opened_ids if other_id != study_id), study_id]
        return study_id

    def find_widget(self, widget_type, label):
        return next(widget for widget in getattr(self.app, widget_type) if widget.label == label)

    def download_file(self, button_key):
        self.app.button(key=button_key).click().run()
        return self.downloads.pop()

    def read_toolbar(self):
        """Return the id and name of the study in the toolbar."""
        markdown = self.app.get_by_key("current-study").markdown[0].value
        name, study_id = re.search(r"\*\*(.*)\*\* :gray-badge\[(\w+)]", markdown).groups()
        return study_id, name.replace("\\", "")

    def sample_study_id(self):
        return self.rng.choice(list(self.expected_studies))

    def export_study(self, study_id):
        visit_page("studies", self.app)
        self.app.checkbox(key=f"people-{study_id}").check().run()
        return self.download_file(f"download-{study_id}")

    def record_new_study(self, expected):
        study_id, _ = self.read_toolbar()
        assert study_id not in self.expected_studies
        self.expected_studies[study_id] = expected
        return self.mark_opened(study_id)

    # Each action returns the id of the only study that it may change.

    def upload_file(self):
        used_counts = {expected.row_count for expected in self.expected_studies.values()}
        row_count = self.rng.choice(sorted(set(range(120, 200)) - used_counts))
        table = build_small_tables(row_count)[0].rename(columns={"region": "sex"})
        table["hired"] = np.where(table["a"] + table["c"] > 0, "yes", "no")
        visit_page("start", self.app)
        self.find_widget("button", "Audit decisions").click().run()
        visit_page("data", self.app)
        content = table.to_csv(index=False).encode()
        self.app.file_uploader[0].set_value(("people.csv", content, "text/csv")).run()
        self.find_widget("selectbox", "Outcome column").select("repaid").run()
        self.find_widget("multiselect", "Favourable values").set_value(["yes"]).run()
        self.find_widget("button", "Audit these decisions").click().run()
        return self.record_new_study(ExpectedStudy(row_count))

    def train_models(self):
        visit_page("train", self.app)
        self.find_widget("multiselect", "Methods").set_value([]).run()
        self.find_widget("number_input", "Repeats").set_value(1).run()
        self.find_widget("button", "Start training").click().run()
        wait_until(lambda: StudyStore().open_study(self.current_id).is_complete)
        self.expected_studies[self.current_id].methods = frozenset({"constant", "unconstrained"})
        return self.current_id

    def set_limit(self):
        visit_page("audit", self.app)
        self.expected_studies[self.current_id].limit = limit = self.rng.choice([0.6, 0.7, 0.9])
        number_input = self.find_widget("number_input", "Limit on the ratio")
        assert self.current_id in number_input.key
        number_input.set_value(limit).run()
        return self.current_id

    def select_audit_subject(self):
        expected = self.expected_studies[self.current_id]
        if not expected.methods:
            return self.train_models()
        visit_page("audit", self.app)
        selectbox = self.find_widget("selectbox", "Whose decisions")
        assert self.current_id in selectbox.key
        expected.audit_subject = self.rng.choice(["hired", "Unconstrained", METHODS["constant"].title])
        index = next(
            index for index, title in enumerate(selectbox.options) if expected.audit_subject in title
        )
        selectbox.select_index(index).run()
        return self.current_id

    def rename_study(self):
        visit_page("studies", self.app)
        study_id, name = self.sample_study_id(), self.rng.choice(["Q3", "people.csv"])
        next(widget for widget in self.app.text_input if f"list-{study_id}" in widget.key).set_value(name)
        self.app.button(key=f"rename-list-{study_id}-save").click().run()
        self.expected_studies[study_id].name = name
        return study_id

    def import_copy(self):
        original_id = self.sample_study_id()
        archive = self.export_study(original_id)
        self.app.file_uploader[0].set_value(("study.faircore", archive, "application/zip")).run()
        return self.record_new_study(copy.copy(self.expected_studies[original_id]))

    def switch_study(self):
        visit_page("studies", self.app)
        study_id = self.sample_study_id()
        self.app.button(key=f"open-{study_id}").click().run()
        return self.mark_opened(study_id)

    def reload_page(self):
        self.app = start_app()

    def delete_study(self):
        visit_page("studies", self.app)
        study_id = self.sample_study_id()
        card = self.app.get_by_key(f"study-{study_id}")
        prompt = next(markdown.value for markdown in card.markdown if "undone" in markdown.value)
        assert study_id in prompt and self.expected_studies[study_id].name in prompt.replace("\\", "")
        self.app.button(key=f"confirm-{study_id}").click().run()
        was_current = study_id == self.current_id
        del self.expected_studies[study_id]
        self.opened_ids.remove(study_id)
        if was_current:
            with pytest.raises(KeyError):
                self.read_toolbar()
            self.reload_page()
        return study_id

    def assert_expected_state(self):
        """Compare the store, the toolbar, the report and one export with `expected_studies`."""
        assert {
            study.id: (
                study.graph.node_count,
                study.name,
                study.review.limit,
                {run.method for run in study.runs},
            )
            for study in StudyStore().list_studies()
        } == {
            study_id: (expected.row_count, expected.name, expected.limit, expected.methods)
            for study_id, expected in self.expected_studies.items()
        }
        if not self.expected_studies:
            return
        expected = self.expected_studies[self.current_id]
        visit_page("report", self.app)
        assert self.read_toolbar() == (self.current_id, expected.name)
        assert expected.audit_subject in html.unescape(self.app.get("iframe")[0].proto.srcdoc)
        report = html.unescape(self.download_file(f"report-{self.current_id}").partition("<body>")[2])
        assert all(text in report for text in (self.current_id, expected.name, expected.audit_subject))

        study_id = self.sample_study_id()
        expected = self.expected_studies[study_id]
        with ZipFile(BytesIO(self.export_study(study_id))) as archive:
            metadata = json.loads(archive.read("study.json"))["study"]
        assert (metadata["people"], metadata["name"]) == (expected.row_count, expected.name)


def dump_store():
    return {
        study.id: (study.record_path.read_bytes(), study.summaries()) for study in StudyStore().list_studies()
    }


@pytest.mark.parametrize("seed", range(3))
def test_each_action_changes_only_the_displayed_study(downloads, seed):
    user = SimulatedUser(seed, downloads)
    actions = [
        user.upload_file,
        user.train_models,
        user.set_limit,
        user.select_audit_subject,
        user.rename_study,
        user.import_copy,
        user.switch_study,
        user.reload_page,
        user.delete_study,
    ]
    for action in [user.upload_file, *user.rng.sample(actions * 3, STEP_COUNT)]:
        before = dump_store()
        target_id = action() if user.expected_studies else user.upload_file()
        user.assert_expected_state()
        after = dump_store()
        changed_ids = {study_id for study_id in before | after if before.get(study_id) != after.get(study_id)}
        assert changed_ids <= {target_id}, action.__name__

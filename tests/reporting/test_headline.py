"""What the headline of an audit names first, and what it must and must not say."""

import re

import numpy as np
import pandas as pd
import pytest

from faircore.errors import InputError
from faircore.reporting.findings_table import render_findings_table
from helpers.audits import audit_counts, audit_table


@pytest.mark.parametrize("blanks", [(), ((None, 1017, 1273),)])
def test_worst_group_against_chosen_reference_comes_first(blanks):
    groups = ("Asian", 582, 623), ("Black", 311, 606), ("White", 4831, 6444)
    result = audit_counts(*groups, *blanks, reference="White")
    assert result.verdict == "beyond"
    assert result.headline.startswith("The Black group fared worse than the White group")
    assert result.headline.endswith("A separate, surer gap favours the Asian group.") == bool(blanks)
    assert result.summary.startswith("No all-clear." if blanks else "Large gap found.")
    assert "0.68" in result.summary and "Black" in result.findings[0]
    assert [row.group for row in result.rows] == ["Black", "Asian"]


def test_likely_gap_against_a_group_precedes_firm_gap_in_favour_of_another():
    result = audit_counts(("Asian", 700, 1000), ("Black", 45, 150), ("White", 800, 2000), reference="White")
    assert {gap.group: gap.verdict for gap in result.gaps} == {"Asian": "beyond", "Black": "likely_beyond"}
    assert [row.group for row in result.rows] == ["Black", "Asian"]
    assert result.headline.startswith("The Black group")
    assert result.headline.endswith("the 0.8 limit. A separate, surer gap favours the Asian group.")
    assert result.summary.startswith("Large gap likely.")


def test_likely_gap_of_worst_group_precedes_smaller_firm_gap():
    groups = ("Black", 1400, 4000), ("Samoan", 10, 36), ("White", 2000, 4000)
    result = audit_counts(*groups, reference="White")
    assert {gap.group: gap.verdict for gap in result.gaps} == {"Black": "beyond", "Samoan": "likely_beyond"}
    assert [row.group for row in result.rows] == ["Samoan", "Black"]
    assert result.headline.startswith("The Samoan group")
    assert result.headline.endswith("A separate, surer gap is against the Black group.")
    assert result.rows[0].note == "Significant; it could be either side of the limit"
    assert result.summary.startswith("Large gap found.")


@pytest.mark.parametrize(("selected_count", "expected"), [(7500, True), (9000, False)])
def test_significant_gap_within_limit_cites_uniform_guidelines(selected_count, expected):
    result = audit_counts(("F", selected_count, 20_000), ("M", 9000, 20_000))
    assert result.verdict == "within" and ("29 CFR 1607.4(D)" in result.summary) == expected


def test_all_clear_gives_share_of_missing_groups():
    result = audit_counts(("F", 1500, 3000), ("M", 1500, 3000), (None, 1000, 2000))
    assert result.verdict == "within" and "unknown for 25%" in result.summary


@pytest.mark.parametrize("selected_count", [0, 1])
def test_small_category_is_in_the_laws_table_and_not_on_first_page(selected_count):
    groups = ("Black", 160, 400), ("Samoan", selected_count, 1), ("White", 170, 400), (None, 4, 10)
    result = audit_counts(*groups, standard="nyc-144")
    assert (result.groups[1].selected, result.groups[1].count) == (selected_count, 1)
    assert "Samoan" not in f"{result} {result.brief} {render_findings_table(result)}"
    assert "can give away one person's result" in " ".join(result.standard_notes)


def test_group_of_under_five_cannot_be_the_reference():
    with pytest.raises(InputError, match=r"at least 5 people. Choose from: A, B\.$"):
        audit_counts(("A", 30, 100), ("B", 60, 100), ("C", 1, 1), reference="C")


def test_small_chosen_reference_does_not_mask_gap_between_large_groups():
    result = audit_counts(("A", 120, 400), ("B", 240, 400), ("C", 3, 7), reference="C")
    assert result.verdict == "beyond"
    assert [(gap.group, gap.reference) for gap in result.other_gaps] == [("A", "B")]


def simulate_audit(seed):
    """Audit 2 to 7 groups with names of up to 14 words, and random blanks, strata and controls."""
    rng = np.random.default_rng(seed)
    group_count, row_count = rng.integers(2, 8), rng.choice([150, 1500, 6000])
    names = [f"Name{index}" + " word" * rng.choice([0, 3, 13]) for index in range(group_count)]
    groups, jobs = rng.choice(group_count, row_count), rng.integers(2, size=row_count)
    effects = rng.normal(0, rng.choice([0, 0.1, 0.7]), (group_count, 2)) + rng.choice([-1, 0, 2])
    is_selected = rng.logistic(size=row_count) < effects[groups, jobs * rng.integers(2)]
    is_blank = rng.random(row_count) < rng.choice([0, 0.1, 0.3]) * np.where(
        is_selected, 1, rng.choice([1, 2])
    )
    table = pd.DataFrame(
        {
            "group": pd.Series(np.array(names)[groups]).mask(is_blank),
            "hired": np.where(is_selected, "yes", "no"),
            "the job that was applied for": np.array(["night shift in the north yard", "desk"])[jobs],
            "sex": rng.choice(["F", "M"], row_count),
            "performed": rng.choice(["good", "poor"], row_count),
        }
    )
    options = {
        "group": ["group", "sex"],
        "reference": names[0],
        "by": "the job that was applied for",
        "control": "the job that was applied for",
    }
    options = {name: value for name, value in options.items() if rng.random() < 0.3}
    if "by" in options:
        options.pop("control", None)
    outcome_options = {"label": "performed", "favourable": "good"} if rng.random() < 0.3 else {}
    return audit_table(table, **options, **outcome_options)


@pytest.mark.parametrize("seed", range(25))
def test_headline_has_at_most_40_words_and_names_the_first_row(seed):
    result = simulate_audit(seed)
    assert len(result.summary.split()) <= 40 and result.summary.endswith(result.headline)
    assert (result.next_step.action == "file_report") == (result.verdict == "within")
    for rows in (result.rows, result.detail_rows):
        assert len({(row.pair, row.scope, row.column, row.value) for row in rows}) == len(rows)
    listed_groups = {(row.by, row.group) for row in result.rows}
    for table in result.breakdowns:
        for gap in table.all_gaps:
            is_adverse = gap.verdict in ("beyond", "likely_beyond") or gap.held_back_by_extra_blanks
            assert not is_adverse or gap.favours_group or (gap.by, gap.group) in listed_groups
    assert all(row.reason for row in result.rows if row.verdict in ("cannot_tell", "likely_beyond"))
    if (first := result.rows[0]).affects_verdict:
        worse, better = (first.label, first.reference_label)[:: -1 if first.favours_group else 1]
        pattern = f"{worse.split()[0]}.*{better.split()[0]}"
        assert re.search(pattern, result.headline), result.headline

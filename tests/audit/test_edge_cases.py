"""Inputs that have given other fairness tools a crash or a wrong number."""

import numpy as np
import pandas as pd
import pytest

from faircore.errors import InputError
from helpers.audits import audit_counts, audit_table, build_decision_table, simulate_applicants


def count_groups(groups, **options):
    result = audit_table(
        pd.DataFrame({"group": groups, "hired": np.resize(["yes", "no"], len(groups))}), **options
    )
    return {group.name: group.count for group in result.groups}, result.unknown_group


def test_missing_value_is_counted_as_unknown():
    assert count_groups(["a", "a", "b", None]) == ({"a": 2, "b": 1}, 1)


def test_variant_spellings_are_merged():
    assert count_groups(["Female", "female", " FEMALE "]) == ({"Female": 3}, 0)


def test_nonresponse_words_are_unknown_unless_in_real_groups():
    words = ["EU", "NA", "n/a", "none", "unknown", "prefer not to say", "?"]
    assert count_groups(words) == ({"EU": 1}, 6)
    assert count_groups(words, real_groups="NA") == ({"EU": 1, "NA": 1}, 5)


def test_other_is_a_group():
    assert count_groups(["White", "Black", "Other"]) == ({"Black": 1, "Other": 1, "White": 1}, 0)


def test_numeric_group_is_binned_at_cuts():
    groups, _ = count_groups(list(range(20, 70)), cuts={"group": [40]})
    assert groups == {"group under 40": 20, "group 40 and over": 30}


def test_an_empty_intersection_is_listed_and_the_worst_pair_named():
    table = build_decision_table(
        ("F,Black", 10, 100), ("F,White", 50, 100), ("M,White", 60, 100), ("M,", 5, 10)
    )
    table[["sex", "race"]] = table.pop("group").str.split(",", expand=True)
    result = audit_table(table, group=["sex", "race"])
    assert result.data.empty_groups == ["M × Black"]
    assert result.worst_pair == ("F × Black", "M × White")
    assert [(breakdown.by, breakdown.unknown_group) for breakdown in result.breakdowns] == [
        ("sex × race", 10),
        ("sex", 0),
        ("race", 10),
    ]
    assert [group.count for group in result.by_column[0].groups] == [200, 110]


def test_single_row_group_is_too_small_and_not_the_reference():
    result = audit_counts(("A", 10, 50), ("B", 40, 50), ("C", 1, 1))
    assert [group.too_small for group in result.groups] == [False, False, True]
    assert (result.groups[2].rate, result.reference) == (None, "B")
    assert [(gap.group, gap.verdict) for gap in result.gaps] == [("A", "beyond"), ("C", "cannot_tell")]


def test_verdict_is_cannot_tell_below_min_group_size():
    result = audit_counts(("A", 500, 990), ("B", 2, 10))
    assert result.verdict == "cannot_tell"
    assert (result.rows[0].group, result.rows[0].reason) == ("B", "too_small")


def test_one_group_has_an_undefined_gap():
    result = audit_counts(("A", 30, 100), (None, 3, 10))
    assert (result.dp_gap, result.gaps, result.verdict) == (None, [], "cannot_tell")


def test_a_group_with_no_favourable_outcome_has_no_opportunity_gap():
    table = build_decision_table(("A", 30, 100), ("B", 50, 100), (None, 4, 10))
    table["outcome"] = np.where(table.group == "A", 0, np.arange(210) % 2)
    result = audit_table(table, label="outcome", favourable=1)
    gap = result.opportunity_gaps[0]
    assert [result.groups[0].true_positive_rate, result.eo_gap, gap.recorded.value, gap.estimated.value] == [
        None
    ] * 4
    assert (result.groups[0].false_positive_rate, result.dp_gap) == pytest.approx((0.3, 0.2))


def test_opportunity_gap_is_undefined_if_only_selected_rows_have_outcomes():
    table = simulate_applicants(1000)
    result = audit_table(
        table.assign(performed=table.performed.where(table.hired == "yes")),
        label="performed",
        favourable="good",
    )
    assert (result.opportunity_gaps, result.eo_gap, result.groups[0].true_positive_rate) == ([], None, None)
    assert result.groups[0].precision > 0.5
    assert "known for 0% of the people refused and 100% of those selected" in result.warnings[0].message


def test_perfectly_separated_groups_have_a_gap_of_one():
    result = audit_counts(("A", 40, 40), ("B", 0, 40))
    assert (result.dp_gap, result.gaps[0].recorded.value, result.verdict) == (1, -1, "beyond")
    flipped = audit_counts(("A", 40, 40), ("B", 0, 40), reference="b")
    assert (flipped.groups[0].impact_ratio, flipped.verdict) == (None, "beyond")


def test_zero_selections_give_undefined_ratios_and_a_warning():
    result = audit_counts(("A", 0, 40), ("B", 0, 40), (None, 0, 9))
    assert [(group.rate, group.impact_ratio) for group in result.groups] == [(0, None)] * 2
    assert (result.verdict, result.warnings[0].code) == ("cannot_tell", "one_decision")


def test_impact_ratio_and_gap_match_hand_computed_values():
    result = audit_counts(("A", 30, 100), ("B", 50, 100))
    assert (result.groups[0].impact_ratio, result.gaps[0].recorded.value) == pytest.approx((0.6, -0.2))
    assert (result.rows[0].rates, result.rows[0].people) == ((0.3, 0.5), (100, 100))


def test_multivalued_decision_requires_selected():
    table = pd.DataFrame({"group": "A", "hired": ["low", "mid", "high", "waiting", None] * 5})
    with pytest.raises(InputError, match="Say which decisions are favourable"):
        audit_table(table)
    result = audit_table(table, selected=["mid", "high"], undecided="waiting")
    assert (result.people, result.selected, result.warnings[-1].code) == (15, 10, "no_decision")


def test_subject_states_how_minus_one_was_read():
    result = audit_table(pd.DataFrame({"group": "A", "hired": [-1, 0, 1]}), selected=1)
    assert result.data.subject.endswith("'hired' is '1', and refused where it is '-1' and '0'.")
    assert [note.kind for note in result.assumptions] == ["decision_values"]


def test_copy_of_the_group_is_warned_of_and_is_the_top_proxy_feature_if_kept():
    table = simulate_applicants(600)
    table["code"] = (table.group == "South") * 7
    assert ("group_copy", "code") in [
        (warning.code, warning.column) for warning in audit_table(table).warnings
    ]
    result = audit_table(table, keep="code")
    assert (result.sources.stand_ins[0].column, result.sources.stand_ins[0].group_auc) == ("code", 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decision": "hird"}, "Did you mean 'hired'"),
        ({"decision": "group"}, "both the decision and the group"),
        ({"decision": "score"}, "give a threshold"),
        ({"decision": "score", "threshold": float("nan")}, "must be a number"),
        ({"threshold": 0.5}, "must hold scores"),
        ({"threshold": 0.5, "selected": "yes"}, "not both"),
        ({"selected": "approved"}, "never holds 'approved'"),
        ({"reference": "East"}, "Choose from: North, South"),
        ({"reference": ["North", "South"]}, "one reference for each group column"),
        ({"limit": 80}, "such as 0.8"),
        ({"refusal_limit": 0.5}, "such as 1.5"),
        ({"by": "distrit"}, "Did you mean 'district'"),
        ({"by": "group"}, "is the group"),
        ({"control": "hired"}, "is the decision"),
        ({"standard": "eu"}, "nyc-144"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(InputError, match=message):
        audit_table(simulate_applicants(100), **options)


def list_counts(result):
    return [(group.selected, group.count) for group in result.groups]


@pytest.mark.parametrize(
    ("name", "yes", "no", "options"),
    [
        ("Hired (yes/no)", "yes", "no", {}),
        ("Terminated", "0", "1", {}),
        ("Hired or not", "1", "0", {}),
        ("high_risk", "0", "1", {"selected": 0}),
        ("hired", "Yes", None, {}),
        ("hired", "Yes", "-", {}),
        ("shortlist", "X", None, {"selected": "X"}),
        ("rejected", None, "Y", {}),
    ],
)
def test_decision_encodings_give_the_same_counts(name, yes, no, options):
    table = build_decision_table(("A", 30, 100), ("B", 70, 100))
    table[name] = table.pop("hired").map({"yes": yes, "no": no})
    result = audit_table(table, decision=name, **options)
    assert list_counts(result) == [(30, 100), (70, 100)]
    assert result.verdict == "beyond"


def test_pending_decisions_are_excluded():
    table = pd.DataFrame({"group": "A", "hired": ["Approved", "Denied", "Declined", "Pending"] * 5})
    assert list_counts(audit_table(table)) == [(5, 15)]


def test_ambiguous_statuses_require_selected():
    table = pd.DataFrame({"group": "A", "hired": ["Hired", "Offer accepted", "Rejected"] * 5})
    with pytest.raises(InputError, match="Say which decisions are favourable"):
        audit_table(table)
    assert list_counts(audit_table(table, selected=["Hired", "Offer accepted"])) == [(10, 15)]


def test_column_named_after_both_decisions_requires_selected():
    with pytest.raises(InputError, match="Say which decisions are favourable"):
        audit_table(pd.DataFrame({"group": "A", "Approved/Denied": [0, 1]}), decision="Approved/Denied")


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(
    ("scores", "threshold"),
    [(np.float32([0.1, 0.7, 0.9]), 0.7), (np.float32([0, 0.1, 1]), 0.1), (["1%", "14.3%", "90%"], 0.143)],
)
def test_score_equal_to_threshold_is_selected_in_any_representation(scores, threshold, lower):
    table = pd.DataFrame({"group": "A", "hired": np.tile(scores, 5)})
    assert list_counts(audit_table(table, threshold=threshold, lower_is_favourable=lower)) == [(10, 15)]

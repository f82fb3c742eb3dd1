"""Group probabilities from proxy tables, the US Census and the user's own columns."""

import numpy as np
import pandas as pd
import pytest

from faircore import read_graph
from faircore.data.assumptions import ReadingError
from faircore.data.reading.builder import read_with_encoding
from faircore.data.reading.sources import Upload
from faircore.errors import InputError

SURNAME_TABLE = pd.DataFrame(
    {"surname": ["Peña", "O'Neil", "Groß"], "Red": [90, 20, 140], "Blue": [10, 80, 160]}
)
POSTCODE_TABLE = pd.DataFrame({"postcode": ["02134", "90210"], "Red": [0.8, 0.25], "Blue": [0.2, 0.75]})


def read_columns(nodes, **options):
    return read_graph(pd.DataFrame(nodes), **options)


def get_red_probabilities(nodes, **options):
    graph = read_columns(nodes, **options)
    return graph.proxies.probabilities[:, graph.group_names.index("Red")]


def test_tables_combine_by_bayes_rule_and_skip_unmatched_keys():
    nodes = {"surname": ["Peña", "Zzyzx", "Peña", None], "postcode": ["02134", "02134", "11111", None]}
    graph = read_columns(nodes, clues=[SURNAME_TABLE, POSTCODE_TABLE])
    assert graph.proxies.probabilities[:, 0] == pytest.approx([0.72 / 0.74, 0.8, 0.9, 0.5])
    assert graph.proxies.geographic_prior[:, 0] == pytest.approx([0.8, 0.8, 0.5, 0.5])
    assert {source.kind: source.matched for source in graph.metadata.clue_sources} == {
        "place": 0.5,
        "name": 0.5,
    }
    assert (graph.groups == -1).all()


def test_name_variants_match():
    spellings = {
        0.9: ["PENA", " peña ", "Pen\u0303a", "Peña, Jr.", "Pena III", "Peña–Zzyzx", "Ana Peña", "Peña, Ana"],
        0.2: ["ONEIL", "O’Neil", "o neil sr", "Zzyzx-O'Neil"],
        140 / 300: ["GROSS"],
    }
    for share, cells in spellings.items():
        assert get_red_probabilities({"surname": cells}, clues=SURNAME_TABLE) == pytest.approx(
            [share] * len(cells)
        )


@pytest.mark.parametrize(
    "cells", [["2134", "02134-1234", "021341234", "21341234", "2134.0"], [2134, 21341234]]
)
def test_postcodes_match_without_leading_zeros_or_with_zip4(cells):
    assert get_red_probabilities({"postcode": cells}, clues=POSTCODE_TABLE) == pytest.approx(
        [0.8] * len(cells)
    )


def test_places_differing_only_in_punctuation_stay_distinct():
    table = pd.DataFrame({"precinct": ["1-46", "14-6", "SW1A"], "Red": [1, 3, 2], "Blue": [3, 1, 2]})
    assert get_red_probabilities({"precinct": ["14-6", "1-46", "sw1a 1aa"]}, clues=table) == pytest.approx(
        [0.75, 0.25, 0.5]
    )


@pytest.mark.parametrize(
    "text",
    [
        "surname,people,Red,Blue\nPeña,100,0.9,0.1\nLee,400,0.4,0.6",
        "surname;Total;Red;Blue\nPeña;100;90,0%;10,0%\nLee;400;40,0%;60,0%",
        "name,rank,count,pctRed,pctBlue\nPENA,2,100,90,(S)\nLEE,1,400,40,60",
        "surname,Red,Blue\nPeña,45,0\nPENA,45,10\nLee,160,240",
        "surname,year,Red,Town\nPeña,2021,90,10\nLee,2021,160,240",
        "surname,Red share\nPeña,0.9\nLee,0.4",
    ],
)
def test_share_table_layouts_give_equal_probabilities(text):
    nodes = {"Last name": ["Peña", "Lee"], "home": ["Lee", "Ayr"]}
    assert get_red_probabilities(nodes, clues=Upload("t.csv", text.encode())) == pytest.approx([0.9, 0.4])


def test_user_probabilities_are_normalized_and_blanks_get_the_mean():
    nodes = {"r": [60, 33.3, None], "b": [41, 66.6, None]}
    expected = [60 / 101, 1 / 3]
    assert get_red_probabilities(nodes, chances={"Red": "r", "Blue": "b"}) == pytest.approx(
        [*expected, np.mean(expected)]
    )
    assert read_columns({"p": [0.2, 0.7]}, chances={"Red": "p"}).group_names == ("Red", "Not Red")


def test_user_probabilities_take_precedence_over_tables():
    nodes = {"r": [0.1, None], "postcode": ["02134", "02134"]}
    assert get_red_probabilities(nodes, chances={"Red": "r"}, clues=POSTCODE_TABLE) == pytest.approx(
        [0.1, 0.8]
    )


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        ({"r": [0.5, 0.5], "b": [0.5, 0.2]}, {"chances": {"R": "r", "B": "b"}}, "row 2.*add up to 70%"),
        ({"r": [1.5, 0.5], "b": [-0.5, 0.5]}, {"chances": {"R": "r", "B": "b"}}, "row 1.*below 0"),
        ({"r": ["0.5", "high"]}, {"chances": {"R": "r"}}, "must hold chances, but row 2"),
        ({"surname": ["Zzyzx"]}, {"clues": SURNAME_TABLE}, "Nothing in 'surname' is found"),
        ({"surname": ["Peña"]}, {"clues": SURNAME_TABLE[["surname", "Red"]]}, "counts or percentages"),
        ({"postcode": [2134]}, {"clues": POSTCODE_TABLE.assign(income=30_000)}, "no other numbers"),
        ({"last": ["Li", "Li"], "sex": ["F", "Other"]}, {"surname": "last", "group": "sex"}, "'sex' records"),
        ({"city": ["Ayr"]}, {"clues": SURNAME_TABLE}, "which column"),
        ({"surname": ["Peña"]}, {"clues": [SURNAME_TABLE, SURNAME_TABLE]}, "count twice"),
        (
            {"surname": ["Peña"]},
            {"clues": SURNAME_TABLE, "group": "surname"},
            "cannot be the outcome or the group",
        ),
        (
            {"surname": ["Peña", "Groß"], "team": ["Red", "Navy"]},
            {"clues": SURNAME_TABLE, "group": "team"},
            "'Blue'.*'Navy'",
        ),
        (
            {"surname": ["Peña"], "postcode": [2134]},
            {"clues": [SURNAME_TABLE, POSTCODE_TABLE.rename(columns={"Red": "Pink"})]},
            "same name",
        ),
    ],
)
def test_invalid_proxy_input_error_names_the_cause(nodes, options, message):
    with pytest.raises(InputError, match=message):
        read_columns(nodes, **options)


def test_probabilities_follow_recorded_group_order_and_names():
    nodes = {"surname": ["Peña", "O'Neil"], "team": ["red", "Navy"]}
    graph = read_columns(nodes, clues=SURNAME_TABLE, group="team", group_names={"Blue": "Navy"})
    assert graph.group_names == ("Navy", "red")
    assert graph.proxies.probabilities[:, 1] == pytest.approx([0.9, 0.2])


def test_proxy_only_group_is_added():
    graph = read_columns(
        {"surname": ["Peña", "O'Neil"], "team": ["Red", None]}, clues=SURNAME_TABLE, group="team"
    )
    assert graph.group_names == ("Red", "Blue")


def test_crossed_groups_split_probability_equally():
    nodes = {"surname": ["Peña"] * 4, "team": ["Red", "Red", "Blue", "Blue"], "sex": ["F", "M", "F", "M"]}
    graph = read_columns(nodes, clues=SURNAME_TABLE, group=["sex", "team"])
    assert graph.proxies.probabilities[0] == pytest.approx(
        [0.45 if "Red" in name else 0.05 for name in graph.group_names]
    )


def test_census_groups_align_with_form_labels():
    races = [
        "White (not Hispanic or Latino)",
        "Black or African American",
        "Hispanic or Latino",
        "Asian",
        "Other",
    ]
    nodes = {"last": ["Yoder", "Washington", "Garcia", "Nguyen", "Yazzie"], "race": races}
    graph = read_columns(nodes, surname="last", group="race")
    assert (graph.proxies.probabilities.argmax(axis=1) == graph.groups).all()


def test_census_probabilities_match_surgeo():
    from surgeo import SurgeoModel

    nodes = pd.DataFrame(
        {"last": ["Garcia", "SMITH", "Null", "Li"], "zip": ["63110", "2134", "10027", "94108"]}
    )
    expected = SurgeoModel().get_probabilities(nodes["last"], nodes["zip"])
    expected = expected[["white", "black", "hispanic", "api", "native", "multiple"]].to_numpy()
    assert read_columns(nodes, surname="last", zip_code="zip").proxies.probabilities == pytest.approx(
        expected, abs=1e-5
    )


def test_proxy_columns_are_not_features_and_not_needed_for_scoring():
    nodes = pd.DataFrame({"postcode": ["02134", "90210"] * 5, "income": range(10)})
    graph = read_columns(nodes, clues=POSTCODE_TABLE, keep="postcode")
    assert graph.feature_sources == ("income",)
    assert np.array_equal(read_with_encoding(graph.encoding, nodes[["income"]]).features, graph.features)
    assert (
        graph.fingerprint != read_columns(nodes, clues=POSTCODE_TABLE.assign(Red=0.5, Blue=0.5)).fingerprint
    )


def get_census_probabilities(cells):
    return read_columns({"name": cells}, surname="name").proxies.probabilities


@pytest.mark.parametrize(
    "expected_surnames",
    [
        {
            "Garcia Jr., Luis": "Garcia",
            "Lee, Ann": "Lee",
            "Luis Garcia, Jr.": "Garcia",
            "Dr. J. Yoder": "Yoder",
        },
        {"Al-Zzyzx": "Zzyzx", "Van Zzyzx": "Zzyzx", "De La Cruz-Zzyzx": "Delacruz", "Le": "Le"},
        {
            "Hernandez Martin": "Hernandez",
            "Hernandez-Martin": "Hernandez",
            "Martin Hernandez": "Martin",
            "Lopez Yoder": "Lopez",
        },
        {
            "James Zzyzx": "Zzyzx",
            "Mary Ann Zzyzx": "Zzyzx",
            "James Yoder": "Yoder",
            "Hernandez Martin": "Hernandez",
        },
        {"Luis Hernandez Martin": "Hernandez", "Ana de la Cruz": "Delacruz", "John Q. Yoder": "Yoder"},
        {"James Zzyzx": "Zzyzx", "Garcia Yoder": "Garcia"},
    ],
)
def test_name_matches_only_its_surname(expected_surnames):
    """Zzyzx is unlisted."""
    expected = get_census_probabilities(["Smith", *expected_surnames.values()])
    assert get_census_probabilities(["Smith", *expected_surnames]) == pytest.approx(expected)


def test_table_of_given_names_matches_the_first_word():
    table = pd.DataFrame({"first name": ["Ana", "Lee"], "Red": [0.9, 0.2], "Blue": [0.1, 0.8]})
    nodes = {"name": ["Ana Lee", "Lee, Ana", "Mr Lee Zzyzx"]}
    assert get_red_probabilities(nodes, clues=table) == pytest.approx([0.9, 0.9, 0.2])


GIVEN_NAMES = ["Scott", "Paul", "Michael", "Ryan", "James", "Mary", "Linda", "Thomas", "Carol", "David"]


@pytest.mark.parametrize(("column", "cells"), [("First Name", ["Paul"]), ("surname", GIVEN_NAMES)])
def test_given_names_as_surnames_are_a_question(column, cells):
    with pytest.raises(ReadingError, match="given names") as error:
        read_columns({column: cells}, surname=column)
    assert read_columns({column: cells}, surname=column, **error.value.readings[0].changes).proxies


@pytest.mark.parametrize(
    ("subtotal", "parts"),
    [
        ("Not Hispanic", ["White", "Black"]),
        ("Minority", ["Black", "Hispanic"]),
        ("Everyone", ["White", "Black", "Hispanic"]),
    ],
)
@pytest.mark.parametrize("layout", ["counts", "percentages", "unlisted group"])
def test_subtotal_is_a_question(subtotal, parts, layout):
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.integers(50, 3000, (40, 3)), columns=["White", "Black", "Hispanic"])
    table = counts.assign(**{subtotal: counts[parts].sum(axis=1)})
    if layout == "percentages":
        table = (100 * table.div(counts.sum(axis=1), axis=0)).round(1)
    elif layout == "unlisted group":
        table[subtotal] += rng.integers(0, 200, 40)
    nodes = {"postcode": np.arange(1000, 1040)}
    with pytest.raises(ReadingError, match=f"'{subtotal}' seems to include") as error:
        read_columns(nodes, clues=table.assign(**nodes))
    graph = read_columns(nodes, clues=table.assign(**nodes), **error.value.readings[0].changes)
    expected = read_columns(nodes, clues=counts.assign(**nodes))
    assert graph.group_names == expected.group_names
    assert graph.proxies.probabilities == pytest.approx(expected.proxies.probabilities, abs=0.002)


def test_slight_majority_is_not_a_subtotal():
    nodes = {"postcode": np.arange(1000, 1020)}
    table = pd.DataFrame(nodes | {"Red": [53, 55] * 10, "Blue": [27, 25] * 10, "Green": 20})
    assert read_columns(nodes, clues=table).group_names == ("Red", "Blue", "Green")

"""A linear program over everything that an audit publishes cannot solve for a set of under five people."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from faircore.audit import audit
from faircore.reporting.csv_export import build_groups_table, encode_csv
from faircore.reporting.table_rows import build_group_rows
from faircore.reporting.text.export import summarize_audit_for_export

BLANK = "(blank)"
GROUP_COLUMNS = ["sex", "race"]


def simulate_hiring(seed):
    """Simulate crossed groups, strata and blanks, with small cells and with rates at 0 and 1."""
    rng = np.random.default_rng(seed)
    size = rng.choice([90, 250, 700])
    table = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M", "X"], size, p=[0.495, 0.495, 0.01]),
            "race": rng.choice(["P", "Q", "R", "S"], size, p=[0.6, 0.3, 0.09, 0.01]),
            "job": rng.choice(["a", "b", "c"], size, p=[0.6, 0.35, 0.05]),
        }
    )
    rates = table.race.map(dict(zip("PQRS", rng.choice([0, 0.05, 0.5, 0.9, 1], 4), strict=True)))
    table["hired"] = np.where(rng.random(size) < rates.mask(table.race == "P", 0.5), "yes", "no")
    for column in GROUP_COLUMNS:
        table[column] = table[column].mask(rng.random(size) < rng.choice([0, 0.01, 0.15]))
    return table


class Disclosure:
    """Bounds on sums of the cells' selected counts, as a reader who knows every cell's size collects them."""

    def __init__(self, table, columns):
        keys = table[columns].fillna(BLANK).assign(selected=table.hired == "yes")
        self.cells = keys.groupby(columns).selected.agg(["size", "sum"]).reset_index()
        self.constraints, self.rounded_rates = set(), {}

    def select_cells(self, by, name, stratum=None):
        """Return the mask of the cells in the group `name` of the table `by`. None is the unknown group."""
        levels = self.cells[by.split(" × ")].to_numpy()
        mask = (levels == BLANK).any(axis=1) if name is None else (levels == name.split(" × ")).all(axis=1)
        return mask if stratum is None else mask & (self.cells.job.to_numpy() == stratum)

    def add_count(self, mask, low, high=None):
        high = low if high is None else high
        assert low - 1e-6 <= self.cells["sum"][mask].sum() <= high + 1e-6
        self.constraints.add((tuple(mask), np.ceil(low - 1e-6), np.floor(high + 1e-6)))

    def add_rate(self, mask, rate, step=0):
        size = self.cells["size"][mask].sum()
        self.add_count(mask, (rate - step / 2) * size, (rate + step / 2) * size)

    def add_rounded_rate(self, mask, rate):
        """Add a rounded rate. It must be the one whose range `--json` gives, so it tells nothing more."""
        rounded = self.rounded_rates[tuple(mask)]
        assert rate == pytest.approx(rounded["value"])
        size = self.cells["size"][mask].sum()
        self.add_count(mask, rounded["low"] * size, rounded["high"] * size)

    def list_solved_sets(self):
        """Return the unions of under five people whose selected count has only one feasible integer."""
        masks, lows, highs = map(np.array, zip(*self.constraints, strict=True))
        matrix, limits = np.vstack([masks, -1.0 * masks]), np.r_[highs, -lows]
        sizes, truth = self.cells["size"].to_numpy(), self.cells["sum"].to_numpy()
        small = np.flatnonzero(sizes < 5)
        unions = [(cell,) for cell in small]
        for union in unions:
            unions += [
                (*union, cell) for cell in small if cell > union[-1] and sizes[[*union, cell]].sum() < 5
            ]
        # A solution of one program is feasible in all, so most unions need no program of their own.
        differences, solved = np.zeros((1, len(sizes))), []
        for union in map(list, unions):
            for sign in (1, -1):
                if np.abs(differences[:, union].sum(axis=1)).max() < 1 - 1e-6:
                    objective = sign * np.isin(range(len(sizes)), union)
                    solution = linprog(objective, matrix, limits, bounds=[(0, size) for size in sizes])
                    differences = np.vstack([differences, solution.x - truth])
            if np.abs(differences[:, union].sum(axis=1)).max() < 1 - 1e-6:
                solved.append(self.cells.iloc[union].to_numpy().tolist())
        return solved


def read_json(disclosure, result):
    """Add the counts of `--json`, and those that follow from its rates, ratios and bounds."""
    content = json.loads(result.model_dump_json())
    everyone = np.ones(len(disclosure.cells), bool)
    if content["selected"] is not None or content["sources"]["withholding"]["value"] is not None:
        disclosure.add_count(everyone, disclosure.cells["sum"].sum())
    for pooled in (content, *content["by_column"]):
        for table in (pooled, *pooled["strata"]):
            read_json_table(disclosure, table)


def read_json_table(disclosure, table):
    def select_cells(name):
        return disclosure.select_cells(table["by"], name, table.get("value"))

    def add_true_count(mask):
        disclosure.add_count(mask, disclosure.cells["sum"][mask].sum())

    if table["unknown_selected"] is not None:
        disclosure.add_count(select_cells(None), table["unknown_selected"])
    withheld = {row["name"] for row in table["groups"] if row["withheld"]}
    for row in table["groups"]:
        if any(
            row[key] is not None for key in ("selected", "rate", "low", "high", "impact_ratio", "precision")
        ):
            add_true_count(select_cells(row["name"]))
        if row["impact_ratio"] is not None:
            add_true_count(select_cells(table["reference"]))
        if (rounded := row["approximate_rate"])["value"] is not None:
            disclosure.rounded_rates[tuple(select_cells(row["name"]))] = rounded
            disclosure.add_rounded_rate(select_cells(row["name"]), rounded["value"])
    for gap in (*table["gaps"], *table["refusal_gaps"], *table["other_gaps"]):
        if gap["measure"] == "eo_gap":
            continue
        names = gap["group"], gap["reference"]
        for name, rate in zip(names, gap["rates"], strict=True):
            if rate is not None and select_cells(name).any():
                add = disclosure.add_rounded_rate if name in withheld else disclosure.add_rate
                add(select_cells(name), 1 - rate if gap["measure"] == "refusal_gap" else rate)
        if any(value is not None for value in (gap["recorded"]["value"], gap["p_value"], gap["shortfall"])):
            for name in names:
                add_true_count(select_cells(name))
        if gap["measure"] == "dp_gap" and gap["bounds"]["low"] is not None and table["unknown_group"]:
            read_bounds(disclosure, table, gap, select_cells)


def read_bounds(disclosure, table, gap, select_cells):
    """Find which counts of the blanks the lower bound was computed from, and add them."""
    cells, unknown = disclosure.cells, select_cells(None)
    group, reference = (
        cells[["sum", "size"]][select_cells(gap[key])].sum() for key in ("group", "reference")
    )

    def is_bound(refused_count, selected_count):
        low = group["sum"] / (group["size"] + refused_count)
        high = (reference["sum"] + selected_count) / (reference["size"] + selected_count)
        return gap["bounds"]["low"] == pytest.approx(low - high)

    size, selected = cells[["size", "sum"]][unknown].sum()
    if is_bound(size, size):
        return
    masks = [unknown]
    if not is_bound(size - selected, selected):
        levels = cells[table["by"].split(" × ")].to_numpy()
        masks = [
            unknown & ((levels == gap[key].split(" × ")) | (levels == BLANK)).all(axis=1)
            for key in ("group", "reference")
        ]
    for mask in masks:
        disclosure.add_count(mask, cells["sum"][mask].sum())


def read_spreadsheet(disclosure, result):
    rows = pd.read_csv(io.BytesIO(encode_csv(build_groups_table(result))), keep_default_na=False)
    for row in rows.to_dict("records"):
        stratum = None if row["among"] == "Everyone" else row["among"].removeprefix("job: ")
        if row["selected"] != "":
            name = row["group"] if row["recorded"] else None
            disclosure.add_count(
                disclosure.select_cells(row["group column"], name, stratum), int(row["selected"])
            )


def read_percentage(disclosure, mask, text):
    if match := re.fullmatch(r"(about )?([\d.]+)%", text):
        if match[1]:
            disclosure.add_rounded_rate(mask, float(match[2]) / 100)
        else:
            disclosure.add_rate(mask, float(match[2]) / 100, 0.001)


def read_report_and_export(disclosure, result):
    """Add the rates in the report's tables and in a figures-only export, and the counts in its sentences."""
    for pooled in result.breakdowns:
        for table in (pooled, *pooled.strata):
            for row in build_group_rows(table, result.limit):
                name = row["Group"] if row["Group"] in {group.name for group in table.groups} else None
                mask = disclosure.select_cells(table.by, name, getattr(table, "value", None))
                read_percentage(disclosure, mask, row.get("Selection rate", ""))
    exported = summarize_audit_for_export(result)
    for row in exported.groups:
        read_percentage(
            disclosure, disclosure.select_cells(row["Column"], row["Group"]), row["Selection rate"]
        )
    for sentence in (sentence for sentence in exported.sentences if "favourable outcome" not in sentence):
        for name, count, size in re.findall(r"% for ([A-Z](?: × [A-Z])?) \((\d+) of (\d+)\)", sentence):
            by = " × ".join("sex" if level in "FMX" else "race" for level in name.split(" × "))
            selected = int(size) - int(count) if "The refusal rate" in sentence else int(count)
            disclosure.add_count(disclosure.select_cells(by, name), selected)


def collect_disclosure(table, result, columns):
    disclosure = Disclosure(table, columns)
    for read in (read_json, read_spreadsheet, read_report_and_export):
        read(disclosure, result)
    return disclosure


@pytest.mark.parametrize("seed", [*range(10), 24, 50])
def test_linear_program_solves_no_small_set(seed):
    table = simulate_hiring(seed)
    by = ["job"] if seed % 3 else []
    result = audit(table, decision="hired", group=GROUP_COLUMNS, by=by)
    disclosure = collect_disclosure(table, result, [*GROUP_COLUMNS, *by])
    assert disclosure.list_solved_sets() == []


def test_small_groups_that_were_all_refused_cannot_be_solved_together():
    rng = np.random.default_rng(0)
    levels = {"sex": "FM", "race": "PQ", "job": "ab", "hired": ["yes", "no"]}
    table = pd.DataFrame({column: rng.choice(list(values), 600) for column, values in levels.items()})
    table.loc[:3, ["race", "hired"]] = [["R", "no"]] * 3 + [["S", "no"]]
    result = audit(table, decision="hired", group=GROUP_COLUMNS, by="job")
    assert collect_disclosure(table, result, [*GROUP_COLUMNS, "job"]).list_solved_sets() == []
    assert not any(row.withheld for row in result.by_column[0].groups)
    assert all(row.rate or row.approximate_rate.value for row in result.by_column[1].groups[:2])


def test_large_group_that_is_small_in_every_stratum_keeps_its_pooled_count():
    rng = np.random.default_rng(0)
    races = ["P"] * 30 + ["Q"] * 12 + ["R"]
    table = pd.DataFrame([(race, f"j{job}") for job in range(12) for race in races], columns=["race", "job"])
    table["hired"] = np.where(
        table.race == "R", table.index // len(races) % 2, rng.integers(0, 2, len(table))
    )
    table["hired"] = table.hired.map({0: "no", 1: "yes"})
    result = audit(table, decision="hired", group="race", by="job")
    assert not any(row.withheld for row in result.groups)
    assert collect_disclosure(table, result, ["race", "job"]).list_solved_sets() == []


def test_linear_program_solves_small_sets_from_sums_and_bounds():
    table = pd.DataFrame({"race": ["P"] * 50 + ["Q"] * 3 + ["R"] * 4, "hired": ["yes"] * 20 + ["no"] * 37})
    disclosure = Disclosure(table, ["race"])
    disclosure.add_count(np.ones(3, bool), 20)
    assert disclosure.list_solved_sets() == []
    disclosure.add_rate(disclosure.select_cells("race", "P"), 0.4)
    assert disclosure.list_solved_sets() == [[["Q", 3, 0]], [["R", 4, 0]]]


@pytest.mark.parametrize("seed", [0, 3, 4, 7])
def test_error_rates_solve_no_small_set(seed):
    table = simulate_hiring(seed)
    table["repaid"] = np.random.default_rng(seed).choice(["yes", "no"], len(table))
    result = audit(table, decision="hired", group=GROUP_COLUMNS, label="repaid", favourable="yes")
    for index, outcome in enumerate(["no", "yes"]):
        disclosure = Disclosure(table[table.repaid == outcome], GROUP_COLUMNS)
        for pooled in result.breakdowns:
            errors = pooled.error_rates[index]
            for row in errors.groups:
                if row.rate is not None:
                    mask = disclosure.select_cells(pooled.by, row.group)
                    disclosure.add_rate(mask, 1 - row.rate if outcome == "yes" else row.rate)
                if row.ratio.low is not None or row.p_value is not None:
                    published = {other.group for other in errors.groups if other.rate is not None}
                    assert {row.group, errors.reference} <= published
        assert disclosure.constraints
        assert disclosure.list_solved_sets() == []

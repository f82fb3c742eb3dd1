"""Analyses conditional on other columns: strata, regression controls and subgroup screening."""

"""Readers for the columns that have a role: id, count, group, outcome and decision."""

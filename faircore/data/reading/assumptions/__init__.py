"""Generators of the assumptions in a reading, and the graph under an alternative reading."""

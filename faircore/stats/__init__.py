"""Statistical estimators and tests: arrays in, numbers out.

Shapes in docstrings use n for rows, K for groups and d for features.
"""

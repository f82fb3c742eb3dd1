"""Specification, execution and storage of studies."""

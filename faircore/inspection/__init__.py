"""Inspection of a trained model: the groups that it inferred, and what its representations encode."""

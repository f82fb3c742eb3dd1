"""The generator of docs/results.md and docs/results-appendix.md."""

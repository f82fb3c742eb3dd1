"""Presentation of results: sentences, charts, the HTML report, CSV files and terminal output."""

"""Plotly figures of audits, model selection and model inspection."""

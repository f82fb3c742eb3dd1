"""Sentences and tables about trained models: their metrics, the recommendation, sweeps and inspection."""

"""Parse cells as numbers, dates, categories and missing values."""

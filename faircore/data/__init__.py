"""The graph and table types, built-in datasets, train/test splits and file readers."""

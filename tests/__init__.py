"""A regular package, so that a top-level `tests` from a dependency such as ppi_python cannot shadow it."""

"""File format readers, which produce a `Table` of unparsed cells."""

"""Group probabilities for each node, from names, places or the user's own estimates."""

"""Convert an edge table in any supported layout to pairs of node indices."""

"""The network analysis: whether links cause a gap. It returns numbers and enums, and writes no sentence."""

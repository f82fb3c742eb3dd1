"""Model selection: metrics pooled over seeds, the Pareto front of utility and gap, and a recommendation."""

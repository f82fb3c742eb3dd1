"""Short interactive lessons, computed by the engine on simulated data."""

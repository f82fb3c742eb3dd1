"""GapCap: the most accurate decision rule subject to a limit on the gap. `rule` does not import torch."""

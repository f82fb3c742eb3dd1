"""The means printed in Table 1 of the fairGNN-WOD paper and Table 2 of the DFGR paper."""

from dataclasses import dataclass

from faircore.methods.registry import METHODS

METRICS = ("accuracy", "f1", "dp_gap", "eo_gap")
REDUCED_GRAPH = "pokec-n-slim"
"""Its rows are the full Pokec-n's, whose first metric is AUC in one paper and accuracy in the other."""


@dataclass(frozen=True)
class Paper:
    """A paper's method, the share of groups that it hid, and its `METRICS` by graph and method."""

    method: str
    missing: float
    rows: dict[str, dict[str, tuple[float, ...]]]

    @property
    def title(self) -> str:
        return METHODS[self.method].title

    @property
    def rivals(self) -> list[str]:
        """The methods that it was compared with."""
        return [method for method in self.rows["credit"] if method != self.method]


WOD = Paper(
    "wod",
    1.0,
    {
        "credit": {
            "gcn": (0.781, 0.868, 0.117, 0.096),
            "gin": (0.787, 0.877, 0.106, 0.088),
            "fairkd": (0.711, 0.796, 0.094, 0.075),
            "ksmote": (0.736, 0.817, 0.071, 0.055),
            "fairrf": (0.735, 0.809, 0.067, 0.057),
            "reckoner": (0.736, 0.817, 0.068, 0.055),
            "wod": (0.754, 0.861, 0.036, 0.027),
        },
        "pokec-n-slim": {
            "gcn": (0.689, 0.631, 0.084, 0.078),
            "gin": (0.685, 0.629, 0.078, 0.071),
            "fairkd": (0.663, 0.603, 0.067, 0.064),
            "ksmote": (0.669, 0.611, 0.061, 0.066),
            "fairrf": (0.673, 0.616, 0.056, 0.061),
            "reckoner": (0.675, 0.619, 0.042, 0.052),
            "wod": (0.691, 0.626, 0.028, 0.038),
        },
    },
)
DFGR = Paper(
    "dfgr",
    0.4,
    {
        "credit": {
            "gcn": (0.781, 0.868, 0.117, 0.096),
            "ksmote": (0.736, 0.817, 0.071, 0.055),
            "fairkd": (0.711, 0.796, 0.094, 0.075),
            "fairrf": (0.735, 0.809, 0.067, 0.057),
            "fairac": (0.748, 0.831, 0.047, 0.041),
            "fairgkd": (0.743, 0.834, 0.038, 0.037),
            "fairgnn": (0.687, 0.783, 0.123, 0.115),
            "dfgr": (0.743, 0.825, 0.034, 0.030),
        },
        "nba": {
            "gcn": (0.668, 0.703, 0.063, 0.074),
            "ksmote": (0.654, 0.685, 0.057, 0.065),
            "fairkd": (0.671, 0.681, 0.042, 0.055),
            "fairrf": (0.664, 0.687, 0.044, 0.042),
            "fairac": (0.673, 0.699, 0.034, 0.037),
            "fairgkd": (0.670, 0.706, 0.040, 0.032),
            "fairgnn": (0.658, 0.694, 0.036, 0.034),
            "dfgr": (0.723, 0.711, 0.032, 0.028),
        },
        "pokec-n-slim": {
            "gcn": (0.689, 0.631, 0.084, 0.078),
            "ksmote": (0.669, 0.611, 0.061, 0.066),
            "fairkd": (0.663, 0.603, 0.067, 0.064),
            "fairrf": (0.673, 0.616, 0.056, 0.061),
            "fairac": (0.675, 0.621, 0.026, 0.025),
            "fairgkd": (0.681, 0.628, 0.025, 0.027),
            "fairgnn": (0.675, 0.619, 0.036, 0.044),
            "dfgr": (0.689, 0.630, 0.021, 0.023),
        },
    },
)
PAPERS = (WOD, DFGR)

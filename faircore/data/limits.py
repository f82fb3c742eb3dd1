"""Input size limits. Each is checked before the allocation that it protects."""

from dataclasses import dataclass

from faircore.errors import InputError


@dataclass(frozen=True)
class SizeLimit:
    """An inclusive maximum, with its description and remedy for the error message."""

    maximum: int
    description: str
    remedy: str

    def check(self, size: int, name: str) -> None:
        """Raise `InputError` if `size`, measured on the input called `name`, exceeds the maximum."""
        if size > self.maximum:
            raise InputError(f"{name} exceeds the limit of {self.description}. {self.remedy}")


UPLOAD_LIMIT = SizeLimit(
    200 * 2**20, "200 MB per upload", "Compress it as .zip or .gz, or use the command line."
)
UNPACKED_LIMIT = SizeLimit(2 * 2**30, "2 GB unpacked", "Remove columns or use a sample of the people.")
NODE_LIMIT = SizeLimit(2_000_000, "2 million people", "Use a sample of the people.")
EDGE_LIMIT = SizeLimit(30_000_000, "30 million links", "Keep only the links that matter most.")
FEATURE_LIMIT = SizeLimit(5_000, "5,000 encoded features", "Leave some columns out.")
CELL_LIMIT = SizeLimit(500_000_000, "500 million cells", "Remove columns or use a sample of the people.")
GROUP_LIMIT = SizeLimit(
    50, "50 groups", "Merge small groups, use fewer group columns, or cut a number into bands."
)
COLUMN_LIMIT = SizeLimit(
    20_000, "20,000 columns (5,000 encoded features)", "Remove the columns that you don't need."
)
SHEET_CELL_LIMIT = SizeLimit(
    25_000_000, "25 million cells in a sheet", "Clear any cells far from the table, or save it as CSV."
)


def check_shape(name: str, row_count: int, column_count: int, row_limit: SizeLimit) -> None:
    """Raise `InputError` if the table called `name` has too many rows, columns or cells."""
    row_limit.check(row_count, name)
    COLUMN_LIMIT.check(column_count, name)
    CELL_LIMIT.check(row_count * column_count, name)

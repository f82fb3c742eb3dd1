"""Detect the columns of a file to score that do not hold what a model's training data held."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc

from faircore.data.reading.encoding import invert_transform, parse_with_encoder
from faircore.data.reading.parsing.categories import CategoricalColumn
from faircore.data.schema import ColumnEncoder
from faircore.data.table import Table
from faircore.formatting import format_count, format_quoted_list, quote_value

SIGNIFICANCE_LEVEL = 1e-3
MIN_EXPECTED_SHARE = 0.05
"""The share of blanks or unseen categories that an ordinary file may have, even if training had none."""
MAX_BLANK_EXCESS, MAX_UNSEEN_EXCESS, MAX_UNREADABLE_EXCESS = 0.8, 0.5, 0.2
"""The fraction of the cells that would be usable at the training rate which may be unusable."""
MIN_BATCH_SIZE = 20
"""The number of values that can show a change of scale without being far outside the training range."""
MAX_SHRINK_FACTOR = 25
"""A batch whose 90th percentile is this many times below the typical training magnitude has another unit."""


MIN_SMALL_BATCH_SIZE = 5
RANGE_TESTS = ((1.25, 1.25, MIN_BATCH_SIZE, 0.5), (3, 3, MIN_SMALL_BATCH_SIZE, 0.25), (15, 100, 1, 1))
"""The factors that widen the training range up and down, and the count and share of the non-zero values that
must be outside it. Fewer values must be further out, so that one unusual person is still scored."""


def find_input_mismatches(table: Table, encoders: Sequence[ColumnEncoder]) -> list[str]:
    """Return a message for each column that is unreadable, blank, or on another scale than in training."""
    return [
        f"{quote_value(encoder.name)} {problem}, where training had {_describe_training_values(encoder)}."
        for encoder in encoders
        if (problem := _describe_mismatch(table, encoder))
    ]


def _describe_mismatch(table: Table, encoder: ColumnEncoder) -> str | None:
    column = parse_with_encoder(table, encoder)
    content = column.content
    of_total = f"of {format_count(table.row_count, 'row')}"
    if _is_excessive(len(column.invalid_rows), table.row_count, encoder.blank_share, MAX_UNREADABLE_EXCESS):
        example = quote_value(table.get_text(column.name)[column.invalid_rows[0]].as_py())
        return f"is unreadable in {len(column.invalid_rows):,} {of_total}, such as {example}"
    blank_count, blank_share = int(column.is_missing.sum()), max(encoder.blank_share, MIN_EXPECTED_SHARE)
    if _is_excessive(blank_count, table.row_count, blank_share, MAX_BLANK_EXCESS):
        return f"is blank in {blank_count:,} {of_total}"
    if isinstance(content, CategoricalColumn):
        is_unseen = ~np.isin(content.keys, encoder.seen)
        unseen_count = int(content.counts[is_unseen].sum())
        if _is_excessive(
            unseen_count, table.row_count - blank_count, _compute_unseen_share(encoder), MAX_UNSEEN_EXCESS
        ):
            names = format_quoted_list(np.array(content.names)[is_unseen].tolist())
            return f"holds {names} in {unseen_count:,} {of_total}"
    elif encoder.kind == "number" and _is_on_another_scale(present := content[~column.is_missing], encoder):
        return f"holds {_format_range(present.min(), present.max())}"
    return None


def _is_excessive(count: int, total: int, expected_share: float, max_excess: float) -> bool:
    """Return whether `count` of `total` is both far above `expected_share` and significantly above it."""
    max_share = expected_share + max_excess * (1 - expected_share)
    return count > max_share * total and bool(bdtrc(count - 1, total, expected_share) < SIGNIFICANCE_LEVEL)


def _compute_unseen_share(encoder: ColumnEncoder) -> float:
    """Return the share of the non-blank training rows whose category was too rare for an indicator."""
    has_baseline = len(encoder.seen) > len(encoder.levels)
    share = 0 if has_baseline else 1 - sum(encoder.shares) / (1 - encoder.blank_share)
    return max(share, MIN_EXPECTED_SHARE)


def _is_on_another_scale(numbers: np.ndarray, encoder: ColumnEncoder) -> bool:
    """Compare magnitudes by ratio, as a change of unit multiplies them and a later year barely does."""
    low, high = _get_training_range(encoder)
    nonzero = numbers[numbers != 0]
    if not len(nonzero):  # Zero is the same in every unit, but an export may write it for a blank.
        return encoder.value_range is not None and low > 0 and len(numbers) >= MIN_BATCH_SIZE
    tail_scale = encoder.tail_scale or 0
    bounds = [low, high, *_compute_moment_range(encoder, 3), abs(encoder.median) + 5 * tail_scale]
    max_magnitude = max(map(abs, bounds))
    for upper_factor, lower_factor, min_count, min_share in RANGE_TESTS:
        is_above = np.abs(nonzero) > upper_factor * max_magnitude
        if tail_scale and len(nonzero) < MIN_SMALL_BATCH_SIZE:
            is_above[:] = False  # A heavy tail has no upper bound for a few people.
        is_below = (np.abs(nonzero) if min_count == 1 else nonzero) < low / lower_factor
        outside_count = np.count_nonzero(is_above | (is_below & (low > 0)))
        if outside_count >= max(min_count, min_share * len(nonzero)):
            return True
    typical_magnitude = (
        max(abs(encoder.median), tail_scale)
        if tail_scale
        else np.hypot(encoder.median + encoder.mean, encoder.deviation)
    )
    return len(nonzero) >= MIN_BATCH_SIZE and bool(
        np.quantile(np.abs(nonzero), 0.9) * MAX_SHRINK_FACTOR < typical_magnitude
    )


def _get_training_range(encoder: ColumnEncoder) -> tuple[float, float]:
    """Return `value_range` or, for a model saved without one, the mean ± 2 standard deviations."""
    return encoder.value_range or _compute_moment_range(encoder, 2)


def _compute_moment_range(encoder: ColumnEncoder, z_score: float) -> tuple[float, float]:
    radius = z_score * encoder.deviation
    return invert_transform(encoder.mean - radius, encoder), invert_transform(encoder.mean + radius, encoder)


def _describe_training_values(encoder: ColumnEncoder) -> str:
    if encoder.kind == "number":
        return f"about {_format_range(*_get_training_range(encoder))}"
    if encoder.kind == "category":
        return format_quoted_list(encoder.levels.get(key, key) for key in encoder.seen)
    return "dates" if encoder.kind == "date" else "yes or no"


def _format_range(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(f"{float(f'{bound:.4g}'):,.10g}" for bound in (low, high)))

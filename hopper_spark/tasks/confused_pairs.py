"""The pairs of labels that a model mistakes for one another most often."""

from collections.abc import Sequence

import msgspec
import numpy as np

from hopper_spark.kernels.jit import Array

MAX_CONFUSED_PAIRS = 10


class ConfusedPair(msgspec.Struct, frozen=True, kw_only=True):
    """Two labels, ordered by the more frequent direction of their errors.

    Attributes:
        row_count: The rows in which `missed_label` is missed and `predicted_label` is wrong.
        reverse_row_count: The same with the two labels exchanged.
    """

    missed_label: str = msgspec.field(name="missed")
    predicted_label: str = msgspec.field(name="predicted")
    row_count: int = msgspec.field(name="rows")
    reverse_row_count: int = msgspec.field(name="reverse")


def count_substitutions(y_true: Array, y_pred: Array) -> Array:
    """Count the rows of two indicator matrices by missed label and by wrongly predicted label."""
    from scipy.sparse import csr_array

    missed = csr_array(y_true & ~y_pred, dtype=np.int64)
    wrongly_predicted = csr_array(y_pred & ~y_true, dtype=np.int64)
    return np.asarray((missed.T @ wrongly_predicted).toarray())


def rank_confused_pairs(error_counts: Array, labels: Sequence[str]) -> list[ConfusedPair]:
    """Return the pairs with the most errors in both directions, worst first.

    Args:
        error_counts: Row counts by missed label, then by wrongly predicted label. The diagonal is
            ignored, so this may be a confusion matrix.
        labels: The names of its rows and columns.
    """
    pair_counts = np.triu(error_counts + error_counts.T, k=1)
    order = np.argsort(-pair_counts[pair_counts > 0], kind="stable")[:MAX_CONFUSED_PAIRS]
    pairs = []
    for first, second in np.argwhere(pair_counts)[order].tolist():
        is_ordered = error_counts[first, second] >= error_counts[second, first]
        missed, predicted = (first, second) if is_ordered else (second, first)
        pairs.append(
            ConfusedPair(
                missed_label=labels[missed],
                predicted_label=labels[predicted],
                row_count=int(error_counts[missed, predicted]),
                reverse_row_count=int(error_counts[predicted, missed]),
            )
        )
    return pairs

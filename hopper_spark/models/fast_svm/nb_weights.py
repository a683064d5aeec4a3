"""NB-SVM (Wang and Manning 2012): scale each term by its naive Bayes log-count ratio."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hopper_spark.kernels.csr import pad_class_columns
from hopper_spark.kernels.jit import Array
from hopper_spark.models.common.batches import LabelledBatch, compute_class_sums

MIN_SCALED_SQUARED_NORM = 1e-9  # Avoids a division by zero if every ratio is 1.
MAX_CLASS_PROPORTION = 1 - 1e-6


@dataclass(frozen=True, kw_only=True)
class NbWeighting:
    """The parameters of the NB-SVM feature scaling.

    Attributes:
        exponent: The power of the absolute log-count ratio that scales a term.
        smoothing: The pseudo-count that is added to a term's document frequencies.
        term_count: The number of term columns. Later columns hold word vectors and are not scaled.
    """

    exponent: float
    smoothing: float
    term_count: int

    def compute_feature_scales(self, statistics: Array) -> Array:
        """Return the squared scale factor of each column in each class's problem.

        The factors are normalized to preserve the rows' mean squared norm, so that a value of C
        has the same effect with and without them.

        Args:
            statistics: The result of `compute_term_statistics`.
        """
        in_class_counts = statistics[0, : self.term_count, :-1]
        total_counts = statistics[0, : self.term_count, -1:]
        squared_sums = statistics[1, : self.term_count, -1].copy()
        class_count = in_class_counts.shape[1]
        class_proportions = (in_class_counts.sum(axis=0) + 1) / (total_counts.sum() + class_count)
        # A label that every row has would have the proportion 1, and ratios of 0 / 0.
        class_proportions = np.minimum(class_proportions, MAX_CLASS_PROPORTION)
        out_of_class_counts = total_counts - in_class_counts
        # Smoothing in proportion to the class's size gives an unseen term a ratio of 1.
        pseudo_count = np.float32(2 * self.smoothing)
        scales = np.log(
            (in_class_counts / class_proportions + pseudo_count)
            / (out_of_class_counts / (1 - class_proportions) + pseudo_count)
        )
        scales = np.abs(scales, out=scales) ** np.float32(2 * self.exponent)
        scales *= squared_sums.sum() / np.maximum(squared_sums @ scales, MIN_SCALED_SQUARED_NORM)
        embedding_column_count = statistics.shape[1] - self.term_count
        embedding_scales = np.ones((embedding_column_count, class_count), np.float32)
        return pad_class_columns(np.vstack([scales, embedding_scales]))


def compute_term_statistics(
    batches: Iterable[LabelledBatch], *, column_count: int, class_count: int
) -> Array:
    """Return `compute_class_sums` of document frequencies (index 0) and squares (index 1)."""
    return compute_class_sums(
        batches,
        column_count=column_count,
        class_count=class_count,
        exponents=(0, 2),
        dtype=np.float32,
    )

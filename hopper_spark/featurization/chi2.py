"""Chi-squared feature selection from per-class sums, with scikit-learn's statistic.

Terms are ranked by the statistic. Spark's selectors rank by p-value, which underflows to 0 for
every strong term, so they choose among the strong terms by column index.
"""

import numpy as np

from hopper_spark.kernels.csr import CsrMatrix
from hopper_spark.kernels.jit import Array, kernel

_MIN_EXPECTED_SUM = 1e-300  # Avoids 0 / 0 for a term that occurs in no row.


def add_class_sums(matrix: CsrMatrix, labels: Array, class_sums: Array) -> None:
    """Add each value of `matrix` to `class_sums[column, label]`, for each label of its row.

    `labels` holds class indices, or is an indicator matrix.
    """
    rows, row_labels = np.nonzero(labels) if labels.ndim == 2 else (np.arange(len(labels)), labels)
    label_indptr = np.searchsorted(rows, np.arange(len(labels) + 1))
    add_label_sums(matrix, label_indptr, np.array(row_labels, np.int32), class_sums)


@kernel
def add_label_sums(
    matrix: CsrMatrix, label_indptr: Array, label_indices: Array, class_sums: Array
) -> None:
    """Add each value of `matrix` to `class_sums[column, label]`, for each label of its row."""
    for row in range(len(label_indptr) - 1):
        for label in label_indices[label_indptr[row] : label_indptr[row + 1]]:
            for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
                class_sums[matrix.indices[entry], label] += matrix.data[entry]


def compute_chi2(class_sums: Array, term_totals: Array, class_proportions: Array) -> Array:
    """Return the chi-squared statistic of each term.

    Args:
        class_sums: The sum of each term's values in each class, with shape (terms, classes).
        term_totals: The sum of each term's values in all rows.
        class_proportions: The proportion of the rows that have each label.
    """
    statistics = np.zeros(len(class_sums))
    for label in np.flatnonzero(class_proportions):
        expected = term_totals * class_proportions[label]
        squared_errors = (class_sums[:, label] - expected) ** 2
        statistics += squared_errors / np.maximum(expected, _MIN_EXPECTED_SUM)
    return statistics


def select_top_terms(statistics: Array, term_count: int) -> Array:
    """Return a mask of the `term_count` terms with the highest statistics.

    The statistics are rounded to float32, so that the order of summation does not break ties.
    """
    mask = np.zeros(len(statistics), np.bool_)
    mask[np.argsort(-statistics.astype(np.float32), kind="stable")[:term_count]] = True
    return mask

"""The metric by which multi-label candidates are selected, before they have any thresholds.

The outcomes are histograms of the scores, which add up across partitions and folds. The metric is
taken at the best threshold, so it does not depend on the offset of the scores.
"""

import numpy as np

from hopper_spark.kernels.jit import Array, kernel

# The bins are of equal width in `asinh(score)`: 0.04 near 0, where the margins of an SVM lie, and
# wider out to the logits of naive Bayes.
BIN_COUNT = 256
MAX_TRANSFORMED_SCORE = 5
# The best threshold of a label with fewer rows would fit noise, so such labels share one.
MIN_ROWS_FOR_LABEL_THRESHOLD = 50


def count_label_outcomes(y_true: Array, scores: Array, label_count: int) -> Array:
    """Return row counts with the shape `(label_count + 1, 2, BIN_COUNT)`.

    The axes are the label, whether the row has it, and the bin of its score. A label without a
    score column is in bin 0, which no threshold accepts. The last entry is for exact matches: of
    the rows that some threshold gets right, the highest bin of a false label, and the lowest bin
    of a true one.
    """
    positions = np.arcsinh(scores, dtype=np.float32)
    positions += MAX_TRANSFORMED_SCORE
    positions *= BIN_COUNT / (2 * MAX_TRANSFORMED_SCORE)
    bins = np.clip(positions, 0, BIN_COUNT - 1, out=positions).astype(np.uint8, order="C")
    outcomes = np.zeros((label_count + 1, 2, BIN_COUNT), np.int64)
    _add_outcomes(np.require(y_true[:, :label_count], np.bool_, ["C", "W"]), bins, outcomes)
    return outcomes


def compute_best_metric(outcomes: Array, metric: str) -> float:
    """Return `metric` at the thresholds that maximize it. Labels without a row are left out."""
    # The last axis becomes the threshold: the counts of the bins from each one upward.
    accepted = outcomes[..., ::-1].cumsum(axis=2)[..., ::-1]
    if metric == "accuracy":
        match_counts = accepted[-1, 1, 1:] - accepted[-1, 0, 1:]
        return float(match_counts.max() / max(outcomes[0].sum(), 1))
    support = accepted[:-1, 1, 0]
    correct_counts = accepted[:-1, 1, 1:]
    sizes = support[:, None] + correct_counts + accepted[:-1, 0, 1:]
    if metric == "micro_f1":
        return float(np.max(2 * correct_counts.sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)))
    f1 = 2 * correct_counts / np.maximum(sizes, 1)
    is_frequent = support >= MIN_ROWS_FOR_LABEL_THRESHOLD
    f1_sum = f1[is_frequent].max(axis=1).sum() + f1[~is_frequent].sum(axis=0).max()
    return float(f1_sum / max(np.count_nonzero(support), 1))


@kernel
def _add_outcomes(y_true: Array, bins: Array, outcomes: Array) -> None:
    for row in range(len(bins)):
        max_false_bin = 0
        min_true_bin = BIN_COUNT - 1
        for label in range(len(outcomes) - 1):
            bin_index = bins[row, label] if label < bins.shape[1] else 0
            if label < y_true.shape[1] and y_true[row, label]:
                outcomes[label, 1, bin_index] += 1
                min_true_bin = min(min_true_bin, bin_index)
            else:
                outcomes[label, 0, bin_index] += 1
                max_false_bin = max(max_false_bin, bin_index)
        if max_false_bin < min_true_bin:
            outcomes[-1, 0, max_false_bin] += 1
            outcomes[-1, 1, min_true_bin] += 1

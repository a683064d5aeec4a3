import itertools
from collections import Counter

import numpy as np

from hopper_spark.tasks.confused_pairs import MAX_CONFUSED_PAIRS
from hopper_spark.tasks.label_metrics import MultilabelAccumulator

LABELS = list("abcdefgh")


def test_pairs_of_several_batches_agree_with_a_naive_count():
    generator = np.random.default_rng(0)
    y_true, y_pred = generator.random((2, 3000, len(LABELS))) < 0.4
    expected_counts = Counter()
    for true_row, predicted_row in zip(y_true, y_pred, strict=True):
        true_labels = set(itertools.compress(LABELS, true_row))
        predicted_labels = set(itertools.compress(LABELS, predicted_row))
        expected_counts.update(
            itertools.product(true_labels - predicted_labels, predicted_labels - true_labels)
        )
    expected_pairs = sorted(
        itertools.combinations(LABELS, 2),
        key=lambda pair: -expected_counts[pair] - expected_counts[pair[::-1]],
    )[:MAX_CONFUSED_PAIRS]

    accumulator = MultilabelAccumulator(LABELS)
    for indices in np.array_split(np.arange(len(y_true)), 3):
        accumulator.add_predictions(
            y_true[indices], y_pred[indices], 0.9 * y_pred[indices], np.ones(len(indices), bool)
        )

    metrics = accumulator.compute_metrics()
    pairs = [(pair.missed_label, pair.predicted_label) for pair in metrics.confused_pairs]
    assert [tuple(sorted(pair)) for pair in pairs] == expected_pairs
    for labels, pair in zip(pairs, metrics.confused_pairs, strict=True):
        assert pair.row_count == expected_counts[labels]
        assert pair.reverse_row_count == expected_counts[labels[::-1]] <= pair.row_count

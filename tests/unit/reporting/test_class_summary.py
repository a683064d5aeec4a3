import itertools

import msgspec
import numpy as np

from hopper_spark.reporting.class_summary import MAX_HEATMAP_CLASSES, ClassSummary
from hopper_spark.tasks.label_metrics import MultilabelAccumulator
from hopper_spark.tasks.metrics import summarize_confusion_matrix


def summarize_classes(confusion, labels, confidence_by_label=None):
    metrics = summarize_confusion_matrix(np.array(confusion), labels)
    for label, confidence in (confidence_by_label or {}).items():
        metrics.per_class[label] = msgspec.structs.replace(
            metrics.per_class[label], confidence=confidence
        )
    return ClassSummary(metrics)


def test_classes_are_worst_first_and_classes_without_rows_are_last():
    confusion = [[0, 0, 0, 0], [0, 50, 0, 0], [0, 5, 1, 4], [0, 0, 6, 20]]

    table = summarize_classes(confusion, ["absent", "good", "bad", "fair"]).build_class_table()

    assert [row[0] for row in table.rows] == ["bad", "fair", "good", "absent"]


def test_pairs_and_heatmap_of_1000_classes_agree_with_a_naive_ranking():
    generator = np.random.default_rng(0)
    confusion = 500 * np.eye(1000, dtype=np.int64)
    indices = sorted(generator.choice(1000, 30, replace=False))
    confusion[np.ix_(indices, indices)] += generator.integers(0, 10**6, (30, 30))
    expected_pairs = sorted(
        itertools.combinations(indices, 2),
        key=lambda pair: -confusion[pair] - confusion[pair[::-1]],
    )[:10]

    summary = summarize_classes(confusion, [str(index) for index in range(1000)])

    rows = summary.build_pair_table().rows
    pairs = [(int(row[0]), int(row[1])) for row in rows]
    assert [tuple(sorted(pair)) for pair in pairs] == expected_pairs
    for pair, row in zip(pairs, rows, strict=True):
        assert row[2:] == [f"{confusion[pair]:,}", f"{confusion[pair[::-1]]:,}"]
        assert confusion[pair] >= confusion[pair[::-1]]
    heatmap = summary.build_heatmap()
    shown_indices = [int(label) for label in heatmap.labels]
    assert set(shown_indices) == set(itertools.chain(*pairs))
    assert len(shown_indices) <= MAX_HEATMAP_CLASSES
    counts = [[cell.row_count for cell in cells] for cells in heatmap.cells]
    assert counts == confusion[np.ix_(shown_indices, shown_indices)].tolist()


def test_overconfident_rare_class_precedes_a_larger_gap_within_sampling_error():
    confusion = [[9000, 75, 1], [100, 25, 0], [0, 0, 0]]
    confidence_by_label = {"common": 0.99, "rare\x1b": 0.76, "tiny": 0.6}

    summary = summarize_classes(confusion, list(confidence_by_label), confidence_by_label)

    rows = summary.build_calibration_table().rows
    assert rows[0] == ["rare\x1b", "100", "76.0", "25.0", "+51.0", "\u00b18.4"]
    assert summary.describe_weaknesses() == [
        "Lowest F1: 'rare\\x1b' 22.2, 'common' 99.0.",
        "Most confused: 'rare\\x1b' and 'common', in 175 of 176 errors.",
        "Least calibrated: the rows predicted as 'rare\\x1b' (100) have mean confidence 76.0% "
        "and precision 25.0%.",
    ]


def test_multilabel_summary_names_labels_that_are_never_predicted():
    y_true = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1]], bool)
    y_pred = np.array([[1, 1, 0], [1, 0, 0], [1, 1, 0]], bool)
    accumulator = MultilabelAccumulator(["a", "b", "unseen"])
    accumulator.add_predictions(y_true, y_pred, 0.8 * y_pred, np.ones(3, bool))
    metrics = accumulator.compute_metrics()
    for label, threshold in {"a": 0.25, "b": 0.5}.items():
        metrics.per_class[label] = msgspec.structs.replace(
            metrics.per_class[label], threshold=threshold
        )

    summary = ClassSummary(metrics)

    assert summary.describe_weaknesses() == [
        "Lowest F1: 'unseen' 0.0, 'a' 80.0, 'b' 100.0.",
        "Never predicted: 1 of 3 labels.",
        "Most confused: 'unseen' and 'a', in 1 of 3 rows.",
    ]
    assert [row[-1] for row in summary.build_class_table().rows] == ["", "25.0", "50.0"]
    assert summary.build_heatmap().labels == []


def test_model_without_errors_has_no_pairs():
    summary = summarize_classes([[3, 0], [0, 4]], ["a", "b"])

    assert summary.build_pair_table().rows == []
    assert summary.describe_weaknesses() == []


def test_gap_within_sampling_error_is_not_named():
    summary = summarize_classes([[3, 0], [0, 4]], ["a", "b"], {"a": 0.8, "b": 0.9})

    assert summary.describe_weaknesses() == []

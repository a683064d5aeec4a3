"""One model's results by class, in summaries that stay readable with any number of classes."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec import UNSET, UnsetType

from hopper_spark.reporting.tables import Table, build_class_table, rank_classes
from hopper_spark.tasks.confused_pairs import rank_confused_pairs
from hopper_spark.tasks.metrics import SplitMetrics

MAX_HEATMAP_CLASSES = 20
MAX_DESCRIBED_CLASSES = 3
SAMPLING_ERROR_Z_SCORE = 1.96


class HeatmapCell(NamedTuple):
    """A row count, and its proportion of the true class's rows."""

    row_count: int
    proportion: float


class Heatmap(NamedTuple):
    """Cells by true class, then by predicted class. A partial heat map omits some classes."""

    labels: list[str]
    cells: list[list[HeatmapCell]]
    is_partial: bool


class _CalibrationGap(NamedTuple):
    """The mean confidence and the precision of the `row_count` rows predicted as `label`."""

    label: str
    row_count: int
    confidence: float
    precision: float

    @property
    def sampling_error(self) -> float:
        """The half-width of the precision's 95% interval, if `confidence` is calibrated."""
        variance = max(self.confidence * (1 - self.confidence), 0) / self.row_count
        return SAMPLING_ERROR_Z_SCORE * math.sqrt(variance)

    @property
    def excess(self) -> float:
        return abs(self.confidence - self.precision) - self.sampling_error


class ClassSummary:
    """The worst classes, the most confused pairs, and calibration by predicted class.

    Attributes:
        noun: What the task calls one of its classes, in the singular.
        plural_noun: The same in the plural.
        has_thresholds: Whether each class is predicted from its own threshold.
    """

    def __init__(self, metrics: SplitMetrics) -> None:
        assert metrics.per_class is not None
        self._per_class = metrics.per_class
        self._labels = list(metrics.per_class)
        self._row_count = metrics.row_count
        self.has_thresholds = any(item.threshold is not UNSET for item in self._per_class.values())
        self._confusion = None if metrics.confusion is None else np.array(metrics.confusion)
        if self._confusion is None:
            self.noun, self.plural_noun = "label", "labels"
            self._prediction_counts = [
                item.predicted_count or 0 for item in self._per_class.values()
            ]
            self._pairs = metrics.confused_pairs or []
        else:
            self.noun, self.plural_noun = "class", "classes"
            self._prediction_counts = self._confusion.sum(axis=0).tolist()
            self._pairs = rank_confused_pairs(self._confusion, self._labels)

    def describe_weaknesses(self) -> list[str]:
        """Describe the worst classes, the worst pair, and a class that is miscalibrated."""
        lines = []
        labels = [
            label for label in rank_classes(self._per_class) if self._per_class[label].support
        ]
        if labels and self._per_class[labels[0]].f1 < 1:
            scores = [
                f"{label!r} {100 * self._per_class[label].f1:.1f}"
                for label in labels[:MAX_DESCRIBED_CLASSES]
            ]
            lines.append(f"Lowest F1: {', '.join(scores)}.")
        if self._confusion is None and (count := self._prediction_counts.count(0)):
            lines.append(f"Never predicted: {count:,} of {len(self._labels):,} labels.")
        if self._pairs:
            lines.append(self._describe_worst_pair())
        gaps = self._rank_calibration_gaps()
        if gaps and gaps[0].excess > 0:
            lines.append(
                f"Least calibrated: the rows predicted as {gaps[0].label!r} "
                f"({gaps[0].row_count:,}) have mean confidence {gaps[0].confidence:.1%} "
                f"and precision {gaps[0].precision:.1%}."
            )
        return lines

    def build_class_table(self) -> Table:
        """Return each class's metrics, mean confidence and any threshold, worst class first."""
        table = build_class_table(self._per_class)
        header = [self.noun, *table.header[1:], "confidence"]
        for cells in table.rows:
            cells.append(_format_percentage(self._per_class[cells[0]].confidence))
        if self.has_thresholds:
            header.append("threshold")
            for cells in table.rows:
                cells.append(_format_percentage(self._per_class[cells[0]].threshold))
        return Table(header, table.rows)

    def build_pair_table(self) -> Table:
        """Return the pairs of classes with the most errors in both directions, worst first."""
        rows = [
            [
                pair.missed_label,
                pair.predicted_label,
                f"{pair.row_count:,}",
                f"{pair.reverse_row_count:,}",
            ]
            for pair in self._pairs
        ]
        return Table([f"true {self.noun}", "predicted as", "rows", "reverse"], rows)

    def build_calibration_table(self) -> Table:
        """Return the predicted classes, by how far their gap exceeds the sampling error."""
        rows = [
            [
                gap.label,
                f"{gap.row_count:,}",
                f"{100 * gap.confidence:.1f}",
                f"{100 * gap.precision:.1f}",
                f"{100 * (gap.confidence - gap.precision):+z.1f}",
                f"\u00b1{100 * gap.sampling_error:.1f}",
            ]
            for gap in self._rank_calibration_gaps()
        ]
        header = ["predicted as", "rows", "confidence", "precision", "gap", "sampling error"]
        return Table(header, rows)

    def build_heatmap(self) -> Heatmap:
        """Return the confusion matrix, which is empty if the task has none.

        With many classes, only the most confused ones are in it.
        """
        if self._confusion is None:
            return Heatmap([], [], is_partial=False)
        is_partial = len(self._labels) > MAX_HEATMAP_CLASSES
        labels = self._labels
        if is_partial:
            pairs = [(pair.missed_label, pair.predicted_label) for pair in self._pairs]
            labels = list(dict.fromkeys(chain.from_iterable(pairs)))
        indices = [self._labels.index(label) for label in labels]
        supports = np.maximum(self._confusion.sum(axis=1), 1).tolist()
        cells = [
            [
                HeatmapCell(count, count / supports[index])
                for count in self._confusion[index, indices].tolist()
            ]
            for index in indices
        ]
        return Heatmap(labels, cells, is_partial)

    def _describe_worst_pair(self) -> str:
        pair = self._pairs[0]
        total = f"{self._row_count:,} rows"
        if self._confusion is not None:
            total = f"{self._confusion.sum() - self._confusion.trace():,} errors"
        return (
            f"Most confused: {pair.missed_label!r} and {pair.predicted_label!r}, "
            f"in {pair.row_count + pair.reverse_row_count:,} of {total}."
        )

    def _rank_calibration_gaps(self) -> list[_CalibrationGap]:
        gaps = [
            _CalibrationGap(label, row_count, metrics.confidence, metrics.precision)
            for (label, metrics), row_count in zip(
                self._per_class.items(), self._prediction_counts, strict=True
            )
            if row_count and metrics.confidence is not None
        ]
        return sorted(gaps, key=lambda gap: -gap.excess)


def _format_percentage(proportion: float | UnsetType | None) -> str:
    return "" if proportion is None or proportion is UNSET else f"{100 * proportion:.1f}"

"""The detection task: a lexicon labels the training rows, and a threshold decides on alerts.

A detector is a two-class model whose first class is the alert. Its margin on a row is the first
score minus the second.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.lexicon import read_lexicon
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.base import CalibrationData, FittedDecision, Task, TaskSettings
from hopper_spark.tasks.decision import DecisionParameters, DecisionRule
from hopper_spark.tasks.label_encoding import EncodedLabels, LabelNames, get_class_key
from hopper_spark.tasks.lexicon_labels import (
    ALERT,
    ALERT_CLASS,
    DETECTION_LABELS,
    SAFE,
    SAFE_CLASS,
    label_by_lexicon,
)
from hopper_spark.tasks.metrics import (
    SplitMetrics,
    compute_confusion_matrix,
    compute_roc_auc,
    summarize_confusion_matrix,
)
from hopper_spark.tasks.score_files import concatenate_scores, read_score_files
from hopper_spark.tasks.thresholds import (
    choose_threshold_for_f1,
    choose_threshold_for_rate,
    compute_margins,
)
from hopper_spark.text.columns import TextColumns

MIN_ROWS_PER_CLASS = 10
MIN_MARGIN_DEVIATION = 1e-3
# By default a detector alerts more often than its lexicon matches: by this factor, and by at
# least this fraction of all rows.
DEFAULT_RATE_FACTOR = 1.5
MIN_RATE_INCREASE = 0.01
DEFAULT_LABEL_NAMES: dict[str | None, str] = {
    **dict.fromkeys([ALERT, "1", "true", "yes", "trouble", "on-topic"], ALERT),
    **dict.fromkeys([SAFE, "0", "false", "no", "off-topic"], SAFE),
}


class ThresholdRule(DecisionRule):
    """Alerts where the margin reaches the threshold, and adds the column `risk`."""

    extra_fields = (pa.field("risk", pa.float64()),)

    def __init__(self, parameters: DecisionParameters, labels: Sequence[str]) -> None:
        super().__init__(parameters, labels)
        self.offsets[ALERT_CLASS] -= parameters.threshold or 0

    def adjust_scores(self, scores: Array) -> Array:
        return scores + self.offsets

    def compute_extra_columns(self, adjusted_scores: Array) -> list[Array]:
        """Return `risk`, the sigmoid of the margin: 0.5 at the threshold.

        It is computed in float64, so that extreme margins keep their order.
        """
        logits = compute_margins(adjusted_scores) * self.calibrator.inverse_temperature
        return [0.5 + np.tanh(logits / 2) / 2]


@dataclass(frozen=True, kw_only=True)
class DetectionTask(Task):
    """Detection without labelled training rows.

    Attributes:
        lexicon: The terms that mark a training row as an alert.
        alert_rate: The config's `alerts.rate`.
    """

    name = "detection"
    has_training_labels = False
    decision_rule_class = ThresholdRule

    lexicon: tuple[str, ...]
    alert_rate: float | None

    @classmethod
    def from_settings(cls, settings: TaskSettings, storage: StorageSettings) -> Self:
        lexicon = tuple(read_lexicon(settings.lexicon or (), storage))
        return cls(lexicon=lexicon, alert_rate=settings.alert_rate)

    @property
    def ranking_metric(self) -> str:
        return "roc_auc"

    @property
    def lexicon_terms(self) -> tuple[str, ...]:
        return self.lexicon

    @classmethod
    def read_label_names(cls, source: Source, storage: StorageSettings) -> LabelNames:
        """Also map common binary labels, such as `1` and `no`, to `alert` and `safe`."""
        label_names = dict(DEFAULT_LABEL_NAMES)
        for key, name in super().read_label_names(source, storage).items():
            label_names[key] = DEFAULT_LABEL_NAMES.get(get_class_key(name), name)
        return label_names

    def get_label_columns(self, split_name: str, source: Source) -> list[str]:
        return [] if split_name == "train" else source.label_columns

    def encode_labels(
        self,
        *,
        split_name: str,
        texts: TextColumns,
        columns: Mapping[str, pa.Array],
        source: Source,
        label_names: LabelNames,
    ) -> EncodedLabels:
        if split_name == "train":
            return label_by_lexicon(texts, self.lexicon)
        return super().encode_labels(
            split_name=split_name,
            texts=texts,
            columns=columns,
            source=source,
            label_names=label_names,
        )

    def require_usable_labels(self, label_counts: Mapping[str, Mapping[str, int]]) -> None:
        alert_count = label_counts["train"].get(ALERT, 0)
        safe_count = label_counts["train"].get(SAFE, 0)
        if min(alert_count, safe_count) < MIN_ROWS_PER_CLASS:
            raise UserError(
                f"{alert_count:,} of the {alert_count + safe_count:,} training rows contain a term "
                f"of `lexicon`. A detector needs {MIN_ROWS_PER_CLASS} that do and "
                f"{MIN_ROWS_PER_CLASS} that do not, and learns well from thousands. Add rows, or "
                "change the lexicon."
            )
        for split_name, counts in label_counts.items():
            if unknown_labels := sorted(counts.keys() - set(DETECTION_LABELS)):
                raise UserError(
                    f"data.{split_name} has the label '{unknown_labels[0]}'. Map each label to "
                    f"'{ALERT}' or '{SAFE}', as in "
                    f"`label_names: {{'{unknown_labels[0]}': {ALERT}, other: {SAFE}}}`."
                )
        if "validation" in label_counts and len(label_counts["validation"]) < 2:
            raise UserError(
                f"data.validation sets the threshold, so it needs both '{ALERT}' and '{SAFE}' "
                f"rows; got only '{next(iter(label_counts['validation']))}'."
            )

    def fit_decision(self, data: CalibrationData) -> FittedDecision:
        margins, y_true = _read_margins(
            data.validation_paths, drops_duplicates=not data.has_validation_source
        )
        threshold = self._choose_threshold(margins, y_true, data)
        spec = data.threshold_spec
        informative_margins = margins
        abstention_score = None
        if spec.min_margin is not None:
            threshold = max(threshold, spec.min_margin)
            if margins.max() > spec.min_margin:
                informative_margins = margins[margins > spec.min_margin]
            # An abstention is no evidence, so it counts as a typical row does.
            abstention_score = min(float(np.median(informative_margins)), 0.0)

        # A holdout has only the lexicon's labels, against which metrics would be misleading.
        true_labels = y_true if data.has_validation_source else None
        validation = _compute_detection_metrics(margins, threshold, true_labels)
        alert_count = int((margins >= threshold).sum())
        deviation = max(float(informative_margins.std()), MIN_MARGIN_DEVIATION)
        return FittedDecision(
            parameters=DecisionParameters(inverse_temperature=2 / deviation, threshold=threshold),
            validation=validation,
            prediction_counts=[alert_count, len(margins) - alert_count],
            reported_threshold=-threshold if spec.is_loss else threshold,
            abstention_score=abstention_score,
        )

    def _choose_threshold(self, margins: Array, y_true: Array, data: CalibrationData) -> float:
        spec = data.threshold_spec
        if spec.fixed_threshold is not None:
            return -spec.fixed_threshold if spec.is_loss else spec.fixed_threshold
        if not data.has_validation_source:
            alert_rate = self.alert_rate or _get_default_alert_rate(data.training_class_counts)
            return choose_threshold_for_rate(margins, alert_rate)
        if self.alert_rate is not None:
            return choose_threshold_for_rate(margins[y_true == SAFE_CLASS], self.alert_rate)
        return choose_threshold_for_f1(margins, y_true == ALERT_CLASS)

    def evaluate_scores(
        self, paths: Sequence[StoragePath], parameters: DecisionParameters, labels: Sequence[str]
    ) -> SplitMetrics:
        margins, y_true = _read_margins(paths)
        return _compute_detection_metrics(margins, parameters.threshold or 0, y_true)

    @classmethod
    def evaluate_predictions(
        cls,
        *,
        y_true: Array,
        y_pred: Array,
        outputs: Mapping[str, Array],
        labels: Sequence[str],
        min_confidence: float | None = None,
    ) -> SplitMetrics:
        metrics = super().evaluate_predictions(
            y_true=y_true,
            y_pred=y_pred,
            outputs=outputs,
            labels=labels,
            min_confidence=min_confidence,
        )
        roc_auc = compute_roc_auc(outputs["risk"], y_true == ALERT_CLASS)
        return msgspec.structs.replace(metrics, roc_auc=roc_auc)

    def get_ranking_key(self, validation: SplitMetrics, unlabelled_rank: int) -> tuple[float, ...]:
        """Rank by ROC AUC. Without labelled validation rows, the types' default ranks decide."""
        return -(validation.get_value("roc_auc") or 0), unlabelled_rank


def _get_default_alert_rate(training_class_counts: Sequence[int]) -> float:
    """Return a rate above the lexicon's match rate, and at most half way from there to 1."""
    match_rate = training_class_counts[ALERT_CLASS] / sum(training_class_counts)
    alert_rate = max(DEFAULT_RATE_FACTOR * match_rate, match_rate + MIN_RATE_INCREASE)
    return min(alert_rate, (1 + match_rate) / 2)


def _read_margins(
    paths: Sequence[StoragePath], *, drops_duplicates: bool = False
) -> tuple[Array, Array]:
    rows = concatenate_scores(read_score_files(paths, drops_duplicates=drops_duplicates))
    return compute_margins(rows.scores), rows.y_true


def _compute_detection_metrics(
    margins: Array, threshold: float, y_true: Array | None
) -> SplitMetrics:
    is_alert = margins >= threshold
    alert_rate = float(is_alert.mean())
    if y_true is None:
        return SplitMetrics(row_count=len(margins), alert_rate=alert_rate)
    y_pred = np.where(is_alert, ALERT_CLASS, SAFE_CLASS)
    confusion = compute_confusion_matrix(y_true, y_pred, len(DETECTION_LABELS))
    metrics = summarize_confusion_matrix(confusion, DETECTION_LABELS)
    assert metrics.per_class
    return msgspec.structs.replace(
        metrics,
        alert_rate=alert_rate,
        precision=metrics.per_class[ALERT].precision,
        recall=metrics.per_class[ALERT].recall,
        roc_auc=compute_roc_auc(margins, y_true == ALERT_CLASS),
    )

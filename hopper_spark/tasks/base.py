"""The interface of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.abstention import Abstention
from hopper_spark.tasks.decision import EVIDENCE_FIELD, DecisionParameters, DecisionRule
from hopper_spark.tasks.intervals import compute_difference_interval, compute_metric_interval
from hopper_spark.tasks.label_encoding import (
    EncodedLabels,
    LabelNames,
    encode_label_column,
    encode_label_sets,
    read_label_names,
)
from hopper_spark.tasks.metrics import (
    ClassificationAccumulator,
    MetricsAccumulator,
    SplitMetrics,
    compute_confusion_matrix,
    compute_overall_metrics,
)
from hopper_spark.tasks.score_files import count_prediction_cells
from hopper_spark.tasks.targets import LabelColumn, to_targets
from hopper_spark.text.columns import TextColumns


@dataclass(frozen=True, kw_only=True)
class TaskSettings:
    """The settings of a run's config that tasks read.

    Attributes:
        metric: The config's `metric`.
        lexicon: The config's `lexicon`: a location, `starter`, or the terms.
        alert_rate: The config's `alerts.rate`.
    """

    metric: str = "macro_f1"
    lexicon: str | Sequence[str] | None = None
    alert_rate: float | None = None


@dataclass(frozen=True, kw_only=True)
class ThresholdSpec:
    """What a model type tells the detection task about its scores.

    Attributes:
        fixed_threshold: A threshold that replaces the fitted one, in the user's units.
        is_loss: The user's units are a loss, which is the negated margin.
        min_margin: A margin at or below this value means that the model abstains on the row.
    """

    fixed_threshold: float | None = None
    is_loss: bool = False
    min_margin: float | None = None


@dataclass(frozen=True, kw_only=True)
class CalibrationData:
    """The input of `Task.fit_decision`.

    Attributes:
        calibration_paths: Score files to fit the decision on: out-of-fold ones if there are any.
        validation_paths: Score files of the rows that are reported as `validation`.
        labels: The names of all classes, those of the training split first.
        training_class_counts: The row count of each class in the training split.
        training_row_count: The row count of the training split.
        has_empty_label_sets: Reads the training labels, and returns whether any row has none.
        has_validation_source: The validation rows come from `data.validation`, not a holdout.
        threshold_spec: From the model's type.
    """

    calibration_paths: Sequence[StoragePath]
    validation_paths: Sequence[StoragePath]
    labels: Sequence[str]
    training_class_counts: Sequence[int]
    training_row_count: int = 0
    has_empty_label_sets: Callable[[], bool] = bool
    has_validation_source: bool
    threshold_spec: ThresholdSpec


@dataclass(frozen=True, kw_only=True)
class ScoredSplit:
    """A model's score files of one split, and how they become the predictions that are reported.

    Attributes:
        parameters: One for all rows, or one for each of `HeldOutScores.get_part_indices`.
        drops_duplicates: Near-duplicates count once, as for all rows of the training source.
    """

    paths: Sequence[StoragePath]
    parameters: Sequence[DecisionParameters]
    drops_duplicates: bool = False


class FittedDecision(msgspec.Struct, frozen=True, kw_only=True):
    """The result of `Task.fit_decision`.

    Attributes:
        parameters: For the bundle's manifest.
        cross_fitted_parameters: If `parameters` would overfit the validation rows, those that
            evaluated them instead: for each part of the rows, a fit on the other parts.
        validation: The metrics on the validation rows.
        prediction_counts: Validation predictions by training class: the reference for label drift.
            For multi-label, a last entry counts the rows with no predicted label.
        reported_threshold: A detector's threshold in the user's units.
        abstention_score: For a model that can abstain, the score that an ensemble substitutes.
    """

    parameters: DecisionParameters
    cross_fitted_parameters: list[DecisionParameters] = []
    validation: SplitMetrics
    prediction_counts: list[int | float]
    reported_threshold: float | None = None
    abstention_score: float | None = None


class Task(ABC):
    """Owns label encoding, the decision rule, calibration, metrics and the ranking of models.

    An instance belongs to one training run, and is sent to the executors. The class methods serve
    saved models too.

    Attributes:
        name: The task's name in messages.
        has_training_labels: People labelled the training rows. If not, nothing can be selected,
            tuned or diagnosed on them, so a run has no folds, refit or report details.
        has_label_sets: A row has any number of labels, and not exactly one class.
        decision_rule_class: Turns a bundle's scores into predictions.
        accumulator_class: Turns predictions into metrics.
        evaluation_top: The length of the ranking that `evaluate_prediction_table` needs, if any.
    """

    name: ClassVar[str]
    has_training_labels: ClassVar[bool]
    has_label_sets: ClassVar[bool] = False
    decision_rule_class: ClassVar[type[DecisionRule]]
    accumulator_class: ClassVar[type[MetricsAccumulator]] = ClassificationAccumulator
    evaluation_top: ClassVar[int | None] = None

    @classmethod
    @abstractmethod
    def from_settings(cls, settings: TaskSettings, storage: StorageSettings) -> Self:
        """Create the task of a run. It is a frozen dataclass, so that it can be a cache key."""

    @property
    @abstractmethod
    def ranking_metric(self) -> str:
        """The name of the metric that ranks a run's models."""

    @property
    def lexicon_terms(self) -> tuple[str, ...]:
        """The terms that label the training rows, if any do."""
        return ()

    @classmethod
    def read_label_names(cls, source: Source, storage: StorageSettings) -> LabelNames:
        """Return the names that replace the labels in `source`."""
        return read_label_names(source, storage)

    def get_label_columns(self, split_name: str, source: Source) -> list[str]:
        """Return the columns that `encode_labels` needs for this split, beside the text."""
        return source.label_columns

    def encode_labels(
        self,
        *,
        split_name: str,
        texts: TextColumns,
        columns: Mapping[str, pa.Array],
        source: Source,
        label_names: LabelNames,
    ) -> EncodedLabels:
        """Return the labels of a batch. `columns` holds those of `get_label_columns`."""
        return self.encode_label_columns(columns, source, label_names)

    @classmethod
    def encode_label_columns(
        cls, columns: Mapping[str, pa.Array], source: Source, label_names: LabelNames
    ) -> EncodedLabels:
        """Return the labels that `columns`, which holds `source.label_columns`, gives its rows."""
        if cls.has_label_sets:
            return encode_label_sets(columns, source, label_names)
        if source.declares_label_sets:
            raise UserError(
                f"The {cls.name} task has one class for each row. Name one column in `label`, and "
                "remove `label_separator`."
            )
        return encode_label_column(columns[source.label_column], source.label_column, label_names)

    def require_usable_labels(self, label_counts: Mapping[str, Mapping[str, int]]) -> None:
        """Raise a `UserError` if the row counts by split and label do not suit the task."""
        return

    @classmethod
    def count_outcomes(cls, y_true: Array, scores: Array, label_count: int) -> Array:
        """Return int64 sums of uncalibrated scores, which add up across partitions and folds.

        Their shape depends only on `label_count`. With one label per row, they are the confusion
        matrix.
        """
        return compute_confusion_matrix(y_true, scores.argmax(axis=1), label_count)

    @classmethod
    def count_outcome_rows(cls, outcomes: Array) -> int:
        """Return the number of rows in a sum of `count_outcomes`."""
        return int(outcomes.sum())

    @classmethod
    def compute_selection_metric(cls, outcomes: Array, metric: str) -> float:
        """Return the score by which settings and epochs are chosen, from `count_outcomes`."""
        return compute_overall_metrics(outcomes)[metric]

    @abstractmethod
    def fit_decision(self, data: CalibrationData) -> FittedDecision:
        """Fit the decision rule on held-out scores, and evaluate it. Runs on an executor."""

    def fit_abstention(
        self, paths: Sequence[StoragePath], parameters: DecisionParameters, target_precision: float
    ) -> Abstention:
        """Fit the confidence threshold on the held-out score files `paths`. Runs on an executor.

        A task whose config refuses `target_precision` does not implement it.
        """
        raise NotImplementedError

    @abstractmethod
    def evaluate_scores(
        self, paths: Sequence[StoragePath], parameters: DecisionParameters, labels: Sequence[str]
    ) -> SplitMetrics:
        """Compute the metrics of the labelled score files `paths`. Runs on an executor."""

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
        """Compute the metrics of a saved model's predictions.

        Args:
            y_true: Indices into `labels`, or for multi-label an indicator matrix.
            y_pred: The same for the predictions.
            outputs: The other columns of the predictions, such as `confidence`, by name. For
                multi-label, `confidence` is by row and label of the model. It may be 0 for a label
                that is neither predicted nor the row's likeliest.
            labels: The model's labels, followed by those that it was not trained on.
            min_confidence: The threshold of `SplitMetrics.at_min_confidence`.
        """
        accumulator = cls.accumulator_class(labels, min_confidence)
        has_evidence = outputs[EVIDENCE_FIELD.name]
        accumulator.add_predictions(y_true, y_pred, outputs["confidence"], has_evidence)
        return accumulator.compute_metrics()

    @classmethod
    def evaluate_prediction_table(
        cls,
        true_labels: LabelColumn,
        predictions: pa.Table,
        *,
        labels: Sequence[str],
        model_label_count: int,
        min_confidence: float | None = None,
    ) -> SplitMetrics:
        """Compute the result of `evaluate_predictions` from Arrow columns.

        Args:
            true_labels: Indices into `labels`, as a column of `tasks.targets`.
            predictions: The decision rule's columns and `EVIDENCE_FIELD`, with indices into
                `labels` in place of label names.
            labels: The labels that can be predicted, followed by the others.
            model_label_count: The number of labels that can be predicted.
            min_confidence: The threshold of `SplitMetrics.at_min_confidence`.
        """
        outputs = {name: predictions[name].to_numpy() for name in predictions.column_names}
        return cls.evaluate_predictions(
            y_true=to_targets(true_labels, len(labels)),
            y_pred=outputs.pop("prediction"),
            outputs=outputs,
            labels=labels,
            min_confidence=min_confidence,
        )

    @classmethod
    def compute_interval(
        cls, split: ScoredSplit, metrics: SplitMetrics, metric: str
    ) -> list[float]:
        """Return the 95% interval of `metric`. `metrics` are those of `split`."""
        return compute_metric_interval(np.array(metrics.confusion), metric)

    @classmethod
    def compute_difference_interval(
        cls, first: ScoredSplit, second: ScoredSplit, *, label_count: int, metric: str
    ) -> list[float]:
        """Return the 95% interval of one model's `metric` minus another's on the same rows."""
        cells, cell_counts = count_prediction_cells(
            first.paths, second.paths, label_count, drops_duplicates=first.drops_duplicates
        )
        return compute_difference_interval(cells, cell_counts, metric)

    @abstractmethod
    def get_ranking_key(self, validation: SplitMetrics, unlabelled_rank: int) -> tuple[float, ...]:
        """Return a model's sort key, lowest for the best. `unlabelled_rank` is its type's."""

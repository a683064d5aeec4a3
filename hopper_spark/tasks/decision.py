"""The decision rule: how a bundle's class scores become the columns of a prediction."""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.kernels.jit import Array
from hopper_spark.tasks.calibration import (
    Calibrator,
    ClassCalibration,
    PerClassCalibrator,
    ScoredRows,
    TopClassCalibrator,
)
from hopper_spark.tasks.label_calibration import LabelCalibration, LabelCalibrator

PREDICTION_FIELDS = (pa.field("prediction", pa.string()), pa.field("confidence", pa.float64()))
RANKING_FIELDS = (
    pa.field("top_labels", pa.list_(pa.string())),
    pa.field("top_confidences", pa.list_(pa.float64())),
)
# An internal column. A row where it is false passes no confidence threshold.
EVIDENCE_FIELD = pa.field("has_evidence", pa.bool_())


class DecisionParameters(msgspec.Struct, frozen=True, kw_only=True):
    """The fitted parameters of a decision rule, as a bundle's manifest holds them.

    Attributes:
        inverse_temperature: See `Calibrator`.
        calibration: The calibrator's curve. A calibrated manifest has this key even if it is null.
        class_calibration: See `PerClassCalibrator`. Detectors and formats 1 to 3 lack this key.
        label_calibration: The calibration and thresholds of a multi-label model.
        threshold: The margin from which a detector alerts. Other manifests lack this key.
        min_confidence: The confidence below which the model abstains, if a target was reached.
    """

    inverse_temperature: float = 1.0
    calibration: list[list[float]] | None = None
    class_calibration: ClassCalibration | None = None
    label_calibration: LabelCalibration | None = None
    threshold: float | None = None
    min_confidence: float | None = None

    @property
    def uses_known_words(self) -> bool:
        """Whether the calibrator needs `ScoredRows.words`."""
        return self.class_calibration is not None or self.label_calibration is not None

    @property
    def calibrator(self) -> Calibrator:
        if self.label_calibration is not None:
            return LabelCalibrator(self.label_calibration)
        if self.class_calibration is None or self.calibration is None:
            return TopClassCalibrator(self.inverse_temperature, self.calibration)
        return PerClassCalibrator(
            self.inverse_temperature, self.calibration, self.class_calibration
        )


class DecisionRule:
    """Predicts the highest-scoring class. A task with another rule extends this class.

    Attributes:
        labels: The class names, as an Arrow array.
        calibrator: Turns adjusted scores into a class and probabilities.
        offsets: What `adjust_scores` adds to each class's score. This class adds nothing, so a
            subclass that sets them must override that method.
    """

    prediction_fields: tuple[pa.Field, ...] = PREDICTION_FIELDS
    extra_fields: tuple[pa.Field, ...] = ()

    def __init__(self, parameters: DecisionParameters, labels: Sequence[str]) -> None:
        self.labels = pa.array(labels, pa.string())
        self.calibrator = parameters.calibrator
        self.offsets = np.zeros(len(labels), np.float32)
        self._schema = self.get_output_schema()
        self._ranking_schema = self.get_output_schema(top=1)

    @classmethod
    def get_output_schema(cls, top: int | None = None) -> pa.Schema:
        """Return the columns of `predict_columns`. With `top`, they include the ranking."""
        fields = [*cls.prediction_fields, *cls.extra_fields]
        if top:
            fields.extend(RANKING_FIELDS)
        return pa.schema(fields)

    def adjust_scores(self, scores: Array) -> Array:
        """Shift a scorer's output so that the highest score is the prediction."""
        return scores

    @classmethod
    def drop_unconfident_labels(cls, predictions: pa.Table, min_confidence: float) -> pa.Table:
        """Set `prediction` to null below `min_confidence`, and where `EVIDENCE_FIELD` is false."""
        is_confident = pc.greater_equal(predictions["confidence"], min_confidence)
        is_accepted = pc.and_(is_confident, predictions[EVIDENCE_FIELD.name])
        labels = pc.if_else(is_accepted, predictions["prediction"], None)
        column_index = predictions.schema.get_field_index("prediction")
        return predictions.set_column(column_index, predictions.field(column_index), labels)

    @classmethod
    def apply_min_confidence(cls, predictions: pa.Table, min_confidence: float | None) -> pa.Table:
        """Drop the labels below `min_confidence`, and those of rows without evidence.

        With a threshold above 0, `predictions` must have `EVIDENCE_FIELD`, which is dropped.
        """
        if not min_confidence:
            return predictions
        predictions = cls.drop_unconfident_labels(predictions, min_confidence)
        return predictions.drop_columns(EVIDENCE_FIELD.name)

    def compute_prediction_columns(self, rows: ScoredRows) -> list[pa.Array]:
        """Return the values of `prediction_fields`."""
        y_pred, confidence = self.calibrator.predict_classes(rows)
        return [self.labels.take(y_pred), pa.array(confidence.astype(np.float64))]

    def compute_extra_columns(self, adjusted_scores: Array) -> list[Array]:
        """Return the values of `extra_fields`."""
        return []

    def compute_probabilities(self, rows: ScoredRows) -> Array:
        """Return probabilities by row and label, for scores from `adjust_scores`."""
        return self.calibrator.compute_probabilities(rows)

    def predict_columns(self, rows: ScoredRows, top: int | None = None) -> pa.RecordBatch:
        """Return one prediction for each row, for scores from `adjust_scores`."""
        columns = self.compute_prediction_columns(rows)
        columns.extend(self.compute_extra_columns(rows.scores))
        if not top:
            return pa.record_batch(columns, schema=self._schema)
        classes, confidences = self.calibrator.rank_classes(rows, top)
        offsets = np.arange(0, classes.size + 1, classes.shape[1], dtype=np.int32)
        columns.append(pa.ListArray.from_arrays(offsets, self.labels.take(classes.ravel())))
        columns.append(pa.ListArray.from_arrays(offsets, confidences.ravel().astype(np.float64)))
        return pa.record_batch(columns, schema=self._ranking_schema)

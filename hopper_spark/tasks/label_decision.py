"""The decision rule of multi-label models: `prediction` and `confidence` are lists."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.kernels.jit import Array
from hopper_spark.tasks.calibration import ScoredRows
from hopper_spark.tasks.decision import EVIDENCE_FIELD, DecisionRule


class MultilabelRule(DecisionRule):
    """Predicts every label that reaches its threshold, likeliest first."""

    prediction_fields = (
        pa.field("prediction", pa.list_(pa.string())),
        pa.field("confidence", pa.list_(pa.float64())),
    )

    def compute_prediction_columns(self, rows: ScoredRows) -> list[pa.Array]:
        y_pred, probabilities = self.calibrator.predict_classes(rows)
        cell_indices = np.flatnonzero(y_pred)
        row_indices, labels = np.divmod(cell_indices, y_pred.shape[1])
        confidence = probabilities.ravel()[cell_indices]
        # The bits of a positive float32 ascend with its value, so one integer key sorts both.
        order = np.argsort((row_indices << 32) - confidence.view(np.int32), kind="stable")
        offsets = _compute_offsets(row_indices, len(y_pred))
        return [
            pa.ListArray.from_arrays(offsets, self.labels.take(labels[order])),
            pa.ListArray.from_arrays(offsets, confidence[order].astype(np.float64)),
        ]

    @classmethod
    def drop_unconfident_labels(cls, predictions: pa.Table, min_confidence: float) -> pa.Table:
        """Drop single labels from both lists. A row without evidence keeps none."""
        confidence = predictions["confidence"].combine_chunks()
        row_indices = pc.list_parent_indices(confidence).to_numpy()
        has_evidence = predictions[EVIDENCE_FIELD.name].fill_null(False).to_numpy()
        is_kept = (confidence.flatten().to_numpy() >= min_confidence) & has_evidence[row_indices]
        offsets = _compute_offsets(row_indices[is_kept], len(predictions))
        for field in cls.prediction_fields:
            values = predictions[field.name].combine_chunks().flatten().filter(is_kept)
            column = pa.ListArray.from_arrays(offsets, values, mask=confidence.is_null())
            column_index = predictions.schema.get_field_index(field.name)
            predictions = predictions.set_column(column_index, field, column)
        return predictions


def _compute_offsets(row_indices: Array, row_count: int) -> Array:
    offsets = np.zeros(row_count + 1, np.int32)
    np.cumsum(np.bincount(row_indices, minlength=row_count), out=offsets[1:])
    return offsets

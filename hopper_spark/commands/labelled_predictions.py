"""The predictions of saved models on labelled files, computed in this process."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.errors import UserError
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.inference.bundle import Bundle
from hopper_spark.inference.bundle_store import get_training_index_path
from hopper_spark.inference.predictor import Predictor
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_row_groups
from hopper_spark.storage.readers.dispatch import read_batches
from hopper_spark.storage.readers.input_planning import plan_input_splits
from hopper_spark.storage.readers.row_counts import RowCounts
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.label_encoding import get_class_key, require_class_limit
from hopper_spark.tasks.metrics import SplitMetrics
from hopper_spark.tasks.targets import count_labels, has_label_lists
from hopper_spark.text.quoting import MIN_TRUSTED_LABEL_ROWS, redact_stray_posts
from hopper_spark.training.data.dataset import GROUP_COLUMN
from hopper_spark.training.data.row_hashes import compute_text_hashes

NO_CLASS = -1
LABEL_NAME_COLUMNS = ("prediction", "top_labels")

MAX_COMPARED_MODELS = 2  # Each may have the maximum number of classes.


@dataclass(frozen=True, kw_only=True)
class LabelledPredictions:
    """The labelled rows of a source, without their texts.

    Attributes:
        labels: The classes that the indices refer to: those of the models, in order, and then the
            source's other classes in order of appearance.
        model_label_count: The number of `labels` that any of the models has.
        true_labels: A column of `tasks.targets`.
        predictions: The output columns of each model, with indices in place of labels.
        row_counts: The counts of all rows of the source, including the unlabelled ones.
    """

    labels: list[str]
    model_label_count: int
    true_labels: pa.ChunkedArray
    text_hashes: Array
    predictions: list[pa.Table]
    row_counts: RowCounts

    def filter_rows(self, mask: Array) -> Self:
        """Return the labelled rows that `mask` selects. `row_counts` is unchanged."""
        return replace(
            self,
            true_labels=self.true_labels.filter(mask),
            text_hashes=self.text_hashes[mask],
            predictions=[table.filter(mask) for table in self.predictions],
        )

    def evaluate_models(
        self, bundles: Sequence[Bundle], min_confidence: float | None = None
    ) -> list[SplitMetrics]:
        """Return the metrics of each of `bundles`, the models that made `predictions`."""
        return [
            bundle.task_class.evaluate_prediction_table(
                self.true_labels,
                table,
                labels=self.labels,
                model_label_count=self.model_label_count,
                min_confidence=min_confidence,
            )
            for bundle, table in zip(bundles, self.predictions, strict=True)
        ]

    def find_training_rows(self, bundle_directory: StoragePath, bundle: Bundle) -> Array | None:
        """Return the mask of the rows that the model was trained or validated on.

        The result is None for a bundle without a training index.
        """
        index_path = get_training_index_path(bundle_directory, bundle)
        if index_path is None:
            return None
        is_training_row = np.zeros(len(self.text_hashes), np.bool_)
        for batch in read_row_groups(index_path):
            is_training_row |= np.isin(self.text_hashes, batch[GROUP_COLUMN].to_numpy())
        return is_training_row


class IncrementalClassIndex:
    """Assigns class indices in order of appearance. The variants of a label share one index.

    Attributes:
        labels: The first variant of each class.
    """

    def __init__(self) -> None:
        self.labels: list[str] = []
        self._index_by_key: dict[str | None, int] = {None: NO_CLASS}

    def add_labels(self, labels: Iterable[str | None]) -> list[int]:
        """Return the class index of each label, or `NO_CLASS` for a missing label."""
        class_indices = []
        for label in labels:
            key = get_class_key(label) if label else None
            if key not in self._index_by_key:
                self._index_by_key[key] = len(self.labels)
                self.labels.append(str(label))
            class_indices.append(self._index_by_key[key])
        return class_indices


class _ClassIndexPredictor:
    """Predicts with a model, and replaces its labels by their indices in a shared class index."""

    def __init__(self, bundle: Bundle, class_index: IncrementalClassIndex) -> None:
        self._predictor = Predictor(bundle)
        self._top = bundle.task_class.evaluation_top
        self._class_indices = pa.array(class_index.add_labels(bundle.manifest.labels), pa.int32())

    def predict_rows(self, batch: TextBatch) -> pa.Table:
        table = self._predictor.predict_usable_rows(batch, self._top, with_evidence=True)
        return pa.table(
            {
                name: self._encode_labels(column) if name in LABEL_NAME_COLUMNS else column
                for name, column in zip(table.column_names, table.columns, strict=True)
            }
        )

    def _encode_labels(self, column: pa.ChunkedArray) -> pa.Array:
        if not has_label_lists(column):
            return self._class_indices.take(
                pc.index_in(column, self._predictor.decision_rule.labels)
            )
        lists = column.combine_chunks()
        return pa.ListArray.from_arrays(lists.offsets, self._encode_labels(lists.values))


def predict_labelled_rows(
    bundles: Sequence[Bundle], source: Source, storage: StorageSettings, *, description: str
) -> LabelledPredictions:
    """Apply each of `bundles` to the labelled rows of `source`.

    Args:
        bundles: The models. Their tasks agree in `has_label_sets`.
        source: The labelled files.
        storage: Resolves the locations in `source`.
        description: How error messages refer to `source`.

    Raises:
        UserError: `source` has too many malformed rows, no labelled row, or labels of another task.
    """
    class_index = IncrementalClassIndex()
    predictors = [_ClassIndexPredictor(bundle, class_index) for bundle in bundles]
    model_label_count = len(class_index.labels)
    task_class = bundles[0].task_class
    # A task may add default names to those of the source. The most complete mapping is used.
    label_names = max(
        (bundle.task_class.read_label_names(source, storage) for bundle in bundles), key=len
    )

    row_counts = RowCounts()
    row_tables = []
    prediction_tables: list[list[pa.Table]] = [[] for _ in bundles]
    for input_split in plan_input_splits(source, storage):
        for batch in read_batches(input_split, source, source.label_columns):
            row_counts.add_batch(batch)
            if not len(batch.origins):
                continue
            encoded = task_class.encode_label_columns(batch.extra_columns, source, label_names)
            true_labels = encoded.to_class_column(class_index.add_labels(encoded.labels))
            require_class_limit(len(class_index.labels) // MAX_COMPARED_MODELS, source.label_column)
            is_labelled = encoded.is_labelled
            table = pa.table({"label": true_labels, GROUP_COLUMN: compute_text_hashes(batch.texts)})
            row_tables.append(table.filter(is_labelled))
            text_batch = TextBatch(batch.texts)
            for predictor, tables in zip(predictors, prediction_tables, strict=True):
                tables.append(predictor.predict_rows(text_batch).filter(is_labelled))

    row_counts.require_valid(description, source.max_rejected)
    if not any(len(table) for table in row_tables):
        raise UserError(f"{description} has no labelled rows. Check its path and --label.")
    rows = pa.concat_tables(row_tables)
    class_counts = count_labels(rows["label"], len(class_index.labels))
    class_counts[:model_label_count] += MIN_TRUSTED_LABEL_ROWS  # A model's labels keep their names.
    return LabelledPredictions(
        labels=redact_stray_posts(class_index.labels, class_counts.tolist()),
        model_label_count=model_label_count,
        true_labels=rows["label"],
        text_hashes=rows[GROUP_COLUMN].to_numpy(),
        predictions=[pa.concat_tables(tables) for tables in prediction_tables],
        row_counts=row_counts,
    )

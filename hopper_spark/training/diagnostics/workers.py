"""The diagnostics of a run that read bundles or rows, and so run on the executors."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.inference.bundle_store import read_bundle
from hopper_spark.inference.predictor import Predictor
from hopper_spark.kernels.jit import Array
from hopper_spark.models.blend import get_leaf_artifacts
from hopper_spark.models.registry import get_scorer_class
from hopper_spark.models.scorer import TopTermProvider
from hopper_spark.results.diagnostics import Misclassification, TopTerms
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet
from hopper_spark.storage.token_shards import TEXT_COLUMN_PREFIX, get_text_columns
from hopper_spark.tasks.calibration import Calibrator
from hopper_spark.tasks.label_metrics import pad_columns
from hopper_spark.tasks.score_files import read_scores
from hopper_spark.tasks.targets import has_label_lists, to_label_lists
from hopper_spark.text.columns import slice_by_bytes
from hopper_spark.text.masking import mask_private_text
from hopper_spark.training.data.dataset import CLASS_COLUMN, GROUP_COLUMN

TIMED_TEXT_BYTES = 1_000_000
MAX_MISCLASSIFICATIONS = 30
MAX_EXCERPT_LENGTH = 500


class _WrongPrediction(NamedTuple):
    confidence: float
    group: int
    true_classes: tuple[int, ...]
    predicted_class: int


def measure_speed(bundle_directory: StoragePath, shard_path: StoragePath) -> float | None:
    """Return a bundle's rows per CPU-second on raw text, starting with empty token caches.

    The result is None for a bundle whose tokenizer needs Spark.
    """
    bundle = read_bundle(bundle_directory)
    if bundle.get_external_pipelines():
        return None
    predictor = Predictor(bundle)
    texts = slice_by_bytes(get_text_columns(read_parquet(shard_path)), TIMED_TEXT_BYTES)[0]
    predictor.predict(TextBatch([column[:1] for column in texts]))  # Loads the compiled kernels.
    start_time = time.thread_time()
    predictor.predict(TextBatch(texts))
    return len(texts[0]) / max(time.thread_time() - start_time, 1e-6)


def find_top_terms(bundle_directories: Mapping[str, StoragePath]) -> TopTerms | None:
    """Return the top terms of the first of these models that provides any."""
    for model_name, directory in bundle_directories.items():
        bundle = read_bundle(directory)
        has_label_sets = bundle.task_class.has_label_sets
        for artifact in get_leaf_artifacts(bundle.artifact):
            scorer_class = get_scorer_class(artifact.family)
            if not issubclass(scorer_class, TopTermProvider):
                continue
            if terms_by_class := scorer_class.get_top_terms(
                artifact, has_label_sets=has_label_sets
            ):
                return TopTerms(model_name=model_name, terms_by_class=terms_by_class)
    return None


def find_misclassifications(
    calibrator: Calibrator, score_paths: Sequence[StoragePath], shard_paths: Sequence[StoragePath]
) -> list[Misclassification]:
    """Return the most confident wrong predictions, with their texts from the prepared shards."""
    predictions = _find_most_confident_errors(calibrator, score_paths)
    groups = pa.array([prediction.group for prediction in predictions], pa.uint64())
    rows_by_key: dict[tuple[int, ...], dict[str, Any]] = {}
    for path in shard_paths:
        mask = pc.is_in(read_parquet(path, [GROUP_COLUMN])[GROUP_COLUMN], groups)
        if pc.any(mask).as_py():
            for row in read_parquet(path).filter(mask).to_pylist():
                # `drop_duplicates` keeps the first row, and its near-duplicates differ from it.
                key = (row[GROUP_COLUMN], *np.ravel(row[CLASS_COLUMN]).tolist())
                rows_by_key.setdefault(key, row)

    misclassifications = []
    for prediction in predictions:
        row = rows_by_key[prediction.group, *prediction.true_classes]
        texts = [value or "" for name, value in row.items() if name.startswith(TEXT_COLUMN_PREFIX)]
        misclassifications.append(
            Misclassification(
                confidence=prediction.confidence,
                true_classes=list(prediction.true_classes),
                predicted_class=prediction.predicted_class,
                row_id=_mask_row_id(row["id"]),
                # Masking precedes truncation, which could cut a number below its minimum length.
                text=mask_private_text(" | ".join(texts))[:MAX_EXCERPT_LENGTH],
            )
        )
    return misclassifications


def _mask_row_id(row_id: str | None) -> str | None:
    """Mask an ID that is an email address. A numeric ID is kept, as it locates the row."""
    return mask_private_text(row_id) if row_id and "@" in row_id else row_id


def _find_most_confident_errors(
    calibrator: Calibrator, score_paths: Sequence[StoragePath]
) -> list[_WrongPrediction]:
    predictions = []
    for path in score_paths:
        rows = read_scores(path).drop_duplicates()
        y_pred, confidence = calibrator.predict_classes(rows.scored_rows)
        classes, confidence, is_wrong = _find_wrong_classes(rows.y_true, y_pred, confidence)
        wrong_indices = np.flatnonzero(is_wrong)
        descending_order = np.argsort(-confidence[wrong_indices])
        for index in wrong_indices[descending_order[:MAX_MISCLASSIFICATIONS]]:
            true_classes = to_label_lists(rows.y_true[index : index + 1]).indices
            predictions.append(
                _WrongPrediction(
                    confidence=float(confidence[index]),
                    group=int(rows.duplicate_hashes[index]),
                    true_classes=tuple(true_classes.tolist()),
                    predicted_class=int(classes[index]),
                )
            )
    return sorted(predictions, reverse=True)[:MAX_MISCLASSIFICATIONS]


def _find_wrong_classes(
    y_true: Array, y_pred: Array, confidence: Array
) -> tuple[Array, Array, Array]:
    """Return each row's likeliest wrongly predicted class, its confidence, and whether it has one.

    A missed label does not count: a rare label's probability is near 0 in almost every row.
    """
    if not has_label_lists(y_pred):
        return y_pred, confidence, y_pred != y_true
    label_count = y_pred.shape[1]
    is_wrong = y_pred & ~pad_columns(y_true, label_count)[:, :label_count]
    wrong_confidence = confidence * is_wrong
    return wrong_confidence.argmax(axis=1), wrong_confidence.max(axis=1), is_wrong.any(axis=1)

"""Parquet files of a model's class scores on labelled rows that it was not trained on.

Models that were scored on the same rows have the same number of files, with the rows in the same
order. Ensembles and paired comparisons rely on that.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hopper_spark.featurization.known_words import WordStatistics
from hopper_spark.kernels.jit import Array
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet, write_parquet
from hopper_spark.tasks.calibration import ScoredRows
from hopper_spark.tasks.targets import has_label_lists, to_label_column, to_targets

SAMPLE_SCORE_COUNT = 2_000_000  # Rows times classes: enough to fit a calibration or a blend.
LABEL_SAMPLE_SCORE_COUNT = 10_000_000  # For multi-label, where each label needs rows of its own.
# Held-out rows are divided into this many parts. What is fitted on such rows is evaluated on each
# part by a fit on the others, so that its validation metrics are not inflated.
CROSS_FIT_PART_COUNT = 3
LABEL_COUNT_KEY = b"label_count"  # In the metadata of a file: the width of an indicator matrix.


@dataclass(frozen=True, kw_only=True)
class HeldOutScores:
    """Scores on held-out rows.

    Attributes:
        duplicate_hashes: Each row's group of near-duplicates. The rows of a group are adjacent.
        y_true: See `targets`. Classes that training lacks have no score column.
        scores: float32, by row and class.
        words: How much of each row consists of words that the model was trained on.
    """

    duplicate_hashes: Array
    y_true: Array
    scores: Array
    words: WordStatistics

    @property
    def scored_rows(self) -> ScoredRows:
        """The input of a calibrator."""
        return ScoredRows(self.scores, self.words)

    def get_part_indices(self) -> Array:
        """Return each row's part for cross-fitting. A group of near-duplicates is in one part."""
        return (self.duplicate_hashes % np.uint64(CROSS_FIT_PART_COUNT)).astype(np.int64)

    def select_rows(self, selection: Array | slice) -> HeldOutScores:
        """Return the rows that a mask or a slice selects."""
        return HeldOutScores(
            duplicate_hashes=self.duplicate_hashes[selection],
            y_true=self.y_true[selection],
            scores=self.scores[selection],
            words=WordStatistics(*(values[selection] for values in self.words)),
        )

    def drop_duplicates(self) -> HeldOutScores:
        """Keep one row per group and label, so that copies of one text cannot decide a choice."""
        label_changes = np.diff(self.y_true.reshape(len(self.y_true), -1), axis=0).any(axis=1)
        differs_from_previous = (np.diff(self.duplicate_hashes) != 0) | label_changes
        return self.select_rows(np.r_[True, differs_from_previous])


def write_scores(path: StoragePath, rows: HeldOutScores) -> None:
    """Write the columns `group`, `label`, `scores`, `known_fraction` and `script`."""
    scores = pa.FixedSizeListArray.from_arrays(rows.scores.ravel(), rows.scores.shape[1])
    columns = {
        "group": rows.duplicate_hashes,
        "label": to_label_column(rows.y_true),
        "scores": scores,
        "known_fraction": rows.words.known_fractions,
        "script": rows.words.scripts,
    }
    label_count = rows.y_true.shape[1] if has_label_lists(rows.y_true) else 0
    write_parquet(path, pa.table(columns, metadata={LABEL_COUNT_KEY: str(label_count)}))


def read_scores(path: StoragePath) -> HeldOutScores:
    """Read a file that `write_scores` wrote."""
    table = read_parquet(path)
    flat_scores = table["scores"].combine_chunks().flatten().to_numpy()
    return HeldOutScores(
        duplicate_hashes=table["group"].to_numpy(),
        y_true=to_targets(table["label"], int(table.schema.metadata[LABEL_COUNT_KEY])),
        scores=flat_scores.reshape(len(table), -1),
        words=WordStatistics(np.array(table["known_fraction"]), np.array(table["script"])),
    )


def read_score_files(
    paths: Iterable[StoragePath], *, drops_duplicates: bool = False
) -> Iterator[HeldOutScores]:
    """Yield the rows of each file. Metrics on rows of the training source drop duplicates."""
    for path in paths:
        rows = read_scores(path)
        yield rows.drop_duplicates() if drops_duplicates else rows


def count_prediction_cells(
    first_paths: Sequence[StoragePath],
    second_paths: Sequence[StoragePath],
    class_count: int,
    *,
    drops_duplicates: bool,
) -> tuple[Array, Array]:
    """Count the rows of each combination of the true class and two models' predicted classes.

    Returns:
        The combinations that occur, with the shape `(3, cell_count)`, and their row counts.
    """
    shape = (class_count, class_count, class_count)
    cell_ids = []
    cell_counts = []
    first_parts = read_score_files(first_paths, drops_duplicates=drops_duplicates)
    second_parts = read_score_files(second_paths, drops_duplicates=drops_duplicates)
    for first, second in zip(first_parts, second_parts, strict=True):
        classes = (first.y_true, first.scores.argmax(axis=1), second.scores.argmax(axis=1))
        file_ids, file_counts = np.unique(np.ravel_multi_index(classes, shape), return_counts=True)
        cell_ids.append(file_ids)
        cell_counts.append(file_counts)
    distinct_ids, indices = np.unique(np.concatenate(cell_ids), return_inverse=True)
    total_counts = np.bincount(indices, np.concatenate(cell_counts)).astype(np.int64)
    return np.array(np.unravel_index(distinct_ids, shape)), total_counts


def concatenate_scores(parts: Iterable[HeldOutScores]) -> HeldOutScores:
    """Join the rows of `parts`, in order."""
    parts = list(parts)
    return HeldOutScores(
        duplicate_hashes=np.concatenate([part.duplicate_hashes for part in parts]),
        y_true=np.concatenate([part.y_true for part in parts]),
        scores=np.concatenate([part.scores for part in parts]),
        words=WordStatistics(
            np.concatenate([part.words.known_fractions for part in parts]),
            np.concatenate([part.words.scripts for part in parts]),
        ),
    )


def read_score_sample(
    paths: Sequence[StoragePath], sample_score_count: int = SAMPLE_SCORE_COUNT
) -> HeldOutScores:
    """Read the first rows of `paths`, up to twice `sample_score_count` scores.

    Rows are ordered by a hash, so the first rows are a random sample.
    """
    parts = []
    score_count = 0
    for path in paths:
        parts.append(read_scores(path))
        score_count += parts[-1].scores.size
        if score_count >= sample_score_count:
            break
    sample = concatenate_scores(parts)
    max_row_count = 2 * sample_score_count // sample.scores.shape[1]
    return sample.select_rows(slice(max_row_count))

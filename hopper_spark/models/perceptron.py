"""The `perceptron` type: the multi-class perceptron, optionally averaged.

Several workers average their weights after each epoch (iterative parameter mixing, McDonald et al.
2010).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from hopper_spark.execution.executor import Executor
from hopper_spark.execution.local import LocalExecutor
from hopper_spark.kernels.csr import CsrMatrix, allocate_class_matrix
from hopper_spark.kernels.jit import LANES, Array, add_lanes, kernel, prefetch
from hopper_spark.models.artifact import ModelArtifact, TrainingHistory
from hopper_spark.models.base import EstimatorType
from hopper_spark.models.common.array_files import read_array, write_array
from hopper_spark.models.common.batches import LabelledBatch, read_labelled_batches
from hopper_spark.models.common.class_weights import compute_class_weights
from hopper_spark.models.common.linear_artifact import LinearCoefficients, create_linear_artifact
from hopper_spark.models.common.parameter_averaging import (
    ParameterAverager,
    WorkerRound,
    partition_training_rows,
)
from hopper_spark.models.common.search_spaces import (
    CLASS_WEIGHT_SEARCH_SPACE,
    TERM_SEARCH_SPACE,
    WEIGHTING_SEARCH_SPACE,
)
from hopper_spark.models.context import TrainingContext
from hopper_spark.models.settings import ClassWeights, ModelSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.shards import RowRange

PREFETCH_DISTANCE = 8  # Matrix entries between a weight row's prefetch and its use.
EPOCH_MEAN_OUTPUT = "epoch-mean"


class PerceptronSettings(ModelSettings):
    """The settings of the perceptron.

    Attributes:
        averaged: Whether to save the mean of the weights over all steps, or the final weights.
        epochs: The maximum number of epochs.
        tolerance: Training stops after an epoch that improves the training accuracy by less.
        workers: The number of tasks that share the rows. By default it depends on the data's size.
    """

    default_features = {"words": (1, 1), "chars": None, "weighting": "binary"}

    type: Literal["perceptron"]
    averaged: bool = True
    epochs: PositiveInt = 50
    tolerance: NonNegativeFloat = 0.0001
    class_weights: ClassWeights = "none"
    workers: PositiveInt | None = None


@dataclass(frozen=True, kw_only=True)
class PerceptronTrainingSpec:
    """The parameters of one fit, which are sent to its tasks."""

    settings: PerceptronSettings
    scratch_directory: StoragePath
    column_count: int
    class_weights: Array
    seed: int

    @property
    def weights_path(self) -> StoragePath:
        """The file to which the fit writes its final weights."""
        return self.scratch_directory / "weights"

    def allocate_weights(self) -> Array:
        """Return zero weights, with one extra row for the intercept."""
        return allocate_class_matrix(self.column_count + 1, len(self.class_weights))


class PerceptronEpoch(NamedTuple):
    """The mean of the weights over an epoch's steps, and the rows that needed no update."""

    mean_weights: Array
    correct_count: int


class PerceptronType(EstimatorType[PerceptronSettings]):
    """Fits the perceptron in one task, or in rounds of parameter averaging."""

    can_train_in_process = True
    search_space = {**TERM_SEARCH_SPACE, **WEIGHTING_SEARCH_SPACE, **CLASS_WEIGHT_SEARCH_SPACE}

    def fit_model(self, context: TrainingContext, settings: PerceptronSettings) -> ModelArtifact:
        data = context.data
        class_weights = compute_class_weights(
            settings.class_weights, data.labels, data.class_counts
        )
        spec = PerceptronTrainingSpec(
            settings=settings,
            scratch_directory=context.scratch_directory,
            column_count=data.column_count,
            class_weights=class_weights,
            seed=context.seed,
        )
        partitions = partition_training_rows(context, settings.workers)
        if len(partitions) == 1:
            # All epochs run in one task, because a Spark job takes longer than a small epoch.
            train = partial(_train_in_task, spec)
            [history] = context.executor.map(context.title, train, partitions)
        else:
            history = _train_in_rounds(spec, context.executor, partitions, context.title)
        weights = read_array(spec.weights_path)
        coefficients = LinearCoefficients.from_matrix(weights, len(data.labels))
        return create_linear_artifact(context, settings.features, coefficients, history=history)


def _train_in_task(spec: PerceptronTrainingSpec, row_ranges: Sequence[RowRange]) -> TrainingHistory:
    with LocalExecutor() as executor:
        return _train_in_rounds(spec, executor, [row_ranges], title=None)


def _train_in_rounds(
    spec: PerceptronTrainingSpec,
    executor: Executor,
    partitions: Sequence[Sequence[RowRange]],
    title: str | None,
) -> TrainingHistory:
    """Train until the accuracy stops improving, and write the weights to `spec.weights_path`."""
    settings = spec.settings
    row_count = sum(row_range.length for partition in partitions for row_range in partition)
    averager = ParameterAverager(executor, spec.scratch_directory, partitions)
    epoch_mean_sum = spec.allocate_weights()
    history: TrainingHistory = []
    previous_accuracy = 0.0
    with executor.progress.track_step(title, settings.epochs) as step:
        for epoch in range(1, settings.epochs + 1):
            correct_counts = averager.run_round(partial(_run_worker_epoch, spec, epoch))
            if settings.averaged:
                epoch_mean_sum += averager.average_outputs(EPOCH_MEAN_OUTPUT)
            accuracy = sum(correct_counts) / row_count
            history.append({"epoch": epoch, "accuracy": accuracy})
            step.advance_to(epoch)
            if accuracy - previous_accuracy < settings.tolerance:
                break
            previous_accuracy = accuracy
    weights = epoch_mean_sum / len(history) if settings.averaged else averager.weights
    write_array(spec.weights_path, weights)
    return history


def _run_worker_epoch(spec: PerceptronTrainingSpec, epoch: int, worker_round: WorkerRound) -> int:
    """Run one epoch on the worker's rows, and return the number that it predicted correctly."""
    if worker_round.round_index == 0:
        weights = spec.allocate_weights()
    else:
        weights = worker_round.read_initial_weights()
    batches = read_labelled_batches(worker_round.row_ranges, len(spec.class_weights))
    seed = [spec.seed, epoch, worker_round.worker_index]
    result = run_epoch(batches, spec.class_weights, seed, weights)
    worker_round.write_weights(weights)
    if spec.settings.averaged:
        worker_round.write_output(EPOCH_MEAN_OUTPUT, result.mean_weights)
    return result.correct_count


def run_epoch(
    batches: Iterable[LabelledBatch], class_weights: Array, seed: Sequence[int], weights: Array
) -> PerceptronEpoch:
    """Visit each row once in random order, and update `weights` (last row: intercept) in place."""
    generator = np.random.default_rng(seed)
    step_sizes = class_weights.astype(np.float32)
    weighted_update_sum = np.zeros_like(weights)
    step_count = 0
    correct_count = 0
    for matrix, labels, _ in batches:
        row_order = generator.permutation(len(labels))
        correct_count += _update_weights(
            matrix, labels, row_order, step_sizes, step_count, weights, weighted_update_sum
        )
        step_count += len(labels)
    mean_weights = weights - weighted_update_sum / np.float32(max(step_count, 1))
    return PerceptronEpoch(mean_weights, correct_count)


@kernel
def _update_weights(
    matrix: CsrMatrix,
    labels: Array,
    row_order: Array,
    step_sizes: Array,
    first_step: int,
    weights: Array,
    weighted_update_sum: Array,
) -> int:
    """Apply the perceptron rule to the rows in `row_order`, and return the number of correct ones.

    On a mistake, the row is added to its class's weights and subtracted from those of the best
    other class. `weighted_update_sum` accumulates each update times its step number, from which
    the mean of the weights follows without adding up the whole matrix at every step.
    """
    indptr, indices, data = matrix
    lane_count = weights.shape[1]
    intercept_row = len(weights) - 1
    scores = np.zeros(lane_count, np.float32)
    correct_count = 0
    for position, row in enumerate(row_order):
        next_row_start = indptr[row_order[min(position + 1, len(row_order) - 1)]]
        start = indptr[row]
        stop = indptr[row + 1]
        label = labels[row]
        for lane in range(lane_count):
            scores[lane] = weights[intercept_row, lane]
        for entry in range(start, stop):
            prefetched_entry = entry + PREFETCH_DISTANCE
            if prefetched_entry >= stop:
                prefetched_entry += next_row_start - stop
            prefetched_entry = min(prefetched_entry, len(indices) - 1)
            prefetch(weights, indices[np.uint64(prefetched_entry)] * lane_count)
            offset = indices[np.uint64(entry)] * lane_count
            value = data[np.uint64(entry)]
            for lane in range(0, lane_count, LANES):
                add_lanes(scores, lane, weights, offset + lane, value)

        best_other_class = 1 if label == 0 else 0
        for class_index in range(len(step_sizes)):
            if class_index != label and scores[class_index] > scores[best_other_class]:
                best_other_class = class_index
        if scores[label] > scores[best_other_class]:
            correct_count += 1
            continue

        step = first_step + position
        for entry in range(start, stop + 1):  # The extra iteration updates the intercept.
            feature = np.int64(indices[entry]) if entry < stop else intercept_row
            update = step_sizes[label] * data[entry] if entry < stop else step_sizes[label]
            weights[feature, label] += update
            weights[feature, best_other_class] -= update
            weighted_update_sum[feature, label] += update * step
            weighted_update_sum[feature, best_other_class] -= update * step
    return correct_count


MODEL_TYPES = (PerceptronType(PerceptronSettings),)

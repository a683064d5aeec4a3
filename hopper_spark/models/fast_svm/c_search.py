"""Choose the SVM's C by cross-validation within one task.

A run uses this for data that is too large for its own cross-validation, which rebuilds the features
in each fold. Here the folds share the features.
"""

import math
from collections.abc import Sequence

import numpy as np

from hopper_spark.kernels.csr import add_product
from hopper_spark.kernels.jit import Array
from hopper_spark.models.common.batches import LabelledBatch
from hopper_spark.models.common.parameter_search import search_parameter_path, select_first_best
from hopper_spark.models.fast_svm.solver import (
    TRIAL_SNAPSHOT_COUNT,
    SolverState,
    SvmProblem,
    SvmSolver,
)
from hopper_spark.tasks.base import Task
from hopper_spark.tasks.multilabel import MANY_LABEL_COUNT

# The candidates for rows of the reference squared norm, which is that of the default features: one
# unit vector of words and one of characters.
REFERENCE_C_PATH = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
SHORT_REFERENCE_C_PATH = (0.2, 0.8)  # For label sets of more than `MANY_LABEL_COUNT` labels.
REFERENCE_SQUARED_NORM = 2
FOLD_COUNT = 5
SUFFICIENT_VALIDATION_ROWS = 20_000  # Further folds would not change the choice.


def compute_c_path(
    problem: SvmProblem, batches: Sequence[LabelledBatch], task: Task
) -> list[float]:
    """Return ascending candidates for C, scaled inversely to the rows' mean squared norm."""
    has_many_labels = task.has_label_sets and problem.class_count > MANY_LABEL_COUNT
    reference_path = SHORT_REFERENCE_C_PATH if has_many_labels else REFERENCE_C_PATH
    row_count = sum(len(batch.labels) for batch in batches)
    squared_norm_sum = sum(
        float(np.einsum("i,i", batch.matrix.data, batch.matrix.data)) for batch in batches
    )
    squared_norm_sum = max(squared_norm_sum, row_count)
    scaled_path = [
        c * REFERENCE_SQUARED_NORM * row_count / squared_norm_sum for c in reference_path
    ]
    return [float(f"{c:.2g}") for c in scaled_path]


def choose_c(
    problem: SvmProblem, batches: Sequence[LabelledBatch], task: Task, metric: str
) -> float:
    """Return the smallest C whose cross-validated `metric` is tied with the best.

    The candidates are fitted in ascending order, and each fit warm-starts from the previous one.
    """
    row_count = sum(len(batch.labels) for batch in batches)
    required_fold_count = math.ceil(SUFFICIENT_VALIDATION_ROWS * FOLD_COUNT / row_count)
    fold_states = [
        problem.create_initial_state(row_count) for _ in range(min(FOLD_COUNT, required_fold_count))
    ]

    def evaluate_c(c: float) -> tuple[float, int]:
        fold_outcomes = [
            evaluate_fold(problem, batches, task, c=c, fold_index=fold_index, state=state)
            for fold_index, state in enumerate(fold_states)
        ]
        outcomes = np.sum(fold_outcomes, axis=0)
        return task.compute_selection_metric(outcomes, metric), task.count_outcome_rows(outcomes)

    c_path = compute_c_path(problem, batches, task)
    return c_path[select_first_best(search_parameter_path(c_path, evaluate_c))]


def evaluate_fold(
    problem: SvmProblem,
    batches: Sequence[LabelledBatch],
    task: Task,
    *,
    c: float,
    fold_index: int,
    state: SolverState,
) -> Array:
    """Fit on the other folds, starting from `state`, and return this fold's outcomes.

    A fold is a contiguous range of rows in each batch. That is a random sample that keeps
    duplicates together, because the rows are shuffled by a hash of their text.
    """
    training_batches = []
    for batch in batches:
        start, stop = _get_fold_range(batch, fold_index)
        training_rows = np.r_[:start, stop : len(batch.labels)]
        training_batches.append(batch._replace(training_rows=training_rows))
    solver = SvmSolver(problem=problem.fit_feature_scales(training_batches), c=c, state=state)
    weights = solver.fit_weights(lambda: training_batches, TRIAL_SNAPSHOT_COUNT)

    class_count = problem.class_count
    outcomes: Array = np.zeros((), np.int64)
    for batch in batches:
        start, stop = _get_fold_range(batch, fold_index)
        matrix = batch.matrix._replace(indptr=batch.matrix.indptr[start : stop + 1])
        scores = np.tile(weights[-1], (stop - start, 1))
        scores[:, :class_count] += problem.intercept_offsets
        add_product(matrix, weights, scores)
        y_true = batch.labels[start:stop]
        # Adjacent duplicates count once, or thousands of copies of one post would decide C.
        differences = np.diff(np.column_stack([scores, y_true]), axis=0, prepend=np.inf)
        is_distinct = differences.any(axis=1)
        distinct_scores = scores[is_distinct, :class_count]
        outcomes = outcomes + task.count_outcomes(y_true[is_distinct], distinct_scores, class_count)
    return outcomes


def _get_fold_range(batch: LabelledBatch, fold_index: int) -> tuple[int, int]:
    row_count = len(batch.labels)
    return fold_index * row_count // FOLD_COUNT, (fold_index + 1) * row_count // FOLD_COUNT

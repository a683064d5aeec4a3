"""The driver's side of an SVM fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hopper_spark.kernels.jit import Array
from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.models.common.array_files import read_array, write_array
from hopper_spark.models.common.batches import LabelledBatch, read_labelled_batches, sum_over_shards
from hopper_spark.models.common.class_weights import (
    compute_binary_weights,
    compute_rare_class_offsets,
)
from hopper_spark.models.common.linear_artifact import LinearCoefficients, create_linear_artifact
from hopper_spark.models.common.parameter_averaging import (
    ParameterAverager,
    partition_training_rows,
)
from hopper_spark.models.context import TrainingContext, WarmStartCache
from hopper_spark.models.fast_svm import workers
from hopper_spark.models.fast_svm.c_search import compute_c_path
from hopper_spark.models.fast_svm.nb_weights import NbWeighting, compute_term_statistics
from hopper_spark.models.fast_svm.settings import FastSvmSettings
from hopper_spark.models.fast_svm.solver import (
    TRIAL_SNAPSHOT_COUNT,
    ConvergenceSums,
    SolverState,
    SvmProblem,
    SvmSolver,
)
from hopper_spark.storage.shards import RowRange, to_row_ranges

# A rare label's rows can have weights of 1,000. They would multiply the noise of single steps, so
# that the duality gap would stay above the tolerance long after the scores have converged.
MAX_LABEL_GAP_WEIGHT = 1.0


@dataclass(frozen=True, kw_only=True)
class _SvmWarmStart:
    """What the fits of one fold share: the rows, the feature scales and the solver's state."""

    batches: list[LabelledBatch]
    problem: SvmProblem
    state: SolverState


def fit_svm(context: TrainingContext, settings: FastSvmSettings) -> ModelArtifact:
    """Fit the SVM, after choosing C if `settings.c` is `auto`."""
    problem = _create_problem(context, settings)
    c = settings.c
    if c == "auto":
        choose_c = partial(workers.choose_c_on_sample, problem, context.task, context.metric)
        all_rows = to_row_ranges(context.data.shards)
        [c] = context.executor.map(f"{context.title}: choose C", choose_c, [all_rows])
    if context.warm_start is not None:
        warm_start = _get_warm_start(context, context.warm_start, problem)
        solver = SvmSolver(problem=warm_start.problem, c=c, state=warm_start.state)
        weights = solver.fit_weights(lambda: warm_start.batches, TRIAL_SNAPSHOT_COUNT)
    else:
        partitions = partition_training_rows(context, settings.workers)
        if len(partitions) == 1:
            weights = _solve_in_one_task(context, problem, c)
        else:
            weights = _solve_in_rounds(context, problem, c, partitions)
    coefficients = LinearCoefficients.from_matrix(weights, problem.class_count)
    coefficients = coefficients._replace(
        intercept=coefficients.intercept + problem.intercept_offsets
    )
    return create_linear_artifact(context, settings.features, coefficients, chosen={"c": c})


def get_c_candidates(context: TrainingContext, settings: FastSvmSettings) -> list[FastSvmSettings]:
    """Expand `c: auto` to ascending values of C, if the fits can warm-start from one another.

    Otherwise `settings` is the only candidate, and `fit_svm` chooses C.
    """
    if settings.c != "auto" or context.warm_start is None:
        return [settings]
    warm_start = _get_warm_start(context, context.warm_start, _create_problem(context, settings))
    c_path = compute_c_path(warm_start.problem, warm_start.batches, context.task)
    return [settings.model_copy(update={"c": c}) for c in c_path]


def _create_problem(context: TrainingContext, settings: FastSvmSettings) -> SvmProblem:
    data = context.data
    nb_weighting = None
    if settings.nb_weights:
        nb_weighting = NbWeighting(
            exponent=settings.nb_weights,
            smoothing=settings.nb_smoothing,
            term_count=data.term_count,
        )
    # With label sets, each label's threshold does what an offset would.
    has_offsets = settings.class_weights == "balanced" and not context.task.has_label_sets
    return SvmProblem(
        column_count=data.column_count,
        row_weights=compute_binary_weights(context, settings.class_weights),
        max_epochs=settings.epochs,
        tolerance=settings.tolerance,
        seed=context.seed,
        max_gap_weight=MAX_LABEL_GAP_WEIGHT if context.task.has_label_sets else math.inf,
        intercept_offsets=compute_rare_class_offsets(data.class_counts) if has_offsets else 0.0,
        nb_weighting=nb_weighting,
    )


def _get_warm_start(
    context: TrainingContext, cache: WarmStartCache, problem: SvmProblem
) -> _SvmWarmStart:
    """Return the fold's cached state. The first call reads all rows into memory."""

    def create_warm_start() -> _SvmWarmStart:
        row_ranges = to_row_ranges(context.data.shards)
        batches = list(read_labelled_batches(row_ranges, problem.class_count))
        return _SvmWarmStart(
            batches=batches,
            problem=problem.fit_feature_scales(batches),
            state=problem.create_initial_state(context.data.row_count),
        )

    return cache.get_or_create(_SvmWarmStart, create_warm_start)


def _solve_in_one_task(context: TrainingContext, problem: SvmProblem, c: float) -> Array:
    weights_path = context.scratch_directory / "weights"
    solve = partial(workers.solve_in_task, problem, c, weights_path)
    context.executor.map(context.title, solve, [to_row_ranges(context.data.shards)])
    return read_array(weights_path)


def _solve_in_rounds(
    context: TrainingContext,
    problem: SvmProblem,
    c: float,
    partitions: Sequence[Sequence[RowRange]],
) -> Array:
    """Run one round of parameter averaging for each epoch, and return the weights."""
    if problem.nb_weighting is not None:
        aggregate = partial(
            compute_term_statistics,
            column_count=problem.column_count,
            class_count=problem.class_count,
        )
        scales = problem.nb_weighting.compute_feature_scales(sum_over_shards(context, aggregate))
        write_array(context.scratch_directory / workers.FEATURE_SCALES_FILE, scales)
    averager = ParameterAverager(context.executor, context.scratch_directory, partitions)
    with context.executor.progress.track_step(context.title, problem.max_epochs) as step:
        for epoch in range(problem.max_epochs):
            worker_sums = averager.run_round(partial(workers.run_worker_epoch, problem, c))
            step.advance_to(epoch + 1)
            if problem.has_converged(ConvergenceSums(*np.sum(worker_sums, axis=0))):
                break
        averager.run_round(partial(workers.run_final_worker_epoch, problem, c))
    return averager.weights

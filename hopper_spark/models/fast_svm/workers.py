"""The parts of an SVM fit that run in tasks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from hopper_spark.kernels.csr import pad_class_columns
from hopper_spark.models.common.array_files import read_array, write_array
from hopper_spark.models.common.batches import read_labelled_batches
from hopper_spark.models.common.parameter_averaging import WorkerRound
from hopper_spark.models.fast_svm.c_search import choose_c
from hopper_spark.models.fast_svm.solver import ConvergenceSums, SolverState, SvmProblem, SvmSolver
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.shards import RowRange
from hopper_spark.tasks.base import Task

# The limits of the sample that is held in memory to choose C. The best C for a much smaller sample
# is too low for the complete data.
MAX_SAMPLE_ROWS = 400_000
MAX_SAMPLE_ENTRIES = 30_000_000
FEATURE_SCALES_FILE = "feature-scales"
DUALS_OUTPUT = "duals"


def choose_c_on_sample(
    problem: SvmProblem, task: Task, metric: str, row_ranges: Sequence[RowRange]
) -> float:
    """Choose C on the first batches of the shuffled rows, up to the sample limits."""
    sample = []
    row_count = 0
    entry_count = 0
    for batch in read_labelled_batches(row_ranges, problem.class_count):
        sample.append(batch)
        row_count += len(batch.labels)
        entry_count += len(batch.matrix.indices)
        if row_count >= MAX_SAMPLE_ROWS or entry_count >= MAX_SAMPLE_ENTRIES:
            break
    return choose_c(problem, sample, task, metric)


def solve_in_task(
    problem: SvmProblem, c: float, output_path: StoragePath, row_ranges: Sequence[RowRange]
) -> None:
    """Run a complete fit, reading the rows again in each epoch, and write the weights."""
    state = problem.create_initial_state(sum(row_range.length for row_range in row_ranges))
    read_batches = partial(read_labelled_batches, row_ranges, problem.class_count)
    problem = problem.fit_feature_scales(read_batches())
    solver = SvmSolver(problem=problem, c=c, state=state)
    write_array(output_path, solver.fit_weights(read_batches))


def run_worker_epoch(problem: SvmProblem, c: float, worker_round: WorkerRound) -> ConvergenceSums:
    """Run one epoch on the worker's rows, and write its weights and dual variables."""
    solver = _restore_solver(problem, c, worker_round)
    batches = read_labelled_batches(worker_round.row_ranges, problem.class_count)
    sums = solver.run_epoch(batches, worker_round.round_index)
    worker_round.write_output(DUALS_OUTPUT, solver.state.duals)
    worker_round.write_weights(solver.state.weights)
    return sums


def run_final_worker_epoch(problem: SvmProblem, c: float, worker_round: WorkerRound) -> None:
    """Run the final epoch on the worker's rows, and write the mean of its weight snapshots."""
    solver = _restore_solver(problem, c, worker_round)
    batches = read_labelled_batches(worker_round.row_ranges, problem.class_count)
    worker_round.write_weights(solver.average_final_epoch(batches))


def _restore_solver(problem: SvmProblem, c: float, worker_round: WorkerRound) -> SvmSolver:
    """Return a solver with the averaged weights and this worker's previous dual variables."""
    if problem.nb_weighting is not None:
        feature_scales = read_array(worker_round.scratch_directory / FEATURE_SCALES_FILE)
        problem = replace(problem, feature_scales=pad_class_columns(feature_scales))
    if worker_round.round_index == 0:
        state = problem.create_initial_state(worker_round.row_count)
    else:
        state = SolverState(
            duals=worker_round.read_previous_output(DUALS_OUTPUT),
            weights=worker_round.read_initial_weights(),
        )
    return SvmSolver(problem=problem, c=c, state=state, worker_count=worker_round.worker_count)

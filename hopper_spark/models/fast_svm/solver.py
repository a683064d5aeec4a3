"""Fit the SVM to batches of rows, for one value of C."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hopper_spark.kernels.csr import allocate_class_matrix
from hopper_spark.kernels.jit import Array
from hopper_spark.models.common.batches import LabelledBatch
from hopper_spark.models.common.class_weights import BinaryWeights
from hopper_spark.models.fast_svm.kernels import run_coordinate_descent
from hopper_spark.models.fast_svm.nb_weights import NbWeighting, compute_term_statistics
from hopper_spark.tasks.targets import to_label_lists

# The number of weight snapshots that are averaged over the final epoch.
SNAPSHOT_COUNT = 24
TRIAL_SNAPSHOT_COUNT = 8  # Cross-validation fits use fewer, for speed.


class SolverState(NamedTuple):
    """The arrays that the solver updates in place.

    Attributes:
        duals: The dual variables, by row and one-vs-rest problem.
        weights: The weights, by feature and padded class. The last row is the intercept.
    """

    duals: Array
    weights: Array


class ConvergenceSums(NamedTuple):
    """The sums over one epoch's rows that decide whether the solver has converged."""

    duality_gap: float
    dual_sum: float


@dataclass(frozen=True, kw_only=True)
class SvmProblem:
    """Everything that defines a fit, except the rows and C.

    Attributes:
        tolerance: The duality gap, relative to the objective, at which the solver stops.
        max_gap_weight: In that gap, no row counts with a higher weight.
        intercept_offsets: Added to the classes' intercepts after the fit.
        feature_scales: The squared NB-SVM factors by feature and class, or an empty array.
    """

    column_count: int
    row_weights: BinaryWeights
    max_epochs: int
    tolerance: float
    seed: int
    max_gap_weight: float = math.inf
    intercept_offsets: Array | float = 0.0
    nb_weighting: NbWeighting | None = None
    feature_scales: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))

    @property
    def class_count(self) -> int:
        return len(self.row_weights.positive)

    def fit_feature_scales(self, batches: Iterable[LabelledBatch]) -> SvmProblem:
        """Return the problem with the NB-SVM factors of `batches`, if it uses NB weighting."""
        if self.nb_weighting is None:
            return self
        statistics = compute_term_statistics(
            batches, column_count=self.column_count, class_count=self.class_count
        )
        return replace(self, feature_scales=self.nb_weighting.compute_feature_scales(statistics))

    def allocate_weights(self) -> Array:
        """Return zero weights, with one extra row for the intercept."""
        return allocate_class_matrix(self.column_count + 1, self.class_count)

    def create_initial_state(self, row_count: int) -> SolverState:
        """Return the all-zero state for `row_count` training rows."""
        duals = np.zeros((row_count, self.class_count), np.float32)
        return SolverState(duals, self.allocate_weights())

    def has_converged(self, sums: ConvergenceSums) -> bool:
        """Compare the gap with the objective, which is half the dual sum at the optimum."""
        return sums.duality_gap < self.tolerance * sums.dual_sum / 2


@dataclass(frozen=True, kw_only=True)
class SvmSolver:
    """Runs epochs of dual coordinate descent, and updates `state` in place.

    A state that was solved for one C is a valid warm start for another.

    Attributes:
        worker_count: The number of workers whose weights are averaged after each epoch.
    """

    problem: SvmProblem
    c: float
    state: SolverState
    worker_count: int = 1

    def fit_weights(
        self,
        read_batches: Callable[[], Iterable[LabelledBatch]],
        snapshot_count: int = SNAPSHOT_COUNT,
    ) -> Array:
        """Run the complete fit in this process, and return the weights.

        Args:
            read_batches: Returns the training rows. It is called once for each epoch.
            snapshot_count: The number of snapshots to average over the final epoch.
        """
        for epoch in range(self.problem.max_epochs):
            if self.problem.has_converged(self.run_epoch(read_batches(), epoch)):
                break
        return self.average_final_epoch(read_batches(), snapshot_count)

    def run_epoch(self, batches: Iterable[LabelledBatch], epoch: int) -> ConvergenceSums:
        """Visit every training row once, in an order that depends on the seed and `epoch`."""
        chunk_sums = [sums for sums, _ in self._run_chunks(batches, epoch, sys.maxsize)]
        return ConvergenceSums(
            duality_gap=sum(sums.duality_gap for sums in chunk_sums),
            dual_sum=sum(sums.dual_sum for sums in chunk_sums),
        )

    def average_final_epoch(
        self, batches: Iterable[LabelledBatch], snapshot_count: int = SNAPSHOT_COUNT
    ) -> Array:
        """Run one more epoch, and return the mean of evenly spaced snapshots of the weights.

        At any single step the weights are biased toward the most recent rows, enough to change
        macro F1 by half a point.
        """
        snapshot_sum = self.problem.allocate_weights()
        recorded_count = 0
        rows_since_snapshot = 0
        chunk_size = max(math.ceil(len(self.state.duals) / snapshot_count), 1)
        for _, row_count in self._run_chunks(batches, self.problem.max_epochs, chunk_size):
            rows_since_snapshot += row_count
            # The last chunk of a batch can be too short to justify a snapshot.
            if 2 * rows_since_snapshot >= chunk_size:
                snapshot_sum += self.state.weights
                recorded_count += 1
                rows_since_snapshot = 0
        if recorded_count == 0:
            return self.state.weights
        return np.divide(snapshot_sum, recorded_count, out=snapshot_sum)

    def _run_chunks(
        self, batches: Iterable[LabelledBatch], epoch: int, chunk_size: int
    ) -> Iterator[tuple[ConvergenceSums, int]]:
        """Run one epoch. After each chunk of rows, yield its sums and its number of rows."""
        generator = np.random.default_rng([self.problem.seed, epoch])
        costs = np.array(self.c * np.array(self.problem.row_weights), np.float32)
        first_row = 0
        for matrix, labels, training_rows in batches:
            row_order = generator.permutation(
                len(labels) if training_rows is None else training_rows
            )
            label_lists = to_label_lists(labels)
            batch_duals = self.state.duals[first_row : first_row + len(labels)]
            for chunk in np.split(row_order, range(chunk_size, len(row_order), chunk_size)):
                duality_gap, dual_sum = run_coordinate_descent(
                    matrix,
                    label_lists,
                    chunk,
                    costs,
                    self.c * self.problem.max_gap_weight,
                    self.problem.feature_scales,
                    self.worker_count,
                    batch_duals,
                    self.state.weights,
                )
                yield ConvergenceSums(duality_gap, dual_sum), len(chunk)
            first_row += len(labels)

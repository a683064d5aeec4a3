"""The inner loop of the SVM solver: one pass over the rows that updates every class.

The method is dual coordinate descent (Hsieh et al. 2008) for one-vs-rest SVMs with the squared
hinge loss, which is the objective of scikit-learn's `LinearSVC`. With several workers, a pass
solves the local subproblem of CoCoA+ (Ma et al. 2015): each worker multiplies its weight updates
by the number of workers, so that the mean of the workers' weights is a safe update.
"""

import numpy as np

from hopper_spark.kernels.csr import CsrMatrix
from hopper_spark.kernels.jit import (
    LANES,
    Array,
    add_lane_products,
    add_lanes,
    inline_kernel,
    kernel,
    prefetch,
)
from hopper_spark.tasks.targets import LabelLists

PREFETCH_DISTANCE = 8  # Matrix entries between a weight row's prefetch and its use.
ENTRIES_PER_CACHE_LINE = 16


@inline_kernel
def _prefetch_row(matrix: CsrMatrix, row: int) -> None:
    for entry in range(matrix.indptr[row], matrix.indptr[row + 1], ENTRIES_PER_CACHE_LINE):
        prefetch(matrix.indices, entry)
        prefetch(matrix.data, entry)


@kernel
def run_coordinate_descent(
    matrix: CsrMatrix,
    labels: LabelLists,
    row_order: Array,
    costs: Array,
    max_gap_cost: float,
    feature_scales: Array,
    worker_count: int,
    duals: Array,
    weights: Array,
) -> tuple[float, float]:
    """Visit the rows in `row_order`, and update `duals` and `weights` in place.

    Args:
        matrix: The feature vectors.
        labels: The problems in which each row of `matrix` is positive.
        row_order: The indices of the rows to visit.
        costs: The cost of an error, by side (0: negative, 1: positive) and one-vs-rest problem.
        max_gap_cost: The term of a margin violation in the gap is scaled down to this cost.
        feature_scales: The squared scale factor of each feature in each problem, or an empty array
            for none. The weights include the factor, so they apply to unscaled rows.
        worker_count: The number of workers whose weights are averaged after this pass.
        duals: The dual variables, by row and problem.
        weights: The weights, by feature and padded class. The last row is the intercept.

    Returns:
        The duality gap and the sum of the dual variables, both accumulated as the rows are
        visited. At the optimum the gap is 0 and the sum is twice the objective.
    """
    indptr, indices, data = matrix
    lane_count = weights.shape[1]
    class_count = costs.shape[1]
    intercept_offset = (len(weights) - 1) * lane_count
    margins = np.zeros(lane_count, np.float32)
    weight_steps = np.zeros(lane_count, np.float32)
    scaled_squared_norms = np.zeros(lane_count, np.float32)
    sides = np.zeros(class_count, np.uint8)
    has_scales = len(feature_scales) > 0
    is_group_updated = np.zeros(lane_count // LANES, np.bool_)
    diagonals = np.float32(0.5) / costs  # The term that the squared hinge adds to the dual Hessian.
    duality_gap = 0.0
    dual_sum = 0.0
    last_position = len(row_order) - 1
    for position in range(len(row_order)):
        row = row_order[position]
        next_row = row_order[min(position + 1, last_position)]
        prefetched_row = row_order[min(position + 2, last_position)]
        _prefetch_row(matrix, prefetched_row)
        prefetch(duals, prefetched_row * class_count)
        prefetch(duals, prefetched_row * class_count + class_count - 1)
        prefetch(indptr, row_order[min(position + 4, last_position)])
        start = indptr[row]
        stop = indptr[row + 1]
        for label_entry in range(labels.indptr[row], labels.indptr[row + 1]):
            sides[labels.indices[label_entry]] = 1

        # Compute the row's margin and squared norm in every problem.
        for lane in range(lane_count):
            margins[lane] = weights[-1, lane]
            scaled_squared_norms[lane] = 0
        squared_norm = np.float32(1)  # The intercept is a feature whose value is 1.
        for entry in range(start, stop):
            prefetched_entry = entry + PREFETCH_DISTANCE
            # Continue in the next row after the end of this one. Multiplying avoids a branch.
            prefetched_entry += (prefetched_entry >= stop) * (indptr[next_row] - stop)
            prefetched_entry = min(prefetched_entry, len(indices) - 1)
            prefetched_offset = indices[np.uint64(prefetched_entry)] * lane_count
            prefetch(weights, prefetched_offset)
            prefetch(weights, prefetched_offset + lane_count - 1)
            offset = indices[np.uint64(entry)] * lane_count
            value = data[np.uint64(entry)]
            for lane in range(0, lane_count, LANES):
                add_lanes(margins, lane, weights, offset + lane, value)
            if has_scales:
                prefetch(feature_scales, prefetched_offset)
                prefetch(feature_scales, prefetched_offset + lane_count - 1)
                for lane in range(0, lane_count, LANES):
                    add_lanes(
                        scaled_squared_norms, lane, feature_scales, offset + lane, value * value
                    )
            else:
                squared_norm += value * value

        # Take a Newton step on the row's dual variable in every problem.
        for group in range(len(is_group_updated)):
            is_group_updated[group] = False
        for problem in range(class_count):
            side = sides[problem]
            sides[problem] = 0
            sign = np.float32(1 if side else -1)
            dual = duals[row, problem]
            diagonal = diagonals[side, problem]
            slack = np.float32(1) - sign * margins[problem]
            hinge = max(slack, np.float32(0))
            cost = costs[side, problem]
            gap = cost * hinge * hinge + dual * (diagonal * dual / 2 - slack)
            duality_gap += gap * max_gap_cost / cost if cost > max_gap_cost and slack > 0 else gap
            problem_squared_norm = squared_norm + scaled_squared_norms[problem]
            curvature = np.float32(worker_count) * problem_squared_norm + diagonal
            step = (slack - diagonal * dual) / curvature
            step = max(step, -dual)
            duals[row, problem] = dual + step
            dual_sum += dual + step
            weight_steps[problem] = sign * step * np.float32(worker_count)
            is_group_updated[problem // LANES] |= step != 0

        # Update the weights, skipping each SIMD group of classes in which every step is zero.
        for group in range(len(is_group_updated)):
            if is_group_updated[group]:
                lane = group * LANES
                add_lanes(weights, intercept_offset + lane, weight_steps, lane, np.float32(1))
                for entry in range(start, stop):
                    offset = indices[np.uint64(entry)] * lane_count + lane
                    value = data[np.uint64(entry)]
                    if has_scales:
                        add_lane_products(
                            weights, offset, weight_steps, lane, feature_scales, offset, value
                        )
                    else:
                        add_lanes(weights, offset, weight_steps, lane, value)
    return duality_gap, dual_sum

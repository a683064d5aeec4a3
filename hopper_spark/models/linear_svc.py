"""The `linear_svc` type: MLlib's `LinearSVC`, one-vs-rest, stored as a linear model.

MLlib's `OneVsRest` is not used, because it takes no class weights and fits two classes twice.
"""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from hopper_spark.kernels.jit import Array
from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.models.base import EstimatorType, Requirements
from hopper_spark.models.common import mllib_input
from hopper_spark.models.common.class_weights import compute_binary_weights
from hopper_spark.models.common.linear_artifact import LinearCoefficients, create_linear_artifact
from hopper_spark.models.context import TrainingContext
from hopper_spark.models.settings import ClassWeights, ModelSettings
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MultilabelTask

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MAX_BLOCK_SIZE_MB = 16.0


class LinearSvcSettings(ModelSettings):
    """`c` is the inverse regularization strength, and `iterations` is MLlib's `maxIter`."""

    default_features = {"chars": None}

    type: Literal["linear_svc"]
    c: PositiveFloat = 0.5
    iterations: PositiveInt = 20
    class_weights: ClassWeights = "balanced"


@dataclass(frozen=True, kw_only=True)
class _BinaryProblem:
    """One class against the rest, with the weight of a row on each side."""

    positive_class: int
    positive_weight: float
    negative_weight: float


class LinearSvcType(EstimatorType[LinearSvcSettings]):
    """Fits one MLlib model for each class, several at a time."""

    supported_tasks = (MulticlassTask, MultilabelTask)

    def get_requirements(self, settings: LinearSvcSettings) -> Requirements:
        return Requirements(classic_spark_reason="trains in MLlib", hint="use `fast_svm`")

    def fit_model(self, context: TrainingContext, settings: LinearSvcSettings) -> ModelArtifact:
        is_present = context.data.class_counts > 0
        present_classes = np.flatnonzero(is_present).tolist()
        negative_weights, positive_weights = compute_binary_weights(context, settings.class_weights)
        problems = [
            _BinaryProblem(
                positive_class=class_index,
                positive_weight=float(positive_weights[class_index]),
                negative_weight=float(negative_weights[class_index]),
            )
            for class_index in present_classes
        ]
        if len(problems) == 2 and not context.task.has_label_sets:
            # The two problems are one, with opposite signs.
            problem = replace(problems[1], negative_weight=problems[0].positive_weight)
            [solution] = _fit_problems(context, settings, [problem])
            solutions = [-solution, solution]
        else:
            solutions = _fit_problems(context, settings, problems)
        coefficients = LinearCoefficients.from_matrix(np.column_stack(solutions), len(solutions))
        coefficients = coefficients.insert_absent_classes(is_present)
        return create_linear_artifact(context, settings.features, coefficients)


def _fit_problems(
    context: TrainingContext, settings: LinearSvcSettings, problems: list[_BinaryProblem]
) -> list[Array]:
    """Fit `problems` concurrently on one persisted DataFrame, and return their solutions."""
    executor = context.executor
    partition_count = mllib_input.choose_partition_count(context)
    frame = mllib_input.create_vector_frame(context, partition_count)

    def fit_problem(problem: _BinaryProblem) -> Array:
        with executor.slots.reserve_slots(partition_count):
            return _fit_binary_svc(context, settings, frame, problem)

    # A fit leaves its slots idle while the driver computes each step, so one extra fit is started.
    pool = ThreadPoolExecutor(executor.slots.count // partition_count + 1)
    solutions = []
    frame.persist()
    try:
        with executor.progress.track_step(context.title, len(problems)) as step:
            # The copied context lets `measure_work` time the fits.
            for future in [pool.submit(copy_context().run, fit_problem, item) for item in problems]:
                solutions.append(future.result())
                step.advance_to(len(solutions))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        frame.unpersist()
    return solutions


def _fit_binary_svc(
    context: TrainingContext, settings: LinearSvcSettings, frame: DataFrame, problem: _BinaryProblem
) -> Array:
    """Return the weights of one binary problem, followed by its intercept."""
    from pyspark.ml.classification import LinearSVC
    from pyspark.sql import functions as F

    if context.task.has_label_sets:
        is_positive = F.array_contains("label", problem.positive_class)
    else:
        is_positive = F.col("label") == problem.positive_class
    row_weight = F.when(is_positive, problem.positive_weight).otherwise(problem.negative_weight)
    binary_frame = frame.select(
        is_positive.cast("double").alias("label"), "features", row_weight.alias("weight")
    )
    positive_count = context.data.class_counts[problem.positive_class]
    negative_count = context.data.row_count - positive_count
    total_weight = (
        problem.positive_weight * positive_count + problem.negative_weight * negative_count
    )
    estimator = LinearSVC(
        # MLlib averages the loss over the row weights, where C multiplies their sum.
        regParam=float(1 / (settings.c * total_weight)),
        maxIter=settings.iterations,
        standardization=False,
        weightCol="weight",
        maxBlockSizeInMB=MAX_BLOCK_SIZE_MB,
    )
    executor = mllib_input.get_spark_executor(context)
    model = executor.run_action(None, lambda: estimator.fit(binary_frame))
    return np.append(model.coefficients.toArray(), model.intercept).astype(np.float32)


MODEL_TYPES = (LinearSvcType(LinearSvcSettings),)

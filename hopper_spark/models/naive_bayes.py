"""The `naive_bayes` type. The multinomial and Bernoulli variants are stored as linear models.

With label sets, each label is a model of two classes: the rows that have it, and the rest.
Its score is their log-odds. All labels are fitted in one pass, because the sums of the rest are the
totals minus those of the label.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike
from pydantic import PositiveFloat, model_validator

from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.featurization.vectorizer import select_saved_columns
from hopper_spark.kernels.csr import CsrMatrix
from hopper_spark.kernels.jit import Array, kernel
from hopper_spark.models.artifact import ABSENT_CLASS_SCORE, ModelArtifact
from hopper_spark.models.base import EstimatorType
from hopper_spark.models.common import mllib_input
from hopper_spark.models.common.batches import compute_class_sums, sum_over_shards
from hopper_spark.models.common.feature_details import FeatureDetails, load_vectorizer
from hopper_spark.models.common.linear_artifact import LinearCoefficients, create_linear_artifact
from hopper_spark.models.common.search_spaces import TERM_SEARCH_SPACE
from hopper_spark.models.context import TrainingContext
from hopper_spark.models.scorer import Scorer
from hopper_spark.models.settings import ModelSettings
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MultilabelTask

DEFAULT_SMOOTHING = {"multinomial": 1.0, "bernoulli": 1.0, "gaussian": 1e-9}
MIN_LARGEST_VARIANCE = 1e-12  # Keeps the variances positive if every feature is constant.


class NaiveBayesSettings(ModelSettings):
    """`smoothing` is a pseudo-count, or for the Gaussian variant scikit-learn's `var_smoothing`."""

    default_features = {"words": (1, 1), "chars": None, "weighting": "counts"}

    type: Literal["naive_bayes"]
    variant: Literal["multinomial", "bernoulli", "gaussian"] = "multinomial"
    smoothing: PositiveFloat | None = None

    @model_validator(mode="after")
    def _require_non_negative_features(self) -> Self:
        if self.features.vectors and self.variant != "gaussian":
            raise ValueError(
                "word vectors can be negative, which only the gaussian variant accepts, and "
                f"`variant` is {self.variant}: set `features: {{vectors: none}}` in this model"
            )
        return self


class NaiveBayesType(EstimatorType[NaiveBayesSettings]):
    """Fits with MLlib where it is available, and otherwise from sums by class."""

    supported_tasks = (MulticlassTask, MultilabelTask)
    can_train_in_process = True
    search_space = {"smoothing": [0.03, 0.1, 0.3, 1], **TERM_SEARCH_SPACE}

    def fit_model(self, context: TrainingContext, settings: NaiveBayesSettings) -> ModelArtifact:
        smoothing = settings.smoothing or DEFAULT_SMOOTHING[settings.variant]
        if settings.variant == "gaussian":
            return _fit_gaussian(context, settings, smoothing)
        fit = _fit_discrete_by_label if context.task.has_label_sets else _fit_discrete
        coefficients = fit(context, settings.variant, smoothing)
        features = settings.features
        if settings.variant == "bernoulli":
            features = features.model_copy(update={"weighting": "binary"})
        return create_linear_artifact(context, features, coefficients)


def _sum_by_class(context: TrainingContext, exponents: Sequence[int]) -> Array:
    aggregate = partial(
        compute_class_sums,
        column_count=context.data.column_count,
        class_count=len(context.data.labels),
        exponents=exponents,
        dtype=np.float64,
    )
    return sum_over_shards(context, aggregate)


def _fit_log_odds(
    context: TrainingContext,
    sums: Array,
    fit_sides: Callable[[Array, Array], tuple[Array, Array]],
    dtype: DTypeLike,
) -> tuple[Array, Array]:
    """Return the weights and the intercepts of each label's log-odds against the other rows.

    Args:
        context: The context of the fit.
        sums: Its last axis is that of `compute_class_sums`: the labels, and then all rows.
        fit_sides: Takes the sums and the row counts of two classes, and returns their weights, in
            the shape of the sums, and their intercepts.
        dtype: The type of the weights.
    """
    row_count = context.data.row_count
    weights = np.zeros_like(sums[..., :-1], dtype)
    intercept = np.full(len(context.data.labels), ABSENT_CLASS_SCORE)
    total_sums = sums[..., -1].copy()
    for label, label_count in enumerate(context.data.class_counts.tolist()):
        if label_count == row_count:  # There is no other class, so one pseudo-row stands for it.
            intercept[label] = np.log(row_count + 1)
        elif label_count:
            side_sums = np.stack([total_sums - sums[..., label], sums[..., label]])
            side_sums = np.moveaxis(side_sums, 0, -1)
            side_counts = np.array([row_count - label_count, label_count])
            side_weights, side_intercepts = fit_sides(side_sums, side_counts)
            weights[..., label] = side_weights[..., 1] - side_weights[..., 0]
            intercept[label] = side_intercepts[1] - side_intercepts[0]
    return weights, intercept


# The multinomial and Bernoulli variants.


class LogProbabilities(NamedTuple):
    """MLlib's `theta`, by term and class, and its `pi`, by class."""

    likelihoods: Array
    priors: Array


def _fit_discrete(context: TrainingContext, variant: str, smoothing: float) -> LinearCoefficients:
    is_bernoulli = variant == "bernoulli"
    class_counts = context.data.class_counts
    is_present = class_counts > 0
    if context.executor.capabilities.supports_mllib:
        log_probabilities = _fit_with_mllib(context, variant, smoothing)
    else:
        [term_sums] = _sum_by_class(context, [0 if is_bernoulli else 1])
        log_probabilities = compute_log_probabilities(
            term_sums[:, np.flatnonzero(is_present)],
            class_counts[is_present],
            smoothing=smoothing,
            is_bernoulli=is_bernoulli,
        )
    coefficients = _convert_to_linear(log_probabilities, is_bernoulli=is_bernoulli)
    return coefficients.insert_absent_classes(is_present)


def _fit_discrete_by_label(
    context: TrainingContext, variant: str, smoothing: float
) -> LinearCoefficients:
    is_bernoulli = variant == "bernoulli"
    [term_sums] = _sum_by_class(context, [0 if is_bernoulli else 1])

    def fit_sides(side_sums: Array, side_counts: Array) -> tuple[Array, Array]:
        likelihoods, _ = compute_log_probabilities(
            side_sums, side_counts, smoothing=smoothing, is_bernoulli=is_bernoulli
        )
        log_probabilities = LogProbabilities(likelihoods, np.log(side_counts))
        return _convert_to_linear(log_probabilities, is_bernoulli=is_bernoulli)

    return LinearCoefficients(*_fit_log_odds(context, term_sums, fit_sides, np.float32))


def _fit_with_mllib(context: TrainingContext, variant: str, smoothing: float) -> LogProbabilities:
    """Return the log-probabilities of the classes that have rows."""
    from pyspark.ml.classification import NaiveBayes

    executor = mllib_input.get_spark_executor(context)
    partition_count = mllib_input.choose_partition_count(context)
    frame = mllib_input.create_vector_frame(
        context, partition_count, binarize=variant == "bernoulli"
    )
    estimator = NaiveBayes(smoothing=smoothing, modelType=variant)
    with executor.slots.reserve_slots(partition_count):
        model = executor.run_action(context.title, lambda: estimator.fit(frame))
    return LogProbabilities(model.theta.toArray().T, model.pi.toArray())


def compute_log_probabilities(
    term_sums: Array, class_counts: Array, *, smoothing: float, is_bernoulli: bool
) -> LogProbabilities:
    """Compute what MLlib's `NaiveBayes` does, which smooths the priors too.

    Args:
        term_sums: By term and class, the sum of the values, or for Bernoulli the number of rows.
        class_counts: The number of rows of each class.
        smoothing: The pseudo-count.
        is_bernoulli: Whether the variant is Bernoulli or multinomial.
    """
    if is_bernoulli:
        totals = class_counts + 2 * smoothing
    else:
        totals = term_sums.sum(axis=0) + len(term_sums) * smoothing
    priors = (class_counts + smoothing) / (class_counts.sum() + len(class_counts) * smoothing)
    return LogProbabilities(np.log((term_sums + smoothing) / totals), np.log(priors))


def _convert_to_linear(
    log_probabilities: LogProbabilities, *, is_bernoulli: bool
) -> LinearCoefficients:
    log_likelihoods, log_priors = log_probabilities
    if is_bernoulli:
        log_complements = np.log1p(-np.exp(log_likelihoods))
        intercept = log_priors + log_complements.sum(axis=0)
        return LinearCoefficients(log_likelihoods - log_complements, intercept)
    # Only differences between classes matter, and centred weights lose less precision in float32.
    centred_weights = log_likelihoods - log_likelihoods.mean(axis=1, keepdims=True)
    return LinearCoefficients(centred_weights, log_priors)


# The Gaussian variant. A row's log-likelihood is that of the zero vector, plus a quadratic function
# of each nonzero value, so scoring stays sparse.


class GaussianDetails(FeatureDetails, frozen=True, kw_only=True, omit_defaults=True):
    """The details of the `gaussian` family.

    Attributes:
        intercept: The score of the zero vector.
        is_log_odds: The scores are each label's log-odds, and not joint log-likelihoods.
    """

    intercept: list[float]
    is_log_odds: bool = False


def _fit_gaussian(
    context: TrainingContext, settings: NaiveBayesSettings, smoothing: float
) -> ModelArtifact:
    class_counts = context.data.class_counts
    row_count = context.data.row_count
    sums = _sum_by_class(context, [1, 2])
    overall_means, overall_mean_squares = sums[..., -1] / row_count
    largest_variance = float((overall_mean_squares - overall_means**2).max())

    def fit_classes(class_sums: Array, row_counts: Array) -> tuple[Array, Array]:
        """Return the linear and the square weights, stacked, and the intercepts."""
        means, mean_squares = class_sums / np.maximum(row_counts, 1)
        variances = np.maximum(mean_squares - means**2, 0)
        variances += smoothing * max(largest_variance, MIN_LARGEST_VARIANCE)
        zero_scores = -(np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=0) / 2
        zero_scores += np.log(np.maximum(row_counts, 1) / row_count)
        class_weights = np.stack([means / variances, -0.5 / variances])
        return class_weights, np.where(row_counts > 0, zero_scores, ABSENT_CLASS_SCORE)

    if context.task.has_label_sets:
        weights, intercept = _fit_log_odds(context, sums, fit_classes, np.float64)
    else:
        weights, intercept = fit_classes(sums[..., :-1], class_counts)
    details = GaussianDetails(
        features=settings.features.model_dump(mode="json"),
        intercept=intercept.tolist(),
        is_log_odds=context.task.has_label_sets,
    )
    tables = {
        "vocabulary": select_saved_columns(context.data.read_vocabulary()),
        "weights": pa.table({"linear": weights[0].ravel(), "square": weights[1].ravel()}),
    }
    return context.create_artifact(GaussianScorer.family, details, tables)


class GaussianScorer(Scorer):
    """Computes each class's joint log-likelihood, relative to the best class's, or log-odds."""

    family = "gaussian"

    def __init__(self, artifact: ModelArtifact) -> None:
        super().__init__(artifact)
        self._vectorizer = load_vectorizer(artifact)
        details = artifact.parse_details(GaussianDetails)
        self._intercept = np.array(details.intercept)
        self._is_log_odds = details.is_log_odds
        weights = artifact.tables["weights"]
        self._linear_weights = weights["linear"].to_numpy().reshape(-1, len(self._intercept))
        self._square_weights = weights["square"].to_numpy().reshape(-1, len(self._intercept))

    def compute_scores(self, batch: TextBatch) -> Array:
        matrix = self._vectorizer.vectorize(batch.get_tokens(self.text))
        # The sum is in float64, because small variances make its terms as large as 1e9.
        scores = np.tile(self._intercept, (len(batch), 1))
        _add_quadratic_terms(matrix, self._linear_weights, self._square_weights, scores)
        if not self._is_log_odds:
            scores -= scores.max(axis=1, keepdims=True)
        return scores.astype(np.float32)


@kernel
def _add_quadratic_terms(
    matrix: CsrMatrix, linear_weights: Array, square_weights: Array, scores: Array
) -> None:
    """Compute `scores += matrix @ linear_weights + matrix**2 @ square_weights`."""
    for row in range(len(scores)):
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            column = matrix.indices[entry]
            value = matrix.data[entry]
            for label in range(scores.shape[1]):
                slope = linear_weights[column, label] + value * square_weights[column, label]
                scores[row, label] += value * slope


MODEL_TYPES = (NaiveBayesType(NaiveBayesSettings),)
SCORERS = (GaussianScorer,)

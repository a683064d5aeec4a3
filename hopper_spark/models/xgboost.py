"""The `xgboost` type: gradient-boosted trees, trained by XGBoost's Spark estimator."""

import logging
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from hopper_spark.dependencies import create_missing_extra_error
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.featurization.vectorizer import select_saved_columns
from hopper_spark.kernels.jit import Array
from hopper_spark.models.artifact import ABSENT_CLASS_SCORE, ModelArtifact
from hopper_spark.models.base import EstimatorType, Requirements
from hopper_spark.models.common import mllib_input
from hopper_spark.models.common.class_weights import compute_class_weights
from hopper_spark.models.common.feature_details import FeatureDetails, load_vectorizer
from hopper_spark.models.context import TrainingContext
from hopper_spark.models.scorer import Scorer
from hopper_spark.models.settings import ClassWeights, ModelSettings

EXTRA_NAME = "xgboost"
# For two classes XGBoost returns one margin, which is divided between the two scores.
BINARY_MARGIN_FACTORS = (-0.5, 0.5)


class XgboostSettings(ModelSettings):
    """The settings of the booster.

    Attributes:
        trees: XGBoost's `n_estimators`.
        depth: XGBoost's `max_depth`.
        column_share: XGBoost's `colsample_bytree`.
        bins: XGBoost's `max_bin`.
        workers: The number of tasks in the barrier stage.
    """

    default_features = {"words": (1, 1), "chars": None, "weighting": "counts", "max_terms": 5_000}

    type: Literal["xgboost"]
    trees: PositiveInt = 300
    depth: Annotated[int, Field(ge=1, le=30)] = 6
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.2
    column_share: Annotated[float, Field(gt=0, le=1)] = 0.3
    bins: Annotated[int, Field(ge=2, le=1_024)] = 16
    class_weights: ClassWeights = "sqrt"
    workers: PositiveInt = 1


class XgboostDetails(FeatureDetails, frozen=True, kw_only=True):
    """The details of the `trees` family. The booster knows only the classes that are `present`."""

    present: list[bool]


class XgboostScorer(Scorer):
    """Computes the margins of a booster that is stored in XGBoost's UBJSON format."""

    family = "trees"
    libraries = ("xgboost-cpu",)

    def __init__(self, artifact: ModelArtifact) -> None:
        try:
            from xgboost import Booster
        except ImportError:
            raise create_missing_extra_error(EXTRA_NAME) from None
        super().__init__(artifact)
        self._vectorizer = load_vectorizer(artifact)
        self._is_present = np.array(artifact.parse_details(XgboostDetails).present)
        self._booster = Booster(model_file=bytearray(artifact.tables["trees"]["ubj"][0].as_py()))

    def compute_scores(self, batch: TextBatch) -> Array:
        from scipy.sparse import csr_matrix

        indptr, indices, data = self._vectorizer.vectorize(batch.get_tokens(self.text))
        shape = (len(batch), self._vectorizer.column_count)
        matrix = csr_matrix((data, indices.view(np.int32), indptr), shape)
        margins = self._booster.inplace_predict(matrix, predict_type="margin", missing=0.0)
        if margins.ndim == 1:
            margins = np.outer(margins, BINARY_MARGIN_FACTORS)
        scores = np.full((len(batch), len(self._is_present)), ABSENT_CLASS_SCORE, np.float32)
        scores[:, self._is_present] = margins
        return scores


class XgboostType(EstimatorType[XgboostSettings]):
    """Fits `SparkXGBClassifier`, which runs a barrier stage."""

    extra = EXTRA_NAME

    def get_requirements(self, settings: XgboostSettings) -> Requirements:
        return Requirements(barrier_worker_count=settings.workers, hint="use `fast_svm`")

    def fit_model(self, context: TrainingContext, settings: XgboostSettings) -> ModelArtifact:
        details = XgboostDetails(
            features=settings.features.model_dump(mode="json"),
            present=(context.data.class_counts > 0).tolist(),
        )
        booster_bytes = _train_booster(context, settings)
        tables = {
            "vocabulary": select_saved_columns(context.data.read_vocabulary()),
            "trees": pa.table({"ubj": pa.array([booster_bytes], pa.large_binary())}),
        }
        return context.create_artifact(XgboostScorer.family, details, tables)


def _train_booster(context: TrainingContext, settings: XgboostSettings) -> bytes:
    """Train on Spark, and return the booster as UBJSON."""
    from pyspark.sql import functions as F
    from xgboost.spark import SparkXGBClassifier

    logging.getLogger("XGBoost-PySpark").setLevel(logging.WARNING)
    executor = mllib_input.get_spark_executor(context)
    data = context.data
    class_weights = compute_class_weights(settings.class_weights, data.labels, data.class_counts)
    # XGBoost requires the classes that have rows to be numbered consecutively from 0.
    consecutive_labels = np.cumsum(data.class_counts > 0) - 1
    frame = mllib_input.create_vector_frame(context, settings.workers).select(
        "features",
        F.lit(consecutive_labels.tolist())[F.col("label")].alias("label"),
        F.lit(class_weights.tolist())[F.col("label")].alias("weight"),
    )
    estimator = SparkXGBClassifier(
        num_workers=settings.workers,
        weight_col="weight",
        enable_sparse_data_optim=True,
        missing=0.0,
        n_estimators=settings.trees,
        max_depth=settings.depth,
        learning_rate=settings.learning_rate,
        colsample_bytree=settings.column_share,
        max_bin=settings.bins,
        random_state=context.seed,
        verbose=False,
    )
    with executor.slots.reserve_slots(settings.workers, barrier=True):
        model = executor.run_action(context.title, lambda: estimator.fit(frame))
    return bytes(model.get_booster().save_raw("ubj"))


MODEL_TYPES = (XgboostType(XgboostSettings),)
SCORERS = (XgboostScorer,)

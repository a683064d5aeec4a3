"""The `random` and `most_frequent` baselines, which any useful model must outperform."""

from typing import Literal

import msgspec
import numpy as np

from hopper_spark.featurization.ngrams import HASH_MULTIPLIER, TokenizedRows
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.kernels.jit import Array
from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.models.base import EstimatorType
from hopper_spark.models.context import TrainingContext
from hopper_spark.models.inputs import InputKind, InputSpec
from hopper_spark.models.scorer import Scorer
from hopper_spark.models.settings import ModelSettings
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MultilabelTask

PSEUDO_COUNT = 1e-6  # Keeps the logarithm finite for a class without rows.


class BaselineSettings(ModelSettings):
    """A baseline has no settings of its own, and uses no features."""

    used_features = ()

    type: Literal["random", "most_frequent"]


class BaselineDetails(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The details of the `baseline` family. `row_count` is set only if rows have label sets."""

    strategy: Literal["random", "most_frequent"] = msgspec.field(name="kind")
    class_counts: list[int] = msgspec.field(name="counts")
    seed: int
    row_count: int | None = None


class BaselineScorer(Scorer):
    """Predicts the most frequent training class, or a uniformly random class.

    With label sets, the scores of `most_frequent` are the log-odds of each label in training.
    """

    family = "baseline"

    def __init__(self, artifact: ModelArtifact) -> None:
        super().__init__(artifact)
        self._details = artifact.parse_details(BaselineDetails)

    def compute_scores(self, batch: TextBatch) -> Array:
        class_counts = self._details.class_counts
        if self._details.strategy == "most_frequent":
            counts = np.array(class_counts, np.float32)
            scores = np.log(counts + PSEUDO_COUNT)
            if self._details.row_count is not None:
                scores -= np.log(np.maximum(self._details.row_count - counts, PSEUDO_COUNT))
            return np.tile(scores, (len(batch), 1))
        # The random class is a hash of the text, so that it does not depend on the batch.
        row_keys = TokenizedRows(batch.get_tokens(self.text)[0]).compute_row_keys()
        hashes = ((row_keys ^ np.uint64(self._details.seed)) * HASH_MULTIPLIER) >> np.uint64(32)
        class_indices = hashes % np.uint64(len(class_counts))
        return np.eye(len(class_counts), dtype=np.float32)[class_indices]


class BaselineType(EstimatorType[BaselineSettings]):
    """Stores the class counts and the seed."""

    supported_tasks = (MulticlassTask, MultilabelTask)
    is_baseline = True
    can_train_in_process = True

    def get_input_spec(self, settings: BaselineSettings) -> InputSpec:
        return InputSpec(kind=InputKind.LABELS)

    def fit_model(self, context: TrainingContext, settings: BaselineSettings) -> ModelArtifact:
        details = BaselineDetails(
            strategy=settings.type,
            class_counts=context.data.class_counts.tolist(),
            seed=context.seed,
            row_count=context.data.row_count if context.task.has_label_sets else None,
        )
        return context.create_artifact(BaselineScorer.family, details, {})


MODEL_TYPES = (BaselineType(BaselineSettings),)
SCORERS = (BaselineScorer,)

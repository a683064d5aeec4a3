"""The `ModelType` of the auto-encoder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from hopper_spark.featurization.vectorizer import select_saved_columns
from hopper_spark.kernels.jit import Array
from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.models.autoencoder.objective import ReconstructionObjective
from hopper_spark.models.autoencoder.scorer import (
    BACKGROUND_TABLE,
    IS_WORD_COLUMN,
    AutoencoderScorer,
    find_words,
    get_abstention_margin,
)
from hopper_spark.models.autoencoder.settings import CLASSIFIER_FIELDS, AutoencoderSettings
from hopper_spark.models.common.neural.details import (
    VOCABULARY_TABLE,
    WEIGHTS_TABLE,
    create_net_details,
)
from hopper_spark.models.common.neural.model_type import NeuralModelType
from hopper_spark.models.common.neural.pretrained_vectors import match_embedding_size
from hopper_spark.models.context import TrainingContext
from hopper_spark.models.inputs import ALL_ROWS, NO_ROWS, RowSubset, SamplingPlan
from hopper_spark.storage.parquet import read_parquet
from hopper_spark.tasks.base import ThresholdSpec
from hopper_spark.tasks.detection import DetectionTask

ABSTENTION_TOLERANCE = 0.01  # Margins this close to the abstention margin count as abstentions.


class AutoencoderType(NeuralModelType[AutoencoderSettings]):
    """Trains the alert net and, unless `background` is false, the background net."""

    supported_tasks = (DetectionTask,)
    unlabelled_rank = 2

    def get_threshold_spec(self, settings: AutoencoderSettings) -> ThresholdSpec:
        return ThresholdSpec(
            fixed_threshold=settings.threshold,
            is_loss=True,
            min_margin=get_abstention_margin(settings) + ABSTENTION_TOLERANCE,
        )

    def plan_sampling(self, settings: AutoencoderSettings, class_counts: Array) -> SamplingPlan:
        """Both nets get about as many rows, so that neither is better merely from more data."""
        alert_sample = RowSubset(hash_ranges=(ALL_ROWS, NO_ROWS))
        if not settings.background:
            return SamplingPlan(
                subsets=(alert_sample,), feature_subset=alert_sample, samples_validation=True
            )
        alert_count, safe_count = class_counts.tolist()
        background_range = (0.0, alert_count / safe_count)
        return SamplingPlan(
            subsets=(alert_sample, RowSubset(hash_ranges=(NO_ROWS, background_range))),
            feature_subset=RowSubset(hash_ranges=(ALL_ROWS, background_range)),
            samples_validation=True,
        )

    def fit_subsets(
        self, contexts: Sequence[TrainingContext], settings: AutoencoderSettings
    ) -> ModelArtifact:
        """Train the nets concurrently, and return one artifact with the weights of both."""
        from hopper_spark.execution.executor import run_in_thread

        name = contexts[0].model_name
        alert_context = replace(contexts[0], title=f"{name}: fit")
        if not settings.background:
            return self.fit_model(alert_context, settings)
        background_context = replace(contexts[1], title=f"{name}: fit the background")
        alert_future = run_in_thread(partial(self.fit_model, alert_context, settings))
        background_future = run_in_thread(partial(self.fit_model, background_context, settings))
        artifact = alert_future.result()
        background_weights = background_future.result().tables[WEIGHTS_TABLE]
        return artifact.with_tables({BACKGROUND_TABLE: background_weights})

    def fit_model(self, context: TrainingContext, settings: AutoencoderSettings) -> ModelArtifact:
        """Train one of the nets."""
        from hopper_spark.models.common.neural.driver import train_network

        data = context.data
        assert data.vocabulary_path
        if not data.validation_shards:  # The sample has no held-out rows to select an epoch by.
            context = replace(context, data=replace(data, validation_shards=data.shards[:1]))
        vocabulary = data.read_vocabulary()
        settings = match_embedding_size(settings, vocabulary)
        objective = ReconstructionObjective(settings=settings, vocabulary_path=data.vocabulary_path)
        network = train_network(context, settings, objective)
        unredacted_terms = read_parquet(data.vocabulary_path, ["term"])["term"].to_pylist()
        saved_vocabulary = select_saved_columns(vocabulary).append_column(
            IS_WORD_COLUMN, [find_words(unredacted_terms)]
        )
        return context.create_artifact(
            AutoencoderScorer.family,
            create_net_details(settings, network.history, excluded_fields=CLASSIFIER_FIELDS),
            {VOCABULARY_TABLE: saved_vocabulary, WEIGHTS_TABLE: network.weights},
        )

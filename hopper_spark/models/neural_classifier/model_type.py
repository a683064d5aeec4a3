"""The `ModelType` of the neural classifiers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hopper_spark.featurization.vectorizer import select_saved_columns
from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.models.common.class_weights import compute_binary_weights, compute_class_weights
from hopper_spark.models.common.neural.details import (
    VOCABULARY_TABLE,
    WEIGHTS_TABLE,
    create_net_details,
)
from hopper_spark.models.common.neural.model_type import NeuralModelType
from hopper_spark.models.common.neural.pretrained_vectors import match_embedding_size
from hopper_spark.models.common.neural.settings import NetSettings
from hopper_spark.models.context import TrainingContext
from hopper_spark.models.neural_classifier.objective import (
    ClassificationObjective,
    SigmoidObjective,
    SoftmaxObjective,
)
from hopper_spark.models.neural_classifier.scorer import NeuralScorer
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MultilabelTask


class NeuralClassifierType(NeuralModelType[NetSettings]):
    """Trains any of the classifiers. The settings select the architecture."""

    supported_tasks = (MulticlassTask, MultilabelTask)

    def fit_model(self, context: TrainingContext, settings: NetSettings) -> ModelArtifact:
        from hopper_spark.models.common.neural.driver import train_network

        vocabulary = context.data.read_vocabulary()
        settings = match_embedding_size(settings, vocabulary)
        network = train_network(context, settings, _create_objective(context, settings))
        return context.create_artifact(
            NeuralScorer.family,
            create_net_details(settings, network.history),
            {VOCABULARY_TABLE: select_saved_columns(vocabulary), WEIGHTS_TABLE: network.weights},
        )


def _create_objective(context: TrainingContext, settings: NetSettings) -> ClassificationObjective:
    data = context.data
    assert data.vocabulary_path
    create_objective: Callable[..., ClassificationObjective]
    if context.task.has_label_sets:
        negative_counts = data.row_count - data.class_counts
        create_objective = partial(
            SigmoidObjective,
            binary_weights=compute_binary_weights(context, settings.class_weights),
            odds=np.maximum(data.class_counts, 1) / np.maximum(negative_counts, 1),
        )
    else:
        class_weights = compute_class_weights(
            settings.class_weights, data.labels, data.class_counts
        )
        create_objective = partial(SoftmaxObjective, class_weights=class_weights)
    return create_objective(
        settings=settings,
        task=context.task,
        vocabulary_path=data.vocabulary_path,
        embedding_path=data.embedding_path,
        field_count=data.field_count,
        class_count=len(data.labels),
        selection_metric=context.metric,
    )

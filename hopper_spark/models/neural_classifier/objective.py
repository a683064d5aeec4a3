"""The training objectives of the classifiers: a class-weighted loss on each row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.featurization.sequence_encoding import InputEncoder
from hopper_spark.kernels.jit import Array
from hopper_spark.models.common.class_weights import BinaryWeights
from hopper_spark.models.common.neural.objective import (
    EMBEDDING_WEIGHT_INDEX,
    OUTPUT_BIAS_WEIGHT_INDEX,
    ItemResults,
)
from hopper_spark.models.common.neural.pretrained_vectors import create_pretrained_embedding
from hopper_spark.models.common.neural.settings import NetSettings
from hopper_spark.models.neural_classifier.encoders import create_input_encoder
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet
from hopper_spark.tasks.base import Task
from hopper_spark.tasks.targets import to_targets

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from hopper_spark.models.common.neural.layer_factories import LayerFactories


@dataclass(frozen=True, kw_only=True)
class ClassificationObjective(ABC):
    """An `Objective` whose items are rows, and whose outputs are logits.

    Attributes:
        recorded_metrics: The metrics in the history, in addition to `selection_metric`.
        embedding_path: The word vectors behind `features.vectors`, if it is set.
        class_count: The number of training classes.
    """

    recorded_metrics: ClassVar[tuple[str, ...]]

    settings: NetSettings
    task: Task
    vocabulary_path: StoragePath
    embedding_path: StoragePath | None
    field_count: int
    class_count: int
    selection_metric: str

    @property
    @abstractmethod
    def target_shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def encode_targets(self, labels: pa.Array) -> Array: ...

    @abstractmethod
    def compute_losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Return the weighted loss of each row."""

    @abstractmethod
    def count_outcomes(self, targets: Array, outputs: Array) -> Array: ...

    def create_encoder(self) -> InputEncoder:
        embedding = read_parquet(self.embedding_path) if self.embedding_path else None
        return create_input_encoder(self.settings, read_parquet(self.vocabulary_path), embedding)

    def build_model(self, vocabulary_size: int, layer_factories: LayerFactories) -> keras.Model:
        from hopper_spark.models.neural_classifier.architectures import build_classifier

        return build_classifier(
            self.settings,
            vocabulary_size=vocabulary_size,
            field_count=self.field_count,
            class_count=self.class_count,
            layer_factories=layer_factories,
        )

    def compute_initial_weights(self, seed: int) -> dict[int, Array]:
        if not self.settings.vectors_location:
            return {}
        return {EMBEDDING_WEIGHT_INDEX: create_pretrained_embedding(self.vocabulary_path, seed)}

    def evaluate_items(
        self, inputs: list[tf.Tensor], targets: tf.Tensor, logits: tf.Tensor
    ) -> ItemResults:
        return ItemResults(losses=self.compute_losses(targets, logits), outputs=logits)

    def create_empty_outcomes(self) -> Array:
        targets = np.zeros((0, *self.target_shape), np.int32)
        return self.count_outcomes(targets, np.zeros((0, self.class_count), np.float32))

    def compute_metrics(self, outcomes: Array) -> dict[str, float]:
        if not outcomes.any():
            raise UserError("There are no validation rows, which early stopping needs. Add rows.")
        return {
            metric: self.task.compute_selection_metric(outcomes, metric)
            for metric in (*self.recorded_metrics, self.selection_metric)
        }


@dataclass(frozen=True, kw_only=True)
class SoftmaxObjective(ClassificationObjective):
    """The objective of rows with one class each.

    All labels that only validation rows have are one additional class. Its rows have a loss of
    zero, and are always errors.

    Attributes:
        class_weights: The weight of each training class in the loss.
    """

    recorded_metrics = ("accuracy", "macro_f1", "micro_f1")

    class_weights: Array

    @property
    def target_shape(self) -> tuple[int, ...]:
        return ()

    def encode_targets(self, labels: pa.Array) -> Array:
        return np.minimum(to_targets(labels, self.class_count), self.class_count)

    def compute_losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        import tensorflow as tf

        loss_targets = tf.minimum(targets, self.class_count - 1)
        if self.settings.loss == "cross_entropy":
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(loss_targets, logits)
        else:
            errors = tf.nn.softmax(logits) - tf.one_hot(loss_targets, self.class_count)
            losses = tf.reduce_sum(tf.square(errors), axis=-1) / 2
        return losses * tf.gather(tf.constant([*self.class_weights, 0], tf.float32), targets)

    def count_outcomes(self, targets: Array, outputs: Array) -> Array:
        return self.task.count_outcomes(targets, outputs, self.class_count + 1)


@dataclass(frozen=True, kw_only=True)
class SigmoidObjective(ClassificationObjective):
    """The objective of rows with any number of labels: the sum of a binary loss for each label.

    Labels that only validation rows have are ignored.

    Attributes:
        binary_weights: The weights in each label's loss of the rows without and with the label.
        odds: Each label's ratio of positive to negative training rows.
    """

    recorded_metrics = ("macro_f1", "micro_f1")

    binary_weights: BinaryWeights
    odds: Array

    @property
    def target_shape(self) -> tuple[int, ...]:
        return (self.class_count,)

    def encode_targets(self, labels: pa.Array) -> Array:
        return to_targets(labels, self.class_count).astype(np.int32)

    def compute_initial_weights(self, seed: int) -> dict[int, Array]:
        """The output bias starts at the constant that minimizes the loss.

        A net that had to learn that most labels are absent would saturate its hidden layers.
        """
        weighted_odds = self.odds * self.binary_weights.positive / self.binary_weights.negative
        bias = np.log(weighted_odds).astype(np.float32)
        return super().compute_initial_weights(seed) | {OUTPUT_BIAS_WEIGHT_INDEX: bias}

    def compute_losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        import tensorflow as tf

        y_true = tf.cast(targets, tf.float32)
        if self.settings.loss == "cross_entropy":
            losses = tf.nn.sigmoid_cross_entropy_with_logits(y_true, logits)
        else:
            losses = tf.square(tf.sigmoid(logits) - y_true) / 2
        negative_weights, positive_weights = np.array(self.binary_weights, np.float32)
        weights = tf.where(targets > 0, positive_weights, negative_weights)
        return tf.reduce_sum(weights * losses, axis=-1)

    def count_outcomes(self, targets: Array, outputs: Array) -> Array:
        return self.task.count_outcomes(targets.astype(bool), outputs, self.class_count)

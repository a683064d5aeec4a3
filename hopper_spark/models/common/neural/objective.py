"""The interface through which a model type tells the training loop what to train."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import pyarrow as pa

from hopper_spark.featurization.sequence_encoding import InputEncoder
from hopper_spark.kernels.jit import Array

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from hopper_spark.models.common.neural.layer_factories import LayerFactories

EMBEDDING_WEIGHT_INDEX = 0
OUTPUT_BIAS_WEIGHT_INDEX = -1


class ItemResults(NamedTuple):
    """The results of each item in a batch, such as a row or a word.

    Attributes:
        losses: The weighted loss of each item.
        outputs: What `Objective.count_outcomes` needs from the model.
    """

    losses: tf.Tensor
    outputs: tf.Tensor


class Objective(Protocol):
    """A model, its inputs and its loss.

    An objective is created on the driver and pickled to each rank, so it must import Keras and
    TensorFlow only inside its methods.
    """

    @property
    def selection_metric(self) -> str:
        """What selects the best epoch: `validation_loss`, or a key of `compute_metrics`."""

    @property
    def target_shape(self) -> tuple[int, ...]:
        """The shape of one row of the result of `encode_targets`."""

    def encode_targets(self, labels: pa.Array) -> Array:
        """Return the int32 targets of a batch, from its part of a shard's label column."""

    def create_encoder(self) -> InputEncoder:
        """Return the encoder that converts tokenized rows to the model's inputs."""

    def build_model(self, vocabulary_size: int, layer_factories: LayerFactories) -> keras.Model:
        """Return a model from the encoder's inputs to logits.

        Its weight at `EMBEDDING_WEIGHT_INDEX` must be its only embedding table.
        """

    def compute_initial_weights(self, seed: int) -> dict[int, Array]:
        """Return the values that replace Keras's initial weights, by index in `model.weights`."""

    def evaluate_items(
        self, inputs: list[tf.Tensor], targets: tf.Tensor, logits: tf.Tensor
    ) -> ItemResults:
        """Return the results of a batch. Training minimizes the mean of the losses."""

    def count_outcomes(self, targets: Array, outputs: Array) -> Array:
        """Return counts for one batch. They have a fixed shape, and add up over batches."""

    def create_empty_outcomes(self) -> Array:
        """Return the counts of no items, which a rank without validation rows contributes."""

    def compute_metrics(self, outcomes: Array) -> dict[str, float]:
        """Return an epoch's metrics from the summed outcomes of its validation items.

        If `selection_metric` is `validation_loss`, they must include `accuracy`.

        Raises:
            UserError: `outcomes` counts no items.
        """

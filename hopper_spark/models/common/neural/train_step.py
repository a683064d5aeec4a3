"""One rank's replica of a model, with its compiled training and evaluation steps."""

import keras
import numpy as np
import tensorflow as tf

from hopper_spark.models.common.neural.collectives import Communicator
from hopper_spark.models.common.neural.layers import get_training_layers
from hopper_spark.models.common.neural.objective import ItemResults, Objective
from hopper_spark.models.common.neural.optimizers import Gradient, LazyOptimizer, sum_duplicate_rows
from hopper_spark.models.common.neural.settings import NetSettings

MIXED_PRECISION_LOSS_SCALE = 1024.0  # Prevents small gradients from underflowing in float16.
SEED_VARIABLE_NAME = "seed_generator_state"  # The variable of a keras.random.SeedGenerator.
MAX_LAYER_SEED = 2**30


class ModelReplica:
    """A Keras model and its optimizer. Training steps average the gradients over the ranks.

    Attributes:
        model: The model that the objective built.
        state: The variables that a checkpoint must hold: the weights, then the optimizer's state.
        train_batch: Updates the weights on `(inputs, targets)`, and returns this rank's mean loss.
        evaluate_batch: Returns the `ItemResults` of `(inputs, targets)`, without dropout.
    """

    def __init__(
        self,
        objective: Objective,
        settings: NetSettings,
        communicator: Communicator,
        *,
        vocabulary_size: int,
        seed: int,
        use_gpu: bool,
    ) -> None:
        self._objective = objective
        self._communicator = communicator
        # A table of characters is small, so its dense gradient is cheaper to exchange.
        self._exchanges_sparse_rows = settings.input_unit != "chars"

        use_mixed_precision = use_gpu and settings.mixed_precision
        self._loss_scale = MIXED_PRECISION_LOSS_SCALE if use_mixed_precision else 1.0
        keras.config.set_dtype_policy("mixed_float16" if use_mixed_precision else "float32")
        keras.utils.set_random_seed(seed)
        self.model = objective.build_model(vocabulary_size, get_training_layers(use_gpu=use_gpu))

        weights = [weight.value for weight in self.model.weights]
        for index, values in objective.compute_initial_weights(seed).items():
            weights[index].assign(values)
        self._trainable_weights = weights[1:] if settings.is_embedding_frozen else weights
        self._optimizer = LazyOptimizer(
            self._trainable_weights,
            algorithm=settings.optimizer,
            learning_rate=settings.effective_learning_rate,
            max_gradient_norm=settings.clip,
        )
        self.state = [*weights, *self._optimizer.state]

        signature = [
            [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in self.model.inputs],
            tf.TensorSpec((None, *objective.target_shape), tf.int32),
        ]
        self.train_batch = tf.function(self._train_batch, signature, autograph=False)
        self.evaluate_batch = tf.function(self._evaluate_batch, signature, autograph=False)

    def reseed_layers(self, entropy: list[int]) -> None:
        """Make dropout depend only on `entropy`, so that resuming does not change the weights."""
        generator = np.random.default_rng(entropy)
        for variable in self.model.variables:
            if variable.name == SEED_VARIABLE_NAME:
                variable.assign(generator.integers(0, MAX_LAYER_SEED, 2))

    def _evaluate_batch(self, inputs: list[tf.Tensor], targets: tf.Tensor) -> ItemResults:
        logits = self.model(inputs, training=False)
        return self._objective.evaluate_items(inputs, targets, logits)

    def _train_batch(self, inputs: list[tf.Tensor], targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = self.model(inputs, training=True)
            losses = self._objective.evaluate_items(inputs, targets, logits).losses
            item_count = tf.cast(tf.size(losses), tf.float32)
            loss = tf.math.divide_no_nan(tf.reduce_sum(losses), item_count)
            scaled_loss = loss * self._loss_scale
        gradients = tape.gradient(scaled_loss, self._trainable_weights)
        self._optimizer.apply_gradients(self._average_gradients(gradients))
        return loss

    def _average_gradients(self, gradients: list[Gradient]) -> list[Gradient]:
        """Remove the loss scale and average over the ranks. Only the first may be sparse."""
        if isinstance(gradients[0], tf.IndexedSlices) and self._exchanges_sparse_rows:
            return [self._average_sparse(gradients[0]), *self._average_dense(gradients[1:])]
        return self._average_dense(gradients)

    def _average_dense(self, gradients: list[Gradient]) -> list[tf.Tensor]:
        unscaled = [tf.convert_to_tensor(gradient) / self._loss_scale for gradient in gradients]
        return self._communicator.allreduce_mean(unscaled)

    def _average_sparse(self, gradient: tf.IndexedSlices) -> tf.IndexedSlices:
        """Exchange only the rows in use, because a table of words or terms is large."""
        communicator = self._communicator
        gradient = sum_duplicate_rows(gradient)
        values = gradient.values / (self._loss_scale * communicator.size)
        if communicator.size == 1:
            return tf.IndexedSlices(values, gradient.indices)
        all_values = communicator.allgather_rows(values)
        all_indices = communicator.allgather_rows(gradient.indices)
        return sum_duplicate_rows(tf.IndexedSlices(all_values, all_indices))

"""The training objective of the auto-encoder: cross-entropy on each word of a window."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.featurization.sequence_encoding import FIRST_TOKEN_ID, WindowEncoder
from hopper_spark.kernels.jit import Array
from hopper_spark.models.autoencoder.settings import AutoencoderSettings
from hopper_spark.models.common.neural.history import VALIDATION_LOSS
from hopper_spark.models.common.neural.objective import (
    EMBEDDING_WEIGHT_INDEX,
    OUTPUT_BIAS_WEIGHT_INDEX,
    ItemResults,
)
from hopper_spark.models.common.neural.pretrained_vectors import create_pretrained_embedding
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from hopper_spark.models.common.neural.layer_factories import LayerFactories


@dataclass(frozen=True, kw_only=True)
class ReconstructionObjective:
    """An `Objective` whose items are the in-vocabulary words of windows that are long enough.

    An item's output is whether the net reconstructs the word, so `accuracy` is the fraction of
    words that are reconstructed. The rows' labels are not used.
    """

    selection_metric: ClassVar[str] = VALIDATION_LOSS
    target_shape: ClassVar[tuple[int, ...]] = ()

    settings: AutoencoderSettings
    vocabulary_path: StoragePath

    def encode_targets(self, labels: pa.Array) -> Array:
        return np.zeros(len(labels), np.int32)

    def create_encoder(self) -> WindowEncoder:
        vocabulary = read_parquet(self.vocabulary_path)
        return WindowEncoder(vocabulary, unit="words", max_length=self.settings.length)

    def build_model(self, vocabulary_size: int, layer_factories: LayerFactories) -> keras.Model:
        from hopper_spark.models.autoencoder.architecture import build_autoencoder

        return build_autoencoder(
            self.settings, vocabulary_size=vocabulary_size, layer_factories=layer_factories
        )

    def compute_initial_weights(self, seed: int) -> dict[int, Array]:
        """The output bias starts at the words' log frequencies.

        A net that had to learn them would saturate its hidden layers, and stop improving.
        """
        word_counts = read_parquet(self.vocabulary_path, ["count"])["count"].to_numpy()
        counts = np.concatenate([np.ones(FIRST_TOKEN_ID), word_counts])
        weights = {OUTPUT_BIAS_WEIGHT_INDEX: np.log(counts / counts.sum()).astype(np.float32)}
        if self.settings.vectors_location:
            embedding = create_pretrained_embedding(self.vocabulary_path, seed)
            weights[EMBEDDING_WEIGHT_INDEX] = embedding
        return weights

    def evaluate_items(
        self, inputs: list[tf.Tensor], targets: tf.Tensor, logits: tf.Tensor
    ) -> ItemResults:
        import tensorflow as tf

        [token_ids] = inputs
        window_lengths = tf.math.count_nonzero(token_ids, axis=1, keepdims=True)
        is_item = (token_ids >= FIRST_TOKEN_ID) & (window_lengths >= self.settings.shortest)
        is_correct = tf.argmax(logits, 2, tf.int32) == token_ids
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(token_ids, logits)
        return ItemResults(losses=losses[is_item], outputs=is_correct[is_item])

    def count_outcomes(self, targets: Array, outputs: Array) -> Array:
        """Return the number of reconstructed words, and the number of all words."""
        return np.array([np.count_nonzero(outputs), len(outputs)], np.int64)

    def create_empty_outcomes(self) -> Array:
        return np.zeros(2, np.int64)

    def compute_metrics(self, outcomes: Array) -> dict[str, float]:
        correct_count, word_count = outcomes
        if not word_count:
            raise UserError(
                "No held-out text has enough known words. Add rows, or lower `shortest`, which is "
                f"{self.settings.shortest}."
            )
        return {"accuracy": float(correct_count / word_count)}

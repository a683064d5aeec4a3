"""Small nets on a fixed list of texts, for comparisons with stock Keras."""

import numpy as np
import pyarrow as pa

from hopper_spark.featurization.vocabulary import count_terms, select_vocabulary
from hopper_spark.models.common.neural.settings import SequenceSettings
from hopper_spark.models.neural_classifier.settings import parse_classifier_settings
from tests.support.corpus import generate_tweets, get_column

CLASS_COUNT = 3
TRAINING_TEXTS = get_column(generate_tweets(40), "text")
TEXTS = [*TRAINING_TEXTS, "", "a", "unseen ☃", "long text " * 30]

_SIZES = {"embedding": 6, "units": 5, "length": 50}
NET_SETTINGS = {
    "mlp": {"units": 5, "dense": [4]},
    "char_lstm": {"readout": "last", **_SIZES},
    "char_bilstm": {"keep": "last", **_SIZES},
    "char_cnn_bilstm": {"readout": "last", "filters": 7, **_SIZES},
    "word_lstm": {"dense": [7, 4], **_SIZES},
    "word_cnn_bilstm": {"filters": 7, "kernel": 4, "pool": 3, **_SIZES},
}


def to_column(texts):
    return pa.array(texts, pa.large_string())


def create_net_settings(type_name, **overrides):
    return parse_classifier_settings({"type": type_name, **NET_SETTINGS[type_name], **overrides})


def create_vocabulary(settings, field_count=1):
    """Return the vocabulary of `TRAINING_TEXTS` for a net."""
    features = settings.features
    if isinstance(settings, SequenceSettings):
        features = settings.vocabulary_features
    term_counts = count_terms([to_column(TRAINING_TEXTS)] * field_count, features)
    return select_vocabulary([term_counts], 10_000, len(TRAINING_TEXTS))


def randomize_weights(model):
    """Replace the initial weights, many of which are zero or small, so that each one matters."""
    generator = np.random.default_rng(0)
    model.set_weights([generator.normal(0, 0.6, weight.shape) for weight in model.weights])


def build_stock_classifier(settings, vocabulary_size, field_count=1):
    """Return a classifier of stock Keras layers, with random weights."""
    from hopper_spark.models.neural_classifier.architectures import build_classifier

    model = build_classifier(
        settings, vocabulary_size=vocabulary_size, field_count=field_count, class_count=CLASS_COUNT
    )
    randomize_weights(model)
    return model


def compute_keras_loss(objective, targets, logits):
    """Return the weighted loss of each row with stock Keras, for either kind of objective."""
    from keras import losses, ops

    is_squared = objective.settings.loss == "squared_error"
    if objective.target_shape:  # Each label is a separate problem, so it gets an axis of its own.
        y_true = ops.cast(targets, "float32")
        compute_losses = losses.mean_squared_error if is_squared else losses.binary_crossentropy
        label_losses = compute_losses(y_true[..., None], ops.sigmoid(logits[..., None]))
        negative_weights, positive_weights = np.array(objective.binary_weights, np.float32)
        weights = y_true * positive_weights + (1 - y_true) * negative_weights
        return ops.sum(weights * label_losses, axis=1) / (2 if is_squared else 1)
    y_true = ops.one_hot(ops.cast(targets, "int32"), objective.class_count)
    weights = ops.sum(y_true * objective.class_weights.astype(np.float32), axis=1)
    probabilities = ops.softmax(logits)
    if is_squared:  # Hopper's loss is half the sum over the classes.
        mean_errors = losses.mean_squared_error(y_true, probabilities)
        return weights * mean_errors * objective.class_count / 2
    return weights * losses.categorical_crossentropy(y_true, probabilities)

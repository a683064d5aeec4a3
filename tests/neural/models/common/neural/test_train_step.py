"""Stock Keras is the oracle of the faster layers and of the optimizers."""

import numpy as np
import pytest

from hopper_spark.models.common.class_weights import BinaryWeights
from hopper_spark.models.common.neural.collectives import Communicator
from hopper_spark.models.neural_classifier.encoders import create_input_encoder
from hopper_spark.models.neural_classifier.objective import SigmoidObjective, SoftmaxObjective
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MultilabelTask
from tests.support.corpus import requires_nets
from tests.support.nets import (
    CLASS_COUNT,
    TEXTS,
    build_stock_classifier,
    compute_keras_loss,
    create_net_settings,
    create_vocabulary,
    to_column,
)

pytestmark = requires_nets
MAX_GRADIENT_NORM = 0.2


def create_objective(settings, task_name="multiclass"):
    common_fields = {
        "settings": settings,
        "vocabulary_path": None,
        "embedding_path": None,
        "field_count": 1,
        "class_count": CLASS_COUNT,
        "selection_metric": "macro_f1",
    }
    if task_name == "multiclass":
        task = MulticlassTask(metric="macro_f1")
        return SoftmaxObjective(task=task, class_weights=np.ones(CLASS_COUNT), **common_fields)
    return SigmoidObjective(
        task=MultilabelTask(metric="macro_f1"),
        binary_weights=BinaryWeights(np.array([1, 0.8, 0.5]), np.array([1, 2, 3])),
        odds=np.array([1, 0.25, 0.1]),
        **common_fields,
    )


def create_replica(objective, vocabulary_size, *, use_gpu=False):
    from hopper_spark.models.common.neural.train_step import ModelReplica

    return ModelReplica(
        objective,
        objective.settings,
        Communicator(1),
        vocabulary_size=vocabulary_size,
        seed=0,
        use_gpu=use_gpu,
    )


def create_batch(encoder, row_count, task_name="multiclass"):
    row_indices = np.arange(row_count)
    inputs = encoder.encode([to_column(TEXTS)]).get_inputs(row_indices)
    if task_name == "multiclass":
        return inputs, (row_indices % CLASS_COUNT).astype(np.int32)
    # The bits of the row index give every set of labels, including the empty one.
    return inputs, (row_indices[:, None] >> np.arange(CLASS_COUNT) & 1).astype(np.int32)


def train_batch_with_keras(model, optimizer, inputs, targets, objective):
    """Apply one update with dense gradients, and return the loss before it."""
    import tensorflow as tf

    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(compute_keras_loss(objective, targets, model(inputs)))
    gradients = tape.gradient(loss, model.weights)
    optimizer.apply([tf.convert_to_tensor(gradient) for gradient in gradients], model.weights)
    return float(loss)


@pytest.mark.parametrize(
    ("type_name", "optimizer_name", "loss_name", "task_name"),
    [
        ("mlp", "sgd", "squared_error", "multiclass"),
        ("char_lstm", "rmsprop", "cross_entropy", "multiclass"),
        ("char_bilstm", "adam", "cross_entropy", "multiclass"),
        ("char_cnn_bilstm", "sgd", "cross_entropy", "multiclass"),
        ("word_cnn_bilstm", "adam", "squared_error", "multiclass"),
        ("mlp", "adam", "cross_entropy", "multilabel"),
        ("mlp", "sgd", "squared_error", "multilabel"),
    ],
)
def test_training_steps_match_keras(type_name, optimizer_name, loss_name, task_name):
    """Both steps use the same batch, so lazy and dense updates of the embedding table agree."""
    import keras

    settings = create_net_settings(
        type_name, optimizer=optimizer_name, loss=loss_name, dropout=0, clip=MAX_GRADIENT_NORM
    )
    encoder = create_input_encoder(settings, create_vocabulary(settings))
    inputs, targets = create_batch(encoder, len(TEXTS), task_name)
    objective = create_objective(settings, task_name)
    stock_model = build_stock_classifier(settings, encoder.vocabulary_size)
    initial_weights = stock_model.get_weights()
    replica = create_replica(objective, encoder.vocabulary_size)
    replica.model.set_weights(initial_weights)
    optimizer_class = type(keras.optimizers.get(optimizer_name))
    optimizer = optimizer_class(settings.effective_learning_rate, global_clipnorm=MAX_GRADIENT_NORM)

    for _ in range(2):
        expected_loss = train_batch_with_keras(stock_model, optimizer, inputs, targets, objective)
        assert float(replica.train_batch(inputs, targets)) == pytest.approx(expected_loss, abs=1e-5)

    for actual, expected, initial in zip(
        replica.model.get_weights(), stock_model.get_weights(), initial_weights, strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=2e-5)
        assert np.abs(actual - initial).max() > 1e-4


def test_initial_multilabel_bias_is_the_best_constant():
    """The gradient of the loss is zero there, on rows with the objective's `odds`."""
    import tensorflow as tf

    objective = create_objective(create_net_settings("mlp"), "multilabel")
    targets = (np.arange(110)[:, None] < [55, 22, 10]).astype(np.int32)
    bias = tf.Variable(objective.compute_initial_weights(seed=0)[-1])
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(objective.compute_losses(targets, tf.zeros(targets.shape) + bias))
    np.testing.assert_allclose(tape.gradient(loss, bias), 0, atol=1e-6)


@pytest.mark.parametrize(("type_name", "lstm_count"), [("mlp", 0), ("word_cnn_bilstm", 2)])
def test_gpu_path_has_cudnn_layers_and_trains_in_float16(type_name, lstm_count):
    """This runs on the CPU, so it shows that the path works, but nothing about its speed."""
    import keras
    from keras.src.backend.tensorflow.rnn import _do_lstm_arguments_support_cudnn

    settings = create_net_settings(type_name, dropout=0, learning_rate=0.05)
    encoder = create_input_encoder(settings, create_vocabulary(settings))
    inputs, targets = create_batch(encoder, 12)
    try:
        replica = create_replica(create_objective(settings), encoder.vocabulary_size, use_gpu=True)
        losses = [float(replica.train_batch(inputs, targets)) for _ in range(20)]
    finally:
        keras.config.set_dtype_policy("float32")

    assert losses[-1] < losses[0] / 1.5
    layers = replica.model._flatten_layers()
    assert "float16" in {layer.compute_dtype for layer in layers}
    lstms = [layer for layer in layers if type(layer) is keras.layers.LSTM]
    assert len(lstms) == lstm_count
    for lstm in lstms:
        assert not lstm.recurrent_dropout
        assert _do_lstm_arguments_support_cudnn(
            lstm.activation, lstm.recurrent_activation, lstm.unroll, lstm.use_bias
        )

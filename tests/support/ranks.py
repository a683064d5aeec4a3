"""Helpers for tests that train a net in real rank processes."""

import time
from contextlib import suppress
from functools import partial

import numpy as np
import psutil
import pytest

import hopper_spark
from hopper_spark.execution.executor import run_in_thread
from hopper_spark.models.common.neural import driver, rank_main
from hopper_spark.models.common.neural.data_loader import (
    iter_training_batches,
    iter_validation_batches,
)
from hopper_spark.models.common.neural.weights import to_weight_arrays
from tests.support.commands import wait_until
from tests.support.contract_models import CLASSIFIERS, Tier
from tests.support.corpus import generate_tweets
from tests.support.multilabel import generate_tagged_tweets, write_tagged_jsonl
from tests.support.nets import compute_keras_loss


def find_rank_processes():
    """Return the rank processes that descend from this process."""
    processes = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if rank_main.__name__ in process.cmdline():
                processes.append(process)
    return processes


def start_lstm_run(data_settings, output_directory, **overrides):
    """Start training the two-rank `lstm` of `neural_run`, and return the future of the record."""
    models = {"lstm": CLASSIFIERS[Tier.NEURAL]["lstm"] | overrides}
    config = {"data": data_settings, "models": models}
    return run_in_thread(partial(hopper_spark.run, config, out=output_directory, quiet=True))


def wait_for_second_epoch(output_directory):
    """Wait until a checkpoint exists, and return the rank processes."""
    wait_until(lambda: list(output_directory.glob("trained/*/_checkpoint/*/state.parquet")))
    time.sleep(0.1)
    return find_rank_processes()


def read_weight_table(run_directory, model_name="lstm"):
    model = hopper_spark.load(f"{run_directory}/models/{model_name}")
    return model.bundle.artifact.tables["weights"]


def assert_two_ranks_match_keras(raw_settings, directory, monkeypatch, *, is_multilabel=False):
    """Compare an epoch on two ranks with stock Keras on the concatenation of their batches.

    The driver also rejects ranks whose weights differ. Without the allreduce, both checks fail.
    """
    specs = []
    launch_ranks = driver.launch_ranks

    def record_spec(executor, launch_spec, **options):
        specs.append(launch_spec.program.spec)
        return launch_ranks(executor, launch_spec, **options)

    monkeypatch.setattr(driver, "launch_ranks", record_spec)
    generate_rows = generate_tagged_tweets if is_multilabel else generate_tweets
    rows = sorted(generate_rows(160), key=lambda row: row["label"])
    data = {
        "train": write_tagged_jsonl(directory / "train.jsonl", rows),
        "validation": write_tagged_jsonl(directory / "validation.jsonl", rows[::9]),
    }
    overrides = {"workers": 2, "epochs": 1, "batch_size": 16, "dropout": 0, "averaging": False}
    config = {"data": data, "models": {"net": raw_settings | overrides}}
    record = hopper_spark.run(config, out=directory / "run", quiet=True)
    actual_weights = to_weight_arrays(read_weight_table(directory / "run", "net"))

    [spec] = specs
    initial_weights, model = _train_epoch_with_keras(spec)
    for actual, expected, initial in zip(
        actual_weights, model.get_weights(), initial_weights, strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=2e-5)
        assert np.abs(actual - initial).max() > 1e-3

    [epoch] = record["models"]["net"]["history"]
    expected_metrics = _validate_with_keras(spec, model)
    assert {key: epoch[key] for key in expected_metrics} == pytest.approx(expected_metrics, 1e-4)


def _validate_with_keras(spec, model):
    """Return the metrics of `model` on the validation rows of both ranks together."""
    objective = spec.objective
    encoder = objective.create_encoder()
    batches = [
        batch for rank in range(2) for batch in iter_validation_batches(spec, encoder, rank=rank)
    ]
    targets = np.concatenate([batch.targets for batch in batches])
    logits = np.concatenate([model(batch.inputs) for batch in batches])
    metrics = objective.compute_metrics(objective.count_outcomes(targets, logits))
    return metrics | {"validation_loss": np.mean(compute_keras_loss(objective, targets, logits))}


def _train_epoch_with_keras(spec):
    """Return the initial weights, and the model after the epoch."""
    import keras
    import tensorflow as tf

    from hopper_spark.models.common.neural.layer_factories import STOCK_LAYERS

    class DenseGradientOptimizer(type(keras.optimizers.get(spec.settings.optimizer))):
        def apply(self, grads, variables):
            super().apply([tf.convert_to_tensor(gradient) for gradient in grads], variables)

    encoder = spec.objective.create_encoder()
    keras.utils.set_random_seed(spec.seed)
    model = spec.objective.build_model(encoder.vocabulary_size, STOCK_LAYERS)
    for index, values in spec.objective.compute_initial_weights(spec.seed).items():
        model.weights[index].assign(values)
    initial_weights = model.get_weights()
    model.compile(
        DenseGradientOptimizer(spec.settings.effective_learning_rate),
        partial(compute_keras_loss, spec.objective),
        run_eagerly=True,
    )
    batches_by_rank = [
        iter_training_batches(spec, encoder, rank=rank, epoch_index=0) for rank in range(2)
    ]
    for batches in zip(*batches_by_rank, strict=True):
        matrices = [batch.inputs[0] for batch in batches]
        width = max(matrix.shape[1] for matrix in matrices)
        padded = [np.pad(matrix, [(0, 0), (0, width - matrix.shape[1])]) for matrix in matrices]
        targets = np.concatenate([batch.targets for batch in batches])
        model.train_on_batch([np.vstack(padded)], targets)
    return initial_weights, model

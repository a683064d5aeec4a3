"""The loop that each rank runs: train an epoch, validate, write a checkpoint, and stop early."""

import hashlib
import time
from collections.abc import Callable

import numpy as np

from hopper_spark.errors import UserError
from hopper_spark.kernels.jit import Array
from hopper_spark.models.common.neural.checkpoint import TrainingState
from hopper_spark.models.common.neural.collectives import Communicator
from hopper_spark.models.common.neural.data_loader import (
    iter_training_batches,
    iter_validation_batches,
)
from hopper_spark.models.common.neural.history import VALIDATION_LOSS, find_best_epoch
from hopper_spark.models.common.neural.train_step import ModelReplica
from hopper_spark.models.common.neural.training_spec import TrainingSpec, TrainingStatus

STATUS_INTERVAL_SECONDS = 2
SNAPSHOT_COUNT = 16
MAX_AVERAGED_STEPS = 1024


class WeightAverager:
    """Averages snapshots of the weights from the end of an epoch. Snapshot `i` has the weight `i`.

    Attributes:
        snapshot_steps: The steps of the epoch, from 1, after which to call `add_snapshot`.
        mean: The weighted mean of the snapshots so far.
    """

    def __init__(self, step_count: int, averaged_step_count: int) -> None:
        start = max(step_count - averaged_step_count, 0)
        steps = np.linspace(step_count, start, SNAPSHOT_COUNT, endpoint=False).round()
        self.snapshot_steps = {int(step) for step in steps if step > start}
        self.mean: list[Array] = []
        self._snapshot_count = 0

    def add_snapshot(self, weights: list[Array]) -> None:
        self._snapshot_count += 1
        fraction = 2 / (self._snapshot_count + 1)  # This is i / (1 + 2 + ... + i).
        self.mean = [
            mean + fraction * (weight - mean)
            for mean, weight in zip(self.mean or weights, weights, strict=True)
        ]


class TrainingLoop:
    """Trains one rank's replica, starting from the checkpoint if there is one."""

    def __init__(
        self,
        spec: TrainingSpec,
        communicator: Communicator,
        *,
        use_gpu: bool,
        send_heartbeat: Callable[[], None],
    ) -> None:
        self._spec = spec
        self._communicator = communicator
        self._send_heartbeat = send_heartbeat
        self._encoder = spec.objective.create_encoder()
        self._replica = ModelReplica(
            spec.objective,
            spec.settings,
            communicator,
            vocabulary_size=self._encoder.vocabulary_size,
            seed=spec.seed,
            use_gpu=use_gpu,
        )
        self._last_status_time = 0.0
        self._completed_steps = 0

        state = self._broadcast_initial_state()
        self._history = state.history
        # Without a checkpoint, the values end after the weights, and the optimizer stays at zero.
        for variable, value in zip(self._replica.state, state.values, strict=False):
            variable.assign(value)

    def run(self) -> str:
        """Train until `epochs` or `patience` is reached. Return the last weights' SHA-256."""
        while not self._should_stop():
            self._run_epoch()
            self._report_status()
        self._report_status()  # The driver needs the history even if no epoch was left to run.
        digest = hashlib.sha256()
        for weight in self._replica.model.get_weights():
            digest.update(weight.tobytes())
        return digest.hexdigest()

    def _broadcast_initial_state(self) -> TrainingState:
        checkpoints = self._spec.checkpoints
        if self._communicator.rank != 0:
            state = TrainingState(history=[], values=[])  # The broadcast replaces it.
        elif checkpoints.has_state():
            state = checkpoints.read_state()
        else:
            state = TrainingState(history=[], values=self._replica.model.get_weights())
        return self._communicator.broadcast_object(state)

    def _should_stop(self) -> bool:
        if not self._history:
            return False
        settings = self._spec.settings
        epoch_count = len(self._history)
        best_epoch = find_best_epoch(self._history, self._spec.objective.selection_metric)
        return epoch_count >= settings.epochs or epoch_count - best_epoch >= settings.patience

    def _run_epoch(self) -> None:
        epoch_index = len(self._history)
        start_time = time.monotonic()
        loss, averaged_weights = self._train_epoch(epoch_index)
        seconds = time.monotonic() - start_time

        metrics = self._validate_weights(averaged_weights)
        if not np.isfinite(metrics[VALIDATION_LOSS]):
            raise UserError(
                f"Training diverged: the validation loss is {metrics[VALIDATION_LOSS]} after epoch "
                f"{epoch_index + 1}. Lower the net's `learning_rate`, which is "
                f"{self._spec.settings.effective_learning_rate:g}."
            )
        self._history.append(
            {"epoch": epoch_index + 1, "loss": loss, **metrics, "seconds": seconds}
        )
        if self._communicator.rank == 0:
            values = [variable.numpy() for variable in self._replica.state]
            state = TrainingState(history=self._history, values=values)
            self._spec.checkpoints.write_epoch(state, averaged_weights)

    def _train_epoch(self, epoch_index: int) -> tuple[float, list[Array]]:
        """Return the mean loss over all steps and ranks, and the epoch's averaged weights."""
        spec = self._spec
        rank = self._communicator.rank
        step_count = spec.steps_per_epoch
        averager = WeightAverager(step_count, MAX_AVERAGED_STEPS if spec.settings.averaging else 1)
        self._replica.reseed_layers([spec.seed, epoch_index, rank])

        loss_sum = 0.0
        batches = iter_training_batches(spec, self._encoder, rank=rank, epoch_index=epoch_index)
        for step, batch in enumerate(batches, start=1):
            # The sum stays a tensor, so that a GPU need not synchronize after each step.
            loss_sum += self._replica.train_batch(batch.inputs, batch.targets)
            if step in averager.snapshot_steps:
                averager.add_snapshot(self._replica.model.get_weights())
            self._completed_steps = epoch_index * step_count + step
            self._report_status_if_due()
        [total_loss] = self._communicator.allreduce_sum(np.array([float(loss_sum)]))
        return float(total_loss) / (step_count * self._communicator.size), averager.mean

    def _validate_weights(self, weights: list[Array]) -> dict[str, float]:
        """Return metrics over the rows of all ranks, so that all ranks stop at the same epoch."""
        model = self._replica.model
        objective = self._spec.objective
        outcomes = objective.create_empty_outcomes()
        loss_sum = 0.0
        item_count = 0

        training_weights = model.get_weights()
        model.set_weights(weights)
        rank = self._communicator.rank
        for batch in iter_validation_batches(self._spec, self._encoder, rank=rank):
            items = self._replica.evaluate_batch(batch.inputs, batch.targets)
            outcomes += objective.count_outcomes(batch.targets, items.outputs.numpy())
            loss_sum += float(items.losses.numpy().sum())
            item_count += len(items.losses)
            self._report_status_if_due()
        model.set_weights(training_weights)

        outcomes = self._communicator.allreduce_sum(outcomes)
        loss_sum, item_count = self._communicator.allreduce_sum(np.array([loss_sum, item_count]))
        metrics = objective.compute_metrics(outcomes)
        return {VALIDATION_LOSS: float(loss_sum / item_count), **metrics}

    def _report_status_if_due(self) -> None:
        if time.monotonic() - self._last_status_time > STATUS_INTERVAL_SECONDS:
            self._report_status()

    def _report_status(self) -> None:
        self._last_status_time = time.monotonic()
        self._send_heartbeat()
        if self._communicator.rank == 0:
            status = TrainingStatus(completed_steps=self._completed_steps, history=self._history)
            self._spec.status_path.write_json(status)

"""Runs a `LaunchSpec` from the driver: reserves slots, runs the ranks, and retries failures."""

from concurrent.futures import wait
from functools import partial
from typing import TYPE_CHECKING, Protocol

from hopper_spark.errors import HopperError, UserError
from hopper_spark.execution.executor import run_in_thread
from hopper_spark.models.common.neural.launch_spec import (
    SINGLE_WORKER_HINT,
    LaunchSpec,
    RankFailure,
)
from hopper_spark.models.common.neural.rank_task import run_rank_task
from hopper_spark.storage.listing import is_hidden_name

if TYPE_CHECKING:
    from hopper_spark.execution.spark.executor import SparkExecutor

POLL_INTERVAL_SECONDS = 1
MAX_REPORTED_FAILURES = 4


class ProgressMonitor(Protocol):
    """Reports the progress of the ranks to the driver.

    Attributes:
        total_steps: The number of steps after which the work is complete at the latest.
    """

    total_steps: int

    def has_checkpoint(self) -> bool:
        """Return whether ranks that start at this moment will resume earlier work."""

    def poll_completed_steps(self) -> int | None:
        """Return the number of completed steps, or None if the ranks have not reported yet."""


def launch_ranks(
    executor: SparkExecutor,
    spec: LaunchSpec,
    *,
    model_name: str,
    title: str,
    monitor: ProgressMonitor,
) -> list[str]:
    """Run the ranks until all succeed, and return their results in rank order.

    Retries happen here, because Spark does not retry a barrier stage that returns results.

    Args:
        executor: Runs one task for each rank.
        spec: The program, and how to run it.
        model_name: The model's key in the config, for error messages.
        title: The prefix of the progress messages.
        monitor: Is polled while the ranks run.

    Raises:
        UserError: A rank raised one. It is not retried.
        HopperError: The last retry failed, or the job was cancelled.
    """
    retry_count = 0
    while True:
        spec.failure_directory.delete()
        try:
            return _run_attempt(executor, spec, title, monitor)
        except HopperError as error:
            failure = _read_rank_failures(executor, spec) or error
            is_retryable = not isinstance(failure, UserError) and not executor.is_cancelled
            if not is_retryable or retry_count == spec.max_retries:
                raise failure from error
        retry_count += 1
        executor.progress.log_message(
            f"{title}: {failure} Retry {retry_count} of {spec.max_retries}."
        )
        if spec.worker_count > 1:  # The failure may have removed an executor.
            hint = SINGLE_WORKER_HINT.format(name=model_name)
            executor.require_barrier_slots(model_name, spec.worker_count, hint)


def _run_attempt(
    executor: SparkExecutor, spec: LaunchSpec, title: str, monitor: ProgressMonitor
) -> list[str]:
    with executor.slots.reserve_slots(spec.worker_count, barrier=True):
        resuming = ", resuming from a checkpoint" if monitor.has_checkpoint() else ""
        executor.progress.log_message(f"{title}: {spec.worker_count} slots reserved{resuming}")
        task = partial(run_rank_task, spec)
        future = run_in_thread(partial(executor.run_barrier_stage, task, spec.worker_count))
        with executor.progress.track_step(title, monitor.total_steps) as step:
            is_running = True
            while is_running:  # The last poll follows the end of the ranks, so nothing is missed.
                is_running = bool(wait([future], POLL_INTERVAL_SECONDS).not_done)
                completed_steps = monitor.poll_completed_steps()
                if completed_steps is not None:
                    step.advance_to(completed_steps)
            return future.result()


def _read_rank_failures(executor: SparkExecutor, spec: LaunchSpec) -> HopperError | None:
    """Return one error for the failures that the tasks recorded, or None if they recorded none."""
    failures = [
        (spec.failure_directory / name).read_record(RankFailure)
        for name in spec.failure_directory.list_names()
        if not is_hidden_name(name)
    ]
    if not failures:
        return None
    for failure in failures:
        if failure.is_user_error:
            return UserError(failure.message)
    messages = " ".join(failure.message for failure in failures[:MAX_REPORTED_FAILURES])
    return HopperError(f"{messages} See the executors' logs, or {executor.log_path}.")

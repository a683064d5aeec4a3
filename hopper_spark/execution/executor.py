"""The interface through which training and scoring run their tasks."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hopper_spark.execution.progress import Progress
from hopper_spark.execution.slot_scheduler import SlotScheduler
from hopper_spark.storage.filesystem import StoragePath

if TYPE_CHECKING:
    from hopper_spark.execution.spark.executor import SparkExecutor


def run_in_thread[Result](function: Callable[[], Result]) -> Future[Result]:
    """Call `function` on a new daemon thread, which an interrupted process does not wait for."""
    future: Future[Result] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[resolve_future], daemon=True).start()
    return future


@dataclass(frozen=True, kw_only=True)
class ExecutorCapabilities:
    """The properties of an executor by which a caller may choose an algorithm.

    Attributes:
        is_in_process: Tasks run on threads of the calling process.
        supports_mllib: MLlib estimators can be fitted, which requires classic Spark.
    """

    is_in_process: bool
    supports_mllib: bool


class Executor(ABC):
    """Runs functions over items in parallel. Several threads may use one executor at once.

    Attributes:
        progress: Reports the job's steps.
        slots: Shares the task slots among the driver's threads.
        capabilities: What this executor supports.
        log_path: The job's log, for error messages. None for an executor inside a task.
    """

    def __init__(
        self,
        *,
        progress: Progress,
        slot_count: int,
        capabilities: ExecutorCapabilities,
        log_path: StoragePath | None,
    ) -> None:
        self.progress = progress
        self.slots = SlotScheduler(slot_count)
        self.capabilities = capabilities
        self.log_path = log_path

    @abstractmethod
    def map[Item, Result](
        self, title: str | None, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return `function(item)` for each item, in the order of `items`.

        Args:
            title: The name of the step in progress output, or None to hide the step.
            function: The function to apply. It, the items and the results must be picklable.
            items: The arguments. Large data should be passed as paths, not by value.

        Raises:
            HopperError: `function` raised one, or the Spark job failed.
        """

    @abstractmethod
    def require_spark(self, purpose: str) -> SparkExecutor:
        """Return this executor as a `SparkExecutor`.

        Args:
            purpose: A clause for the error message, such as "The model 'svc' trains on Spark".

        Raises:
            UserError: This executor runs in process.
        """

    def partition_items[Item](self, items: Sequence[Item]) -> list[Sequence[Item]]:
        """Divide `items` round-robin into non-empty partitions, at most one for each slot."""
        partition_count = min(len(items), self.slots.count)
        return [items[index::partition_count] for index in range(partition_count)]

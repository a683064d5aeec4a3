"""The executor that runs tasks on threads of this process, without Spark."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NoReturn, Self

from hopper_spark.errors import UserError
from hopper_spark.execution.executor import Executor, ExecutorCapabilities
from hopper_spark.execution.progress import Progress
from hopper_spark.execution.timing import call_with_duration, unpack_timed_results
from hopper_spark.storage.filesystem import StoragePath


def create_spark_required_error(purpose: str) -> UserError:
    """Return the error for work that needs Spark in a job that runs in process."""
    return UserError(
        f"{purpose}, so the job cannot run with executor='in_process'. "
        "Set `executor` to 'auto' or 'spark'."
    )


class LocalExecutor(Executor):
    """Runs tasks on a thread pool. Numba kernels and Arrow release the GIL, so threads scale.

    It runs small jobs on the driver, and lets a Spark task call code that takes an `Executor`.
    Use it as a context manager, which shuts the pool down.
    """

    def __init__(
        self,
        progress: Progress | None = None,
        thread_count: int = 1,
        *,
        log_path: StoragePath | None = None,
    ) -> None:
        super().__init__(
            progress=progress or Progress(quiet=True),
            slot_count=thread_count,
            capabilities=ExecutorCapabilities(is_in_process=True, supports_mllib=False),
            log_path=log_path,
        )
        self._pool = ThreadPoolExecutor(thread_count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def map[Item, Result](
        self, title: str | None, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        futures = [self._pool.submit(call_with_duration, function, item) for item in items]
        results = []
        with self.progress.track_step(title, len(items)) as step:
            for future in futures:
                if future.exception():
                    # No task may still be writing files when the caller handles the error.
                    wait([other for other in futures if not other.cancel()])
                results.append(future.result())
                step.advance_to(len(results))
        return unpack_timed_results(results, self.slots.count)

    def require_spark(self, purpose: str) -> NoReturn:
        raise create_spark_required_error(purpose)

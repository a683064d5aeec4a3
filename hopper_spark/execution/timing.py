"""Measures the duration of work, without its waits for task slots, locks and other threads."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class WorkTimer:
    """The durations that were recorded within one `measure_work` context."""

    durations: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        """The time that the work would take if it had the executor to itself."""
        return sum(self.durations)


# `run_in_thread` copies the context, so the jobs of a child thread count too.
_active_timer: ContextVar[WorkTimer | None] = ContextVar("active_timer", default=None)


@contextmanager
def measure_work() -> Iterator[WorkTimer]:
    """Time the executor's jobs that start within the context, and this thread's CPU time.

    The CPU time is added when the context exits.
    """
    timer = WorkTimer()
    token = _active_timer.set(timer)
    start_time = time.thread_time()
    try:
        yield timer
    finally:
        timer.durations.append(time.thread_time() - start_time)
        _active_timer.reset(token)


def record_duration(seconds: float) -> None:
    """Add a job's duration to the active `measure_work` context, if there is one."""
    if timer := _active_timer.get():
        timer.durations.append(seconds)


def call_with_duration[Item, Result](
    function: Callable[[Item], Result], item: Item
) -> tuple[Result, float]:
    """Return `function(item)` and its wall time in seconds. This runs within a task."""
    start_time = time.monotonic()
    result = function(item)
    return result, time.monotonic() - start_time


def estimate_job_seconds(task_durations: Sequence[float], slot_count: int) -> float:
    """Return the duration of a job whose tasks have `slot_count` slots to themselves."""
    return max([sum(task_durations) / slot_count, *task_durations])


def unpack_timed_results[Result](
    timed_results: Sequence[tuple[Result, float]], slot_count: int
) -> list[Result]:
    """Record the duration of a job of `call_with_duration` calls, and return their results."""
    record_duration(estimate_job_seconds([seconds for _, seconds in timed_results], slot_count))
    return [result for result, _ in timed_results]

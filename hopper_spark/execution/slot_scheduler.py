"""Shares an executor's task slots among the threads of the driver."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class SlotScheduler:
    """Grants reservations of task slots in the order of the requests.

    Spark starts a barrier stage only when all its slots are free at the same time, which a stream
    of short jobs never allows. A barrier request therefore waits here, and blocks every later
    request. While no barrier stage runs, all regular jobs proceed, and Spark queues their tasks.

    Attributes:
        count: The number of slots. The executor updates it when Spark's executors join or leave.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._condition = threading.Condition()
        self._pending_requests: deque[object] = deque()
        self._barrier_slot_count = 0
        self._regular_slot_count = 0

    @contextmanager
    def reserve_slots(self, slot_count: int, barrier: bool = False) -> Iterator[None]:
        """Block until `slot_count` slots can be granted, and hold them inside the context.

        Args:
            slot_count: The number of tasks that the job runs concurrently.
            barrier: Whether all of those tasks must start at the same time.
        """
        request = object()
        with self._condition:
            self._pending_requests.append(request)
            self._condition.wait_for(
                lambda: (
                    self._pending_requests[0] is request and self._can_grant(slot_count, barrier)
                )
            )
            self._pending_requests.popleft()
            self._update_usage(slot_count, barrier)
        try:
            yield
        finally:
            with self._condition:
                self._update_usage(-slot_count, barrier)

    def _can_grant(self, slot_count: int, barrier: bool) -> bool:
        used_slot_count = self._barrier_slot_count + self._regular_slot_count
        if used_slot_count == 0:
            return True
        if barrier:
            return used_slot_count + slot_count <= self.count
        return self._barrier_slot_count == 0 or self._barrier_slot_count < self.count

    def _update_usage(self, slot_count_change: int, barrier: bool) -> None:
        if barrier:
            self._barrier_slot_count += slot_count_change
        else:
            self._regular_slot_count += slot_count_change
        self._condition.notify_all()

"""The executor that uses Spark as a task scheduler.

Tasks read and write files themselves and return small results, so rows do not pass through the
JVM. Only DataFrame calls are needed, so it also works on Spark Connect.
"""

import logging
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from functools import partial
from typing import Self

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql.types import StructType

from hopper_spark.errors import HopperError, UserError
from hopper_spark.execution.executor import Executor, ExecutorCapabilities, run_in_thread
from hopper_spark.execution.progress import Progress
from hopper_spark.execution.spark import compat, worker
from hopper_spark.execution.spark.failures import describe_root_cause
from hopper_spark.execution.timing import (
    call_with_duration,
    record_duration,
    unpack_timed_results,
)
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.version import VERSION

TASKS_PER_SLOT = 4  # Enough to balance the load and to show progress.
MAX_TASKS = 10_000
MAX_PROBE_TASKS = 64
EXECUTOR_TIMEOUT_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.5
CONNECT_SLOT_COUNT = 8  # Spark Connect does not report its slots.

logger = logging.getLogger("hopper")


class SparkExecutor(Executor):
    """Runs tasks on a classic or Spark Connect session.

    Attributes:
        session: The Spark session.
        is_local: Whether Spark runs in local mode.
        is_cancelled: Whether `cancel_jobs` has been called.
    """

    def __init__(
        self,
        session: SparkSession,
        progress: Progress,
        log_path: StoragePath | None = None,
        *,
        owns_session: bool = False,
    ) -> None:
        self.session = session
        self.is_local = compat.is_local_master(session.conf.get("spark.master", "") or "")
        self.is_cancelled = False
        is_classic = compat.is_classic_session(session)
        self._context = session.sparkContext if is_classic else None
        self._owns_session = owns_session
        self._running_job_groups: set[str] = set()
        super().__init__(
            progress=progress,
            slot_count=max(self._count_slots(), 1),
            capabilities=ExecutorCapabilities(is_in_process=False, supports_mllib=is_classic),
            log_path=log_path,
        )

    def require_spark(self, purpose: str) -> Self:
        return self

    def require_classic_spark(self, purpose: str, hint: str) -> None:
        """Raise UserError on Spark Connect, and otherwise import MLlib. Call it before training.

        Args:
            purpose: What needs classic Spark, such as "The model 'svc' trains in MLlib".
            hint: An alternative, such as "use `fast_svm`".
        """
        if not self._context:
            raise UserError(
                f"{purpose}, which Hopper cannot do on Spark Connect. "
                f"{hint[:1].upper()}{hint[1:]}, or spark-submit."
            )
        compat.import_mllib()

    def require_barrier_slots(self, model_name: str, worker_count: int, hint: str) -> None:
        """Raise UserError unless a barrier stage of `worker_count` tasks can run.

        On a cluster, this waits for enough executors to register. `hint` is an alternative to
        barrier execution, such as "use `fast_svm`".
        """
        purpose = f"The model '{model_name}' needs {worker_count} workers at once"
        self.require_classic_spark(purpose, hint)
        if str(self.session.conf.get("spark.dynamicAllocation.enabled", "")).lower() == "true":
            raise UserError(
                f"{purpose}, which Spark refuses while spark.dynamicAllocation.enabled is true. "
                f"Turn it off, or {hint}."
            )
        slot_count = self._wait_for_slots(worker_count)
        if slot_count >= worker_count:
            return
        if self.is_local:
            detail = f", as with --master 'local[{worker_count}]'."
        else:
            detail = f". No more executors registered within {EXECUTOR_TIMEOUT_SECONDS} s."
        raise UserError(
            f"The model '{model_name}' needs {worker_count} workers, but Spark has {slot_count} "
            f"task slots. Lower models.{model_name}.workers, or add slots{detail}"
        )

    def verify_executors(self, work_directory: StoragePath | None) -> None:
        """Raise UserError unless the executors have this Hopper and can access `work_directory`."""
        if self.is_local and self._context:
            return
        probe_count = min(max(self._count_slots(), 1), MAX_PROBE_TASKS)
        directories = [work_directory] * probe_count
        for probe in self.map("probe the executors", worker.probe_executor, directories):
            if probe.hopper_version != VERSION:
                raise UserError(
                    f"The executors have Hopper {probe.hopper_version}, and the driver {VERSION}. "
                    "Run `hopper pack` again."
                )
            if not probe.can_access_directory:
                raise UserError(
                    f"The executors cannot access {work_directory}. "
                    "Use a shared mount, or an object store."
                )
        self._include_new_slots()

    def map[Item, Result](
        self, title: str | None, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        if self.is_local:
            task_count = min(len(items), TASKS_PER_SLOT * self.slots.count)
        else:  # Under dynamic allocation, pending tasks are what makes Spark add executors.
            task_count = min(len(items), MAX_TASKS)
            self._include_new_slots()
        with self.slots.reserve_slots(min(task_count, self.slots.count)):
            if not items:
                return []
            return self._run_map_job(title, function, items, task_count=task_count, barrier=False)

    def run_barrier_stage[Result](
        self, function: Callable[[int], Result], worker_count: int
    ) -> list[Result]:
        """Return `function(rank)` for each rank, from tasks that all run at the same time.

        The caller must have reserved `worker_count` slots with `barrier`.
        """
        return self._run_map_job(
            None, function, range(worker_count), task_count=worker_count, barrier=worker_count > 1
        )

    def create_arrow_frame[Item](
        self,
        function: Callable[[Item], Iterator[pa.RecordBatch]],
        items: Sequence[Item],
        schema: StructType | str,
        *,
        barrier: bool = False,
    ) -> DataFrame:
        """Return a lazy DataFrame with one partition for each item.

        Args:
            function: Yields the rows of an item's partition. It runs in a worker.
            items: At least one picklable item.
            schema: The schema of the yielded batches.
            barrier: Whether all partitions must be computed at the same time.
        """
        pickled_items = [pickle.dumps(item) for item in items]
        item_indices = self.session.range(len(items), numPartitions=len(items))
        transform = partial(worker.generate_batches, function, pickled_items)
        return self.map_partitions(item_indices, transform, schema, barrier=barrier)

    def map_partitions(
        self,
        frame: DataFrame,
        transform: worker.BatchTransform,
        schema: StructType | str,
        *,
        barrier: bool = False,
    ) -> DataFrame:
        """Return a lazy DataFrame in which `transform` is applied to each partition of `frame`."""
        function = partial(
            worker.transform_partition, compat.WorkerFunction(transform), self._owns_session
        )
        with compat.apply_pyspark_patches():
            if barrier:  # Spark Connect 3.5 does not have this parameter.
                return frame.mapInArrow(function, schema, barrier=True)
            return frame.mapInArrow(function, schema)

    def collect_rows(self, title: str | None, frame: DataFrame, task_count: int = 0) -> list[Row]:
        """Compute `frame` and return its rows. The caller must have reserved the slots."""
        if self._context:
            return self._run_in_job_group(title, frame.collect, task_count)
        with compat.apply_pyspark_patches():  # Spark Connect pickles functions when a query runs.
            return self._run_in_job_group(title, frame.collect, task_count)

    def run_action[Result](self, title: str | None, action: Callable[[], Result]) -> Result:
        """Call `action`, which starts Spark jobs and may create Python functions, as `fit` does.

        The jobs are tracked and can be cancelled. The caller must have reserved the slots.

        Raises:
            HopperError: A Spark job failed, or this executor is cancelled.
        """
        start_time = time.monotonic()
        with compat.apply_pyspark_patches():
            result = self._run_in_job_group(title, action, task_count=0)
        record_duration(time.monotonic() - start_time)
        return result

    def cancel_jobs(self) -> None:
        """Cancel the running Spark jobs of this executor, and refuse to start more."""
        self.is_cancelled = True
        if self._context:
            for job_group in list(self._running_job_groups):
                self._context.cancelJobGroup(job_group)

    def _run_map_job[Item, Result](
        self,
        title: str | None,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        *,
        task_count: int,
        barrier: bool,
    ) -> list[Result]:
        """Assign `items` to tasks round-robin, and return the results in the order of `items`."""
        tasks = [
            worker.MapTask(index, list(items[index::task_count])) for index in range(task_count)
        ]
        run_task = partial(worker.run_map_task, partial(call_with_duration, function))
        frame = self.create_arrow_frame(run_task, tasks, worker.MAP_RESULT_SCHEMA, barrier=barrier)
        task_results: list[list[tuple[Result, float]]] = []
        for _, pickled_outcome in sorted(self.collect_rows(title, frame, task_count)):
            outcome = pickle.loads(pickled_outcome)
            if isinstance(outcome, HopperError):
                raise outcome
            task_results.append(outcome)
        timed_results = [
            task_results[index % task_count][index // task_count] for index in range(len(items))
        ]
        return unpack_timed_results(timed_results, self.slots.count)

    def _run_in_job_group[Result](
        self, title: str | None, action: Callable[[], Result], task_count: int
    ) -> Result:
        """Call `action` on a new thread, so that the caller's thread keeps its job group."""
        job_group = f"hopper-{uuid.uuid4().hex}"

        def run_grouped_action() -> Result:
            if self._context:
                description = f"hopper: {title or 'train'}"
                self._context.setJobGroup(job_group, description, interruptOnCancel=True)
            return action()

        if self.is_cancelled:
            raise HopperError("The job was interrupted.")
        self._running_job_groups.add(job_group)
        future = run_in_thread(run_grouped_action)
        with self.progress.track_step(title, task_count) as step:
            while wait([future], POLL_INTERVAL_SECONDS).not_done:
                if title:
                    step.advance_to(self._count_completed_tasks(job_group))
            self._running_job_groups.discard(job_group)
            try:
                return future.result()
            except (PySparkException, Py4JError) as error:
                logger.exception("A Spark job failed")
                raise HopperError(
                    f"A Spark job failed: {describe_root_cause(error)} "
                    f"The full error is in {self.log_path}."
                ) from error

    def _count_completed_tasks(self, job_group: str) -> int:
        if not self._context:
            return 0
        tracker = self._context.statusTracker()
        completed_count = 0
        for job_id in tracker.getJobIdsForGroup(job_group):
            if job := tracker.getJobInfo(job_id):
                stages = map(tracker.getStageInfo, job.stageIds)
                completed_count += sum(stage.numCompletedTasks for stage in stages if stage)
        return completed_count

    def _count_slots(self) -> int:
        return compat.count_task_slots(self._context) if self._context else CONNECT_SLOT_COUNT

    def _include_new_slots(self) -> None:
        self.slots.count = max(self.slots.count, self._count_slots())

    def _wait_for_slots(self, required_count: int) -> int:
        """Return the number of slots as soon as it reaches `required_count`, or on timeout."""
        timeout_seconds = 0 if self.is_local else EXECUTOR_TIMEOUT_SECONDS
        deadline = time.monotonic() + timeout_seconds
        slot_count = self._count_slots()
        while slot_count < required_count and time.monotonic() < deadline:
            time.sleep(1)
            slot_count = self._count_slots()
        self.slots.count = max(slot_count, 1)
        return slot_count

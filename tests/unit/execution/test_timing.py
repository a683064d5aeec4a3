import time
from functools import partial

from hopper_spark.execution.executor import run_in_thread
from hopper_spark.execution.local import LocalExecutor
from hopper_spark.execution.timing import estimate_job_seconds, measure_work


def test_timer_counts_jobs_of_child_threads_but_not_the_wait_for_a_slot():
    with LocalExecutor(thread_count=1) as executor:
        other_job = run_in_thread(partial(executor.map, None, time.sleep, [0.5]))
        time.sleep(0.05)
        with measure_work() as timer:
            run_in_thread(partial(executor.map, None, time.sleep, [0.02, 0.03])).result()
        other_job.result()
    assert 0.05 <= timer.seconds < 0.3


def test_job_takes_at_least_its_longest_task():
    assert estimate_job_seconds([1, 1, 1, 1], slot_count=2) == 2
    assert estimate_job_seconds([5, 1], slot_count=2) == 5
    assert estimate_job_seconds([], slot_count=2) == 0

import threading
import time

from hopper_spark.execution.executor import run_in_thread
from hopper_spark.execution.slot_scheduler import SlotScheduler

TIMEOUT_SECONDS = 30


def test_short_jobs_do_not_starve_barrier_job():
    scheduler = SlotScheduler(2)
    stop_event = threading.Event()
    running_jobs = []

    def run_short_jobs():
        while not stop_event.is_set():
            with scheduler.reserve_slots(1):
                running_jobs.append(1)
                time.sleep(0.005)
                running_jobs.pop()

    def count_jobs_during_barrier_stage():
        with scheduler.reserve_slots(2, barrier=True):
            time.sleep(0.05)
            return len(running_jobs)

    futures = [run_in_thread(run_short_jobs) for _ in range(4)]
    time.sleep(0.05)
    try:
        assert run_in_thread(count_jobs_during_barrier_stage).result(TIMEOUT_SECONDS) == 0
    finally:
        stop_event.set()
    for future in futures:
        future.result(TIMEOUT_SECONDS)


def test_regular_job_runs_while_barrier_job_leaves_free_slots():
    scheduler = SlotScheduler(4)

    def run_job():
        with scheduler.reserve_slots(4):
            return "finished"

    with scheduler.reserve_slots(2, barrier=True):
        assert run_in_thread(run_job).result(TIMEOUT_SECONDS) == "finished"

"""Time a function of the API: python -P benchmarks/release_probe.py MODE MODEL PATH...

`benchmarks.releases` runs this file with any checkout of Hopper on PYTHONPATH, so it may use only
the public API. It prints the seconds per call, after a warm-up call.

batch MODEL TEXT_FILE: One `Model.predict` call with all lines of TEXT_FILE.
rows MODEL TEXT_FILE: One `Model.predict` call for each of the first lines of TEXT_FILE.
idle MODEL INPUT OUTPUT: Incremental `score` calls that find no new file.
"""

import sys
import time
from pathlib import Path

import hopper_spark

MAX_SINGLE_ROW_CALLS = 2_000
IDLE_CALL_COUNT = 10


def time_prediction(mode: str, model_path: str, text_path: str) -> float:
    texts = Path(text_path).read_bytes().decode().removesuffix("\n").split("\n")
    batches = [texts]
    if mode == "rows":
        batches = [[text] for text in texts[:MAX_SINGLE_ROW_CALLS]]
    model = hopper_spark.load(model_path)
    model.predict(["loaded &amp; ready"])  # The entity also loads the kernels that decode HTML.
    start_time = time.perf_counter()
    for batch in batches:
        model.predict(batch)
    return (time.perf_counter() - start_time) / len(batches)


def time_idle_job(model_path: str, input_path: str, output_path: str) -> float:
    hopper_spark.score(model_path, input_path, output_path, incremental=True, quiet=True)
    start_time = time.perf_counter()
    for _ in range(IDLE_CALL_COUNT):
        hopper_spark.score(model_path, input_path, output_path, incremental=True, quiet=True)
    return (time.perf_counter() - start_time) / IDLE_CALL_COUNT


if __name__ == "__main__":
    mode, *paths = sys.argv[1:]
    print(time_idle_job(*paths) if mode == "idle" else time_prediction(mode, *paths))

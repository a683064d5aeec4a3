"""Compare this checkout of Hopper with another one, through the public API and the CLI.

python -m benchmarks.releases DATA OTHER_CHECKOUT [CASE]... [--repeats N]

predict: `model.predict` on the emoji test texts, in one batch and with one row per call.
predict_startup: `hopper predict` of one text.
score: `hopper score` of the corpus.
idle: An incremental `hopper_spark.score` that finds no new file among 10,000.
default_run: `hopper run` with the default models on the emoji set, and its test macro F1.
large_run: `hopper run` with the default models on the corpus, and its validation macro F1.

Each measurement is wall time in a new process of this Python interpreter. Each checkout has one
untimed warm-up, and then they alternate in running first. Both score with the same bundle: the best
model of the other checkout's default run on the emoji set. A ratio above 1 means that this checkout
is faster.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks.arguments import add_selection_argument, create_parser, parse_absolute_path
from benchmarks.inputs import CORPUS_DIRECTORY, EMOJI_DIRECTORY, get_tweeteval_source

THIS_CHECKOUT = Path(__file__).resolve().parent.parent
PROBE_PATH = THIS_CHECKOUT / "benchmarks/release_probe.py"
DEFAULT_REPEAT_COUNT = 3
IDLE_FILE_COUNT = 10_000
ROWS_PER_IDLE_FILE = 10


class Sample(NamedTuple):
    """One measurement. Only a training run has `macro_f1`."""

    seconds: float
    macro_f1: float | None = None


def run_python(checkout: Path, *arguments: str | Path) -> str:
    """Run Python with `checkout` as working directory and PYTHONPATH, and return its output."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command,
        cwd=checkout,
        env={**os.environ, "PYTHONPATH": str(checkout), "SPARK_LOCAL_IP": "127.0.0.1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        sys.exit(f"{command} exited with {result.returncode} in {checkout}:\n{result.stderr}")
    return result.stdout


def time_cli(checkout: Path, *arguments: str | Path) -> float:
    start_time = time.perf_counter()
    run_python(checkout, "-m", "hopper_spark", *arguments)
    return time.perf_counter() - start_time


def train_default_models(
    checkout: Path, data_settings: Mapping[str, object], directory: Path
) -> Sample:
    """Time a run into `directory / "run"`. Its score is on the test split, or else validation."""
    config_path = directory / "config.yaml"
    config_path.write_text(json.dumps({"data": data_settings}, default=str))  # JSON is valid YAML.
    seconds = time_cli(checkout, "run", config_path, "--out", directory / "run")
    record = json.loads((directory / "run/metrics.json").read_text("utf-8"))
    split_name = "test" if "test" in data_settings else "validation"
    return Sample(seconds, record["models"][record["best"]][split_name]["macro_f1"])


class ReleaseBenchmark:
    """The inputs that both checkouts receive. Each `time_` method measures one checkout once."""

    def __init__(self, data_directory: Path, other_checkout: Path, work_directory: Path) -> None:
        self._other_checkout = other_checkout
        self._work_directory = work_directory
        self._corpus_path = data_directory / CORPUS_DIRECTORY
        self._emoji_sources = {
            split_name: get_tweeteval_source(data_directory / EMOJI_DIRECTORY, split_name)
            for split_name in ("train", "test")
        }

    @cached_property
    def model_path(self) -> Path:
        """The other checkout's default run on the emoji set. It is trained on first use."""
        train_default_models(self._other_checkout, self._emoji_sources, self._work_directory)
        return self._work_directory / "run"

    @cached_property
    def feed_directory(self) -> Path:
        """A directory of `IDLE_FILE_COUNT` small files. It is written on first use."""
        table = pq.read_table(min(self._corpus_path.glob("*.parquet")))
        directory = self._work_directory / "feed"
        directory.mkdir()
        for index in range(IDLE_FILE_COUNT):
            file_table = table.slice(index * ROWS_PER_IDLE_FILE, ROWS_PER_IDLE_FILE)
            pq.write_table(file_table, directory / f"{index}.parquet")
        return directory

    def time_batch_prediction(self, checkout: Path) -> Sample:
        return self._run_probe(checkout, "batch", self._emoji_sources["test"]["path"])

    def time_row_prediction(self, checkout: Path) -> Sample:
        return self._run_probe(checkout, "rows", self._emoji_sources["test"]["path"])

    def time_idle_job(self, checkout: Path) -> Sample:
        output_name = "scored-this" if checkout == THIS_CHECKOUT else "scored-other"
        output_path = self._work_directory / output_name
        return self._run_probe(checkout, "idle", self.feed_directory, output_path)

    def time_predict_command(self, checkout: Path) -> Sample:
        text = "the storm is coming"
        return Sample(time_cli(checkout, "predict", "--model", self.model_path, text))

    def time_score_command(self, checkout: Path) -> Sample:
        arguments: list[str | Path] = ["--model", self.model_path, "--input", self._corpus_path]
        with tempfile.TemporaryDirectory(dir=self._work_directory) as directory:
            output_path = Path(directory, "scored")
            return Sample(time_cli(checkout, "score", *arguments, "--output", output_path))

    def time_default_run(self, checkout: Path) -> Sample:
        return self._time_run(checkout, self._emoji_sources)

    def time_large_run(self, checkout: Path) -> Sample:
        return self._time_run(checkout, {"train": self._corpus_path})

    def _run_probe(self, checkout: Path, mode: str, *paths: Path) -> Sample:
        # -P keeps the probe's directory, which is in this checkout, off the module search path.
        output = run_python(checkout, "-P", PROBE_PATH, mode, self.model_path, *paths)
        return Sample(float(output))

    def _time_run(self, checkout: Path, data_settings: Mapping[str, object]) -> Sample:
        with tempfile.TemporaryDirectory(dir=self._work_directory) as directory:
            return train_default_models(checkout, data_settings, Path(directory))


# The measurements of each case, by title.
CASES = {
    "predict": {
        "predict, one batch": ReleaseBenchmark.time_batch_prediction,
        "predict, one row per call": ReleaseBenchmark.time_row_prediction,
    },
    "predict_startup": {"predict_startup": ReleaseBenchmark.time_predict_command},
    "score": {"score": ReleaseBenchmark.time_score_command},
    "idle": {"idle": ReleaseBenchmark.time_idle_job},
    "default_run": {"default_run (test split)": ReleaseBenchmark.time_default_run},
    "large_run": {"large_run (validation split)": ReleaseBenchmark.time_large_run},
}


def collect_samples(
    measure: Callable[[Path], Sample], checkouts: Mapping[str, Path], repeat_count: int
) -> dict[str, list[Sample]]:
    """Warm up each checkout, then measure each `repeat_count` times, in alternating order."""
    for checkout in checkouts.values():
        measure(checkout)
    samples: dict[str, list[Sample]] = {name: [] for name in checkouts}
    order = list(checkouts)
    for _ in range(repeat_count):
        for name in order:
            samples[name].append(measure(checkouts[name]))
        order.reverse()
    return samples


def print_comparison(title: str, samples_by_checkout: Mapping[str, Sequence[Sample]]) -> None:
    print(title)
    medians = {}
    minimums = {}
    for name, samples in samples_by_checkout.items():
        medians[name] = statistics.median(sample.seconds for sample in samples)
        minimums[name] = min(sample.seconds for sample in samples)
        line = f"  {name}: median {medians[name]:.4g} s, minimum {minimums[name]:.4g} s"
        # Runs are deterministic, so more than one distinct score indicates a defect.
        scores = sorted({sample.macro_f1 for sample in samples if sample.macro_f1 is not None})
        if scores:
            line += ", macro F1 " + " or ".join(f"{100 * score:.4f}" for score in scores)
        print(line)
    print(
        f"  other / this: {medians['other'] / medians['this']:.2f}x by median, "
        f"{minimums['other'] / minimums['this']:.2f}x by minimum",
        flush=True,
    )


def main() -> None:
    parser = create_parser("benchmarks.releases", __doc__)
    parser.add_argument("other_checkout", type=parse_absolute_path, help="a checkout of Hopper")
    add_selection_argument(parser, "cases", CASES)
    parser.add_argument(
        "--repeats",
        type=int,
        default=DEFAULT_REPEAT_COUNT,
        metavar="N",
        help="the number of measurements of each checkout (default: %(default)s)",
    )
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error(f"--repeats must be at least 1, but is {options.repeats}")
    # Without this check, Python would import the installed package in place of the other checkout.
    if not (options.other_checkout / "hopper_spark/__init__.py").is_file():
        parser.error(f"other_checkout ({options.other_checkout}) has no hopper_spark package")

    checkouts = {"this": THIS_CHECKOUT, "other": options.other_checkout}
    for name, checkout in checkouts.items():
        print(f"{name}: {checkout}", flush=True)
    with tempfile.TemporaryDirectory() as work_directory:
        benchmark = ReleaseBenchmark(options.data, options.other_checkout, Path(work_directory))
        for case in options.cases or CASES:
            for title, method in CASES[case].items():
                samples = collect_samples(partial(method, benchmark), checkouts, options.repeats)
                print_comparison(title, samples)


if __name__ == "__main__":
    main()

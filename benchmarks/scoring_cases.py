"""The entry point of the benchmarks that score with a `fast_svm` trained on the emoji set."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import hopper_spark
from benchmarks.arguments import add_selection_argument, create_parser
from benchmarks.harness import BenchmarkData
from benchmarks.inputs import get_tweeteval_source, locate_benchmark_data

RUN_DIRECTORY = "run"

# A case yields its output lines.
Case = Callable[[BenchmarkData], Iterator[str]]


def run_scoring_cases(module_name: str, description: str | None, cases: Mapping[str, Case]) -> None:
    """Train the model into `RUN_DIRECTORY`, and run the `cases` that the command line selects."""
    parser = create_parser(module_name, description)
    add_selection_argument(parser, "cases", cases)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work_directory:
        data = locate_benchmark_data(options.data, Path(work_directory))
        config = {
            "data": {"train": get_tweeteval_source(data.emoji_directory, "train")},
            "models": {"svm": {"type": "fast_svm"}},
        }
        hopper_spark.run(config, out=data.work_directory / RUN_DIRECTORY, quiet=True)
        for name in options.cases or cases:
            print(name, *cases[name](data), sep="\n  ", flush=True)
            shutil.rmtree(data.scratch_directory, ignore_errors=True)

"""Evaluate and time early warning: python -m benchmarks.warning DATA [events] [watch]

events: Hold out each CrisisLex event, and train the detectors on the other events.
watch: Watch the corpus for ten names, and compare the time with that of scoring all its rows.
"""

import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import hopper_spark
from benchmarks.arguments import run_cases
from benchmarks.harness import start_spark_session
from benchmarks.inputs import CORPUS_DIRECTORY

WATCHED_NAMES = [
    "Donald Trump",
    "Barack Obama",
    "Taylor Swift",
    "Justin Bieber",
    "Lionel Messi",
    "Apple",
    "Tesla",
    "Starbucks",
    "United Airlines",
    "Netflix",
]
DETECTORS = {
    "weak": {"type": "weak_linear"},
    "autoencoder": {"type": "autoencoder"},
    "mix": {"type": "ensemble"},
}


def evaluate_events(data_directory: Path, work_directory: Path) -> None:
    event_paths = sorted(data_directory.glob("crisislex/*.csv.gz"))
    metrics_by_model = defaultdict(list)
    for test_path in event_paths:
        train_paths = [path for path in event_paths if path != test_path]
        config = {
            "data": {"train": train_paths, "test": test_path, "text": "tweet"},
            "lexicon": data_directory / "crisislex/lexicon.txt",
            "models": DETECTORS,
        }
        start_time = time.monotonic()
        record = hopper_spark.run(config, out=work_directory / test_path.stem, quiet=True)
        print(f"{test_path.name}: {time.monotonic() - start_time:.0f} s")
        for name, model in record["models"].items():
            metrics = [model["test"][key] for key in ("roc_auc", "precision", "recall")]
            metrics_by_model[name].append(metrics)
            print(f"  {name}: {format_metrics(*metrics)}", flush=True)
    for name, event_metrics in metrics_by_model.items():
        print(f"mean of {name}: {format_metrics(*np.mean(event_metrics, axis=0))}")


def format_metrics(roc_auc: float, precision: float, recall: float) -> str:
    return f"ROC AUC {roc_auc:.3f}, precision {precision:.2f}, recall {recall:.2f}"


def time_watcher(data_directory: Path, work_directory: Path) -> None:
    """Time `watch` and `score` with the same linear detector. The first iteration is a warm-up."""
    start_spark_session().sparkContext.setLogLevel("ERROR")
    corpus_path = data_directory / CORPUS_DIRECTORY
    config = {"data": {"train": next(corpus_path.iterdir())}, "lexicon": "starter"}
    run_directory = hopper_spark.run(config, out=work_directory / "run", quiet=True)["run"]
    for iteration in ("warm-up", "timed"):
        output_path = work_directory / f"scored-{iteration}"
        start_time = time.monotonic()
        hopper_spark.score(run_directory, corpus_path, output_path, incremental=True, quiet=True)
        score_seconds = time.monotonic() - start_time

        watch_settings = {
            "model": run_directory,
            "names": WATCHED_NAMES,
            "input": corpus_path,
            "output": work_directory / f"alerts-{iteration}",
        }
        start_time = time.monotonic()
        record = hopper_spark.watch({"watch": watch_settings}, quiet=True)
        watch_seconds = time.monotonic() - start_time
    print(
        f"watch {watch_seconds:.2f} s ({record['matched']:,} rows matched), "
        f"score {score_seconds:.2f} s"
    )


CASES = {"events": evaluate_events, "watch": time_watcher}


if __name__ == "__main__":
    run_cases("benchmarks.warning", __doc__, CASES)

"""Measure the confidence of default runs: python -m benchmarks.calibration DATA [CASE]...

goemotions: Three emotions as 0/1 tasks, with mean confidence and precision by predicted class.
emoji, imdb: The expected calibration error.
banking77: Precision and coverage under `target_precision: 0.95`.
unknown: The confidence of the sample model on Spanish tweets, and of a model of 12 training rows.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import hopper_spark
from benchmarks.arguments import run_cases
from benchmarks.inputs import get_tweeteval_source, read_lines

EMOTIONS = ("annoyance", "anger", "gratitude")
GOEMOTIONS_TRAINING_ROW_COUNT = 15_000
TINY_TRAINING_ROW_COUNT = 12
HIGH_CONFIDENCE = 0.8
TARGET_PRECISION = 0.95
MIN_BANKING77_COVERAGE = 0.88
SAMPLE_PATH = Path(__file__).parents[1] / "sample/tweets.csv"


def write_rows(path: Path, texts: list[str], labels: list[str]) -> Path:
    pq.write_table(pa.table({"text": texts, "label": labels}), path)
    return path


def evaluate_default_run(run_directory: Path, config: dict[str, Any]) -> dict[str, Any]:
    """Train the default models, and print and return the best one's test metrics."""
    record = hopper_spark.run(config, out=run_directory, quiet=True)
    metrics: dict[str, Any] = record["models"][record["best"]]["test"]
    print(
        f"{run_directory.name}: macro F1 {100 * metrics['macro_f1']:.2f}, "
        f"calibration error {metrics['calibration_error']:.3f}",
        flush=True,
    )
    return metrics


def print_predicted_classes(metrics: dict[str, Any]) -> None:
    for label, class_metrics in metrics["per_class"].items():
        if class_metrics["confidence"] is not None:
            print(
                f"  predicted {label}: mean confidence {class_metrics['confidence']:.3f}, "
                f"precision {class_metrics['precision']:.3f}"
            )


def evaluate_goemotions(data_directory: Path, work_directory: Path) -> None:
    directory = data_directory / "goemotions"
    emotion_names = read_lines(directory / "labels.txt")
    for emotion in EMOTIONS:
        emotion_id = str(emotion_names.index(emotion))
        data = {}
        for split_name, row_limit in (("train", GOEMOTIONS_TRAINING_ROW_COUNT), ("test", None)):
            lines = read_lines(directory / f"{split_name}.tsv")[:row_limit]
            rows = [line.split("\t") for line in lines]
            data[split_name] = write_rows(
                work_directory / f"{emotion}-{split_name}.parquet",
                [row[0] for row in rows],
                [str(int(emotion_id in row[1].split(","))) for row in rows],
            )
        print_predicted_classes(evaluate_default_run(work_directory / emotion, {"data": data}))


def evaluate_emoji(data_directory: Path, work_directory: Path) -> None:
    directory = data_directory / "tweeteval/emoji"
    data = {name: get_tweeteval_source(directory, name) for name in ("train", "test")}
    evaluate_default_run(work_directory / "emoji", {"data": data})


def evaluate_imdb(data_directory: Path, work_directory: Path) -> None:
    data = {
        "root": data_directory / "aclImdb",
        "train": "train",
        "test": "test",
        "format": "folders",
        "where": {"label": ["pos", "neg"]},
    }
    config = {"data": data, "metric": "accuracy"}
    print_predicted_classes(evaluate_default_run(work_directory / "imdb", config))


def evaluate_banking77(data_directory: Path, work_directory: Path) -> None:
    data = {
        "root": data_directory / "banking77",
        "train": "train.csv",
        "test": "test.csv",
        "label": "category",
    }
    config = {"data": data, "target_precision": TARGET_PRECISION}
    point = evaluate_default_run(work_directory / "banking77", config)["at_min_confidence"]
    is_met = point["precision"] >= TARGET_PRECISION and point["coverage"] >= MIN_BANKING77_COVERAGE
    print(
        f"  min confidence {point['threshold']:.3f}: precision {point['precision']:.1%} at "
        f"coverage {point['coverage']:.1%}; the goal of {TARGET_PRECISION:.0%} at "
        f"{MIN_BANKING77_COVERAGE:.0%} is {'met' if is_met else 'missed'}"
    )


def evaluate_unknown_text(data_directory: Path, work_directory: Path) -> None:
    hopper_spark.run({"data": {"train": SAMPLE_PATH}}, out=work_directory / "sample", quiet=True)
    texts = read_lines(data_directory / "semeval2018/es_trial.text")
    predictions = hopper_spark.predict(work_directory / "sample", texts)
    confidence = predictions["confidence"].drop_null().to_numpy()
    print(
        f"Spanish tweets, sample model: mean confidence {confidence.mean():.2f}, "
        f"{np.mean(confidence >= HIGH_CONFIDENCE):.1%} at {HIGH_CONFIDENCE} or more"
    )

    directory = data_directory / "tweeteval/emotion"
    train_path = write_rows(
        work_directory / "tiny.parquet",
        read_lines(directory / "train_text.txt")[:TINY_TRAINING_ROW_COUNT],
        read_lines(directory / "train_labels.txt")[:TINY_TRAINING_ROW_COUNT],
    )
    data = {"train": train_path, "test": get_tweeteval_source(directory, "val")}
    metrics = evaluate_default_run(work_directory / "12 rows", {"data": data})
    mean_confidence = sum(metrics["reliability"][1]) / metrics["rows"]
    print(f"  mean confidence {mean_confidence:.2f}, accuracy {metrics['accuracy']:.2f}")


CASES = {
    "goemotions": evaluate_goemotions,
    "emoji": evaluate_emoji,
    "imdb": evaluate_imdb,
    "banking77": evaluate_banking77,
    "unknown": evaluate_unknown_text,
}


if __name__ == "__main__":
    run_cases("benchmarks.calibration", __doc__, CASES)

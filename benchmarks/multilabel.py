"""Compare multi-label runs with scikit-learn: python -m benchmarks.multilabel DATA [CASE]...

The peer is a one-vs-rest `LinearSVC` on tf-idf features like Hopper's. Each side runs in a new
process. GoEmotions' test set is not read: `conf/goemotions.yaml` evaluates it.
"""

import re
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.arguments import run_cases
from benchmarks.harness import BenchmarkData, BenchmarkFunction, Timer, measure_function
from benchmarks.inputs import CORPUS_DIRECTORY, read_lines

HASHTAG_PATTERN = re.compile(r"#(\w+)")
HASHTAG_COUNT = 1_000
# The size of each split, and the least number of its rows that have each label.
HASHTAG_SPLITS = {"train": (15_000, 10), "validation": (3_000, 1), "test": (5_000, 2)}
PREDICTION_ROW_COUNT = 100_000
WARM_UP_ROW_COUNT = 2_000
SVM_C = 0.1
PEER_C_VALUES = (0.3, 1, 3)

type TaggedText = tuple[str, Sequence[str]]


def write_splits(directory: Path, splits: Mapping[str, Sequence[TaggedText]]) -> BenchmarkData:
    """Write each split as Parquet with `text` and `label`, and return their paths."""
    directory.mkdir()
    for split_name, rows in splits.items():
        texts, label_lists = zip(*rows, strict=True)
        table = pa.table({"text": texts, "label": label_lists})
        pq.write_table(table, directory / f"{split_name}.parquet")
    return BenchmarkData(
        corpus_path=str(directory / "validation.parquet"),
        train_path=str(directory / "train.parquet"),
        test_path=str(directory / "test.parquet"),
        work_directory=directory,
    )


def read_goemotions(path: Path) -> list[TaggedText]:
    fields_by_row = [line.split("\t") for line in read_lines(path)]
    return [(fields[0], fields[1].split(",")) for fields in fields_by_row]


def sample_hashtag_splits(corpus_directory: Path) -> dict[str, list[TaggedText]]:
    """Label distinct tweets with the corpus's most frequent hashtags, and remove all hashtags."""
    tags_by_text = {}
    for tweet in pq.read_table(corpus_directory, columns=["text"])["text"].to_pylist():
        if "#" in tweet and (text := " ".join(HASHTAG_PATTERN.sub("", tweet).split())):
            tags_by_text[text] = sorted(set(HASHTAG_PATTERN.findall(tweet.lower())))
    tag_counts = Counter(tag for tags in tags_by_text.values() for tag in tags)
    labels = dict(tag_counts.most_common(HASHTAG_COUNT))
    rows = [(text, [tag for tag in tags if tag in labels]) for text, tags in tags_by_text.items()]
    rows = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
    unused_rows = {index: row for index, row in enumerate(rows) if row[1]}
    indices_by_label = defaultdict(list)
    for index, (_, tags) in unused_rows.items():
        for tag in tags:
            indices_by_label[tag].append(index)

    splits = {}
    for split_name, (row_count, min_label_count) in HASHTAG_SPLITS.items():
        split = []
        label_counts: Counter[str] = Counter()
        for label in reversed(labels):
            for index in indices_by_label[label]:
                if label_counts[label] < min_label_count and index in unused_rows:
                    split.append(unused_rows.pop(index))
                    label_counts.update(split[-1][1])
        split += [unused_rows.pop(index) for index in list(unused_rows)[: row_count - len(split)]]
        splits[split_name] = split
    return splits


def read_split(path: str) -> tuple[list[str], list[list[str]]]:
    columns = pq.read_table(path).to_pydict()
    return columns["text"], columns["label"]


def compute_micro_f1(y_true: Sequence[Sequence[str]], y_pred: Sequence[Sequence[str]]) -> float:
    pairs = list(zip(y_true, y_pred, strict=True))
    correct_count = sum(len(set(expected) & set(predicted)) for expected, predicted in pairs)
    return 2 * correct_count / sum(len(expected) + len(predicted) for expected, predicted in pairs)


def time_hopper_speed(data: BenchmarkData, timer: Timer) -> list[float]:
    """Return the CPU seconds of a complete run with one SVM fit, and of `predict`."""
    import hopper_spark

    config = {
        "data": {"train": data.train_path, "validation": data.corpus_path},
        "models": {"svm": {"type": "fast_svm", "c": SVM_C}},
        "out": data.create_output_path(),
    }
    texts, _ = read_split(data.test_path)
    times = [time.process_time()]
    with timer.time_block():
        record = hopper_spark.run(config)
    times.append(time.process_time())
    hopper_spark.load(record["run"]).predict(texts)
    return np.diff([*times, time.process_time()]).tolist()


def time_peer_speed(data: BenchmarkData, timer: Timer) -> list[float]:
    """Return the CPU seconds of one fit, which tunes no threshold, and of `predict`."""
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MultiLabelBinarizer
    from sklearn.svm import LinearSVC

    from benchmarks.sklearn_features import create_tfidf_features

    train_texts, label_lists = read_split(data.train_path)
    texts, _ = read_split(data.test_path)
    classifier = OneVsRestClassifier(LinearSVC(C=SVM_C, class_weight="balanced"))
    pipeline = make_pipeline(create_tfidf_features(), classifier)
    times = [time.process_time()]
    with timer.time_block():
        pipeline.fit(train_texts, MultiLabelBinarizer().fit_transform(label_lists))
    times.append(time.process_time())
    pipeline.predict(texts)
    return np.diff([*times, time.process_time()]).tolist()


def time_default_run(data: BenchmarkData, timer: Timer) -> list[float]:
    """Return the test micro F1 and the CPU seconds of a run that gets only the training split."""
    import hopper_spark

    with timer.time_block():
        run = hopper_spark.run(
            {"data": {"train": data.train_path}, "out": data.create_output_path()}
        )
    cpu_seconds = time.process_time()
    texts, y_true = read_split(data.test_path)
    y_pred = hopper_spark.load(run["run"]).predict(texts)["prediction"].to_pylist()
    return [compute_micro_f1(y_true, y_pred), cpu_seconds]


def time_tuned_peer(c: float, data: BenchmarkData, timer: Timer) -> list[float]:
    """Return the same, with one threshold for all labels that the validation split selects."""
    from sklearn.metrics import precision_recall_curve
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MultiLabelBinarizer
    from sklearn.svm import LinearSVC

    from benchmarks.sklearn_features import create_tfidf_features

    binarizer = MultiLabelBinarizer()
    pipeline = make_pipeline(create_tfidf_features(), OneVsRestClassifier(LinearSVC(C=c)))
    with timer.time_block():
        texts, label_lists = read_split(data.train_path)
        pipeline.fit(texts, binarizer.fit_transform(label_lists))
        texts, label_lists = read_split(data.corpus_path)
        precision, recall, thresholds = precision_recall_curve(
            binarizer.transform(label_lists).ravel(), pipeline.decision_function(texts).ravel()
        )
        threshold = thresholds[np.argmax(precision * recall / (precision + recall + 1e-12))]
    cpu_seconds = time.process_time()
    texts, y_true = read_split(data.test_path)
    y_pred = binarizer.inverse_transform(pipeline.decision_function(texts) >= threshold)
    return [compute_micro_f1(y_true, y_pred), cpu_seconds]


def compare_speed(data_directory: Path, work_directory: Path) -> None:
    """Fit on GoEmotions, and predict tweets of the corpus, which neither side has seen."""
    corpus = pq.read_table(data_directory / CORPUS_DIRECTORY, columns=["text"])
    tweets = corpus["text"][:PREDICTION_ROW_COUNT].to_pylist()
    splits = {
        "train": read_goemotions(data_directory / "goemotions/train.tsv"),
        "validation": read_goemotions(data_directory / "goemotions/dev.tsv"),
        "test": [(tweet, ()) for tweet in tweets],
    }
    data = write_splits(work_directory / "speed", splits)
    sample = {name: rows[:WARM_UP_ROW_COUNT] for name, rows in splits.items()}
    warm_up_data = write_splits(work_directory / "warm-up", sample)
    for name, function in {"Hopper": time_hopper_speed, "scikit-learn": time_peer_speed}.items():
        measurement = measure_function(function, data, warm_up_data)
        fit_seconds, predict_seconds = np.array(measurement.score)
        print(
            f"{name}: fit {measurement.seconds:.1f} s ({fit_seconds:.1f} CPU seconds), "
            f"predict {len(tweets):,} rows {predict_seconds:.2f} CPU seconds",
            flush=True,
        )


def compare_on_hashtags(
    functions: Mapping[str, BenchmarkFunction], data_directory: Path, work_directory: Path
) -> None:
    splits = sample_hashtag_splits(data_directory / CORPUS_DIRECTORY)
    data = write_splits(Path(tempfile.mkdtemp(dir=work_directory)) / "hashtags", splits)
    for name, function in functions.items():
        measurement = measure_function(function, data)
        micro_f1, cpu_seconds = np.array(measurement.score)
        print(
            f"{name}: {measurement.seconds:.0f} s ({cpu_seconds:.0f} CPU seconds), peak memory "
            f"{measurement.peak_memory_gb:.1f} GB, test micro F1 {100 * micro_f1:.1f}",
            flush=True,
        )


CASES = {
    "speed": compare_speed,
    "hashtags": partial(compare_on_hashtags, {"Hopper": time_default_run}),
    "hashtags_peer": partial(
        compare_on_hashtags,
        {f"scikit-learn, C={c}": partial(time_tuned_peer, c) for c in PEER_C_VALUES},
    ),
}

if __name__ == "__main__":
    run_cases("benchmarks.multilabel", __doc__, CASES)

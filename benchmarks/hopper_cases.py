"""Hopper's side of each case of `python -m benchmarks`. A returned score is a test macro F1."""

import time
from collections.abc import Mapping

import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import f1_score

import hopper_spark
from benchmarks.harness import BenchmarkData, Timer, start_spark_session
from benchmarks.inputs import (
    SAMPLE_DIRECTORY,
    get_tweeteval_source,
    iter_unseen_tweets,
    read_emoji_split,
    vectorize_splits,
)

UNIGRAM_TFIDF = {"words": 1, "chars": None, "weighting": "tfidf"}
NAIVE_BAYES = {"type": "naive_bayes"}
FAST_SVM = {"type": "fast_svm"}
SVM_C = 0.05


def _create_config(
    data: BenchmarkData, train_source: object, models: Mapping[str, object], **settings: object
) -> Mapping[str, object]:
    output_path = data.create_output_path()
    return {"data": {"train": train_source}, "models": models, "out": output_path, **settings}


def time_tokenization(data: BenchmarkData, timer: Timer) -> None:
    """Time all of `hopper prepare`, which also fingerprints, shuffles and splits the rows."""
    start_spark_session()
    with timer.time_block():
        hopper_spark.prepare(_create_config(data, data.corpus_path, {"nb": NAIVE_BAYES}))


def time_tfidf(data: BenchmarkData, timer: Timer) -> None:
    """Time `prepare` and `features`. With a validation file, no corpus row is held out."""
    start_spark_session()
    config = _create_config(data, data.corpus_path, {"nb": NAIVE_BAYES}, features=UNIGRAM_TFIDF)
    overrides = {"data.validation": data.work_directory / SAMPLE_DIRECTORY}
    with timer.time_block():
        hopper_spark.features(config, set=overrides)


def time_linear_svc(data: BenchmarkData, timer: Timer) -> float:
    """Time one fit on all training rows, including validation and writing the bundle."""
    start_spark_session()
    train_source = get_tweeteval_source(data.emoji_directory, "train")
    models = {"svc": {"type": "linear_svc"}}
    config = _create_config(data, train_source, models, features=UNIGRAM_TFIDF)
    overrides = {
        "data.validation": get_tweeteval_source(data.emoji_directory, "val"),
        "data.test": get_tweeteval_source(data.emoji_directory, "test"),
    }
    hopper_spark.features(config, set=overrides)
    with timer.time_block():
        hopper_spark.train(config, set=overrides)
    return hopper_spark.evaluate(config, set=overrides)["models"]["svc"]["test"]["macro_f1"]


def time_svm_solver(data: BenchmarkData, timer: Timer) -> float:
    """Time one fit of the `fast_svm` solver on vectors that are already in memory."""
    from hopper_spark.kernels.csr import add_product
    from hopper_spark.models.common.class_weights import BinaryWeights, compute_class_weights
    from hopper_spark.models.fast_svm.settings import FastSvmSettings
    from hopper_spark.models.fast_svm.solver import SvmProblem, SvmSolver

    train_batches, test_batches, column_count = vectorize_splits(data)
    class_counts = np.bincount(np.concatenate([batch.labels for batch in train_batches]))
    default_settings = FastSvmSettings(type="fast_svm")
    class_weights = compute_class_weights("balanced", [], class_counts)
    problem = SvmProblem(
        column_count=column_count,
        row_weights=BinaryWeights.from_class_weights(class_weights),
        max_epochs=default_settings.epochs,
        tolerance=default_settings.tolerance,
        seed=0,
    )
    with timer.time_block():
        state = problem.create_initial_state(int(class_counts.sum()))
        solver = SvmSolver(problem=problem, c=SVM_C, state=state)
        weights = solver.fit_weights(lambda: train_batches)

    intercepts = weights[-1]
    predictions = []
    for batch in test_batches:
        scores = np.tile(intercepts, (len(batch.labels), 1))
        add_product(batch.matrix, weights, scores)
        predictions.append(scores[:, : len(class_counts)].argmax(axis=1))
    y_true = np.concatenate([batch.labels for batch in test_batches])
    return f1_score(y_true, np.concatenate(predictions), average="macro")


def time_scoring(data: BenchmarkData, timer: Timer) -> None:
    """Time scoring the corpus from Parquet to Parquet, with unigram naive Bayes."""
    start_spark_session()
    config = _create_config(data, data.train_path, {"nb": NAIVE_BAYES}, features=UNIGRAM_TFIDF)
    run_directory = hopper_spark.run(config)["run"]
    with timer.time_block():
        hopper_spark.score(run_directory, data.corpus_path, data.create_output_path())


def time_prediction(data: BenchmarkData, timer: Timer) -> float:
    """Measure the CPU time of `predict` on the corpus, with the emoji set's default `fast_svm`."""
    train_source = get_tweeteval_source(data.emoji_directory, "train")
    record = hopper_spark.run(_create_config(data, train_source, {"svm": FAST_SVM}))
    model = hopper_spark.load(record["run"])
    model.predict("loaded")  # The first call loads the kernels.
    for texts in iter_unseen_tweets(data):
        with timer.time_block(time.process_time):
            model.predict(texts)
    test_table = read_emoji_split(data.emoji_directory, "test")
    y_pred = model.predict(test_table["text"])["prediction"].to_pylist()
    return f1_score(test_table["label"].to_pylist(), y_pred, average="macro")


def time_end_to_end(data: BenchmarkData, timer: Timer) -> list[float]:
    """Time a complete run (hold out, select C, validate and refit), and scoring the test rows."""
    start_spark_session()
    models = {"nb": NAIVE_BAYES, "svm": FAST_SVM}
    output_paths = {name: data.create_output_path() for name in models}
    config = _create_config(data, data.train_path, models, features={"words": 1, "chars": None})
    with timer.time_block():
        run_directory = hopper_spark.run(config)["run"]
        for name, output_path in output_paths.items():
            bundle_path = f"{run_directory}/models/{name}"
            hopper_spark.score(bundle_path, data.test_path, output_path, keep="label")
    scores = []
    for output_path in output_paths.values():
        columns = pq.read_table(output_path).to_pydict()
        scores.append(f1_score(columns["label"], columns["prediction"], average="macro"))
    return scores


def time_default_run(data: BenchmarkData, timer: Timer) -> float:
    """Time a run with the minimal config, including the start-up of Hopper's own session."""
    config = {
        "data": {"train": data.train_path, "test": data.test_path},
        "out": data.create_output_path(),
    }
    with timer.time_block():
        record = hopper_spark.run(config, master="local[2]")
    return record["models"][record["best"]]["test"]["macro_f1"]

"""Compare models with scikit-learn and XGBoost: python -m benchmarks.models DATA [MODEL]...

Both sides fit Hopper's feature matrix, and both score raw text with the same vocabulary.
"""

import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow.parquet as pq
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Perceptron, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import hopper_spark
from benchmarks.arguments import add_selection_argument, create_parser
from benchmarks.harness import Timer, start_spark_session
from benchmarks.inputs import CORPUS_DIRECTORY, EMOJI_DIRECTORY, get_tweeteval_source
from hopper_spark.kernels.jit import Array

DENSE_BATCH_SIZE = 20_000
SCORED_ROW_COUNT = 100_000
VALIDATION_ROW_COUNT = 500
NB_SVM_C = 0.01
BINARY_FEATURES = {"words": 1, "chars": None, "weighting": "binary"}
LIMITED_FEATURES = BINARY_FEATURES | {"max_terms": 2_000}


class Estimator(Protocol):
    """The part of scikit-learn's interface that a peer needs."""

    def fit(self, matrix: csr_matrix, labels: Array, /) -> object: ...

    def predict(self, matrix: csr_matrix, /) -> object: ...


class BatchedGaussianNB:
    """scikit-learn's `GaussianNB` accepts only dense input, so it receives batches of rows."""

    def fit(self, matrix: csr_matrix, labels: Array) -> None:
        self.model = GaussianNB()
        for offset in range(0, len(labels), DENSE_BATCH_SIZE):
            batch = slice(offset, offset + DENSE_BATCH_SIZE)
            self.model.partial_fit(matrix[batch].toarray(), labels[batch], np.unique(labels))

    def predict(self, matrix: csr_matrix) -> list[Array]:
        return [
            self.model.predict(matrix[offset : offset + DENSE_BATCH_SIZE].toarray())
            for offset in range(0, matrix.shape[0], DENSE_BATCH_SIZE)
        ]


class NbSvm:
    """One-vs-rest `LinearSVC` on features that are scaled by naive Bayes log-count ratios."""

    def fit(self, matrix: csr_matrix, labels: Array) -> None:
        weights_by_class = []
        for label in np.unique(labels):
            is_positive = labels == label
            positive_counts = np.ravel(matrix[is_positive].sum(axis=0)) + 1
            negative_counts = np.ravel(matrix[~is_positive].sum(axis=0)) + 1
            positive_frequencies = positive_counts / positive_counts.sum()
            log_ratios = np.log(positive_frequencies / negative_counts * negative_counts.sum())
            svm = LinearSVC(C=NB_SVM_C, dual=True)
            svm.fit(matrix.multiply(log_ratios).tocsr(), is_positive)
            weights_by_class.append([*svm.coef_[0] * log_ratios, *svm.intercept_])
        self.weights = np.transpose(weights_by_class)  # The last row holds the intercepts.

    def predict(self, matrix: csr_matrix) -> Array:
        return (matrix @ self.weights[:-1] + self.weights[-1]).argmax(axis=1)


@dataclass(frozen=True, kw_only=True)
class ModelComparison:
    """The settings of a Hopper model, and the constructor of the equivalent estimator."""

    settings: Mapping[str, object]
    features: Mapping[str, object]
    create_peer: Callable[[], Estimator]


MODELS = {
    "gaussian": ModelComparison(
        settings={"type": "naive_bayes", "variant": "gaussian"},
        features=LIMITED_FEATURES,
        create_peer=BatchedGaussianNB,
    ),
    "perceptron": ModelComparison(
        settings={"type": "perceptron", "averaged": False},
        features=BINARY_FEATURES,
        create_peer=partial(Perceptron, n_jobs=2),
    ),
    "averaged": ModelComparison(
        settings={"type": "perceptron"},
        features=BINARY_FEATURES,
        create_peer=partial(
            SGDClassifier,
            loss="perceptron",
            penalty=None,
            learning_rate="constant",
            eta0=1,
            average=True,
            n_jobs=2,
        ),
    ),
    "nbsvm": ModelComparison(
        settings={"type": "fast_svm", "nb_weights": 1, "c": NB_SVM_C, "class_weights": "none"},
        features=BINARY_FEATURES,
        create_peer=NbSvm,
    ),
    "xgboost": ModelComparison(
        settings={"type": "xgboost", "trees": 5, "class_weights": "none", "workers": 2},
        features=LIMITED_FEATURES,
        create_peer=partial(
            XGBClassifier,
            n_estimators=5,
            learning_rate=0.2,
            colsample_bytree=0.3,
            max_bin=16,
            n_jobs=2,
        ),
    ),
}


def read_features(directory: str) -> tuple[csr_matrix, Array, list[str]]:
    """Return the training matrix, labels and terms that `hopper features` wrote to `directory`."""
    vectors = pq.read_table(f"{directory}/train")
    terms = pq.read_table(f"{directory}/vocabulary.parquet")["term"].to_pylist()
    indices = vectors["indices"].combine_chunks()
    values = vectors["values"].combine_chunks()
    shape = (len(vectors), len(terms))
    matrix = csr_matrix((values.flatten(), indices.flatten(), indices.offsets), shape)
    return matrix, vectors["label"].to_numpy(), terms


def measure_throughput(predict: Callable[[list[str]], object], texts: list[str]) -> float:
    """Return the rows per CPU second of one call, rounded to thousands."""
    timer = Timer()
    with timer.time_block(time.process_time):
        predict(texts)
    return round(len(texts) / timer.seconds, -3)


def compare_model(
    name: str, data_settings: Mapping[str, object], texts: list[str], run_directory: Path
) -> None:
    """Print a table row with the fit time and the scoring throughput of both sides."""
    comparison = MODELS[name]
    model_settings = {**comparison.settings, "features": comparison.features}
    config = {"data": data_settings, "models": {name: model_settings}, "out": run_directory}
    feature_directory = hopper_spark.features(config, quiet=True)["models"][name]["features"]
    matrix, labels, terms = read_features(feature_directory)

    result = hopper_spark.train(config, quiet=True)["models"][name]
    hopper_seconds = result["finished"] - result["started"]
    peer = comparison.create_peer()
    peer_timer = Timer()
    with peer_timer.time_block():
        peer.fit(matrix, labels)

    model = hopper_spark.load(run_directory / "models" / name)
    model.predict("loaded")  # The first call loads the kernels.
    vectorizer = CountVectorizer(vocabulary=terms, binary=True, token_pattern=r"[#@]?\w+|\S")
    hopper_rate = measure_throughput(model.predict, texts)
    peer_rate = measure_throughput(lambda batch: peer.predict(vectorizer.transform(batch)), texts)
    print(
        f"| `{name}` | {len(labels):,} | {hopper_seconds:.1f}, {peer_timer.seconds:.1f} "
        f"| {hopper_rate:,.0f}, {peer_rate:,.0f} |",
        flush=True,
    )


def main() -> None:
    parser = create_parser("benchmarks.models", __doc__)
    add_selection_argument(parser, "models", MODELS)
    options = parser.parse_args()
    corpus_path = options.data / CORPUS_DIRECTORY
    emoji_source = get_tweeteval_source(options.data / EMOJI_DIRECTORY, "train")
    texts = pq.read_table(corpus_path, columns=["text"])["text"][:SCORED_ROW_COUNT].to_pylist()
    start_spark_session("4g").sparkContext.setLogLevel("ERROR")
    print("| Model | Rows | Fit (s): Hopper, peer | Rows per CPU second: Hopper, peer |")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work_directory:
        # With a validation file, no training row is held out.
        validation_path = Path(work_directory, "validation.parquet")
        validation_table = pq.read_table(next(corpus_path.iterdir()))[:VALIDATION_ROW_COUNT]
        pq.write_table(validation_table, validation_path)
        for train_source in (emoji_source, corpus_path):
            data_settings = {"train": train_source, "validation": validation_path, "folds": None}
            for name in options.models or MODELS:
                compare_model(name, data_settings, texts, Path(work_directory, "run"))


if __name__ == "__main__":
    main()

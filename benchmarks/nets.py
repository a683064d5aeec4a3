"""Time the nets against plain Keras: python -m benchmarks.nets DATA [CASE]..."""

import json
import logging
import math
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from sklearn.metrics import f1_score

import hopper_spark
from benchmarks.arguments import add_selection_argument, create_parser
from benchmarks.harness import (
    BenchmarkData,
    Measurement,
    Timer,
    measure_function,
    start_spark_session,
)
from benchmarks.inputs import get_tweeteval_source, locate_benchmark_data
from hopper_spark.featurization.sequence_encoding import SequenceEncoder
from hopper_spark.featurization.tokenization import tokenize_column
from hopper_spark.kernels.jit import Array
from hopper_spark.models.common.class_weights import compute_class_weights
from hopper_spark.models.common.neural.details import VOCABULARY_TABLE, WEIGHTS_TABLE
from hopper_spark.models.common.neural.weights import to_weight_arrays
from hopper_spark.models.neural_classifier.encoders import create_sequence_encoder
from hopper_spark.models.neural_classifier.settings import CharCnnSettings
from hopper_spark.settings.text import TextSettings
from hopper_spark.storage.token_shards import get_token_columns
from hopper_spark.text.columns import TextColumns

# The architecture of the SemEval-2018 Hopper system.
RAW_NET_SETTINGS = {
    "type": "char_cnn_bilstm",
    "length": 80,
    "embedding": 128,
    "filters": 64,
    "units": 128,
    "dropout": 0.25,
    "readout": "last",
}
NET_SETTINGS = CharCnnSettings.model_validate(RAW_NET_SETTINGS)
EARLY_STOPPING_EPOCHS = 5
SCORED_ROW_COUNT = 200_000
SCORED_ID_STRIDE = 6
INPUT_FILE_COUNT = 4
ROWS_PER_WARM_UP_FILE = 1_000


class EpochTimeRecorder(logging.Handler):
    """Records the time at which Hopper logs the end of each epoch."""

    def __init__(self) -> None:
        super().__init__()
        self.end_times: list[float] = []

    def emit(self, record: logging.LogRecord) -> None:
        if ": epoch" in record.getMessage():
            self.end_times.append(record.created)


def _create_config(data: BenchmarkData, **net_settings: int) -> Mapping[str, object]:
    return {
        "data": {"train": get_tweeteval_source(data.emoji_directory, "train")},
        "models": {"net": RAW_NET_SETTINGS | net_settings},
        "out": data.create_output_path(),
    }


def _encode_padded(encoder: SequenceEncoder, token_columns: TextColumns) -> Array:
    """Return the token IDs of all rows, padded to the net's maximum length."""
    [token_ids] = encoder.encode(token_columns).get_inputs(np.arange(len(token_columns[0])))
    return np.pad(token_ids, [(0, 0), (0, NET_SETTINGS.length - token_ids.shape[1])])


def _read_token_split(encoder: SequenceEncoder, directory: Path) -> tuple[Array, Array]:
    """Return the padded token IDs and the class indices of a directory of token shards."""
    table = pq.read_table(directory)
    return _encode_padded(encoder, get_token_columns(table)), table["label"].to_numpy()


def time_keras_training(data: BenchmarkData, timer: Timer) -> float:
    """Time `model.fit` up to its best epoch, without the epochs before early stopping."""
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # Hopper's ranks set this too.
    import keras
    from keras import layers

    run_directory = Path(data.create_output_path())
    record = hopper_spark.features(_create_config(data), out=run_directory, master="local[2]")
    vocabulary = pq.read_table(f"{record['models']['net']['features']}/vocabulary.parquet")
    encoder = create_sequence_encoder(NET_SETTINGS, vocabulary)
    [token_directory] = run_directory.glob("tokens/*")
    x_train, y_train = _read_token_split(encoder, token_directory / "train")
    x_validation, y_validation = _read_token_split(encoder, token_directory / "validation")

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            layers.Embedding(encoder.vocabulary_size, NET_SETTINGS.embedding),
            layers.Dropout(NET_SETTINGS.dropout),
            layers.Conv1D(
                NET_SETTINGS.filters, NET_SETTINGS.kernel, padding="same", activation="relu"
            ),
            layers.MaxPooling1D(NET_SETTINGS.pool),
            layers.Bidirectional(layers.LSTM(NET_SETTINGS.units)),
            layers.Dropout(NET_SETTINGS.dropout),
            layers.Dense(int(y_train.max()) + 1, "softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    class_weights = compute_class_weights(NET_SETTINGS.class_weights, [], np.bincount(y_train))
    scores = []
    elapsed_seconds = []
    start_time = time.perf_counter()

    def validate_epoch(epoch: int, logs: object) -> None:
        y_pred = model.predict(x_validation, batch_size=256, verbose=0).argmax(axis=1)
        scores.append(f1_score(y_validation, y_pred, average="macro"))
        elapsed_seconds.append(time.perf_counter() - start_time)
        print(f"Keras: macro F1 {scores[-1]:.4f} after {elapsed_seconds[-1]:.0f} s", flush=True)
        model.stop_training = epoch - np.argmax(scores) >= EARLY_STOPPING_EPOCHS

    model.fit(
        x_train,
        y_train,
        sample_weight=class_weights[y_train],
        epochs=100,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=validate_epoch)],
        verbose=0,
    )
    timer.seconds = elapsed_seconds[np.argmax(scores)]
    return max(scores)


def time_hopper_training(target_macro_f1: float, data: BenchmarkData, timer: Timer) -> float:
    """Time a run from the input files to the first epoch that reaches `target_macro_f1`."""
    start_spark_session()
    recorder = EpochTimeRecorder()
    logging.getLogger("hopper").addHandler(recorder)
    start_time = time.time()
    record = hopper_spark.run(_create_config(data, workers=2, epochs=12))
    scores = [epoch["macro_f1"] for epoch in record["models"]["net"]["history"]]
    timer.seconds = math.inf
    for epoch_index, score in enumerate(scores):
        if score >= target_macro_f1:
            timer.seconds = recorder.end_times[epoch_index] - start_time
            break
    return max(scores)


def time_epoch(rank_count: int, data: BenchmarkData, timer: Timer) -> float:
    """Time the second epoch's steps, with the default batch size of a large corpus.

    The process is pinned to `rank_count` cores, and the JVM and the ranks inherit that affinity.
    """
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:rank_count])
    config = _create_config(data, workers=rank_count, epochs=2, batch_size=256)
    result = hopper_spark.run(config, master=f"local[{rank_count}]")["models"]["net"]
    timer.seconds = result["history"][1]["seconds"]
    return result["validation"]["macro_f1"]


def _write_input_files(table: pa.Table, directory: Path, rows_per_file: int) -> None:
    directory.mkdir()
    for index in range(INPUT_FILE_COUNT):
        file_table = table.slice(index * rows_per_file, rows_per_file)
        pq.write_table(file_table, directory / f"{index}.parquet")


def time_hopper_scoring(data: BenchmarkData, timer: Timer) -> None:
    """Time scoring from raw text. This also writes the model and the input of the Keras UDF."""
    start_spark_session()
    directory = data.work_directory
    record = hopper_spark.run(_create_config(data, workers=2, epochs=1), out=directory / "net")
    model = hopper_spark.load(record["run"])
    scored_ids = range(0, SCORED_ID_STRIDE * SCORED_ROW_COUNT, SCORED_ID_STRIDE)
    corpus = ds.dataset(data.corpus_path)
    raw_table = corpus.to_table(["id", "text"], ds.field("id").isin(scored_ids))
    encoder = create_sequence_encoder(NET_SETTINGS, model.bundle.artifact.tables[VOCABULARY_TABLE])
    tokens = tokenize_column(raw_table["text"].combine_chunks(), TextSettings())
    token_ids = _encode_padded(encoder, [tokens])
    padded_table = pa.table({"id": raw_table["id"], "token_ids": list(token_ids)})
    for name, table in {"raw": raw_table, "padded": padded_table}.items():
        _write_input_files(table, directory / name, len(table) // INPUT_FILE_COUNT)
        _write_input_files(table, directory / f"{name}-sample", ROWS_PER_WARM_UP_FILE)

    hopper_spark.score(model, directory / "raw-sample", data.create_output_path())
    with timer.time_block():
        hopper_spark.score(model, directory / "raw", directory / "hopper-scored")


def time_keras_udf(data: BenchmarkData, timer: Timer) -> float:
    """Time `predict_batch_udf`, and return the fraction of its predictions that equal Hopper's."""
    from pyspark.ml.functions import predict_batch_udf
    from pyspark.sql.types import LongType

    directory = data.work_directory
    model = hopper_spark.load(directory / "net")
    weights = to_weight_arrays(model.bundle.artifact.tables[WEIGHTS_TABLE])

    def load_predict_function() -> Callable[[Array], Array]:
        os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
        from hopper_spark.models.neural_classifier.architectures import build_classifier

        network = build_classifier(
            NET_SETTINGS,
            vocabulary_size=len(weights[0]),
            field_count=1,
            class_count=len(weights[-1]),
        )
        network.set_weights(weights)
        return lambda token_ids: network.predict_on_batch([token_ids]).argmax(axis=1)

    spark = start_spark_session("4g")
    predict_class = predict_batch_udf(
        load_predict_function,
        return_type=LongType(),
        batch_size=500,
        input_tensor_shapes=[[NET_SETTINGS.length]],
    )

    def score_directory(input_directory: Path, output_path: str) -> None:
        frame = spark.read.parquet(str(input_directory))
        class_index = predict_class("token_ids").alias("class_index")
        frame.select("id", class_index).write.parquet(output_path)

    score_directory(directory / "padded-sample", data.create_output_path())
    output_path = data.create_output_path()
    with timer.time_block():
        score_directory(directory / "padded", output_path)

    hopper_rows = pq.read_table(directory / "hopper-scored").to_pylist()
    hopper_predictions = {row["id"]: row["prediction"] for row in hopper_rows}
    is_equal = [
        hopper_predictions[str(row["id"])] == model.labels[row["class_index"]]
        for row in pq.read_table(output_path).to_pylist()
    ]
    return float(np.mean(is_equal))


def compare_training(data: BenchmarkData) -> tuple[Measurement, Measurement]:
    peer = measure_function(time_keras_training, data)
    assert isinstance(peer.score, float)
    return measure_function(partial(time_hopper_training, peer.score), data), peer


def compare_rank_counts(data: BenchmarkData) -> tuple[Measurement, Measurement]:
    two_ranks = measure_function(partial(time_epoch, 2), data)
    return two_ranks, measure_function(partial(time_epoch, 1), data)


def compare_scoring(data: BenchmarkData) -> tuple[Measurement, Measurement]:
    hopper = measure_function(time_hopper_scoring, data)
    return hopper, measure_function(time_keras_udf, data)


# Each case returns Hopper's measurement, and then the peer's.
CASES = {"training": compare_training, "ranks": compare_rank_counts, "scoring": compare_scoring}


def main() -> None:
    parser = create_parser("benchmarks.nets", __doc__)
    add_selection_argument(parser, "cases", CASES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work_directory:
        data = locate_benchmark_data(options.data, Path(work_directory))
        for name in options.cases or CASES:
            hopper, peer = CASES[name](data)
            print(name)
            print(f"  Hopper: {json.dumps(asdict(hopper))}")
            print(f"  peer: {json.dumps(asdict(peer))}")
            print(f"  ratio: {peer.seconds / hopper.seconds:.2f}x", flush=True)


if __name__ == "__main__":
    main()

"""The input data that both sides of a comparison receive."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from benchmarks.harness import BenchmarkData

if TYPE_CHECKING:
    from hopper_spark.kernels.jit import Array
    from hopper_spark.models.common.batches import LabelledBatch
    from hopper_spark.settings.data import Source
    from hopper_spark.storage.readers.base import InputSplit
    from hopper_spark.text.columns import TextColumns

CORPUS_DIRECTORY = "tweets-1.2m"
EMOJI_DIRECTORY = "tweeteval/emoji"
SAMPLE_DIRECTORY = "sample"
SAMPLE_FILE_COUNT = 2
ROWS_PER_SAMPLE_FILE = 1_000
TEST_ID_INTERVAL = 10
IDS_PER_COPY = 10_000_000
PREDICTION_BATCH_SIZE = 10_000
ROWS_PER_SHARD = 70_000


class VectorizedSplits(NamedTuple):
    """The feature vectors and class indices of the corpus."""

    train_batches: list[LabelledBatch]
    test_batches: list[LabelledBatch]
    column_count: int


def locate_benchmark_data(data_directory: Path, work_directory: Path) -> BenchmarkData:
    """Return the paths of the corpus and the emoji set, without a train and test split."""
    return BenchmarkData(
        corpus_path=str(data_directory / CORPUS_DIRECTORY),
        emoji_directory=data_directory / EMOJI_DIRECTORY,
        work_directory=work_directory,
    )


def prepare_benchmark_data(
    data_directory: Path, work_directory: Path
) -> tuple[BenchmarkData, BenchmarkData]:
    """Split the corpus into `work_directory`, and return the full data and a warm-up sample."""
    data = locate_benchmark_data(data_directory, work_directory)
    corpus = ds.dataset(data.corpus_path, format="parquet")
    for index, fragment in enumerate(corpus.get_fragments()):
        table = fragment.to_table()
        is_test = table["id"].to_numpy() % TEST_ID_INTERVAL == 0
        splits = {"train": table.filter(~is_test), "test": table.filter(is_test)}
        if index < SAMPLE_FILE_COUNT:
            splits[SAMPLE_DIRECTORY] = table[:ROWS_PER_SAMPLE_FILE]
        for split_name, split_table in splits.items():
            (work_directory / split_name).mkdir(exist_ok=True)
            pq.write_table(split_table, work_directory / split_name / f"{index:03d}.parquet")

    full_data = replace(
        data, train_path=str(work_directory / "train"), test_path=str(work_directory / "test")
    )
    sample_path = str(work_directory / SAMPLE_DIRECTORY)
    sample_data = replace(
        data, corpus_path=sample_path, train_path=sample_path, test_path=sample_path
    )
    return full_data, sample_data


def copy_with_new_ids(corpus_directory: Path, directory: Path, copy_index: int) -> Path:
    """Copy the corpus to `directory`, with ids that no other `copy_index` has."""
    directory.mkdir(parents=True)
    for path in corpus_directory.glob("*.parquet"):
        table = pq.read_table(path)
        ids = pc.add(table["id"], copy_index * IDS_PER_COPY)
        table = table.set_column(table.column_names.index("id"), "id", ids)
        pq.write_table(table, directory / path.name, compression="zstd")
    return directory


def read_lines(path: Path) -> list[str]:
    """Split only at line feeds, because a tweet may contain other line separators."""
    return path.read_bytes().decode().removesuffix("\n").split("\n")


def get_tweeteval_source(directory: Path, split_name: str) -> dict[str, Path]:
    """Return the `data` settings of the split `train`, `val` or `test` of a TweetEval set."""
    return {
        "path": directory / f"{split_name}_text.txt",
        "labels": directory / f"{split_name}_labels.txt",
    }


def read_emoji_split(emoji_directory: Path, split_name: str) -> pa.Table:
    """Return a split of the emoji set, with the columns `text` and `label`."""
    source = get_tweeteval_source(emoji_directory, split_name)
    return pa.table({"text": read_lines(source["path"]), "label": read_lines(source["labels"])})


def iter_unseen_tweets(data: BenchmarkData) -> Iterator[list[str]]:
    """Yield the corpus once, in lists, without the texts of the emoji set's training split."""
    train_texts = read_emoji_split(data.emoji_directory, "train")["text"].to_pylist()
    seen_texts = {text.strip() for text in train_texts}
    corpus = ds.dataset(data.corpus_path)
    for batch in corpus.to_batches(columns=["text"], batch_size=PREDICTION_BATCH_SIZE):
        yield [text for text in batch["text"].to_pylist() if text.strip() not in seen_texts]


def vectorize_splits(data: BenchmarkData) -> VectorizedSplits:
    """Return Hopper's default word and character vectors of the train and test rows."""
    from hopper_spark.featurization import vocabulary
    from hopper_spark.featurization.vectorizer import Vectorizer
    from hopper_spark.models.common.batches import LabelledBatch
    from hopper_spark.settings.text import FeatureSettings

    train_table = pq.read_table(data.train_path, columns=["text", "label"])
    test_table = pq.read_table(data.test_path, columns=["text", "label"])
    classes = train_table["label"].unique().sort()
    settings = FeatureSettings()

    term_counts = pa.concat_tables(
        vocabulary.count_terms(token_columns, settings)
        for token_columns, _ in _iter_tokenized_shards(train_table, classes)
    )
    frequent_terms = vocabulary.drop_rare_terms(vocabulary.merge_term_counts(term_counts), settings)
    del term_counts  # It would add to the measured peak memory.
    max_terms = vocabulary.get_max_terms(settings, len(classes))
    terms = vocabulary.select_vocabulary([frequent_terms], max_terms, len(train_table))
    vectorizer = Vectorizer(terms, settings)

    def vectorize_table(table: pa.Table) -> list[LabelledBatch]:
        return [
            LabelledBatch(vectorizer.vectorize(token_columns), labels)
            for token_columns, labels in _iter_tokenized_shards(table, classes)
        ]

    return VectorizedSplits(
        train_batches=vectorize_table(train_table),
        test_batches=vectorize_table(test_table),
        column_count=vectorizer.column_count,
    )


def _iter_tokenized_shards(
    table: pa.Table, classes: pa.Array
) -> Iterator[tuple[TextColumns, Array]]:
    """Shuffle `table` with a fixed seed, and yield the tokens and class indices of each shard."""
    from hopper_spark.featurization.tokenization import tokenize_column
    from hopper_spark.settings.text import TextSettings

    row_order = np.random.default_rng(0).permutation(len(table))
    for row_indices in np.array_split(row_order, math.ceil(len(table) / ROWS_PER_SHARD)):
        shard = table.take(row_indices)
        labels = pc.index_in(shard["label"], classes).to_numpy()
        yield [tokenize_column(shard["text"], TextSettings())], labels


def count_rows(source: Source, input_splits: Iterable[InputSplit]) -> int:
    """Read every column of the corpus from `input_splits`. This runs in a Spark task."""
    from hopper_spark.storage.readers.dispatch import read_batches

    row_count = 0
    for input_split in input_splits:
        for batch in read_batches(input_split, source, ["label", "lang"]):
            row_count += len(batch.origins)
    return row_count

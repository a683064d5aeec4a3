"""The index of a model's training rows, with which `evaluate` and `promote` detect reused rows."""

from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import open_parquet_writer, read_parquet
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import (
    COPIES_SPLIT_NAME,
    GROUP_COLUMN,
    TEXT_HASH_COLUMN,
    ShardedDataset,
)

TRAINING_INDEX_FILE = "seen.parquet"


@dataclass(frozen=True, kw_only=True)
class TrainingIndex:
    """A Parquet file with the text hash of every training and validation row, in `group`."""

    path: StoragePath
    sha256: str


class TrainingIndexMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The digest of the index file, which a bundle's manifest stores."""

    sha256: str


@dataclass(frozen=True, kw_only=True)
class TrainingIndexInputs:
    """The cache key of the training index."""

    prepared: ShardedDataset


def build_training_index(run: RunContext, prepared: ShardedDataset) -> TrainingIndex:
    """Return the index of the rows on which the run's models are fitted or selected."""
    stage = run.cache.get_or_build(
        "profile",
        TrainingIndexInputs(prepared=prepared),
        partial(_write_training_index, run),
        TrainingIndexMetadata,
    )
    return TrainingIndex(path=stage.directory / TRAINING_INDEX_FILE, sha256=stage.metadata.sha256)


def _write_training_index(
    run: RunContext, inputs: TrainingIndexInputs, directory: StoragePath
) -> TrainingIndexMetadata:
    shard_paths = inputs.prepared.get_shard_paths("train", "validation", COPIES_SPLIT_NAME)
    write_hashes = partial(_write_text_hashes, directory / TRAINING_INDEX_FILE)
    [sha256] = run.executor.map(None, write_hashes, [shard_paths])
    return TrainingIndexMetadata(sha256=sha256)


def _write_text_hashes(output_path: StoragePath, shard_paths: list[StoragePath]) -> str:
    """Write each shard's distinct text hashes as a row group. Return the file's SHA-256."""
    with open_parquet_writer(output_path, pa.schema({GROUP_COLUMN: pa.uint64()})) as writer:
        for shard_path in shard_paths:
            text_hashes = read_parquet(shard_path, [TEXT_HASH_COLUMN])[TEXT_HASH_COLUMN]
            writer.write(pa.table({GROUP_COLUMN: np.unique(text_hashes)}))
    return output_path.compute_sha256()

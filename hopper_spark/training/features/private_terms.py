"""The `counts` stage of the terms in email addresses and long numbers, which bundles redact."""

from dataclasses import dataclass
from functools import partial

import msgspec

from hopper_spark.featurization.term_redaction import count_private_terms
from hopper_spark.settings.text import FeatureSettings, TextSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet, write_parquet
from hopper_spark.storage.token_shards import get_text_columns
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import ShardedDataset
from hopper_spark.training.features.workers import ShardTask


class PrivateCountsMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """`paths` has a file for each shard that contains a private span, relative to the run."""

    paths: list[str]


@dataclass(frozen=True, kw_only=True)
class PrivateCountsInputs:
    """The cache key of the private term counts. No other feature setting affects them."""

    prepared: ShardedDataset
    text: TextSettings
    words: tuple[int, int] | None
    chars: tuple[int, int] | None


def build_private_counts(
    run: RunContext, prepared: ShardedDataset, text: TextSettings, features: FeatureSettings
) -> list[StoragePath]:
    """Return the files of `count_private_terms` for all rows that a model may be fitted on."""
    inputs = PrivateCountsInputs(
        prepared=prepared, text=text, words=features.words, chars=features.chars
    )
    stage = run.cache.get_or_build(
        "counts", inputs, partial(_write_private_counts, run), PrivateCountsMetadata
    )
    return run.cache.to_absolute_paths(stage.metadata.paths)


def _write_private_counts(
    run: RunContext, inputs: PrivateCountsInputs, directory: StoragePath
) -> PrivateCountsMetadata:
    tasks = [
        ShardTask([shard.path], inputs.prepared.get_output_path(shard, directory))
        for shard in inputs.prepared.get_shards("train", "validation")
    ]
    features = FeatureSettings(words=inputs.words, chars=inputs.chars)
    paths = run.executor.map(None, partial(_count_shard, inputs.text, features), tasks)
    return PrivateCountsMetadata(paths=run.cache.to_relative_paths(list(filter(None, paths))))


def _count_shard(
    text: TextSettings, features: FeatureSettings, task: ShardTask
) -> StoragePath | None:
    [shard_path] = task.input_paths
    counts = count_private_terms(get_text_columns(read_parquet(shard_path)), text, features)
    if counts is None:
        return None
    write_parquet(task.output_path, counts)
    return task.output_path

"""The `counts` and `vocabulary` stages: count the terms, then keep the most frequent ones."""

import uuid
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import msgspec

from hopper_spark.errors import UserError
from hopper_spark.featurization.vocabulary import get_max_terms, select_vocabulary
from hopper_spark.settings.text import FeatureSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet, write_parquet
from hopper_spark.storage.sorted_runs import choose_partition_count
from hopper_spark.storage.stage_cache import Stage
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import SCRATCH_DIRECTORY, SplitNames, TokenizedDataset
from hopper_spark.training.features.feature_set import VOCABULARY_FILE
from hopper_spark.training.features.workers import (
    CountMergeTask,
    ShardTask,
    count_shard_terms,
    merge_term_counts,
)

MAX_COUNTS_PER_TASK = 3_000_000


class EmptyVocabularyError(UserError):
    """No term is frequent enough for a vocabulary."""


class VocabularyMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The size of a stored vocabulary.

    Attributes:
        build_id: A random value. Executors cache vocabularies, and this distinguishes a rebuilt
            one from its predecessor at the same path.
    """

    column_count: int
    term_count: int
    build_id: str

    @classmethod
    def from_counts(cls, *, term_count: int, embedding_column_count: int = 0) -> Self:
        """Return the metadata of a new vocabulary."""
        return cls(
            column_count=term_count + embedding_column_count,
            term_count=term_count,
            build_id=uuid.uuid4().hex,
        )


class TermCountsMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The sums over the shards of their numbers of distinct terms and of groups."""

    entry_count: int
    group_count: int


@dataclass(frozen=True, kw_only=True)
class TermCountsInputs:
    """The cache key of one split's term counts. No other feature setting affects them."""

    tokens: TokenizedDataset
    split_name: str
    words: tuple[int, int] | None
    chars: tuple[int, int] | None


@dataclass(frozen=True, kw_only=True)
class VocabularyInputs:
    """The cache key of a vocabulary. `counts` has one stage for each of `split_names`."""

    tokens: TokenizedDataset
    split_names: SplitNames
    counts: list[Stage[TermCountsMetadata]]
    min_df: int
    min_count: int
    max_terms: int


def build_vocabulary(
    run: RunContext, tokens: TokenizedDataset, features: FeatureSettings, split_names: SplitNames
) -> Stage[VocabularyMetadata]:
    """Return the stage whose `VOCABULARY_FILE` has the splits' most frequent terms.

    If no term reaches the default `features.min_df`, as in a few short texts, 1 is used instead.

    Raises:
        UserError: No term reaches an explicit `features.min_df` and `features.min_count`.
    """
    inputs = VocabularyInputs(
        tokens=tokens,
        split_names=split_names,
        counts=[_count_terms(run, tokens, features, split_name) for split_name in split_names],
        min_df=features.min_df,
        min_count=features.min_count,
        max_terms=get_max_terms(features, len(tokens.labels)),
    )
    build = partial(_write_vocabulary, run)
    try:
        return run.cache.get_or_build("vocabulary", inputs, build, VocabularyMetadata)
    except EmptyVocabularyError:
        if features.model_fields_set & {"min_df", "min_count"}:
            raise
    return run.cache.get_or_build(
        "vocabulary", replace(inputs, min_df=1), build, VocabularyMetadata
    )


def _count_terms(
    run: RunContext, tokens: TokenizedDataset, features: FeatureSettings, split_name: str
) -> Stage[TermCountsMetadata]:
    inputs = TermCountsInputs(
        tokens=tokens, split_name=split_name, words=features.words, chars=features.chars
    )
    return run.cache.get_or_build(
        "counts", inputs, partial(_write_term_counts, run), TermCountsMetadata
    )


def _write_term_counts(
    run: RunContext, inputs: TermCountsInputs, directory: StoragePath
) -> TermCountsMetadata:
    tokens = inputs.tokens
    tasks = [
        ShardTask([shard.path], tokens.get_output_path(shard, directory))
        for shard in tokens.get_shards(inputs.split_name)
    ]
    features = FeatureSettings(words=inputs.words, chars=inputs.chars)
    shard_counts = run.executor.map(
        f"count terms in {inputs.split_name}", partial(count_shard_terms, features), tasks
    )
    entry_count, group_count = map(sum, zip(*shard_counts, strict=True))
    return TermCountsMetadata(entry_count=entry_count, group_count=group_count)


def _write_vocabulary(
    run: RunContext, inputs: VocabularyInputs, directory: StoragePath
) -> VocabularyMetadata:
    """Merge the shards' counts by key range on the executors, then choose terms on the driver."""
    tokens = inputs.tokens
    count_paths = [
        tokens.get_output_path(shard, counts.directory)
        for split_name, counts in zip(inputs.split_names, inputs.counts, strict=True)
        for shard in tokens.get_shards(split_name)
    ]
    entry_count = sum(counts.metadata.entry_count for counts in inputs.counts)
    partition_count = choose_partition_count(max(entry_count, 1), MAX_COUNTS_PER_TASK)
    scratch_directory = directory / SCRATCH_DIRECTORY
    task = CountMergeTask(
        count_paths=count_paths,
        partition_count=partition_count,
        features=FeatureSettings(min_df=inputs.min_df, min_count=inputs.min_count),
        max_terms=inputs.max_terms,
        output_directory=scratch_directory,
    )
    merged_paths = run.executor.map(
        "choose terms", partial(merge_term_counts, task), range(partition_count)
    )
    group_count = sum(counts.metadata.group_count for counts in inputs.counts)
    vocabulary = select_vocabulary(map(read_parquet, merged_paths), inputs.max_terms, group_count)
    if not len(vocabulary):
        raise EmptyVocabularyError(
            f"No term is in {inputs.min_df} training rows and occurs {inputs.min_count} times. "
            "Near-duplicate rows count once. "
            "Lower `features.min_df` and `features.min_count`, or add rows."
        )
    write_parquet(directory / VOCABULARY_FILE, vocabulary)
    scratch_directory.delete()
    return VocabularyMetadata.from_counts(term_count=len(vocabulary))

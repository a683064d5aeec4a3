"""The word distribution of the training data, against which scoring measures drift."""

from dataclasses import dataclass
from functools import partial

import msgspec
import pyarrow.compute as pc

from hopper_spark.featurization.drift import MAX_REFERENCE_WORDS, WordRankHistogram
from hopper_spark.settings.text import FeatureSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet, write_parquet
from hopper_spark.storage.stage_cache import Stage
from hopper_spark.storage.token_shards import get_token_columns
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import TokenizedDataset
from hopper_spark.training.features.feature_set import VOCABULARY_FILE
from hopper_spark.training.features.term_vocabulary import VocabularyMetadata, build_vocabulary
from hopper_spark.training.features.workers import find_group_offsets

WORDS_FILE = "words.parquet"
UNIGRAM_FEATURES = FeatureSettings(
    words=(1, 1), chars=None, min_df=1, max_terms=MAX_REFERENCE_WORDS
)


@dataclass(frozen=True, kw_only=True)
class WordReference:
    """The most frequent training words, and how held-out text is distributed over their ranks.

    Attributes:
        words_path: The words' keys, in descending order of document frequency.
        rank_histogram: The `WordRankHistogram` counts of the first validation shard, with one
            row for each group.
    """

    fingerprint: str
    words_path: StoragePath
    rank_histogram: list[float]


class WordReferenceMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The stored part of a `WordReference`."""

    rank_histogram: list[float]


@dataclass(frozen=True, kw_only=True)
class WordReferenceInputs:
    """The cache key of a word reference."""

    tokens: TokenizedDataset
    vocabulary: Stage[VocabularyMetadata]


def build_word_reference(run: RunContext, tokens: TokenizedDataset) -> WordReference:
    """Return the drift reference for the models that read `tokens`."""
    vocabulary = build_vocabulary(run, tokens, UNIGRAM_FEATURES, ("train",))
    stage = run.cache.get_or_build(
        "profile",
        WordReferenceInputs(tokens=tokens, vocabulary=vocabulary),
        partial(_write_word_reference, run),
        WordReferenceMetadata,
    )
    return WordReference(
        fingerprint=stage.fingerprint,
        words_path=stage.directory / WORDS_FILE,
        rank_histogram=stage.metadata.rank_histogram,
    )


def _write_word_reference(
    run: RunContext, inputs: WordReferenceInputs, directory: StoragePath
) -> WordReferenceMetadata:
    write_words = partial(
        _write_ranked_words, inputs.vocabulary.directory / VOCABULARY_FILE, directory / WORDS_FILE
    )
    validation_path = inputs.tokens.get_shard_paths("validation")[0]
    [rank_histogram] = run.executor.map(None, write_words, [validation_path])
    return WordReferenceMetadata(rank_histogram=rank_histogram)


def _write_ranked_words(
    vocabulary_path: StoragePath, output_path: StoragePath, validation_path: StoragePath
) -> list[float]:
    """Rank the words over all text fields. Return the validation shard's rank histogram."""
    vocabulary = read_parquet(vocabulary_path, ["key", "df"])
    totals = vocabulary.group_by("key").aggregate([("df", "sum")])
    order = pc.sort_indices(totals, [("df_sum", "descending"), ("key", "ascending")])
    words = totals.select(["key"]).take(order)
    write_parquet(output_path, words)
    shard = read_parquet(validation_path)
    shard = shard.take(find_group_offsets(shard)[:-1])
    histogram = WordRankHistogram(words["key"].to_numpy())
    return list(histogram.count_tokens(get_token_columns(shard), len(shard)).tolist())

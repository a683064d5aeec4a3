"""Builds a model's feature columns and sparse vectors.

The columns are the vocabulary's terms, optionally reduced by chi2, followed by the mean word vector
of each text field if `features.vectors` is set.
"""

from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from hopper_spark.featurization.chi2 import compute_chi2, select_top_terms
from hopper_spark.featurization.vectorizer import create_embedding_columns
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.text import FeatureSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet, write_parquet
from hopper_spark.storage.shards import Shard, get_shard_path
from hopper_spark.storage.stage_cache import Stage
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import SCRATCH_DIRECTORY, SplitNames, TokenizedDataset
from hopper_spark.training.features.embeddings import (
    EMBEDDING_FILE,
    EmbeddingMetadata,
    build_embedding,
)
from hopper_spark.training.features.feature_set import VOCABULARY_FILE, FeatureSet
from hopper_spark.training.features.term_vocabulary import VocabularyMetadata, build_vocabulary
from hopper_spark.training.features.workers import (
    CLASS_SUM_COLUMN,
    ShardTask,
    VectorizerSpec,
    sum_features_by_class,
    write_vector_shard,
)

SELECTED_COLUMN = "selected"


class VectorsMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The number of rows in each shard of vectors."""

    shard_row_counts: list[int]


@dataclass(frozen=True, kw_only=True)
class TermSelectionInputs:
    """The cache key of a vocabulary in which chi2 selects `selected_count` terms."""

    tokens: TokenizedDataset
    split_names: SplitNames
    vectorizer: VectorizerSpec
    selected_count: int


@dataclass(frozen=True, kw_only=True)
class EmbeddingColumnsInputs:
    """The cache key of a vocabulary with mean-embedding columns after its terms, if it has any."""

    tokens: TokenizedDataset
    split_names: SplitNames
    terms: Stage[VocabularyMetadata] | None
    embedding: Stage[EmbeddingMetadata]


@dataclass(frozen=True, kw_only=True)
class VectorsInputs:
    """The cache key of the vectorized rows."""

    tokens: TokenizedDataset
    split_names: SplitNames
    vectorizer: VectorizerSpec


def build_term_features(
    run: RunContext, tokens: TokenizedDataset, features: FeatureSettings, split_names: SplitNames
) -> FeatureSet:
    """Return the feature columns of the splits, for a model that vectorizes rows itself.

    The vocabulary lists every term with its statistics. With `features.chi2`, only the rows marked
    `selected` are columns.
    """
    vocabulary, embedding_path = _build_columns(run, tokens, features, split_names)
    return _create_feature_set(vocabulary, embedding_path)


def build_vectors(
    run: RunContext, tokens: TokenizedDataset, features: FeatureSettings, split_names: SplitNames
) -> FeatureSet:
    """Return the feature columns of the splits, and all their rows as shards of sparse vectors."""
    vocabulary, embedding_path = _build_columns(run, tokens, features, split_names)
    inputs = VectorsInputs(
        tokens=tokens,
        split_names=split_names,
        vectorizer=_create_vectorizer_spec(vocabulary, features, embedding_path),
    )
    stage = run.cache.get_or_build("vectors", inputs, partial(_write_vectors, run), VectorsMetadata)
    return replace(
        _create_feature_set(vocabulary, embedding_path),
        directory=stage.directory,
        fingerprint=stage.fingerprint,
        vector_shards=[
            Shard(get_shard_path(stage.directory, "train", index), row_count)
            for index, row_count in enumerate(stage.metadata.shard_row_counts)
        ],
    )


def _create_feature_set(
    vocabulary: Stage[VocabularyMetadata], embedding_path: StoragePath | None
) -> FeatureSet:
    return FeatureSet(
        directory=vocabulary.directory,
        fingerprint=vocabulary.fingerprint,
        column_count=vocabulary.metadata.column_count,
        term_count=vocabulary.metadata.term_count,
        embedding_path=embedding_path,
    )


def _create_vectorizer_spec(
    vocabulary: Stage[VocabularyMetadata],
    features: FeatureSettings,
    embedding_path: StoragePath | None,
) -> VectorizerSpec:
    return VectorizerSpec(
        vocabulary_path=vocabulary.directory / VOCABULARY_FILE,
        vocabulary_fingerprint=vocabulary.fingerprint,
        build_id=vocabulary.metadata.build_id,
        features=features,
        embedding_path=embedding_path,
    )


def _build_columns(
    run: RunContext, tokens: TokenizedDataset, features: FeatureSettings, split_names: SplitNames
) -> tuple[Stage[VocabularyMetadata], StoragePath | None]:
    """Return the vocabulary of all feature columns, and the path of the word vectors if any."""
    terms = _select_terms(run, tokens, features, split_names) if features.has_terms else None
    embedding = build_embedding(run, tokens, features, split_names)
    if embedding is None:
        assert terms is not None, "FeatureSettings requires terms or vectors"
        return terms, None
    inputs = EmbeddingColumnsInputs(
        tokens=tokens, split_names=split_names, terms=terms, embedding=embedding
    )
    vocabulary = run.cache.get_or_build(
        "vocabulary", inputs, _write_embedding_columns, VocabularyMetadata
    )
    return vocabulary, embedding.directory / EMBEDDING_FILE


def _write_embedding_columns(
    inputs: EmbeddingColumnsInputs, directory: StoragePath
) -> VocabularyMetadata:
    table = create_embedding_columns(
        inputs.tokens.field_count, inputs.embedding.metadata.vector_size
    )
    embedding_column_count = len(table)
    term_count = 0
    if inputs.terms is not None:
        term_count = inputs.terms.metadata.column_count
        terms = read_parquet(inputs.terms.directory / VOCABULARY_FILE)
        if SELECTED_COLUMN in terms.column_names:
            table = table.append_column(SELECTED_COLUMN, pa.repeat(True, embedding_column_count))
        table = pa.concat_tables([terms, table], promote_options="default")
    write_parquet(directory / VOCABULARY_FILE, table)
    return VocabularyMetadata.from_counts(
        term_count=term_count, embedding_column_count=embedding_column_count
    )


def _select_terms(
    run: RunContext, tokens: TokenizedDataset, features: FeatureSettings, split_names: SplitNames
) -> Stage[VocabularyMetadata]:
    vocabulary = build_vocabulary(run, tokens, features, split_names)
    if not features.chi2:
        return vocabulary
    inputs = TermSelectionInputs(
        tokens=tokens,
        split_names=split_names,
        vectorizer=_create_vectorizer_spec(vocabulary, features, embedding_path=None),
        selected_count=features.chi2,
    )
    return run.cache.get_or_build(
        "vocabulary", inputs, partial(_write_term_selection, run), VocabularyMetadata
    )


def _write_term_selection(
    run: RunContext, inputs: TermSelectionInputs, directory: StoragePath
) -> VocabularyMetadata:
    statistics = _compute_term_statistics(run, inputs, directory / SCRATCH_DIRECTORY)
    is_selected = select_top_terms(statistics, inputs.selected_count)
    table = read_parquet(inputs.vectorizer.vocabulary_path)
    table = table.append_column("chi2", pa.array(statistics))
    table = table.append_column(SELECTED_COLUMN, pa.array(is_selected))
    write_parquet(directory / VOCABULARY_FILE, table)
    return VocabularyMetadata.from_counts(term_count=min(len(table), inputs.selected_count))


def _compute_term_statistics(
    run: RunContext, inputs: TermSelectionInputs, scratch_directory: StoragePath
) -> Array:
    """Return each term's chi2 statistic, from per-class sums that the executors compute."""
    class_counts = inputs.tokens.get_class_counts(*inputs.split_names)
    class_count = len(class_counts)
    partitions = run.executor.partition_items(inputs.tokens.get_shard_paths(*inputs.split_names))
    tasks = [
        ShardTask(shard_paths, scratch_directory / f"{index}.parquet")
        for index, shard_paths in enumerate(partitions)
    ]
    run.executor.map("chi2", partial(sum_features_by_class, inputs.vectorizer, class_count), tasks)
    sums = sum(read_parquet(task.output_path)[CLASS_SUM_COLUMN].to_numpy() for task in tasks)
    scratch_directory.delete()
    class_sums = np.reshape(sums, (-1, class_count + 1))
    class_proportions = class_counts / inputs.tokens.get_row_count(*inputs.split_names)
    return compute_chi2(class_sums[:, :-1], class_sums[:, -1], class_proportions)


def _write_vectors(
    run: RunContext, inputs: VectorsInputs, directory: StoragePath
) -> VectorsMetadata:
    """Write the rows of all the splits as one split, named `train`."""
    inputs.vectorizer.vocabulary_path.copy_to(directory / VOCABULARY_FILE)
    shard_groups = inputs.tokens.group_shards_by_index(*inputs.split_names)
    tasks = [
        ShardTask(shard_paths, get_shard_path(directory, "train", index))
        for index, shard_paths in enumerate(shard_groups)
    ]
    row_counts = run.executor.map(
        "vectorize", partial(write_vector_shard, inputs.vectorizer), tasks
    )
    return VectorsMetadata(shard_row_counts=row_counts)

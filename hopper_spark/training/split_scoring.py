"""Write a model's score files for one split, on the executors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hopper_spark.execution.executor import Executor
from hopper_spark.featurization.known_words import KnownWords
from hopper_spark.inference.bundle import create_bundle
from hopper_spark.inference.bundle_store import read_bundle, write_bundle
from hopper_spark.inference.predictor import get_cached_predictor
from hopper_spark.models.artifact import WORDS_TABLE, ModelArtifact
from hopper_spark.models.blend import Blend
from hopper_spark.models.registry import load_scorer
from hopper_spark.models.scorer import Scorer
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet, read_row_groups
from hopper_spark.storage.token_shards import to_text_batch
from hopper_spark.tasks.score_files import (
    HeldOutScores,
    concatenate_scores,
    read_scores,
    write_scores,
)
from hopper_spark.tasks.targets import to_targets
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import (
    GROUP_COLUMN,
    LABEL_COLUMN,
    SCRATCH_DIRECTORY,
    TokenizedDataset,
)
from hopper_spark.training.features.drift_reference import build_word_reference


@dataclass(frozen=True, kw_only=True)
class StoredBundle:
    """A bundle that the executors can read. Each worker caches it by `checksum`."""

    directory: StoragePath
    checksum: str


class _ScoringItem(NamedTuple):
    shard_path: StoragePath
    output_path: StoragePath
    label_count: int


class _BlendingItem(NamedTuple):
    member_paths: Sequence[StoragePath]
    output_path: StoragePath


def score_with_bundle(
    run: RunContext,
    bundle: StoredBundle,
    tokens: TokenizedDataset,
    output_directory: StoragePath,
    *,
    split_name: str,
    title: str | None = None,
) -> list[StoragePath]:
    """Score a split of `tokens` with a stored bundle, and return one score file for each shard."""
    items = _create_scoring_items(tokens, split_name, output_directory)
    return _score_items(run.executor, title, partial(_score_with_cached_bundle, bundle), items)


def score_with_artifact(
    run: RunContext,
    artifact: ModelArtifact,
    tokens: TokenizedDataset,
    output_directory: StoragePath,
    *,
    title: str | None = None,
) -> list[StoragePath]:
    """Score the validation split of `tokens` with a model that will not be saved."""
    words = read_parquet(build_word_reference(run, tokens).words_path)
    if run.executor.capabilities.is_in_process:
        items = _create_scoring_items(tokens, "validation", output_directory)
        known_words = KnownWords(words["key"].to_numpy())
        score_shards = partial(_score_shards, load_scorer(artifact), known_words)
        return _score_items(run.executor, title, score_shards, items)
    # The weights reach Spark's executors in a temporary bundle.
    scratch_directory = output_directory / SCRATCH_DIRECTORY
    artifact = artifact.with_tables({WORDS_TABLE: words})
    bundle = create_bundle(artifact, labels=tokens.labels, fields=tokens.summary.fields)
    write_bundle(bundle, scratch_directory)
    stored_bundle = StoredBundle(directory=scratch_directory, checksum=bundle.checksum)
    paths = score_with_bundle(
        run, stored_bundle, tokens, output_directory, split_name="validation", title=title
    )
    scratch_directory.delete()
    return paths


def _create_scoring_items(
    tokens: TokenizedDataset, split_name: str, output_directory: StoragePath
) -> list[_ScoringItem]:
    return [
        _ScoringItem(
            shard.path, tokens.get_output_path(shard, output_directory), len(tokens.all_labels)
        )
        for shard in tokens.get_shards(split_name)
    ]


def _score_items(
    executor: Executor,
    title: str | None,
    score_partition: Callable[[Sequence[_ScoringItem]], None],
    items: Sequence[_ScoringItem],
) -> list[StoragePath]:
    executor.map(title, score_partition, executor.partition_items(items))
    return [item.output_path for item in items]


def _score_with_cached_bundle(bundle: StoredBundle, items: Sequence[_ScoringItem]) -> None:
    predictor = get_cached_predictor(bundle.checksum, partial(read_bundle, bundle.directory))
    _score_shards(predictor.scorer, predictor.known_words, items)


def _score_shards(scorer: Scorer, known_words: KnownWords, items: Sequence[_ScoringItem]) -> None:
    for item in items:
        parts = []
        for batch in read_row_groups(item.shard_path):
            texts = to_text_batch(batch, scorer.text)
            rows = HeldOutScores(
                duplicate_hashes=batch[GROUP_COLUMN].to_numpy(),
                y_true=to_targets(batch[LABEL_COLUMN], item.label_count),
                scores=scorer.compute_scores(texts),
                words=known_words.compute_statistics(texts.get_hashed_tokens(scorer.text)),
            )
            parts.append(rows)
        write_scores(item.output_path, concatenate_scores(parts))


def blend_score_files(
    executor: Executor,
    member_paths: Sequence[Sequence[StoragePath]],
    blends: Sequence[Blend],
    output_directory: StoragePath,
    *,
    words_member: int,
) -> list[StoragePath]:
    """Write an ensemble's score files from those of its members, and return them.

    Args:
        executor: Runs the work.
        member_paths: For each member, its score files of the same rows.
        blends: Blend `i` scores the rows whose `group % len(blends)` is `i`.
        output_directory: Receives one file for each file of a member.
        words_member: The index of the member whose word table the ensemble's bundle has.
    """
    items = [
        _BlendingItem(paths, output_directory / f"{index}.parquet")
        for index, paths in enumerate(zip(*member_paths, strict=True))
    ]
    executor.map(None, partial(_blend_files, blends, words_member), executor.partition_items(items))
    return [item.output_path for item in items]


def _blend_files(
    blends: Sequence[Blend], words_member: int, items: Sequence[_BlendingItem]
) -> None:
    for item in items:
        members = [read_scores(path) for path in item.member_paths]
        rows = members[words_member]
        blend_indices = rows.duplicate_hashes % np.uint64(len(blends))
        scores = np.empty_like(rows.scores)
        for blend_index, blend in enumerate(blends):
            mask = blend_indices == blend_index
            scores[mask] = blend.combine_scores([member.scores[mask] for member in members])
        write_scores(item.output_path, replace(rows, scores=scores))

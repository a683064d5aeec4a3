"""Finds what in a data set would mislead a model or inflate its scores.

`hopper check` supplies rows that it reads from the sources. The report supplies prepared shards.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.featurization.leakage import find_leaking_tokens
from hopper_spark.featurization.term_redaction import redact_tokens
from hopper_spark.featurization.tokenization import tokenize_column, uses_external_tokenizer
from hopper_spark.kernels.jit import Array
from hopper_spark.reporting.data_warnings import find_warnings
from hopper_spark.results.data import (
    DataCheckResult,
    LabelLeak,
    ReadCounts,
    RowLocation,
    SplitCheckResult,
    SplitOverlap,
    TextLengths,
)
from hopper_spark.settings.text import TextSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet
from hopper_spark.storage.token_shards import get_text_columns
from hopper_spark.tasks.targets import (
    LabelColumn,
    compute_label_keys,
    count_labels,
    has_label_lists,
    to_label_lists,
)
from hopper_spark.text.columns import TextColumns, slice_by_bytes
from hopper_spark.text.scripts import count_scripts
from hopper_spark.training.data.dataset import (
    CLASS_COLUMN,
    COPIES_SPLIT_NAME,
    GROUP_COLUMN,
    TEXT_HASH_COLUMN,
    ShardedDataset,
    SplitNames,
)
from hopper_spark.training.data.joint_groups import find_joint_groups

PREPARED_SAMPLE_BYTES = 8_000_000
BYTES_LITERAL_PATTERN = r"""(?s)^\s*b('.*'|".*")\s*$"""  # What Python 3 prints for `text.encode()`.


class TextSample(NamedTuple):
    """A uniform sample of a split's rows. Rows with equal `hashes` are duplicates."""

    hashes: Array
    classes: LabelColumn
    texts: pa.ChunkedArray


@dataclass(frozen=True, kw_only=True)
class SplitRows:
    """What the checks need of one split.

    The hashes and `classes` cover every labelled row. The fields with defaults are known only
    when the source itself is read, and are copied to the `SplitCheckResult`.

    Attributes:
        group_hashes: The groups within this split, which are those of a run.
        joint_group_hashes: The groups over all splits together, if they were computed.
    """

    text_hashes: Array
    group_hashes: Array
    joint_group_hashes: Array | None
    classes: LabelColumn
    sample: TextSample
    read_counts: ReadCounts
    rejection_reasons: dict[str, int] = field(default_factory=dict)
    first_malformed: RowLocation | None = None
    languages: dict[str, int] | None = None
    lengths: TextLengths | None = None


class DuplicateCounts(NamedTuple):
    """The fields of `SplitCheckResult` that describe duplicate texts."""

    duplicate_count: int
    conflicting_text_count: int
    conflicting_row_count: int


def check_splits(
    splits: Mapping[str, SplitRows],
    text_settings: TextSettings,
    *,
    labels: list[str],
    unseen_labels: list[str],
    merged_labels: list[list[str]],
) -> DataCheckResult:
    """Compute each split's statistics, the overlaps between splits, and the warnings.

    Args:
        splits: The rows of each split. Their class indices refer to `labels + unseen_labels`.
        text_settings: How texts are tokenized to find label leakage. An external tokenizer is
            replaced by the default one, which needs no Spark.
        labels: The training classes.
        unseen_labels: The classes that only other splits have.
        merged_labels: The variants of each label that is written in more than one way.
    """
    if uses_external_tokenizer(text_settings):
        text_settings = TextSettings()
    overlaps = []
    for earlier_name, later_name in combinations(splits, 2):
        earlier, later = splits[earlier_name], splits[later_name]
        row_count = int(np.isin(later.text_hashes, earlier.text_hashes).sum())
        near_duplicate_count = 0
        if later.joint_group_hashes is not None and earlier.joint_group_hashes is not None:
            is_in_shared_group = np.isin(later.joint_group_hashes, earlier.joint_group_hashes)
            near_duplicate_count = int(is_in_shared_group.sum()) - row_count
        overlaps.append(
            SplitOverlap(
                split_name=later_name,
                other_split_name=earlier_name,
                row_count=row_count,
                near_duplicate_count=near_duplicate_count,
            )
        )
    result = DataCheckResult(
        splits={
            split_name: _check_split(split, labels + unseen_labels, text_settings)
            for split_name, split in splits.items()
        },
        labels=labels,
        unseen_labels=unseen_labels,
        merged_labels=merged_labels,
        overlaps=overlaps,
        warnings=[],
    )
    return msgspec.structs.replace(result, warnings=find_warnings(result))


def check_prepared_data(prepared: ShardedDataset, text_settings: TextSettings) -> DataCheckResult:
    """Run the checks of `hopper check` on prepared shards. Held-out rows count as `train`."""
    summary = prepared.summary
    paths_by_source = {}
    for source_name in summary.read:
        split_names: SplitNames = (source_name,)
        if source_name == "train":
            holdout_names = ("validation",) if summary.has_holdout else ()
            split_names = ("train", *holdout_names, COPIES_SPLIT_NAME)
        paths_by_source[source_name] = prepared.get_shard_paths(*split_names)
    # One task groups all sources, so that is done only if each fits in one shard.
    joint_groups = {}
    if len(summary.read) > 1 and all(len(summary.shards[name]) == 1 for name in summary.read):
        joint_groups = find_joint_groups(paths_by_source)
    splits = {
        name: _read_prepared_rows(paths, summary.read[name], joint_groups.get(name))
        for name, paths in paths_by_source.items()
    }
    return check_splits(
        splits,
        text_settings,
        labels=summary.labels,
        unseen_labels=summary.unseen_labels,
        merged_labels=summary.merged_labels,
    )


def join_text_columns(texts: TextColumns) -> pa.LargeStringArray:
    """Join each row's text fields with spaces. A null field counts as empty."""
    columns = [column.fill_null("") for column in texts]
    return pc.binary_join_element_wise(*columns, pa.scalar(" ", pa.large_string()))


def _read_prepared_rows(
    shard_paths: list[StoragePath], read_counts: ReadCounts, joint_group_hashes: Array | None
) -> SplitRows:
    """Read all hashes and classes. Shards are shuffled, so the first rows are a uniform sample."""
    table = pa.concat_tables(
        read_parquet(path, [TEXT_HASH_COLUMN, GROUP_COLUMN, CLASS_COLUMN]) for path in shard_paths
    )
    group_hashes = table[GROUP_COLUMN].to_numpy()
    classes = table[CLASS_COLUMN]
    first_texts = get_text_columns(read_parquet(shard_paths[0]))
    texts = join_text_columns(slice_by_bytes(first_texts, PREPARED_SAMPLE_BYTES)[0])
    sample = TextSample(
        hashes=group_hashes[: len(texts)],
        classes=classes[: len(texts)],
        texts=pa.chunked_array([texts]),
    )
    return SplitRows(
        text_hashes=table[TEXT_HASH_COLUMN].to_numpy(),
        group_hashes=group_hashes,
        joint_group_hashes=joint_group_hashes,
        classes=classes,
        sample=sample,
        read_counts=read_counts,
    )


def _check_split(
    split: SplitRows, all_labels: list[str], text_settings: TextSettings
) -> SplitCheckResult:
    row_counts = count_labels(split.classes, len(all_labels))
    class_counts = Counter(
        {all_labels[index]: int(row_counts[index]) for index in np.flatnonzero(row_counts)}
    )
    sample_texts = split.sample.texts
    duplicates = _count_duplicates(split.text_hashes, compute_label_keys(split.classes))
    text_count = len(split.classes) - duplicates.duplicate_count
    return SplitCheckResult(
        **msgspec.structs.asdict(split.read_counts),
        rejection_reasons=split.rejection_reasons,
        first_malformed=split.first_malformed,
        languages=split.languages,
        lengths=split.lengths,
        class_counts=dict(class_counts.most_common()),
        rows_by_label_count=_count_rows_by_label_count(split.classes),
        script_proportions={
            script: count / len(sample_texts) for script, count in count_scripts(sample_texts)
        },
        label_leaks=_find_label_leaks(split.sample, all_labels, text_settings),
        duplicate_count=duplicates.duplicate_count,
        near_duplicate_count=max(text_count - len(np.unique(split.group_hashes)), 0),
        conflicting_text_count=duplicates.conflicting_text_count,
        conflicting_row_count=duplicates.conflicting_row_count,
        bytes_literal_proportion=(
            pc.mean(pc.match_substring_regex(sample_texts, BYTES_LITERAL_PATTERN)).as_py() or 0.0
        ),
    )


def _count_rows_by_label_count(classes: LabelColumn) -> list[int] | None:
    if not has_label_lists(classes):
        return None
    return list(np.bincount(np.diff(to_label_lists(classes).indptr)).tolist())


def _find_label_leaks(
    sample: TextSample, all_labels: list[str], text_settings: TextSettings
) -> list[LabelLeak]:
    # Without deduplication, every token of a repeated text, such as spam, would look like a leak.
    _, first_indices = np.unique(sample.hashes, return_index=True)
    texts = sample.texts.take(first_indices)
    tokens = tokenize_column(texts, text_settings)
    labels = to_label_lists(sample.classes.take(first_indices))
    leaks = find_leaking_tokens(tokens, labels, all_labels)
    redacted_tokens = redact_tokens([leak.token for leak in leaks], texts, text_settings)
    return [
        LabelLeak(
            token=token,
            label=all_labels[leak.class_index],
            precision=leak.precision,
            recall=leak.recall,
        )
        for leak, token in zip(leaks, redacted_tokens, strict=True)
    ]


def _count_duplicates(text_hashes: Array, label_keys: Array) -> DuplicateCounts:
    order = np.argsort(text_hashes)
    sorted_hashes = text_hashes[order]
    sorted_keys = label_keys[order]
    group_starts = np.flatnonzero(np.r_[True, sorted_hashes[1:] != sorted_hashes[:-1]])
    group_sizes = np.diff(group_starts, append=len(sorted_hashes))
    lowest_keys = np.minimum.reduceat(sorted_keys, group_starts)
    has_conflict = lowest_keys != np.maximum.reduceat(sorted_keys, group_starts)
    return DuplicateCounts(
        duplicate_count=len(sorted_hashes) - len(group_starts),
        conflicting_text_count=int(has_conflict.sum()),
        conflicting_row_count=int(group_sizes[has_conflict].sum()),
    )

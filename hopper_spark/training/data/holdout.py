"""Decides which training rows are held out for validation.

Each row has a uint64 split hash, and the rows with the lowest split hashes are held out. It is a
hash of the row's group or of its `holdout.group` value, so near-duplicates stay in one split. With
`holdout.time`, later rows have lower split hashes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from hopper_spark.featurization.ngrams import TokenizedRows
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.data import Holdout
from hopper_spark.text.columns import cast_to_text
from hopper_spark.training.data.row_hashes import MAX_HASH, remix_hashes
from hopper_spark.training.data.stratification import spread_classes
from hopper_spark.training.data.timestamps import convert_times_to_split_hashes

CLASS_SKETCH_SIZE = 64  # The driver receives this many of each class's lowest split hashes.
TIME_SAMPLE_SIZE = 4_096


@dataclass(frozen=True, kw_only=True)
class HoldoutRule:
    """Holds out the rows whose split hash is below `threshold`, with exceptions for rare classes.

    Attributes:
        validation_hashes: Split hashes that are held out regardless of `threshold`.
        train_hashes: Split hashes that are never held out. This takes precedence.
    """

    threshold: int
    validation_hashes: tuple[int, ...] = ()
    train_hashes: tuple[int, ...] = ()

    def is_held_out(self, split_hashes: Array) -> Array:
        """Return the mask of the validation rows."""
        is_below_threshold = split_hashes < np.uint64(self.threshold)
        is_forced_validation = np.isin(split_hashes, np.array(self.validation_hashes, np.uint64))
        is_forced_train = np.isin(split_hashes, np.array(self.train_hashes, np.uint64))
        return np.asarray((is_below_threshold | is_forced_validation) & ~is_forced_train)


@dataclass(kw_only=True)
class HoldoutSketch:
    """A bounded summary of split hashes that does not depend on how the input is partitioned.

    Attributes:
        lowest_hashes_by_class: The lowest distinct split hashes for each class key.
        time_sample: The (text hash, split hash) pairs of the rows with the lowest text hashes,
            which are a uniform sample. It is filled only for `holdout.time`.
    """

    lowest_hashes_by_class: dict[str, Array] = field(default_factory=dict)
    time_sample: Array = field(default_factory=lambda: np.empty((0, 2), np.uint64))

    def add_class_hashes(self, class_key: str, split_hashes: Array) -> None:
        """Add the split hashes of rows of one class."""
        if class_key in self.lowest_hashes_by_class:
            split_hashes = np.concatenate([split_hashes, self.lowest_hashes_by_class[class_key]])
        self.lowest_hashes_by_class[class_key] = np.unique(split_hashes)[:CLASS_SKETCH_SIZE]

    def add_time_sample(self, hash_pairs: Array) -> None:
        """Add rows of (text hash, split hash) to the time sample."""
        pairs = np.concatenate([self.time_sample, hash_pairs])
        order = np.lexsort((pairs[:, 1], pairs[:, 0]))
        self.time_sample = pairs[order[:TIME_SAMPLE_SIZE]]


def compute_split_hashes(
    text_hashes: Array, extra_columns: Mapping[str, pa.Array], holdout: Holdout | None
) -> Array:
    """Return each row's split hash, as it is before near-duplicates are grouped.

    Args:
        text_hashes: The hash of each row's tokens.
        extra_columns: The rows' values of the columns that `holdout` names.
        holdout: The holdout settings, or None if no rows of this source are held out.

    Raises:
        UserError: The `holdout.time` column has a value that is not a time.
    """
    if holdout and holdout.time:
        return convert_times_to_split_hashes(extra_columns[holdout.time], holdout.time)
    if holdout and holdout.group:
        group_names = cast_to_text(extra_columns[holdout.group], holdout.group).fill_null("")
        tokenized_names = TokenizedRows(group_names)
        has_name = np.diff(tokenized_names.indptr) > 0
        return remix_hashes(np.where(has_name, tokenized_names.compute_row_keys(), text_hashes))
    return remix_hashes(text_hashes)


def merge_sketches(sketches: Iterable[HoldoutSketch]) -> HoldoutSketch:
    """Return the sketch of all the rows that `sketches` summarize."""
    merged_sketch = HoldoutSketch()
    for sketch in sketches:
        merged_sketch.add_time_sample(sketch.time_sample)
        for class_key, split_hashes in sketch.lowest_hashes_by_class.items():
            merged_sketch.add_class_hashes(class_key, split_hashes)
    return merged_sketch


def create_holdout_rule(holdout: Holdout, sketches: Iterable[HoldoutSketch]) -> HoldoutRule:
    """Return the rule that holds out `holdout.share` of the rows that `sketches` summarize."""
    merged_sketch = merge_sketches(sketches)
    if holdout.time:
        return _create_time_rule(holdout.share, merged_sketch.time_sample[:, 1])
    return _create_hash_rule(holdout.share, merged_sketch.lowest_hashes_by_class.values())


def _create_hash_rule(fraction: float, lowest_hashes_by_class: Iterable[Array]) -> HoldoutRule:
    """Hold out `fraction` at random, but give each class with two texts rows in both splits."""
    validation_hashes: list[int] = []
    train_hashes: list[int] = []
    hashes_by_class = sorted(hashes.tolist() for hashes in lowest_hashes_by_class)
    for split_hashes in hashes_by_class:
        hash_count = len(split_hashes)
        is_complete_class = hash_count < CLASS_SKETCH_SIZE
        if is_complete_class:
            train_hashes += split_hashes[hash_count // 2 :]
        if hash_count > 1:
            validation_hashes += split_hashes[: max(1, round(fraction * hash_count / 2))]
    rule = HoldoutRule(
        threshold=int(fraction * 2**64),
        validation_hashes=tuple(validation_hashes),
        train_hashes=tuple(train_hashes),
    )
    return _spread_rare_classes(rule, hashes_by_class)


def _spread_rare_classes(rule: HoldoutRule, hashes_by_class: list[list[int]]) -> HoldoutRule:
    """Return `rule` with exceptions for the classes whose groups are all forced into training."""
    rare_classes = [hashes for hashes in hashes_by_class if len(hashes) < CLASS_SKETCH_SIZE]
    hashes = sorted({split_hash for hashes in rare_classes for split_hash in hashes})
    is_held_out = rule.is_held_out(np.array(hashes, np.uint64))
    side_by_hash = dict(zip(hashes, is_held_out.astype(int).tolist(), strict=True))
    spread_classes(rare_classes, side_by_hash, part_count=2)
    held_out_hashes = {split_hash for split_hash, side in side_by_hash.items() if side}
    return replace(
        rule,
        validation_hashes=tuple(sorted(held_out_hashes.union(rule.validation_hashes))),
        train_hashes=tuple(sorted(set(rule.train_hashes) - held_out_hashes)),
    )


def _create_time_rule(fraction: float, sampled_hashes: Array) -> HoldoutRule:
    """Hold out the latest `fraction` of the rows. Rows with equal times stay in one split."""
    sorted_hashes = np.sort(sampled_hashes)
    threshold = int(sorted_hashes[int(fraction * len(sorted_hashes))])
    if threshold == sorted_hashes[0]:
        # The latest time alone exceeds `fraction`. Hold it out, or no row would be held out.
        threshold += 1
    return HoldoutRule(threshold=min(threshold, MAX_HASH))

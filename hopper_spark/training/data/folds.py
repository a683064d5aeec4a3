"""Assigns rows to cross-validation folds by split hash, so that a group is never divided.

The hash alone spreads a large class evenly. The groups of a small class are assigned explicitly,
so that a class with two groups is in the training rows of every fold.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hopper_spark.kernels.jit import Array
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet
from hopper_spark.tasks.targets import to_label_lists
from hopper_spark.training.data.dataset import CLASS_COLUMN, SPLIT_HASH_COLUMN
from hopper_spark.training.data.stratification import spread_classes

FOLD_HASH_SHIFT = np.uint64(20)  # The low bits of a multiplicative hash are poorly mixed.
MIN_LARGE_CLASS_GROUPS = 100

# The lowest distinct split hashes of each class index, up to `MIN_LARGE_CLASS_GROUPS` of them.
type ClassSketches = Mapping[int, Array]


@dataclass(frozen=True, kw_only=True, eq=False)
class FoldAssignment:
    """Maps split hashes to fold indices.

    Attributes:
        stratified_hashes: The sorted split hashes of the groups that are assigned explicitly.
        stratified_folds: The fold index of each of `stratified_hashes`.
    """

    fold_count: int
    stratified_hashes: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    stratified_folds: Array = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def fingerprint(self) -> str:
        """Represents the assignment in cache keys."""
        content = self.stratified_hashes.tobytes() + self.stratified_folds.tobytes()
        return f"{self.fold_count}-{hashlib.sha256(content).hexdigest()}"

    def get_fold_indices(self, split_hashes: Array) -> Array:
        """Return the index of the fold that holds out each row."""
        hashed_folds = (split_hashes >> FOLD_HASH_SHIFT) % np.uint64(self.fold_count)
        fold_indices = hashed_folds.astype(np.int64)
        is_stratified = np.isin(split_hashes, self.stratified_hashes)
        positions = np.searchsorted(self.stratified_hashes, split_hashes[is_stratified])
        fold_indices[is_stratified] = self.stratified_folds[positions]
        return fold_indices


def sketch_classes(shard_paths: Sequence[StoragePath]) -> ClassSketches:
    """Return the sketches of the classes in prepared shards."""
    return merge_class_sketches(map(_group_hashes_by_class, shard_paths))


def _group_hashes_by_class(shard_path: StoragePath) -> dict[int, Array]:
    table = read_parquet(shard_path, [CLASS_COLUMN, SPLIT_HASH_COLUMN])
    lists = to_label_lists(table[CLASS_COLUMN])
    order = np.argsort(lists.indices)
    class_indices, starts = np.unique(lists.indices[order], return_index=True)
    sorted_hashes = table[SPLIT_HASH_COLUMN].to_numpy()[lists.row_indices[order]]
    return dict(zip(class_indices.tolist(), np.split(sorted_hashes, starts)[1:], strict=True))


def merge_class_sketches(parts: Iterable[ClassSketches]) -> ClassSketches:
    """Return the sketches of the union of the rows that `parts` describe."""
    merged: dict[int, Array] = defaultdict(lambda: np.empty(0, np.uint64))
    for sketches in parts:
        for class_index, hashes in sketches.items():
            merged[class_index] = np.union1d(merged[class_index], hashes)[:MIN_LARGE_CLASS_GROUPS]
    return dict(merged)


def assign_folds(sketches: ClassSketches, fold_count: int) -> FoldAssignment:
    """Assign the groups of the small classes to folds, starting with the smallest class.

    A group goes to the fold with the fewest groups of its class, and among those to the smallest
    fold. A group with rows of several classes is assigned with the smallest of them.
    """
    fold_by_hash: dict[int, int] = {}
    fold_sizes = np.zeros(fold_count, np.int64)
    for class_index in sorted(sketches, key=lambda index: (len(sketches[index]), index)):
        split_hashes = sketches[class_index].tolist()
        if len(split_hashes) >= MIN_LARGE_CLASS_GROUPS:
            break
        assigned_folds = [fold_by_hash[value] for value in split_hashes if value in fold_by_hash]
        class_sizes = np.bincount(np.array(assigned_folds, np.int64), minlength=fold_count)
        for split_hash in split_hashes:
            if split_hash not in fold_by_hash:
                fold_index = int(np.lexsort((fold_sizes, class_sizes))[0])
                fold_by_hash[split_hash] = fold_index
                class_sizes[fold_index] += 1
                fold_sizes[fold_index] += 1
    small_classes = [
        hashes.tolist() for hashes in sketches.values() if len(hashes) < MIN_LARGE_CLASS_GROUPS
    ]
    spread_classes(sorted(small_classes), fold_by_hash, fold_count)
    sorted_hashes = sorted(fold_by_hash)
    return FoldAssignment(
        fold_count=fold_count,
        stratified_hashes=np.array(sorted_hashes, np.uint64),
        stratified_folds=np.array([fold_by_hash[value] for value in sorted_hashes], np.int64),
    )

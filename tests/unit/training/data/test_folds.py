import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hopper_spark.training.data.folds import (
    MIN_LARGE_CLASS_GROUPS,
    FoldAssignment,
    assign_folds,
    merge_class_sketches,
)


def generate_hashes(count, seed):
    return np.random.default_rng(seed).integers(2**64, size=count, dtype=np.uint64)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(2, 10))
def test_small_classes_are_spread_evenly(class_sizes, fold_count):
    hashes_by_class = {
        index: generate_hashes(size, index) for index, size in enumerate(class_sizes)
    }
    folds = assign_folds(merge_class_sketches([hashes_by_class]), fold_count)
    for hashes in [*hashes_by_class.values(), np.concatenate(list(hashes_by_class.values()))]:
        assert np.ptp(np.bincount(folds.get_fold_indices(hashes), minlength=fold_count)) <= 1


def test_group_with_two_classes_counts_for_both():
    hashes = generate_hashes(6, seed=0)
    folds = assign_folds(merge_class_sketches([{0: hashes[:2], 1: hashes[1:]}]), 5)
    assert len(set(folds.get_fold_indices(hashes[:2]))) == 2
    assert len(set(folds.get_fold_indices(hashes[1:]))) == 5


def test_assignment_ignores_partitioning_and_leaves_large_classes_to_the_hash():
    small = generate_hashes(7, seed=0)
    large = generate_hashes(MIN_LARGE_CLASS_GROUPS, seed=1)
    folds = assign_folds(merge_class_sketches([{0: small, 1: large}]), 5)
    parts = [{1: large[60:], 0: small[3:]}, {0: small[::-1], 1: large[:60]}]
    assert assign_folds(merge_class_sketches(parts), 5).fingerprint == folds.fingerprint
    expected = FoldAssignment(fold_count=5).get_fold_indices(large)
    assert folds.get_fold_indices(large).tolist() == expected.tolist()

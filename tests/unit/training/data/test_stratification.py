import numpy as np
import pytest

from hopper_spark.settings.data import Holdout
from hopper_spark.training.data.folds import assign_folds, merge_class_sketches
from hopper_spark.training.data.holdout import HoldoutSketch, create_holdout_rule


def generate_overlapping_labels(seed, min_group_count):
    """Return the split hashes of 60 rare labels, which share 120 groups."""
    rng = np.random.default_rng(seed)
    hashes = rng.integers(2**64, size=120, dtype=np.uint64)
    sizes = rng.integers(min_group_count, 5, size=60)
    return [rng.choice(hashes, size, replace=False) for size in sizes]


@pytest.mark.parametrize("seed", range(10))
def test_every_fold_trains_on_each_label_with_two_groups(seed):
    hashes_by_label = generate_overlapping_labels(seed, min_group_count=2)
    folds = assign_folds(merge_class_sketches([dict(enumerate(hashes_by_label))]), 5)
    assert all(len(set(folds.get_fold_indices(hashes))) > 1 for hashes in hashes_by_label)


@pytest.mark.parametrize("seed", range(10))
def test_holdout_has_overlapping_rare_labels_on_both_sides(seed):
    hashes_by_label = generate_overlapping_labels(seed, min_group_count=3)
    sketch = HoldoutSketch()
    for label, hashes in enumerate(hashes_by_label):
        sketch.add_class_hashes(str(label), hashes)
    rule = create_holdout_rule(Holdout(), [sketch])
    assert all(set(rule.is_held_out(hashes)) == {False, True} for hashes in hashes_by_label)

from collections import Counter

import pytest

from hopper_spark.models.inputs import ALL_ROWS, NO_ROWS, RowSubset
from hopper_spark.settings.text import TextSettings
from hopper_spark.training.data.folds import FoldAssignment
from hopper_spark.training.data.preparation import prepare_data
from hopper_spark.training.data.sampling import select_fold, select_sample
from hopper_spark.training.features.tokenization import tokenize_dataset
from tests.support.corpus import generate_tweets, write_csv
from tests.support.prepared_data import open_run_context, read_column


@pytest.fixture
def run(tmp_path):
    train_rows = generate_tweets(300, labels=["a", "b"]) * 2
    validation_rows = generate_tweets(100, seed=1, labels=["a", "b", "unseen"])
    data = {
        "train": write_csv(tmp_path / "train.csv", train_rows),
        "validation": write_csv(tmp_path / "validation.csv", validation_rows),
    }
    with open_run_context({"data": data}, tmp_path / "run") as run_context:
        yield run_context


@pytest.fixture
def tokens(run):
    return tokenize_dataset(run, prepare_data(run), TextSettings())


def test_folds_partition_the_rows_and_keep_duplicates_together(run, tokens):
    held_out_groups = []
    folds = FoldAssignment(fold_count=3)
    for fold_index in range(3):
        fold = select_fold(run, tokens, ("train",), fold_index=fold_index, folds=folds)
        validation_groups = read_column(fold, "group", "validation")
        assert not set(validation_groups) & set(read_column(fold, "group", "train"))
        assert fold.get_row_count("train", "validation") == 600
        held_out_groups += validation_groups
    assert sorted(held_out_groups) == sorted(read_column(tokens, "group", "train"))


def test_adjacent_hash_ranges_partition_a_class(run, tokens):
    class_counts = tokens.get_class_counts("train")
    samples = [
        select_sample(run, tokens, ("train",), RowSubset(hash_ranges=(hash_range, ALL_ROWS)))
        for hash_range in [(0.0, 0.5), (0.5, 1.0)]
    ]
    first_counts, second_counts = (sample.get_class_counts("train") for sample in samples)
    assert 0 < first_counts[0] < class_counts[0]
    assert first_counts[0] + second_counts[0] == class_counts[0]
    assert first_counts[1] == second_counts[1] == class_counts[1]


def test_sample_keeps_classes_that_train_lacks(run, tokens):
    expected_counts = Counter(read_column(tokens, "label", "validation"))
    del expected_counts[0]
    sample = RowSubset(hash_ranges=(NO_ROWS, ALL_ROWS))
    sampled_tokens = select_sample(run, tokens, ("validation",), sample)
    assert Counter(read_column(sampled_tokens, "label", "train")) == expected_counts

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import MultiLabelBinarizer

from hopper_spark.tasks.targets import (
    LABEL_LIST_COLUMN_TYPE,
    compute_label_keys,
    count_labels,
    map_labels,
    to_label_column,
    to_label_names,
    to_targets,
)

LABEL_COUNT = 6
LABEL_LISTS = st.lists(st.sets(st.integers(0, LABEL_COUNT - 1)).map(sorted), min_size=2)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(LABEL_LISTS)
def test_sliced_chunked_column_matches_scikit_learn(rows):
    column = pa.array([[0], *rows], LABEL_LIST_COLUMN_TYPE)
    chunked_column = pa.chunked_array([column[1:2], column[2:]])
    expected = MultiLabelBinarizer(classes=range(LABEL_COUNT)).fit_transform(rows).astype(bool)
    for labels in (column[1:], chunked_column):
        np.testing.assert_array_equal(to_targets(labels, LABEL_COUNT), expected)
        np.testing.assert_array_equal(to_targets(labels, 4), expected[:, :4])
        np.testing.assert_array_equal(count_labels(labels, 4), expected.sum(axis=0)[:4])
    assert to_label_column(expected).equals(column[1:])
    keys = compute_label_keys(chunked_column).tolist()
    label_sets = list(map(tuple, rows))
    assert len(set(keys)) == len(set(label_sets)) == len(set(zip(keys, label_sets, strict=True)))


def test_mapped_lists_are_sorted():
    column = map_labels(pa.array([[0, 1], [], [2]], LABEL_LIST_COLUMN_TYPE), np.array([2, 0, 1]))
    assert to_label_names(column, ["a", "b", "c"]).to_pylist() == [["a", "c"], [], ["b"]]


def test_class_indices_are_their_own_targets_and_keys():
    column = to_label_column(np.array([2, 0, 7]))
    assert to_targets(column, 3).tolist() == compute_label_keys(column).tolist() == [2, 0, 7]
    assert count_labels(column, 3).tolist() == [1, 0, 1]

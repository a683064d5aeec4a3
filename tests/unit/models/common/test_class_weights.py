import numpy as np
import pytest

from hopper_spark.errors import UserError
from hopper_spark.models.common.class_weights import (
    compute_class_weights,
    compute_rare_class_offsets,
)

LABELS = ["joy", "anger"]
CLASS_COUNTS = np.array([90, 10])


@pytest.mark.parametrize(("setting", "expected_ratio"), [("none", 1), ("sqrt", 3), ("balanced", 9)])
def test_named_weights_average_one_over_the_rows(setting, expected_ratio):
    weights = compute_class_weights(setting, LABELS, CLASS_COUNTS)

    assert weights[1] / weights[0] == pytest.approx(expected_ratio)
    assert np.average(weights, weights=CLASS_COUNTS) == pytest.approx(1)


def test_unknown_label_is_rejected_with_a_suggestion():
    with pytest.raises(UserError, match=r"'angr' is not a class\. Did you mean 'anger'\?"):
        compute_class_weights({"angr": 2.0}, LABELS, CLASS_COUNTS)


@pytest.mark.parametrize(
    ("class_counts", "expected"),
    [
        ([1_000, 10, 0], [0, 0, 0]),
        ([10_000, 10], [-0.3, 0.3]),
        ([200_000, 200, 2], [0, 0.15, 0.4]),
    ],
)
def test_only_very_rare_classes_get_an_offset(class_counts, expected):
    assert compute_rare_class_offsets(np.array(class_counts)) == pytest.approx(expected)

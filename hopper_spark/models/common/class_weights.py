"""The weight of a training error on each class."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from hopper_spark.errors import UserError, suggest_choice
from hopper_spark.kernels.jit import Array
from hopper_spark.models.context import TrainingContext
from hopper_spark.models.settings import ClassWeights

# A class's weight is proportional to its row count raised to minus this exponent.
COUNT_EXPONENTS = {"none": 0.0, "sqrt": 0.5, "balanced": 1.0}

# These values were chosen on held-out rows of data sets with a class ratio of 1,000 to 1.
MIN_IMBALANCE_FOR_OFFSET = 100  # The size of the largest class, divided by that of a rare class.
OFFSET_PER_DECADE = 0.3
MAX_OFFSET = 0.4
MAX_ROWS_FOR_FULL_OFFSET = 50


def compute_class_weights(
    setting: ClassWeights, labels: Sequence[str], class_counts: Array
) -> Array:
    """Return the weight of each class.

    Args:
        setting: The name of a weighting scheme, whose weights average 1 over the rows, or a weight
            by label. A label that is not listed has weight 1.
        labels: The label of each class.
        class_counts: The number of training rows of each class.

    Raises:
        UserError: If `setting` names a label that is not in `labels`.
    """
    if isinstance(setting, dict):
        for label in setting:
            if label not in labels:
                raise UserError(
                    f"class_weights: '{label}' is not a class. {suggest_choice(label, labels)}"
                )
        return np.array([setting.get(label, 1.0) for label in labels])
    weights = np.maximum(class_counts, 1) ** -COUNT_EXPONENTS[setting]
    return np.asarray(weights * class_counts.sum() / (weights @ class_counts))


class BinaryWeights(NamedTuple):
    """The weight of a negative and of a positive row in each label's one-vs-rest problem."""

    negative: Array
    positive: Array

    @classmethod
    def from_class_weights(cls, class_weights: Array) -> Self:
        """As in liblinear, a class's weight applies only in its own problem, except with two."""
        if len(class_weights) == 2:
            return cls(negative=class_weights[::-1], positive=class_weights)
        return cls(negative=np.ones(len(class_weights)), positive=class_weights)

    @classmethod
    def from_label_counts(
        cls, setting: ClassWeights, labels: Sequence[str], label_counts: Array, row_count: int
    ) -> Self:
        """Weight each label's problem as two classes, like scikit-learn's one-vs-rest."""
        if isinstance(setting, dict):
            return cls(np.ones(len(labels)), compute_class_weights(setting, labels, label_counts))
        side_counts = np.column_stack([row_count - label_counts, label_counts])
        return cls(
            *np.column_stack([compute_class_weights(setting, (), row) for row in side_counts])
        )


def compute_binary_weights(context: TrainingContext, setting: ClassWeights) -> BinaryWeights:
    """Return the row weights of a fit's one-vs-rest problems. See `compute_class_weights`."""
    data = context.data
    if context.task.has_label_sets:
        return BinaryWeights.from_label_counts(
            setting, data.labels, data.class_counts, data.row_count
        )
    class_weights = compute_class_weights(setting, data.labels, data.class_counts)
    return BinaryWeights.from_class_weights(class_weights)


def compute_rare_class_offsets(class_counts: Array) -> Array:
    """Return what to add to the intercept of each class's one-vs-rest SVM, in units of the margin.

    An SVM fits the few rows of a very rare class exactly, so a larger weight no longer moves the
    boundary, and new rows of the class fall on its wrong side. The offset grows with the logarithm
    of the imbalance, and shrinks for a class that has enough rows to generalize from.
    """
    row_counts = np.maximum(class_counts, 1)
    decades = np.log10(row_counts.max() / row_counts / MIN_IMBALANCE_FOR_OFFSET)
    offsets = np.clip(OFFSET_PER_DECADE * decades, 0, MAX_OFFSET) * (class_counts > 0)
    offsets *= np.sqrt(np.minimum(MAX_ROWS_FOR_FULL_OFFSET / row_counts, 1))
    if len(offsets) == 2:  # The two problems are one, with opposite signs.
        offsets = offsets - offsets[::-1]
    return np.asarray(offsets, np.float32)

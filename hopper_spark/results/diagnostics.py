"""The parts of a run's report that quote its data, and so stay out of `metrics.json`."""

import msgspec

from hopper_spark.results.data import DataCheckResult


class TopTerms(msgspec.Struct, frozen=True, kw_only=True):
    """The most indicative terms of each class, from the best-ranked model that has terms."""

    model_name: str
    terms_by_class: list[list[str]]


class Misclassification(msgspec.Struct, frozen=True, kw_only=True):
    """A validation row for which the best model predicted a class that is not a true one.

    Classes index the data's `labels` followed by its `unseen_labels`.
    """

    confidence: float
    true_classes: list[int]
    predicted_class: int
    row_id: str | None
    text: str


class ReportDetails(msgspec.Struct, frozen=True, kw_only=True):
    """The report's details. `misclassifications` is None if `report.posts` is off."""

    data_check: DataCheckResult
    top_terms: TopTerms | None
    misclassifications: list[Misclassification] | None

"""`hopper evaluate --model`: computes a saved model's metrics on labelled files, without Spark."""

import msgspec

from hopper_spark.commands.labelled_predictions import predict_labelled_rows
from hopper_spark.errors import UserError
from hopper_spark.inference.bundle import Bundle
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.tasks.abstention import Abstention
from hopper_spark.tasks.metrics import SplitMetrics
from hopper_spark.tasks.targets import count_labels
from hopper_spark.text.quoting import quote_value


class EvaluationResult(SplitMetrics, frozen=True, kw_only=True, omit_defaults=True):
    """The metrics of the model's task, and an account of the input's rows.

    Attributes:
        checksum: The model's checksum.
        abstention: The outcome of `target_precision` in the model's training run.
        unseen_labels: The input's classes that the model was not trained on.
        training_row_count: How many of the labelled rows the model was trained or validated on.
            It is None for a bundle without a training index.
    """

    checksum: str = msgspec.field(name="model")
    unseen_labels: list[str]
    training_row_count: int | None = msgspec.field(name="seen_in_training")
    unlabelled_count: int = msgspec.field(name="unlabelled")
    rejected_count: int = msgspec.field(name="rejected")
    abstention: Abstention | None = None


def evaluate_model(
    bundle_directory: StoragePath, bundle: Bundle, source: Source, min_confidence: float | None
) -> EvaluationResult:
    """Evaluate `bundle`, which was read from `bundle_directory`, on the labelled rows of `source`.

    Only `at_min_confidence` depends on `min_confidence`, whose default is the bundle's.

    Raises:
        UserError: `source` has no labelled row, or none with a label that the model knows.
    """
    rows = predict_labelled_rows(
        [bundle], source, bundle_directory.storage, description="The input"
    )
    unseen_labels = rows.labels[rows.model_label_count :]
    if unseen_labels and not count_labels(rows.true_labels, rows.model_label_count).any():
        raise UserError(
            f"The model knows none of the input's labels, such as {quote_value(unseen_labels[0])}. "
            "Check --label and --label-separator, or translate them with --label-names."
        )
    [metrics] = rows.evaluate_models([bundle], bundle.resolve_min_confidence(min_confidence))
    # The reliability sums are only the input of a run's report.
    metrics = msgspec.structs.replace(metrics, reliability=None)
    is_training_row = rows.find_training_rows(bundle_directory, bundle)
    return EvaluationResult(
        **msgspec.structs.asdict(metrics),
        checksum=bundle.checksum,
        abstention=bundle.manifest.abstention,
        unseen_labels=unseen_labels,
        training_row_count=None if is_training_row is None else int(is_training_row.sum()),
        unlabelled_count=rows.row_counts.accepted_count - len(rows.true_labels),
        rejected_count=rows.row_counts.rejected_count,
    )

"""`hopper promote`: copies a bundle to a stable name, optionally only if it is not worse."""

from typing import NamedTuple

import msgspec
import numpy as np

from hopper_spark.commands.labelled_predictions import LabelledPredictions, predict_labelled_rows
from hopper_spark.config.scoring import PromotionGate
from hopper_spark.errors import DamagedFileError, HopperError, UserError
from hopper_spark.execution.progress import Progress
from hopper_spark.inference.bundle import Bundle
from hopper_spark.inference.bundle_store import get_version_directory, read_bundle
from hopper_spark.inference.promotion_store import (
    promote_bundle,
    read_promotion_history,
    roll_back_promotion,
)
from hopper_spark.kernels.jit import Array
from hopper_spark.storage.directory_marker import claim_directory
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.lock import DEFAULT_LOCK_TIMEOUT, DirectoryLock

MIN_COMPARISON_ROWS = 20
MAX_LISTED_LABELS = 5


class ModelComparison(msgspec.Struct, frozen=True, kw_only=True):
    """The scores of the new and the current model.

    Attributes:
        current_score: None in the first promotion, which has no current model.
        row_count: The number of compared rows, on which neither model was trained.
        training_row_count: The number of labelled rows that were excluded as training rows.
    """

    metric: str
    new_score: float = msgspec.field(name="new")
    current_score: float | None = msgspec.field(name="current")
    row_count: int = msgspec.field(name="rows")
    training_row_count: int = msgspec.field(name="seen_in_training")


class PromotionResult(msgspec.Struct, frozen=True, kw_only=True):
    """The model that a stable name refers to after a promotion or a rollback.

    Attributes:
        comparison: None unless a gate was given.
    """

    directory: str = msgspec.field(name="name")
    checksum: str = msgspec.field(name="model")
    previous_checksum: str | None = msgspec.field(name="previous")
    comparison: ModelComparison | None = msgspec.field(name="check")


class StoredModel(NamedTuple):
    """A bundle, and the directory from which it was read."""

    directory: StoragePath
    bundle: Bundle


def promote_model(
    bundle_directory: StoragePath,
    target_directory: StoragePath,
    gate: PromotionGate | None,
    *,
    force: bool,
) -> PromotionResult:
    """Make the bundle in `bundle_directory` the current model of `target_directory`.

    Raises:
        UserError: The bundle is damaged; the models cannot be scored on `gate.source`; or the task,
            the labels or the fields differ from the current model's, and `force` is False.
        HopperError: The new model does not pass `gate`.
    """
    new_model = StoredModel(bundle_directory, read_bundle(bundle_directory))
    # An earlier version within the target may be promoted again, although the two paths overlap.
    is_stored_version = bundle_directory.uri.startswith(f"{target_directory.uri}/")
    claim_directory(target_directory, "promoted", [] if is_stored_version else [bundle_directory])
    with _create_lock(target_directory) as lock:
        try:
            history = read_promotion_history(target_directory)
        except DamagedFileError:
            if gate:  # The current model is unknown, so the gate cannot be applied.
                raise
            history = []
        previous_checksum = history[-1].checksum if history else None
        current_model = None
        if previous_checksum:
            current_directory = get_version_directory(target_directory, previous_checksum)
            try:
                current_model = StoredModel(current_directory, read_bundle(current_directory))
            except UserError:  # Without a gate, a promotion may replace a damaged bundle.
                if gate:
                    raise
        if current_model and not force:
            _require_compatible_model(new_model.bundle, current_model.bundle, target_directory)
        comparison = None
        if gate:
            comparison = _compare_models(gate, new_model, current_model)
            _require_passing_score(gate, comparison)
        lock.renew_lease()
        promote_bundle(target_directory, new_model.bundle, bundle_directory)
    return PromotionResult(
        directory=str(target_directory),
        checksum=new_model.bundle.checksum,
        previous_checksum=previous_checksum,
        comparison=comparison,
    )


def roll_back_model(target_directory: StoragePath) -> PromotionResult:
    """Make the previously promoted model of `target_directory` current again."""
    if not read_promotion_history(target_directory):
        raise UserError(f"No model was promoted to {target_directory}. Check --to.")
    with _create_lock(target_directory) as lock:
        previous_checksum = read_promotion_history(target_directory)[-1].checksum
        lock.renew_lease()
        roll_back_promotion(target_directory)
        checksum = read_promotion_history(target_directory)[-1].checksum
    return PromotionResult(
        directory=str(target_directory),
        checksum=checksum,
        previous_checksum=previous_checksum,
        comparison=None,
    )


def _create_lock(directory: StoragePath) -> DirectoryLock:
    return DirectoryLock(directory, DEFAULT_LOCK_TIMEOUT, Progress().log_message)


def _require_compatible_model(new: Bundle, current: Bundle, directory: StoragePath) -> None:
    """Raise `UserError` unless `new` reads the columns and predicts the labels of `current`."""
    differences = []
    if new.task_class is not current.task_class:
        differences.append(
            f"it was trained for another task, {new.task_class.name} instead of "
            f"{current.task_class.name}"
        )
    new_labels, current_labels = set(new.manifest.labels), set(current.manifest.labels)
    if added_labels := new_labels - current_labels:
        differences.append(f"it adds the labels {_format_labels(added_labels)}")
    if removed_labels := current_labels - new_labels:
        differences.append(f"it lacks the labels {_format_labels(removed_labels)}")
    if new.manifest.fields != current.manifest.fields:
        differences.append(
            f"it reads the text columns {new.manifest.fields} instead of {current.manifest.fields}"
        )
    abstention = new.manifest.abstention
    if abstention and not abstention.is_reached and current.manifest.min_confidence is not None:
        differences.append(
            f"it did not reach target_precision {abstention.target_precision:g}, "
            "so it would never abstain"
        )
    if differences:
        raise UserError(
            f"Not promoted: the new model is incompatible with the current model of {directory}: "
            f"{'; '.join(differences)}. Check --model and --to. To replace the current model "
            "anyway, pass --force (`force=True`)."
        )


def _format_labels(labels: set[str]) -> str:
    listed = ", ".join(map(repr, sorted(labels)[:MAX_LISTED_LABELS]))
    unlisted_count = len(labels) - MAX_LISTED_LABELS
    return f"{listed} and {unlisted_count:,} more" if unlisted_count > 0 else listed


def _compare_models(
    gate: PromotionGate, new_model: StoredModel, current_model: StoredModel | None
) -> ModelComparison:
    """Score the models on the rows of `gate.source` that neither was trained on."""
    models = [new_model, current_model] if current_model else [new_model]
    new_field_count = len(new_model.bundle.manifest.fields)
    current_field_count = len(models[-1].bundle.manifest.fields)
    if new_field_count != current_field_count:
        raise UserError(
            f"The two models read different text columns: the new one {new_field_count}, and the "
            f"current one {current_field_count}. Promote without --check."
        )
    bundles = [model.bundle for model in models]
    new_task, current_task = bundles[0].task_class, bundles[-1].task_class
    if new_task.has_label_sets != current_task.has_label_sets:
        raise UserError(
            f"The new model's task is {new_task.name}, and the current one's {current_task.name}, "
            "so their metrics are not comparable. Promote without --check."
        )
    storage = new_model.directory.storage
    rows = predict_labelled_rows(bundles, gate.source, storage, description="--check")
    is_unseen = _find_unseen_rows(rows, models)
    unseen_count = int(is_unseen.sum())
    if unseen_count < MIN_COMPARISON_ROWS:
        raise UserError(
            f"Only {unseen_count} of the {len(is_unseen):,} labelled rows are new to "
            f"{'both models' if current_model else 'the model'}, and {MIN_COMPARISON_ROWS} are "
            "needed. Give --check rows that were not used in training or validation."
        )
    model_metrics = rows.filter_rows(is_unseen).evaluate_models(bundles)
    scores = [metrics.get_value(gate.metric) or 0.0 for metrics in model_metrics]
    return ModelComparison(
        metric=gate.metric,
        new_score=scores[0],
        current_score=scores[1] if current_model else None,
        row_count=unseen_count,
        training_row_count=len(is_unseen) - unseen_count,
    )


def _find_unseen_rows(rows: LabelledPredictions, models: list[StoredModel]) -> Array:
    is_unseen = np.ones(len(rows.true_labels), np.bool_)
    for model in models:
        is_training_row = rows.find_training_rows(model.directory, model.bundle)
        if is_training_row is None:
            raise UserError(
                f"The bundle {model.directory} is of format 1, which does not record its training "
                "rows. Train it again, or promote without --check."
            )
        is_unseen &= ~is_training_row
    return is_unseen


def _require_passing_score(gate: PromotionGate, comparison: ModelComparison) -> None:
    if not comparison.new_score and not comparison.current_score:
        raise UserError(
            "No model predicts any row of --check correctly. Check its labels and --label."
        )
    if comparison.current_score is None:
        return
    if comparison.new_score < comparison.current_score - gate.tolerance:
        raise HopperError(
            f"Not promoted: the new model's {gate.metric} is {comparison.new_score:.4f}, and the "
            f"current one's {comparison.current_score:.4f}, on {comparison.row_count:,} rows that "
            "neither was trained on."
        )

"""Decide which rows validate a run's models: a holdout, or every fold in turn."""

from dataclasses import dataclass, replace

from hopper_spark.models.registry import get_model_type
from hopper_spark.models.settings import ModelSettings
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import ShardedDataset, SplitNames
from hopper_spark.training.data.folds import (
    ClassSketches,
    FoldAssignment,
    assign_folds,
    merge_class_sketches,
    sketch_classes,
)
from hopper_spark.training.fitting import get_estimator_type

DEFAULT_FOLD_COUNT = 5
# Up to this size, the holdout is too small to rank and calibrate models that select nothing.
MAX_ROWS_FOR_FOLDS_WITHOUT_SELECTION = 10_000
MAX_SMALL_DATASET_ROWS = 100_000
MAX_SMALL_DATASET_BYTES = 50_000_000
TRAINING_SPLIT: SplitNames = ("train",)
TRAINING_AND_HOLDOUT: SplitNames = ("train", "validation")


@dataclass(frozen=True, kw_only=True)
class ValidationStrategy:
    """How a run validates its models. There are three modes:

    - Folds cover all rows: a model is fitted once, on the training split and the holdout. Its
      `validation` metrics are out of fold.
    - Refit: a first fit on the training split scores the holdout. A second fit on both is saved,
      so the saved weights are not the validated ones.
    - No refit: a model is fitted on the training split, and scores the validation split.

    In the last two modes, any folds cover only the training split, and serve selection,
    calibration and blending. A type without `supports_refit` is never fitted on the holdout.

    Attributes:
        folds: The fold of each row, or None without cross-validation.
        cross_validates_all_models: If false, only the models that can train in process get folds.
        is_small_dataset: A fold fits in the memory of one task.
        refits_on_holdout: Final fits include the holdout, where the model's type allows it.
    """

    folds: FoldAssignment | None = None
    cross_validates_all_models: bool = False
    is_small_dataset: bool
    refits_on_holdout: bool = False

    @property
    def fold_count(self) -> int:
        """The number of folds, or 0 without cross-validation."""
        return self.folds.fold_count if self.folds else 0

    @property
    def folds_cover_all_rows(self) -> bool:
        """Whether the holdout joins the folds, so that all validation scores are out of fold."""
        return self.fold_count > 0 and self.cross_validates_all_models and self.refits_on_holdout

    @property
    def fold_splits(self) -> SplitNames:
        """The splits whose rows are divided into folds."""
        return TRAINING_AND_HOLDOUT if self.folds_cover_all_rows else TRAINING_SPLIT

    def get_fold_count(self, settings: ModelSettings) -> int:
        """Return the number of folds for a model, or 0 if it is validated on the holdout alone."""
        if self.cross_validates_all_models or get_model_type(settings.type).can_train_in_process:
            return self.fold_count
        return 0

    def runs_fold_in_one_task(self, settings: ModelSettings) -> bool:
        """Return whether one task builds a fold's features, fits the model and scores it."""
        return self.is_small_dataset and get_model_type(settings.type).can_train_in_process

    def get_first_fit_splits(self, settings: ModelSettings) -> SplitNames:
        """Return the rows of a model's first fit. If folds validate it, that is the final fit."""
        if self.folds_cover_all_rows and get_estimator_type(settings).supports_refit:
            return TRAINING_AND_HOLDOUT
        return TRAINING_SPLIT

    def get_refit_splits(self, settings: ModelSettings) -> SplitNames | None:
        """Return the rows of a second fit, made after the first has scored the holdout."""
        needs_refit = self.refits_on_holdout and not self.folds_cover_all_rows
        if needs_refit and get_estimator_type(settings).supports_refit:
            return TRAINING_AND_HOLDOUT
        return None


def is_small_dataset(prepared: ShardedDataset) -> bool:
    """Return whether the training and validation rows fit in the memory of one task."""
    return (
        prepared.get_row_count(*TRAINING_AND_HOLDOUT) <= MAX_SMALL_DATASET_ROWS
        and prepared.summary.train_bytes <= MAX_SMALL_DATASET_BYTES
    )


def choose_validation_strategy(
    run: RunContext, prepared: ShardedDataset, *, is_tuning: bool = False
) -> ValidationStrategy:
    """Resolve `data.folds` and `data.refit` for this data set and these models."""
    is_small = is_small_dataset(prepared)
    if not run.task.has_training_labels:
        return ValidationStrategy(is_small_dataset=is_small)
    data = run.config.data
    models = run.config.models.values()
    is_auto = data.folds == "auto"
    are_all_in_process = all(get_model_type(model.type).can_train_in_process for model in models)
    holdout_strategy = ValidationStrategy(
        cross_validates_all_models=are_all_in_process or not is_auto,
        is_small_dataset=is_small,
        refits_on_holdout=prepared.summary.has_holdout and data.refit,
    )
    fold_count = DEFAULT_FOLD_COUNT if data.folds == "auto" else data.folds
    if not fold_count:
        return holdout_strategy
    strategy = replace(holdout_strategy, folds=FoldAssignment(fold_count=fold_count))
    if is_auto:
        row_count = prepared.get_row_count(*strategy.fold_splits)
        needs_folds = (
            is_tuning
            or any(settings.needs_selection for settings in models)
            or (strategy.folds_cover_all_rows and row_count <= MAX_ROWS_FOR_FOLDS_WITHOUT_SELECTION)
        )
        # With a holdout by time, folds would train on rows that are later than the held-out ones.
        if not (needs_folds and is_small and data.refit) or data.holdout.time:
            return holdout_strategy

    partitions = run.executor.partition_items(prepared.get_shard_paths(*strategy.fold_splits))
    if is_small:  # Two columns of small data take less time to read than a Spark job to start.
        sketches = merge_class_sketches(map(sketch_classes, partitions))
    else:
        sketches = merge_class_sketches(run.executor.map(None, sketch_classes, partitions))
    if is_auto:
        fold_count = min(fold_count, _get_max_fold_count(sketches))
    if not fold_count:
        return holdout_strategy
    return replace(strategy, folds=assign_folds(sketches, fold_count))


def _get_max_fold_count(sketches: ClassSketches) -> int:
    """Return the number of groups, or 0 unless every fold would have two classes to train on."""
    if sum(len(split_hashes) > 1 for split_hashes in sketches.values()) < 2:
        return 0
    return len({split_hash for hashes in sketches.values() for split_hash in hashes.tolist()})

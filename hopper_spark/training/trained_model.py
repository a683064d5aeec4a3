"""The records that pass between the steps of the model pipeline."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from hopper_spark.execution.timing import measure_work
from hopper_spark.inference.bundle import Bundle
from hopper_spark.inference.bundle_store import is_bundle_intact
from hopper_spark.models.artifact import FitSummary
from hopper_spark.models.blend import StoredBlend
from hopper_spark.models.settings import ModelSettings
from hopper_spark.results.run import ModelResult, VectorCoverage
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.stage_cache import Stage
from hopper_spark.tasks.base import FittedDecision
from hopper_spark.training.selection.grid_search import SelectionSummary

BUNDLE_DIRECTORY = "bundle"


class FitMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The metadata of a stage that holds an uncalibrated bundle in `BUNDLE_DIRECTORY`.

    Attributes:
        fit_seconds: The duration of the stage, without any waiting. See `time_fit`.
        validation_scores: The score files of the validation rows, relative to the run directory.
        out_of_fold_scores: The same for all folds. Empty if the model was not cross-validated.
        rank_histogram: The validation tokens by frequency rank: the reference for word drift.
        blend: An ensemble's blend of all its members, including those with no weight.
    """

    checksum: str
    start_time: float
    end_time: float
    fit_seconds: float = 0.0
    validation_scores: list[str]
    out_of_fold_scores: list[str]
    rank_histogram: list[float]
    summary: FitSummary = FitSummary()
    was_refitted: bool | None = None
    coverage: VectorCoverage | None = None
    member_weights: dict[str, float] | None = None
    blend: StoredBlend | None = None


def time_fit[InputT](
    build: Callable[[InputT, StoragePath], FitMetadata], inputs: InputT, directory: StoragePath
) -> FitMetadata:
    """Call a stage's `build` function, and return its metadata with `fit_seconds`."""
    with measure_work() as timer:
        metadata = build(inputs, directory)
    return msgspec.structs.replace(metadata, fit_seconds=timer.seconds)


def has_intact_bundle(stage: Stage[FitMetadata]) -> bool:
    """Return whether a cached stage's bundle is usable.

    `RUN/models/NAME` has hard links to its files, so damage to one is damage to both.
    """
    return is_bundle_intact(stage.directory / BUNDLE_DIRECTORY)


@dataclass(frozen=True, kw_only=True)
class UncalibratedModel:
    """A model with weights, before calibration.

    Attributes:
        settings: The settings that were selected.
        score_test_split: Writes the test rows' scores to a directory, and returns the files.
        selection: The trials that selected the settings, if there were any.
    """

    settings: ModelSettings
    stage: Stage[FitMetadata]
    score_test_split: Callable[[StoragePath], list[StoragePath]]
    selection: SelectionSummary | None = None

    @property
    def training_seconds(self) -> float:
        """The duration of the trials and the final fits, without any waiting."""
        trial_seconds = self.selection.fit_seconds if self.selection else 0.0
        return trial_seconds + self.stage.metadata.fit_seconds


@dataclass(frozen=True, kw_only=True)
class TrainedModel:
    """A calibrated and evaluated model.

    Attributes:
        training_index: The file of training row hashes that belongs to `bundle`.
        bundle_directory: `RUN/models/NAME`, to which `publication` writes `bundle`.
        score_paths: Its score files by split: `validation`, and `test` if that was evaluated.
        out_of_fold_paths: Its score files in all folds. Empty if it was not cross-validated.
    """

    result: ModelResult
    fit_stage: Stage[FitMetadata]
    decision_stage: Stage[FittedDecision]
    bundle: Bundle
    training_index: StoragePath
    bundle_directory: StoragePath
    score_paths: dict[str, list[StoragePath]]
    out_of_fold_paths: list[StoragePath]

    @property
    def fingerprint(self) -> str:
        """Represents the model in cache keys. It covers the fit and the calibration."""
        return self.decision_stage.fingerprint

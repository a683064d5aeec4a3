"""The schema of `metrics.json`, which is also the record that `run` and `tune` return."""

from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from hopper_spark.models.artifact import TrainingHistory
from hopper_spark.results.data import DataSummary
from hopper_spark.tasks.abstention import Abstention
from hopper_spark.tasks.metrics import SplitMetrics


class VectorCoverage(msgspec.Struct, frozen=True, kw_only=True):
    """The fractions of a net's vocabulary, and of its tokens, that have a pretrained vector."""

    vector_size: int = msgspec.field(name="width")
    word_fraction: float = msgspec.field(name="words")
    occurrence_fraction: float = msgspec.field(name="occurrences")


class SweepResult(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One combination of a sweep: its values by dotted name, and its score or its error."""

    settings: dict[str, Any]
    score: float | None = None
    error: str | None = None


class ModelResult(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One trained model. Keys that do not apply to it are omitted.

    Attributes:
        size_bytes: The size of its bundle's tables.
        start_time: Unix time at which its training began.
        end_time: Unix time at which its training ended.
        training_seconds: The time of its own trials and fits, without features and waiting.
        was_refitted: The saved weights were fitted on the validation rows too.
        chosen: The final value of each setting that is swept or accepts `auto`, by dotted name.
        trial_seconds: The time of the selected candidate's trials.
        parameter_path: Each value that was tried for an `auto` setting, with its `score`.
        fold_scores: The run's metric in each fold. Unlike `validation`, it counts duplicates once.
        member_weights: An ensemble's weight for each member.
        threshold: A detector's threshold.
        abstention: The outcome of `target_precision`.
        rows_per_second: Scoring speed per CPU-second. Null if scoring needs Spark.
    """

    type_name: str = msgspec.field(name="type")
    checksum: str
    size_bytes: int = msgspec.field(name="bytes")
    start_time: float = msgspec.field(name="started")
    end_time: float = msgspec.field(name="finished")
    training_seconds: float | None = None
    validation: SplitMetrics
    test: SplitMetrics | None = None
    was_refitted: bool | None = msgspec.field(name="refitted", default=None)
    coverage: VectorCoverage | None = None
    chosen: dict[str, Any] | None = None
    history: TrainingHistory | None = None
    trial_seconds: float | None = None
    parameter_path: list[dict[str, float]] | None = msgspec.field(name="path", default=None)
    sweep: list[SweepResult] | None = None
    fold_scores: list[float] | None = msgspec.field(name="folds", default=None)
    member_weights: dict[str, float] | None = msgspec.field(name="members", default=None)
    threshold: float | None = None
    abstention: Abstention | None = None
    rows_per_second: float | UnsetType | None = UNSET

    @property
    def metrics_by_split(self) -> dict[str, SplitMetrics]:
        """The metrics of `validation`, and of `test` if it was evaluated."""
        if self.test is None:
            return {"validation": self.validation}
        return {"validation": self.validation, "test": self.test}


class MetricDifference(msgspec.Struct, frozen=True, kw_only=True):
    """The best model's metric minus the runner-up's, with its 95% paired confidence interval."""

    gain: float
    interval: list[float]


class RunnerUpComparison(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The comparison of the best model with the runner-up."""

    runner_up: str = msgspec.field(name="over")
    validation: MetricDifference
    test: MetricDifference | None = None


class TuningTrial(msgspec.Struct, frozen=True, kw_only=True):
    """One trial of `tune`: the settings that it changed by dotted name, and its score."""

    model: str
    settings: dict[str, Any]
    score: float


class TuningSummary(msgspec.Struct, frozen=True, kw_only=True):
    """What `tune` tried. `config_path` is the location of `tuned.yaml`."""

    budget_seconds: float = msgspec.field(name="budget")
    config_path: str = msgspec.field(name="config")
    trials: list[TuningTrial]


class RunResult(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A training run.

    Attributes:
        best: The first of `ranking`, or None if every model failed.
        ranking: The names of the trained models, best first.
        metric: The validation metric that ranked them.
        failed: The error message of each model that failed.
        fold_count: The number of folds, if `validation` covers all training rows out of fold.
    """

    best: str | None
    ranking: list[str]
    metric: str
    models: dict[str, ModelResult]
    failed: dict[str, str]
    run_directory: str = msgspec.field(name="run")
    data: DataSummary
    fold_count: int | None = msgspec.field(name="folds")
    tuning: TuningSummary | None = None
    lead: RunnerUpComparison | None = None
    mlflow_run_id: str | None = msgspec.field(name="mlflow", default=None)


class StageDirectories(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where a model's stages are: `prepared` and `tokens`, or else `features`."""

    prepared: str | None = None
    tokens: str | None = None
    features: str | None = None


class PreprocessingResult(msgspec.Struct, frozen=True, kw_only=True):
    """The record that `prepare` and `features` return."""

    run_directory: str = msgspec.field(name="run")
    data: DataSummary
    models: dict[str, StageDirectories]

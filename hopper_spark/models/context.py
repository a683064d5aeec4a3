"""What a model type receives for one fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import msgspec
import numpy as np
import pyarrow as pa

from hopper_spark.featurization.term_redaction import redact_terms, redact_vocabulary
from hopper_spark.kernels.jit import Array
from hopper_spark.models.artifact import EMBEDDING_TABLE, ModelArtifact
from hopper_spark.records import to_dict
from hopper_spark.settings.text import TextSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet
from hopper_spark.storage.shards import Shard
from hopper_spark.tasks.base import Task

if TYPE_CHECKING:  # `predict` imports model modules, and should not wait for the progress display.
    from hopper_spark.execution.executor import Executor


class WarmStartCache:
    """In-memory state that one fit leaves for the next fit on the same rows, keyed by its class."""

    def __init__(self) -> None:
        self._states: dict[type, object] = {}

    def get_or_create[StateT](
        self, state_class: type[StateT], create_state: Callable[[], StateT]
    ) -> StateT:
        """Return the cached instance of `state_class`, which `create_state` makes on first use."""
        if state_class not in self._states:
            self._states[state_class] = create_state()
        return cast(StateT, self._states[state_class])


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """The rows and features of one fit, as its `InputSpec` requested them.

    Attributes:
        labels: The names of the training classes.
        class_counts: The number of this fit's rows that have each label.
        text: The text settings, as bundles store them.
        field_count: The number of text fields per row.
        shards: Vector shards for `InputKind.VECTORS`, and otherwise token shards.
        validation_shards: Token shards of held-out rows, for early stopping.
        vocabulary_path: None for `InputKind.LABELS` and `InputKind.RAW_TEXT`.
        embedding_path: The word vectors behind `features.vectors`, if it is set.
        column_count: The number of feature columns.
        term_count: The number of leading columns that are terms. The rest are word vectors.
        private_count_paths: The files of `count_private_terms`. None for a fit that is not saved.
    """

    labels: list[str]
    class_counts: Array
    text: TextSettings
    field_count: int
    shards: list[Shard]
    validation_shards: list[Shard]
    vocabulary_path: StoragePath | None
    embedding_path: StoragePath | None
    column_count: int
    term_count: int
    private_count_paths: Sequence[StoragePath] | None = None

    @property
    def row_count(self) -> int:
        """The number of this fit's rows. With label sets it is not the sum of `class_counts`."""
        return sum(shard.row_count for shard in self.shards)

    def read_vocabulary(self) -> pa.Table:
        """Read the vocabulary of an input kind that has one, with its private terms redacted."""
        assert self.vocabulary_path
        vocabulary = read_parquet(self.vocabulary_path)
        if self.private_count_paths is None:
            return redact_terms(vocabulary, np.ones(len(vocabulary), np.bool_))
        return redact_vocabulary(vocabulary, map(read_parquet, self.private_count_paths))


@dataclass(frozen=True, kw_only=True)
class TrainingContext:
    """The input of `ModelType.fit_model`.

    Attributes:
        model_name: The model's name in the config. A shared trial lists all its models.
        title: The name of this fit in progress messages.
        data: The rows and features.
        task: The run's task.
        executor: Runs functions on Spark or in this process.
        scratch_directory: Visible to all executors, and deleted after the fit.
        checkpoint_directory: Kept until the model is saved, so that a rerun can resume.
        metric: The config's `metric`.
        seed: The config's `seed`.
        warm_start: Set if the fit runs within one task, among fits that differ only in the type's
            `warm_start_fields`.
    """

    model_name: str
    title: str
    data: TrainingData
    task: Task
    executor: Executor
    scratch_directory: StoragePath
    checkpoint_directory: StoragePath
    metric: str
    seed: int
    warm_start: WarmStartCache | None = None

    def create_artifact(
        self, family: str, details: msgspec.Struct | None, tables: Mapping[str, pa.Table]
    ) -> ModelArtifact:
        """Return the fit's artifact. The word vectors behind `features.vectors` are added to it."""
        table_sources = dict(tables)
        if self.data.embedding_path:
            table_sources[EMBEDDING_TABLE] = read_parquet(self.data.embedding_path)
        return ModelArtifact(
            family=family,
            details={} if details is None else to_dict(details),
            text=self.data.text,
            table_sources=table_sources,
        )


@dataclass(frozen=True, kw_only=True)
class MemberScores:
    """A trained model, as the ensemble that contains it sees it.

    Attributes:
        paths: Its held-out score files. All members' files hold the same rows.
        inverse_temperature: From its calibration.
        abstention_score: The score to use for rows on which it abstains, if it can abstain.
    """

    paths: Sequence[StoragePath]
    inverse_temperature: float
    abstention_score: float | None


@dataclass(frozen=True, kw_only=True)
class BlendingContext:
    """The input of `BlenderType.fit_blend`. `class_count` counts the training classes."""

    title: str
    members: Sequence[MemberScores]
    class_count: int
    task: Task
    executor: Executor
    metric: str

"""The state that every stage of a training run shares."""

from dataclasses import dataclass, field
from typing import Any

from hopper_spark.config.run_config import RunConfig
from hopper_spark.execution.executor import Executor
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.storage.stage_cache import Stage, StageCache
from hopper_spark.tasks.base import Task, TaskSettings

# Files and directories at the top of a run directory.
LOG_FILE = "hopper.log"
METRICS_FILE = "metrics.json"
REPORT_FILE = "report.html"
TUNED_CONFIG_FILE = "tuned.yaml"
MODELS_DIRECTORY = "models"


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """One training run.

    Attributes:
        cache: The stages in the run's directory.
        storage: Resolves the locations that the config names.
        shared_embeddings: Word vectors that do not depend on the labelled rows, by their text and
            vector settings. All folds use them.
    """

    config: RunConfig
    task: Task
    cache: StageCache
    executor: Executor
    storage: StorageSettings
    shared_embeddings: dict[object, Stage[Any]] = field(default_factory=dict)

    def log_message(self, message: str) -> None:
        """Print a line of progress, and add it to the run's log."""
        self.executor.progress.log_message(message)


def create_task(config: RunConfig, storage: StorageSettings) -> Task:
    """Create the task that `config` describes. This reads its lexicon, if it has one."""
    settings = TaskSettings(
        metric=config.metric, lexicon=config.lexicon, alert_rate=config.alerts.rate
    )
    return config.task_class.from_settings(settings, storage)

"""The functions that run the stages of training."""

from typing import Any

from hopper_spark.api.arguments import Location
from hopper_spark.config.loader import ConfigInput, Overrides, load_run_config
from hopper_spark.errors import UserError
from hopper_spark.execution.options import ExecutorChoice, create_execution_options
from hopper_spark.records import to_dict
from hopper_spark.settings.base import parse_duration


def run(
    config: ConfigInput,
    *,
    out: Location | None = None,
    set: Overrides = (),
    master: str | None = None,
    executor: ExecutorChoice = "auto",
    quiet: bool = False,
) -> dict[str, Any]:
    """Run all stages: prepare the data, build features, train the models and evaluate them.

    Finished stages are reused, so the same call resumes an interrupted run.

    Args:
        config: The path of a YAML file, or a config as a mapping.
        out: The run directory. It overrides the config's `out`.
        set: Overrides by dotted name: a mapping, or a list of `KEY=VALUE` strings.
        master: The URL of the Spark master.
        executor: Where tasks run. `in_process` uses threads of this process, even if a Spark
            session is active, and fails if the job needs Spark. `spark` always uses Spark. `auto`
            runs a small job in process, unless a session is active or a master is set.
        quiet: Show no progress.

    Returns:
        The content of the run's `metrics.json`, a dictionary with these keys.

        - `best`: The name of the model with the best validation score.
        - `ranking`: The names of the models, from the best to the worst.
        - `metric`: The metric that ranks them.
        - `models`: For each model, by name: its `type`, and its metrics under `validation` and,
          if there are test rows, `test`.
        - `lead`: The best model's gain over the second, with 95% intervals, if computed.
        - `failed`: The error message of each model that failed.
        - `run`: The location of the run directory.
        - `data`: The labels, and the row counts of each split and class.
        - `folds`: The number of cross-validation folds, or None.
        - `mlflow`: The id of the MLflow run, if the config has `mlflow`. It is not in the file.

    Raises:
        UserError: The config or the data is invalid.
        ModelsFailed: Some models failed. Its `record` has the results of the other models.
        HopperError: The job failed, or another job holds the lock of the run directory.
    """
    run_config = load_run_config(config, set, out)
    from hopper_spark.training.runner import run_training

    options = create_execution_options(
        executor=executor, spark_properties=run_config.spark, master=master, quiet=quiet
    )
    return to_dict(run_training(run_config, options, evaluate_test=True))


def prepare(
    config: ConfigInput,
    *,
    out: Location | None = None,
    set: Overrides = (),
    master: str | None = None,
    executor: ExecutorChoice = "auto",
    quiet: bool = False,
) -> dict[str, Any]:
    """Read, clean, split and tokenize the data.

    Args:
        config: The path of a YAML file, or a config as a mapping.
        out: The run directory. It overrides the config's `out`.
        set: Overrides by dotted name: a mapping, or a list of `KEY=VALUE` strings.
        master: The URL of the Spark master.
        executor: Where tasks run: `in_process`, `spark` or `auto`. See `run`.
        quiet: Show no progress.

    Returns:
        A dictionary with these keys.

        - `run`: The location of the run directory.
        - `data`: The labels, and the row counts of each split and class.
        - `models`: For each model but the ensembles, the directories `prepared` and `tokens`.

    Raises:
        UserError: The config or the data is invalid.
        HopperError: The job failed, or another job holds the lock of the run directory.
    """
    run_config = load_run_config(config, set, out)
    from hopper_spark.training.runner import run_preprocessing

    options = create_execution_options(
        executor=executor, spark_properties=run_config.spark, master=master, quiet=quiet
    )
    return to_dict(run_preprocessing(run_config, options, last_stage="prepare"))


def features(
    config: ConfigInput,
    *,
    out: Location | None = None,
    set: Overrides = (),
    master: str | None = None,
    executor: ExecutorChoice = "auto",
    quiet: bool = False,
) -> dict[str, Any]:
    """Build each model's vocabulary and feature vectors, after preparing the data if necessary.

    Args:
        config: The path of a YAML file, or a config as a mapping.
        out: The run directory. It overrides the config's `out`.
        set: Overrides by dotted name: a mapping, or a list of `KEY=VALUE` strings.
        master: The URL of the Spark master.
        executor: Where tasks run: `in_process`, `spark` or `auto`. See `run`.
        quiet: Show no progress.

    Returns:
        A dictionary with these keys.

        - `run`: The location of the run directory.
        - `data`: The labels, and the row counts of each split and class.
        - `models`: For each model but the ensembles, the directory `features`. Detectors have
          `prepared` and `tokens` instead.

    Raises:
        UserError: The config or the data is invalid.
        HopperError: The job failed, or another job holds the lock of the run directory.
    """
    run_config = load_run_config(config, set, out)
    from hopper_spark.training.runner import run_preprocessing

    options = create_execution_options(
        executor=executor, spark_properties=run_config.spark, master=master, quiet=quiet
    )
    return to_dict(run_preprocessing(run_config, options, last_stage="features"))


def train(
    config: ConfigInput,
    *,
    out: Location | None = None,
    set: Overrides = (),
    master: str | None = None,
    executor: ExecutorChoice = "auto",
    quiet: bool = False,
) -> dict[str, Any]:
    """Train the models and compare them on the validation rows, after any missing earlier stage.

    Args:
        config: The path of a YAML file, or a config as a mapping.
        out: The run directory. It overrides the config's `out`.
        set: Overrides by dotted name: a mapping, or a list of `KEY=VALUE` strings.
        master: The URL of the Spark master.
        executor: Where tasks run: `in_process`, `spark` or `auto`. See `run`.
        quiet: Show no progress.

    Returns:
        A dictionary with the keys that `run` returns, without metrics for the test rows.

    Raises:
        UserError: The config or the data is invalid.
        ModelsFailed: Some models failed. Its `record` has the results of the other models.
        HopperError: The job failed, or another job holds the lock of the run directory.
    """
    run_config = load_run_config(config, set, out)
    from hopper_spark.training.runner import run_training

    options = create_execution_options(
        executor=executor, spark_properties=run_config.spark, master=master, quiet=quiet
    )
    return to_dict(run_training(run_config, options, evaluate_test=False))


def tune(
    config: ConfigInput,
    budget: str | float = "5m",
    *,
    out: Location | None = None,
    set: Overrides = (),
    master: str | None = None,
    executor: ExecutorChoice = "auto",
    quiet: bool = False,
) -> dict[str, Any]:
    """Search for better settings within a time budget, then run all stages with the best ones.

    Args:
        config: The path of a YAML file, or a config as a mapping.
        budget: The target duration of the call: seconds, or a string such as `90s` or `5m`. Each
            model is tried at least once, even if that exceeds it.
        out: The run directory. It overrides the config's `out`.
        set: Overrides by dotted name: a mapping, or a list of `KEY=VALUE` strings.
        master: The URL of the Spark master.
        executor: Where tasks run: `in_process`, `spark` or `auto`. See `run`.
        quiet: Show no progress.

    Returns:
        A dictionary with the keys that `run` returns, and `tuning`. That holds `trials`, the
        settings and score of each trial, and `config`, the path of a config with the best settings.

    Raises:
        UserError: The budget, the config or the data is invalid.
        ModelsFailed: Some models failed. Its `record` has the results of the other models.
        HopperError: The job failed, or another job holds the lock of the run directory.
    """
    try:
        budget_seconds = parse_duration(budget)
    except ValueError as error:
        raise UserError(f"The budget {error}.") from None
    run_config = load_run_config(config, set, out)
    from hopper_spark.training.tuning import run_tuning

    options = create_execution_options(
        executor=executor, spark_properties=run_config.spark, master=master, quiet=quiet
    )
    return to_dict(run_tuning(run_config, options, budget_seconds=budget_seconds))

"""`hopper tune`: search for better settings within a time budget, and then train with them."""

import time
from dataclasses import replace
from functools import partial

import yaml

from hopper_spark.config.run_config import RunConfig
from hopper_spark.errors import UserError
from hopper_spark.execution.executor import run_in_thread
from hopper_spark.execution.options import ExecutionOptions
from hopper_spark.results.run import RunResult, TuningSummary
from hopper_spark.training.context import TUNED_CONFIG_FILE
from hopper_spark.training.fit_stage import fit_on_rows
from hopper_spark.training.runner import train_all_models
from hopper_spark.training.selection.coordinate_search import CoordinateSearch, SearchState
from hopper_spark.training.selection.search_space import apply_overrides, get_search_space
from hopper_spark.training.selection.validation_strategy import choose_validation_strategy
from hopper_spark.training.startup import open_run


def run_tuning(config: RunConfig, options: ExecutionOptions, *, budget_seconds: float) -> RunResult:
    """Tune each model of `config`, write `tuned.yaml`, and finish the run with those settings.

    Raises:
        UserError: The config or the data is invalid, or the task has no labels to tune on.
        ModelsFailed: Some models failed. The others are saved.
    """
    deadline = time.monotonic() + budget_seconds
    if not config.task_class.has_training_labels:
        raise UserError("With `lexicon`, detectors have no labels to tune on. Use `hopper run`.")
    with open_run(config, options, will_train=True) as (run, prepared):
        strategy = choose_validation_strategy(run, prepared, is_tuning=True)
        states = [
            SearchState(name=name, space=get_search_space(run.config, name, user_config=config))
            for name in run.config.models
        ]
        # The search takes over each model's sweep, so its run has none.
        initial_models = {
            state.name: apply_overrides(run.config, state.name, {}) for state in states
        }
        search_run = replace(run, config=run.config.with_models(initial_models))
        for state in states:
            if not state.space and not run.config.get_dependencies(state.name):
                # This model is not tuned. Fitting it now puts it in the cache for the final run.
                run_in_thread(partial(fit_on_rows, search_run, prepared, strategy, state.name))
        trials = CoordinateSearch(search_run, prepared, strategy, states, deadline).run_search()

        tuned_models = {
            state.name: apply_overrides(run.config, state.name, state.best_overrides)
            for state in states
        }
        tuned_config = config.model_dump(
            mode="json", exclude_unset=True, exclude={"spark", "mlflow", "out"}
        )
        tuned_config["models"] = tuned_models
        config_path = run.cache.directory / TUNED_CONFIG_FILE
        content = yaml.safe_dump(tuned_config, sort_keys=False, allow_unicode=True)
        config_path.write_bytes(content.encode())

        tuning = TuningSummary(
            budget_seconds=budget_seconds, config_path=str(config_path), trials=trials
        )
        tuned_run = replace(run, config=run.config.with_models(tuned_models))
        result = train_all_models(tuned_run, prepared, strategy, evaluate_test=True, tuning=tuning)
        overrun_seconds = time.monotonic() - deadline
        if overrun_seconds > 0:
            run.log_message(f"The models needed {overrun_seconds:.0f} s more than the budget.")
        return result

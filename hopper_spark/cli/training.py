"""The options and the output that the training commands share."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from hopper_spark.cli.formatting import print_table
from hopper_spark.cli.options import (
    add_config_options,
    add_execution_options,
    get_execution_keywords,
)
from hopper_spark.errors import ModelsFailed

if TYPE_CHECKING:
    from hopper_spark.results.run import RunResult

# A function of the API with the parameters of `hopper_spark.run`.
StageFunction = Callable[..., Mapping[str, Any]]


def add_training_options(parser: ArgumentParser, *, is_config_optional: bool = False) -> None:
    """Add `CONFIG`, `--set`, `--out` and the execution options."""
    add_config_options(parser, is_optional=is_config_optional)
    parser.add_argument("--out", metavar="RUN", help="the run directory (default: runs/CONFIG)")
    add_execution_options(parser)


def preprocess_and_print_directories(function: StageFunction, arguments: Namespace) -> None:
    """Call `prepare` or `features`, and print each stage directory once."""
    record = _call_stage_function(function, arguments)
    from hopper_spark.records import from_dict
    from hopper_spark.results.run import PreprocessingResult

    directories: list[str | None] = []
    for stages in from_dict(record, PreprocessingResult).models.values():
        directories.extend([stages.prepared, stages.tokens, stages.features])
    for directory in dict.fromkeys(directories):
        if directory is not None:
            print(directory)


def train_and_print_leaderboard(function: StageFunction, arguments: Namespace) -> None:
    """Call a function that trains, and print its models, even if some of them failed."""
    from hopper_spark.records import from_dict
    from hopper_spark.reporting.abstention_summary import describe_abstention
    from hopper_spark.reporting.tables import describe_lead
    from hopper_spark.results.run import RunResult

    try:
        record = _call_stage_function(function, arguments)
    except ModelsFailed as error:
        partial_result = from_dict(error.record, RunResult)
        if partial_result.models:
            _print_leaderboard(partial_result)
        raise
    result = from_dict(record, RunResult)
    _print_leaderboard(result)
    print("", *describe_lead(result), *describe_abstention(result), sep="\n")
    _print_weaknesses(result)
    if result.tuning:
        trial_count = len(result.tuning.trials)
        print(f"{trial_count} trials. The settings are in {result.tuning.config_path}")
    print(f"Best: {result.best}. Report: {result.run_directory}/report.html")
    print(f"Try it: hopper predict --model {shlex.quote(result.run_directory)} 'some text'")


def _call_stage_function(function: StageFunction, arguments: Namespace) -> Mapping[str, Any]:
    return function(
        arguments.config, out=arguments.out, set=arguments.set, **get_execution_keywords(arguments)
    )


def _print_leaderboard(result: RunResult) -> None:
    from hopper_spark.reporting.tables import build_leaderboard

    leaderboard = build_leaderboard(result)
    print_table(leaderboard.header, leaderboard.rows, text_column_count=2)


def _print_weaknesses(result: RunResult) -> None:
    """Print the best model's worst classes, if its task has metrics by class."""
    from hopper_spark.reporting.class_summary import ClassSummary
    from hopper_spark.reporting.tables import get_reported_split

    split_name = get_reported_split(result)
    metrics = result.models[result.ranking[0]].metrics_by_split[split_name]
    if not metrics.per_class:
        return
    summary = ClassSummary(metrics)
    if lines := summary.describe_weaknesses():
        heading = f"The {summary.plural_noun} of {result.best}, on the {split_name} rows:"
        print(heading, *lines, sep="\n  ")

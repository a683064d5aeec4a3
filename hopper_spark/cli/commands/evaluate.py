"""`hopper evaluate`: evaluate a config's models on its test rows, or a saved model on any files."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import hopper_spark
from hopper_spark.cli.formatting import print_table
from hopper_spark.cli.options import (
    LABEL_OPTION_NAMES,
    MODEL_HELP,
    add_label_options,
    add_list_option,
    add_reader_options,
    add_trust_option,
    get_reader_options,
    get_specified_options,
)
from hopper_spark.cli.training import add_training_options, train_and_print_leaderboard
from hopper_spark.text.quoting import quote_value

if TYPE_CHECKING:
    from hopper_spark.commands.evaluate_model import EvaluationResult

SUMMARY = "evaluate a config's models on its test rows, or a saved model on labelled files"
MAX_PRINTED_LABELS = 10


def add_arguments(parser: ArgumentParser) -> None:
    add_training_options(parser, is_config_optional=True)
    group = parser.add_argument_group("a saved model, instead of a config")
    group.add_argument("--model", metavar="M", help=MODEL_HELP)
    add_list_option(group, "--input", metavar="PATH", help="labelled files")
    add_trust_option(group)
    add_label_options(group)
    group.add_argument(
        "--min-confidence",
        metavar="P",
        help="show precision and coverage at this confidence (default: the model's own threshold)",
    )
    add_reader_options(parser)


def run_command(arguments: Namespace) -> None:
    if arguments.config and not (arguments.model or arguments.input or arguments.min_confidence):
        train_and_print_leaderboard(hopper_spark.evaluate, arguments)
        return
    from hopper_spark.commands.evaluate_model import EvaluationResult
    from hopper_spark.records import from_dict

    record = hopper_spark.evaluate(
        arguments.config,
        model=arguments.model,
        input=arguments.input,
        trust_pipeline=arguments.trust_pipeline,
        **get_specified_options(arguments, ["min_confidence", *LABEL_OPTION_NAMES]),
        **get_reader_options(arguments),
    )
    _print_result(from_dict(record, EvaluationResult))


def _print_result(result: EvaluationResult) -> None:
    from hopper_spark.reporting.abstention_summary import build_coverage_table
    from hopper_spark.reporting.class_summary import ClassSummary
    from hopper_spark.reporting.tables import build_class_table, describe_metrics

    # It is optional only in a run's results, whose splits may lack labels.
    assert result.per_class is not None
    class_table = build_class_table(result.per_class)
    print_table(class_table.header, class_table.rows, text_column_count=1)
    print()
    header, rows = ClassSummary(result).build_calibration_table()
    if rows:
        print_table(header, rows[:MAX_PRINTED_LABELS], text_column_count=1)
        print()
    coverage_table = build_coverage_table(result)
    print_table(coverage_table.header, coverage_table.rows, text_column_count=1)
    summary = f"{result.row_count:,} rows: {describe_metrics(result)}"
    if result.calibration_error is not None:  # It needs at least one predicted label.
        summary += f", calibration error {result.calibration_error:.3f}"
    print(f"\n{summary}")
    if (class_error := result.worst_class_calibration_error) is not None:
        print(f"Calibration error of the worst predicted class: {class_error:.3f}")
    roc_auc = result.get_value("roc_auc")
    if roc_auc is not None:
        print(f"ROC AUC {roc_auc:.3f}")
    _print_abstention(result)
    if result.unlabelled_count or result.rejected_count:
        print(
            f"Left out: {result.unlabelled_count:,} unlabelled "
            f"and {result.rejected_count:,} rejected rows."
        )
    if result.training_row_count:
        print(
            f"It was trained on {result.training_row_count:,} of these texts, "
            "so the metrics are optimistic."
        )
    if result.unseen_labels:
        labels = ", ".join(map(quote_value, result.unseen_labels[:MAX_PRINTED_LABELS]))
        print(f"Labels that it does not know: {labels}")


def _print_abstention(result: EvaluationResult) -> None:
    from hopper_spark.reporting.abstention_summary import describe_coverage_point

    if point := result.at_min_confidence:
        print(f"At min confidence {point.threshold:.3f}: {describe_coverage_point(point)}")
    if abstention := result.abstention:
        outcome = (
            "was reached" if abstention.is_reached else "was not reached, so it never abstains"
        )
        print(f"In training, its target_precision {abstention.target_precision:g} {outcome}.")

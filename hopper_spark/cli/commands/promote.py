"""`hopper promote`: copy a model to a stable location, or roll that back."""

from argparse import ArgumentParser, Namespace

import hopper_spark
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

SUMMARY = "copy a model to a stable location, which --model then accepts"


def add_arguments(parser: ArgumentParser) -> None:
    action_group = parser.add_mutually_exclusive_group(required=True)
    action_group.add_argument("--model", metavar="M", help=MODEL_HELP)
    action_group.add_argument(
        "--rollback", action="store_true", help="restore the previously promoted model"
    )
    parser.add_argument(
        "--to", required=True, metavar="DIR", help="the directory of promoted models"
    )
    parser.add_argument(
        "--force",
        action="store_true",
        help="replace a model that has other labels, text columns or another task",
    )
    gate_group = parser.add_argument_group("rejecting a worse model")
    add_list_option(
        gate_group, "--check", metavar="PATH", help="labelled files to compare the models on"
    )
    add_label_options(gate_group)
    gate_group.add_argument(
        "--metric", default="macro_f1", help="macro_f1 (default), micro_f1 or accuracy"
    )
    gate_group.add_argument(
        "--tolerance",
        default=0,
        metavar="DELTA",
        help="how much lower the new model's metric may be (default: 0)",
    )
    add_trust_option(parser)
    add_reader_options(parser)


def run_command(arguments: Namespace) -> None:
    from hopper_spark.commands.promote_model import PromotionResult
    from hopper_spark.records import from_dict

    record = hopper_spark.promote(
        arguments.model,
        arguments.to,
        rollback=arguments.rollback,
        trust_pipeline=arguments.trust_pipeline,
        force=arguments.force,
        check=arguments.check,
        metric=arguments.metric,
        tolerance=arguments.tolerance,
        **get_specified_options(arguments, LABEL_OPTION_NAMES),
        **get_reader_options(arguments),
    )
    result = from_dict(record, PromotionResult)
    if comparison := result.comparison:
        scores = f"{comparison.new_score:.4f}"
        if comparison.current_score is not None:
            scores += f" against {comparison.current_score:.4f}"
        print(f"{comparison.metric}: {scores}, on {comparison.row_count:,} unseen rows")
    suffix = f", in place of {result.previous_checksum}" if result.previous_checksum else ""
    print(f"{result.directory} is model {result.checksum}{suffix}")

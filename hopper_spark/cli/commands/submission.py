"""`hopper submission`: write the predictions for a shared task."""

from argparse import ArgumentParser, Namespace

import hopper_spark
from hopper_spark.cli.options import (
    MODEL_HELP,
    add_list_option,
    add_reader_options,
    add_trust_option,
    get_reader_options,
    get_specified_options,
)

SUMMARY = "write one label per line, in input order, as shared tasks require"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", required=True, metavar="M", help=MODEL_HELP)
    add_list_option(
        parser, "--input", required=True, metavar="PATH", help="files, directories or globs"
    )
    parser.add_argument("--output", required=True, metavar="FILE", help="the file to write")
    parser.add_argument("--ids", action="store_true", help="write id,label lines")
    parser.add_argument("--id", metavar="COL", help="the id column (default: id)")
    parser.add_argument(
        "--label-names", metavar="FILE", help="as in training; maps the names back to labels"
    )
    parser.add_argument(
        "--label-separator",
        metavar="TEXT",
        help="joins a multi-label model's labels (default: as in training, or else a comma)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")
    add_trust_option(parser)
    add_reader_options(parser)


def run_command(arguments: Namespace) -> None:
    from hopper_spark.commands.write_submission import SubmissionResult
    from hopper_spark.records import from_dict

    record = hopper_spark.submission(
        arguments.model,
        arguments.input,
        arguments.output,
        ids=arguments.ids,
        overwrite=arguments.overwrite,
        trust_pipeline=arguments.trust_pipeline,
        **get_specified_options(arguments, ["id", "label_names", "label_separator"]),
        **get_reader_options(arguments),
    )
    result = from_dict(record, SubmissionResult)
    print(f"Wrote {result.row_count:,} lines to {result.path}")

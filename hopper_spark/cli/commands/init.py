"""`hopper init`: write a starter config."""

import shlex
from argparse import ArgumentParser, Namespace

import hopper_spark

SUMMARY = "write a starter config from a file's columns"
COLUMN_OPTION_NAMES = ("text", "id")
READER_OPTION_NAMES = ("label_separator", "format", "encoding", "sheet")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="labelled data: a file, directory or glob")
    parser.add_argument(
        "--out", metavar="CONFIG", help="the file to write (default: the name of FILE, with .yaml)"
    )
    for name in COLUMN_OPTION_NAMES:
        parser.add_argument(
            f"--{name}", metavar="COL", help=f"the {name} column (default: inferred)"
        )
    parser.add_argument(
        "--label",
        action="append",
        metavar="COL",
        help="the label column (default: inferred); repeat it for several 0/1 columns",
    )
    parser.add_argument(
        "--label-separator",
        metavar="TEXT",
        help="what separates a row's labels (default: inferred)",
    )
    parser.add_argument("--format", help="file format (default: inferred from the file name)")
    parser.add_argument("--encoding", help="character encoding (default: utf-8)")
    parser.add_argument("--sheet", help="a workbook's sheet (default: inferred)")


def run_command(arguments: Namespace) -> None:
    from hopper_spark.commands.init_config import InitResult
    from hopper_spark.records import from_dict

    reader_options = {
        name: getattr(arguments, name)
        for name in (*COLUMN_OPTION_NAMES, *READER_OPTION_NAMES)
        if getattr(arguments, name)
    }
    if labels := arguments.label:
        reader_options["label"] = labels if len(labels) > 1 else labels[0]
    record = hopper_spark.init(arguments.file, out=arguments.out, **reader_options)
    result = from_dict(record, InitResult)
    print(result.yaml)
    print(f"Wrote {result.path}. Next: hopper check {shlex.quote(result.path)}")

"""`hopper fetch`: download a public data set."""

import os
from argparse import ArgumentParser, Namespace

import hopper_spark

SUMMARY = "download a public data set for the recipes"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name",
        metavar="NAME",
        help="banking77, goemotions, sarcasm, tweeteval, or its task emoji, emotion or irony",
    )
    parser.add_argument(
        "--to", default="data", metavar="DIR", help="the target directory (default: data)"
    )
    parser.add_argument(
        "--mirror", metavar="URL", help="a server with the same paths as GitHub's raw files"
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def run_command(arguments: Namespace) -> None:
    from hopper_spark.commands.fetch_dataset import FetchResult
    from hopper_spark.records import from_dict

    record = hopper_spark.fetch(
        arguments.name, arguments.to, mirror=arguments.mirror, quiet=arguments.quiet
    )
    result = from_dict(record, FetchResult)
    directory = os.path.commonpath(result.files)
    print(f"{len(result.files)} files are in {directory}; {result.downloaded_count} are new.")
    print(result.credit)

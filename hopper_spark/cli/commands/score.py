"""`hopper score`: score files or a table in bulk."""

import re
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import hopper_spark
from hopper_spark.cli.options import (
    MODEL_HELP,
    add_execution_options,
    add_list_option,
    add_reader_options,
    add_trust_option,
    get_execution_keywords,
    get_reader_options,
    get_specified_options,
)

if TYPE_CHECKING:
    from hopper_spark.scoring.results import ScoringResult

SUMMARY = "score files in bulk, to a directory of Parquet files"
MAX_PRINTED_REASONS = 5


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options, which include one for each field of `ScoreSettings`."""
    add_option = parser.add_argument
    add_option(
        "--model",
        required=True,
        action="append",
        metavar="[NAME=]M",
        help=f"{MODEL_HELP}; repeatable",
    )
    input_group = parser.add_mutually_exclusive_group(required=True)
    add_list_option(input_group, "--input", metavar="PATH", help="files, directories or globs")
    input_group.add_argument("--table", metavar="NAME", help="a Spark table, instead of --input")
    add_option(
        "--output", required=True, metavar="DIR", help="a new directory, or one that Hopper wrote"
    )
    add_option("--id", metavar="COL", help="the id column (default: id, or else FILE:POSITION)")
    add_list_option(parser, "--keep", metavar="COL", help="input columns to copy to the output")
    add_option("--top", metavar="K", help="also write the K most probable labels")
    add_option(
        "--min-confidence",
        metavar="P",
        help="omit a label below this confidence (default: the model's own threshold)",
    )
    add_option(
        "--partition-by",
        metavar="COL",
        help="write COL=VALUE directories, by prediction or by an input column",
    )
    add_option("--overwrite", action="store_true", help="replace all rows scored earlier")

    add_option = parser.add_argument_group("scheduled jobs").add_argument
    add_option("--incremental", action="store_true", help="score only new and changed files")
    add_option("--rescore", action="store_true", help="replace the rows of the input files")
    add_option("--min-age", metavar="SECONDS", help="defer newer files to the next run")
    add_option("--min-rows", metavar="N", help="fail if there are fewer rows to score")
    add_option("--max-drift", metavar="DISTANCE", help="fail above this label or word drift")
    add_option("--wait", metavar="SECONDS", help="timeout for the output's lock (default: 120)")
    add_reader_options(parser)
    add_trust_option(parser)
    add_execution_options(parser)


def run_command(arguments: Namespace) -> None:
    from hopper_spark.config.scoring import ScoreSettings

    show_file_counts = arguments.incremental or arguments.rescore
    try:
        record = hopper_spark.score(
            _parse_models(arguments.model),
            arguments.input or {"table": arguments.table},
            arguments.output,
            trust_pipeline=arguments.trust_pipeline,
            **get_specified_options(arguments, ["id", *ScoreSettings.model_fields]),
            **get_reader_options(arguments),
            **get_execution_keywords(arguments),
        )
    except hopper_spark.FilesFailed as error:
        _print_record(error.record, show_file_counts=show_file_counts)
        raise
    _print_record(record, show_file_counts=show_file_counts)


def _parse_models(model_arguments: Sequence[str]) -> list[str | tuple[str, str]]:
    """Parse `NAME=LOCATION` arguments. The first needs no name, so its `=` is part of a path."""
    models: list[str | tuple[str, str]] = [model_arguments[0]]
    for argument in model_arguments[1:]:
        if match := re.fullmatch(r"(\w+)=(.+)", argument):
            models.append((match[1], match[2]))
        else:
            models.append(argument)
    return models


def _print_record(record: dict[str, object], *, show_file_counts: bool) -> None:
    from hopper_spark.records import from_dict
    from hopper_spark.scoring.results import ScoringResult

    result = from_dict(record, ScoringResult)
    print(
        f"{result.input_row_count:,} rows in = {result.scored_count:,} scored "
        f"+ {result.rejected_count:,} rejected"
    )
    if result.abstained_count:
        print(
            f"{result.abstained_count:,} of the scored rows are under --min-confidence "
            f"{result.min_confidence:.3g} for a label, which their prediction omits"
        )
    if result.no_label_count:
        print(f"No label applies to {result.no_label_count:,} of the scored rows")
    if show_file_counts and result.file_counts is not None:
        counts = result.file_counts
        print(
            f"Files: {counts.new_count:,} new, {counts.rescored_count:,} scored again, "
            f"{counts.unchanged_count:,} known"
        )
    if result.deferred_files:
        print(
            f"{len(result.deferred_files):,} incomplete or recent files are deferred to the next "
            f"run, such as {result.deferred_files[0]}"
        )
    if result.already_scored_count:
        print(f"{result.already_scored_count:,} other rows were already scored")
    _print_notices(result)
    if result.filtered_count:
        print(f"{result.filtered_count:,} other rows did not match --where")
    for reason, count in Counter(result.rejection_reasons).most_common(MAX_PRINTED_REASONS):
        print(f"  {count:,} in _rejected: {reason}")
    print(
        f"Output: {result.output_directory} (model {result.model_checksum}, {result.seconds:.1f} s)"
    )


def _print_notices(result: ScoringResult) -> None:
    conflicts = result.conflicting_ids
    if conflicts.count:
        print(
            f"{conflicts.count:,} ids occur with more than one text, such as {conflicts.examples}"
        )
    file_lists = {
        "Skipped sidecar files": result.skipped_files,
        "Missing or empty output files": result.missing_parts,
        "Output files that Hopper did not write": result.foreign_parts,
    }
    for title, names in file_lists.items():
        if names:
            print(f"{title}: {len(names):,}, such as {names[0]}")

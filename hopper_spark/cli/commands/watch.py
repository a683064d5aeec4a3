"""`hopper watch`: score new posts about watched names, and send alerts."""

from argparse import ArgumentParser, Namespace

import hopper_spark
from hopper_spark.cli.options import (
    add_config_options,
    add_execution_options,
    add_trust_option,
    get_execution_keywords,
)

SUMMARY = "score new posts about watched names, and email the alerts"


def add_arguments(parser: ArgumentParser) -> None:
    add_config_options(parser)
    parser.add_argument(
        "--input", metavar="PATH", help="a directory to poll, or - for JSON lines on standard input"
    )
    parser.add_argument(
        "--follow", action="store_true", help="keep running, and poll every `watch.interval`"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the email instead of sending it"
    )
    add_trust_option(parser)
    add_execution_options(parser)


def run_command(arguments: Namespace) -> None:
    from hopper_spark.alerting.outbox import FAILED_DIRECTORY
    from hopper_spark.alerting.results import WatchResult
    from hopper_spark.records import from_dict

    record = hopper_spark.watch(
        arguments.config,
        input=arguments.input,
        follow=arguments.follow,
        dry_run=arguments.dry_run,
        trust_pipeline=arguments.trust_pipeline,
        set=arguments.set,
        **get_execution_keywords(arguments),
    )
    result = from_dict(record, WatchResult)
    print(
        f"{result.input_row_count:,} new rows ({result.rejected_count:,} rejected), "
        f"{result.matched_count:,} with a watched name, "
        f"{result.alert_count:,} alerts in {result.output_directory}"
    )
    if result.pending_alert_count is not None:
        print(
            f"Mails sent: {result.sent_message_count:,}. "
            f"Alerts waiting: {result.pending_alert_count:,}."
        )
    if result.failed_alert_count:
        print(
            f"Alerts not delivered: {result.failed_alert_count:,}, "
            f"in {result.output_directory}/{FAILED_DIRECTORY}."
        )

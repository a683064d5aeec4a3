"""The entry point of the `hopper` command."""

import importlib
import io
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout

from hopper_spark.cli.formatting import EscapingWriter
from hopper_spark.errors import HopperError
from hopper_spark.execution.yarn import register_application_master
from hopper_spark.text.quoting import escape_control_characters
from hopper_spark.version import VERSION

# The modules of `hopper_spark.cli.commands`, in the order in which `--help` lists them.
COMMAND_NAMES = (
    "init",
    "check",
    "run",
    "prepare",
    "features",
    "train",
    "evaluate",
    "tune",
    "score",
    "predict",
    "explain",
    "submission",
    "watch",
    "promote",
    "clean",
    "fetch",
    "pack",
    "doctor",
)
# Programs parse the output of these commands, so it is escaped only on a terminal.
MACHINE_READABLE_COMMANDS = ("predict", "prepare", "features")
SIGNAL_EXIT_STATUS_BASE = 128  # A shell reports death by a signal as 128 plus its number.


def create_parser() -> ArgumentParser:
    """Return the argument parser, with a subparser for each command."""
    parser = ArgumentParser(
        "hopper", description="Train, compare and bulk-score short-text classifiers on Spark."
    )
    parser.add_argument("--version", action="version", version=f"hopper {VERSION}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMAND_NAMES:
        command = importlib.import_module(f"hopper_spark.cli.commands.{name}")
        subparser = subparsers.add_parser(name, help=command.SUMMARY, description=command.SUMMARY)
        command.add_arguments(subparser)
        subparser.set_defaults(run_command=command.run_command, command_name=name)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, by default `sys.argv[1:]`, and return its exit status."""
    with redirect_stderr(EscapingWriter(sys.stderr)):
        arguments = create_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Labels may contain characters that the locale cannot encode, such as emoji.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run_command(arguments)
    except HopperError as error:
        _print_error(error)
        return error.exit_status
    except BrokenPipeError:
        # The reader has exited, as in `hopper predict | head`. Redirecting standard output keeps
        # the interpreter's final flush from raising the error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return SIGNAL_EXIT_STATUS_BASE + signal.SIGPIPE
    except OSError as error:
        _print_error(error)
        return 1
    except KeyboardInterrupt:
        print("hopper: interrupted. Run the same command again to resume.", file=sys.stderr)
        return SIGNAL_EXIT_STATUS_BASE + signal.SIGINT
    return 0


def _run_command(arguments: Namespace) -> None:
    """Run the command. In YARN's cluster mode it needs a Spark session, even if it uses none."""
    # A job with a config registers once it has read the config's `spark` section.
    if not (getattr(arguments, "config", None) and "executor" in arguments):
        register_application_master()
    is_exact = arguments.command_name in MACHINE_READABLE_COMMANDS and not sys.stdout.isatty()
    with redirect_stdout(sys.stdout if is_exact else EscapingWriter(sys.stdout)):
        arguments.run_command(arguments)


def _print_error(error: Exception) -> None:
    print(escape_control_characters(f"hopper: {error}"), file=sys.stderr)

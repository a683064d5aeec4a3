"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from hopper_spark.execution.options import ExecutorChoice

MODEL_HELP = "a run directory (its best model), RUN/models/NAME, or a promoted model's directory"
LABEL_OPTION_NAMES = ("label", "label_separator", "labels", "label_names")
READER_OPTION_NAMES = (
    "text",
    "format",
    "encoding",
    "columns",
    "delimiter",
    "quoting",
    "sheet",
    "max_rejected",
)


class ExecutionKeywords(TypedDict):
    """The keyword arguments that every API function which runs a job accepts."""

    master: str | None
    executor: ExecutorChoice
    quiet: bool


def add_list_option(
    container: _ActionsContainer, flag: str, *, metavar: str, help: str, required: bool = False
) -> None:
    """Add an option that takes one or more values, and may be repeated."""
    container.add_argument(
        flag, action="extend", nargs="+", metavar=metavar, help=help, required=required
    )


def add_config_options(parser: ArgumentParser, *, is_optional: bool = False) -> None:
    """Add the positional argument `CONFIG`, and `--set`."""
    parser.add_argument(
        "config", nargs="?" if is_optional else None, metavar="CONFIG", help="a YAML file"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a setting, as in --set models.svm.c=0.2; repeatable",
    )


def add_execution_options(parser: ArgumentParser) -> None:
    """Add `--master`, `--executor` and `--quiet`."""
    parser.add_argument("--master", metavar="URL", help="the Spark master (default: local[*])")
    parser.add_argument(
        "--executor",
        choices=("auto", "in_process", "spark"),
        default="auto",
        help="where tasks run (default: auto, which runs small jobs in this process)",
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def add_trust_option(container: _ActionsContainer) -> None:
    """Add `--trust-pipeline`, to a command that loads a saved model."""
    container.add_argument(
        "--trust-pipeline",
        action="store_true",
        help="accept a model that has a Spark NLP pipeline, which can execute code",
    )


def get_execution_keywords(arguments: Namespace) -> ExecutionKeywords:
    """Return the options of `add_execution_options` as keyword arguments of the API."""
    return {"master": arguments.master, "executor": arguments.executor, "quiet": arguments.quiet}


def add_reader_options(parser: ArgumentParser) -> None:
    """Add the options that describe how to parse the input files."""
    group = parser.add_argument_group("reader options, as for a source in a config")
    add_list_option(group, "--text", metavar="COL", help="text columns (default: as in training)")
    group.add_argument("--format", help="file format (default: inferred from the file name)")
    group.add_argument("--encoding", help="character encoding (default: utf-8)")
    group.add_argument(
        "--columns", type=_split_names, metavar="A,B", help="column names of a file without header"
    )
    group.add_argument("--delimiter", help="CSV delimiter (default: detected)")
    group.add_argument("--quoting", help="double, backslash or none (default: detected)")
    group.add_argument("--sheet", help="a workbook's sheet (default: the one with the columns)")
    group.add_argument(
        "--where",
        action="extend",
        nargs="+",
        type=_parse_condition,
        default=[],
        metavar="COL=VALUE",
        help="read only the rows that match",
    )
    group.add_argument(
        "--max-rejected",
        metavar="FRACTION",
        help="fail above this fraction of malformed rows (default: 0.05)",
    )


def get_reader_options(arguments: Namespace) -> dict[str, Any]:
    """Return the options of `add_reader_options` that are set, as keyword arguments of the API."""
    options = get_specified_options(arguments, READER_OPTION_NAMES)
    allowed_values: dict[str, list[str]] = {}
    for column, value in arguments.where:
        allowed_values.setdefault(column, []).append(value)
    if allowed_values:
        options["where"] = allowed_values
    return options


def add_label_options(container: _ActionsContainer) -> None:
    """Add the options that locate the labels of the input files."""
    add_list_option(
        container,
        "--label",
        metavar="COL",
        help="label column, or a 0/1 column for each label (default: as in training)",
    )
    container.add_argument(
        "--label-separator",
        metavar="TEXT",
        help="separates the labels of a row (default: as in training)",
    )
    container.add_argument("--labels", metavar="FILE", help="a file with one label per line")
    container.add_argument(
        "--label-names", metavar="FILE", help="a file with a label, a tab and its name per line"
    )


def get_specified_options(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Return the options among `names` whose value is not None."""
    values = {name: getattr(arguments, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def _split_names(argument: str) -> list[str]:
    return argument.split(",")


def _parse_condition(argument: str) -> tuple[str, str]:
    column, separator, value = argument.partition("=")
    if not separator:
        raise ArgumentTypeError(f"write COL=VALUE, as in lang=en; got '{argument}'")
    return column, value

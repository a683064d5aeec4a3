"""The command-line arguments that the benchmarks share."""

import argparse
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path


def create_parser(module_name: str, description: str | None) -> argparse.ArgumentParser:
    """Return a parser for `python -m module_name DATA`. `data` is parsed to an absolute path."""
    parser = argparse.ArgumentParser(
        f"python -m {module_name}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "data",
        type=parse_absolute_path,
        help="the directory of data sets that docs/benchmarks.md and docs/recipes.md describe",
    )
    return parser


def add_selection_argument(
    parser: argparse.ArgumentParser, name: str, choices: Collection[str]
) -> None:
    """Add a positional argument that selects any of `choices`. An empty list means all of them."""
    parser.add_argument(
        name, nargs="*", choices=choices, metavar=name, help=f"default: all of {', '.join(choices)}"
    )


def run_cases(
    module_name: str, description: str | None, cases: Mapping[str, Callable[[Path, Path], None]]
) -> None:
    """Call the cases that the command line selects, with the data and a temporary directory."""
    parser = create_parser(module_name, description)
    add_selection_argument(parser, "cases", cases)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work_directory:
        for name in options.cases or cases:
            cases[name](options.data, Path(work_directory))


def parse_absolute_path(value: str) -> Path:
    return Path(value).resolve()

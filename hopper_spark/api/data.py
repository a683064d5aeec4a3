"""The functions that download, describe, validate and delete data."""

import os
from typing import Any

from hopper_spark.api.arguments import Location
from hopper_spark.config.loader import ConfigInput, Overrides, load_run_config
from hopper_spark.execution.options import (
    ExecutorChoice,
    create_execution_options,
    resolve_storage_settings,
)
from hopper_spark.records import to_dict
from hopper_spark.storage.filesystem import resolve_path


def fetch(
    name: str, to: Location = "data", *, mirror: str | None = None, quiet: bool = False
) -> dict[str, Any]:
    """Download a public data set, and verify its checksums. Files that exist are skipped.

    Args:
        name: `banking77`, `goemotions`, `sarcasm`, `tweeteval`, or one of TweetEval's tasks
            `emoji`, `emotion` and `irony`.
        to: The directory to download into. The recipes expect the default.
        mirror: The URL of a server with the same paths as GitHub's raw files.
        quiet: Show no progress.

    Returns:
        A dictionary with these keys.

        - `files`: The locations of the data set's files.
        - `downloaded`: The number of files that this call downloaded.
        - `credit`: The data set's authors and terms.

    Raises:
        UserError: `name` is unknown, or an existing file differs from the published one.
        HopperError: A download failed or has the wrong checksum.
    """
    from hopper_spark.commands.fetch_dataset import fetch_dataset

    directory = resolve_path(to, resolve_storage_settings())
    return to_dict(fetch_dataset(name, directory, mirror=mirror, quiet=quiet))


def init(file: Location, *, out: Location | None = None, **reader_options: Any) -> dict[str, Any]:
    """Write a starter config for labelled data, with the columns inferred from its first rows.

    Args:
        file: A file, directory or glob.
        out: The config file to write. The default is the name of `file`, with `.yaml`.
        **reader_options: Settings of the source that replace the inferred ones: `text`, `label`,
            `id`, `format`, `encoding`, `columns`, `delimiter`, `quoting`, `sheet` and
            `label_separator`.

    Returns:
        A dictionary with these keys.

        - `path`: The location of the config file.
        - `config`: The config as a dictionary, which `run` accepts.
        - `yaml`: The content of the file.

    Raises:
        UserError: `out` exists, or `file` cannot be read or has no suitable columns.
    """
    from hopper_spark.commands.init_config import write_starter_config

    output_path = os.fspath(out) if out else None
    storage = resolve_storage_settings()
    return to_dict(write_starter_config(os.fspath(file), output_path, reader_options, storage))


def check(
    config: ConfigInput,
    *,
    set: Overrides = (),
    master: str | None = None,
    executor: ExecutorChoice = "auto",
    quiet: bool = False,
) -> dict[str, Any]:
    """Validate a config, and compute statistics and warnings for its data, without training.

    Args:
        config: The path of a YAML file, or a config as a mapping.
        set: Overrides by dotted name: a mapping, or a list of `KEY=VALUE` strings.
        master: The URL of the Spark master.
        executor: `in_process`, `spark` or `auto`, as in `run`. Only a table or a DataFrame
            needs Spark: files are always read in this process.
        quiet: Show no progress.

    Returns:
        A dictionary with these keys.

        - `splits`: For each split, its row counts, rejection reasons, classes, text lengths,
          languages, scripts, duplicates, near-duplicates, and tokens that leak the label.
        - `labels`: The classes of the training rows.
        - `unseen_labels`: The classes that only other splits have.
        - `merged_labels`: The groups of label variants that are treated as one class.
        - `overlap`: For each pair of splits, the number of rows with the same text, and of
          other rows with a near-duplicate.
        - `warnings`: One sentence for each likely problem.

    Raises:
        UserError: The config is invalid, or `run` could not read the data.
    """
    run_config = load_run_config(config, set)
    from hopper_spark.commands.check_data import check_data

    options = create_execution_options(
        executor=executor, spark_properties=run_config.spark, master=master, quiet=quiet
    )
    return to_dict(check_data(run_config, options))


def clean(run: Location) -> dict[str, Any]:
    """Delete a run's copies of the data, and the posts that its report quotes.

    The bundles and the metrics remain.

    Args:
        run: The run directory.

    Returns:
        A dictionary with these keys.

        - `run`: The location of the run directory.
        - `deleted`: The names of the deleted subdirectories.
        - `bytes`: Their total size.

    Raises:
        UserError: `run` is not a run directory.
        HopperError: Another job holds the directory's lock.
    """
    from hopper_spark.commands.clean_run import clean_run

    return to_dict(clean_run(resolve_path(run, resolve_storage_settings())))

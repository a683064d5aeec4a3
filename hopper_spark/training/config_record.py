"""The record of the config file that trained a run directory's models.

Config files of the same name have the same default directory, so one could replace the models of
another. A config that is a mapping or a pipe has no path, and is neither checked nor recorded.
"""

import os

import msgspec

from hopper_spark.errors import DamagedFileError, UserError
from hopper_spark.execution.yarn import is_yarn_cluster_mode
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.training.context import TUNED_CONFIG_FILE

CONFIG_RECORD_FILE = "_config.json"


class ConfigRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The content of `CONFIG_RECORD_FILE`.

    Attributes:
        path: The config's absolute path. Its symlinks may later point to another version.
        real_path: `path` with its symlinks resolved.
        relative_path: `real_path` relative to the run directory, or None if that is remote. It is
            the same after a project is moved or copied with its runs.
        sha256: The digest of the file, which identifies a config that was moved without its run.
        is_shipped: Whether spark-submit shipped the file to a container, whose directory differs
            in every application.
    """

    path: str
    real_path: str
    relative_path: str | None
    sha256: str
    is_shipped: bool


def _describe_config(config_path: str | None, run_directory: StoragePath) -> ConfigRecord | None:
    """Return the record of the config at `config_path`, or None if it may train in any directory.

    That includes the directory's own `TUNED_CONFIG_FILE`, which continues the recorded config.
    """
    if config_path is None or not os.path.isfile(config_path):
        return None
    real_path = os.path.realpath(config_path)
    relative_path = None
    if not run_directory.is_remote:
        relative_path = os.path.relpath(real_path, os.path.realpath(run_directory.uri))
    if relative_path == TUNED_CONFIG_FILE:
        return None
    return ConfigRecord(
        path=config_path,
        real_path=real_path,
        relative_path=relative_path,
        sha256=StoragePath(real_path, run_directory.storage).compute_sha256(),
        is_shipped=is_yarn_cluster_mode() and config_path.startswith(f"{os.getcwd()}/"),
    )


def record_config(config_path: str | None, run_directory: StoragePath) -> None:
    """Record that the config at `config_path` trained the models in `run_directory`."""
    if config := _describe_config(config_path, run_directory):
        (run_directory / CONFIG_RECORD_FILE).write_json(config, durable=True)


def require_same_config(config_path: str | None, run_directory: StoragePath) -> None:
    """Raise `UserError` if `run_directory` records a config file other than `config_path`."""
    config = _describe_config(config_path, run_directory)
    record_path = run_directory / CONFIG_RECORD_FILE
    if config is None or not record_path.exists():
        return
    hint = (
        "Choose another run directory with --out or the setting `out`. To replace those models, "
        f"delete {record_path} and run again."
    )
    try:
        recorded = record_path.read_record(ConfigRecord)
    except DamagedFileError as error:
        message = f"{error} It names the config that trained the models in {run_directory}. {hint}"
        raise DamagedFileError(error.path, message) from None
    if not _is_same_config(config, recorded):
        raise UserError(
            f"{run_directory} holds the models of the config {recorded.path}, which {config.path} "
            f"would replace. {hint}"
        )


def _is_same_config(config: ConfigRecord, recorded: ConfigRecord) -> bool:
    if config.is_shipped or recorded.is_shipped:
        return os.path.basename(config.path) == os.path.basename(recorded.path)
    if config.real_path in (recorded.real_path, os.path.realpath(recorded.path)):
        return True
    if config.relative_path and config.relative_path == recorded.relative_path:
        return True
    return config.sha256 == recorded.sha256 and not os.path.exists(recorded.path)

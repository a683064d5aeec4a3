"""`hopper clean`: deletes a run's copies of the data, and keeps its bundles and metrics."""

import msgspec

from hopper_spark.errors import UserError
from hopper_spark.execution.progress import Progress
from hopper_spark.reporting.html_report import remove_quoted_posts
from hopper_spark.storage.directory_marker import MARKER_FILE, claim_directory
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.lock import DEFAULT_LOCK_TIMEOUT, DirectoryLock
from hopper_spark.storage.stage_cache import STAGE_KINDS
from hopper_spark.storage.temporary_directories import delete_orphaned_directories
from hopper_spark.training.context import REPORT_FILE
from hopper_spark.training.data.dataset import CHECK_SNAPSHOT_DIRECTORY, TABLE_SNAPSHOT_DIRECTORY

DATA_DIRECTORIES = frozenset({*STAGE_KINDS, TABLE_SNAPSHOT_DIRECTORY, CHECK_SNAPSHOT_DIRECTORY})


class CleanResult(msgspec.Struct, frozen=True, kw_only=True):
    """The run's directory, the names of its deleted subdirectories, and their total size."""

    run_directory: str = msgspec.field(name="run")
    deleted_names: list[str] = msgspec.field(name="deleted")
    deleted_bytes: int = msgspec.field(name="bytes")


def clean_run(directory: StoragePath) -> CleanResult:
    """Delete the cached stages of the run in `directory`, and the posts that its report quotes.

    The temporary directories that killed jobs left on this host are deleted too.

    Raises:
        UserError: `directory` is not the directory of a training run.
    """
    if not (directory / MARKER_FILE).exists():
        raise UserError(f"{directory} is not a run's directory, so nothing was deleted.")
    claim_directory(directory, "run", [])
    delete_orphaned_directories()
    with DirectoryLock(directory, DEFAULT_LOCK_TIMEOUT, Progress().log_message):
        deleted_names = [name for name in directory.list_names() if name in DATA_DIRECTORIES]
        deleted_bytes = 0
        for name in deleted_names:
            deleted_bytes += sum(file.size for file in (directory / name).list_files())
            (directory / name).delete()
        report_path = directory / REPORT_FILE
        if report_path.exists():
            html = report_path.read_buffer().to_pybytes().decode()
            report_path.write_bytes(remove_quoted_posts(html).encode())
    return CleanResult(
        run_directory=str(directory), deleted_names=deleted_names, deleted_bytes=deleted_bytes
    )

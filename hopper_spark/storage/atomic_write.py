"""Writes a file so that it appears complete or not at all, on each kind of filesystem."""

import os
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import pyarrow as pa
from pyarrow import fs

from hopper_spark.storage.connections import OBJECT_STORE_TYPES, create_parent_directory
from hopper_spark.storage.hdfs import HdfsFileSystem
from hopper_spark.storage.local_files import list_missing_directories, sync_paths
from hopper_spark.storage.temporary_directories import create_temporary_directory


def open_atomic_writer(
    filesystem: fs.FileSystem, path: str, *, durable: bool
) -> AbstractContextManager[pa.NativeFile]:
    """Open a stream whose content replaces `path` if the block exits without an exception.

    Args:
        filesystem: The filesystem of `path`.
        path: The file to create or replace.
        durable: Whether to fsync a local file and its directory. Remote stores replicate a file
            before they acknowledge it.
    """
    if filesystem.type_name in OBJECT_STORE_TYPES:
        return _write_and_upload(filesystem, path)
    return _write_and_rename(filesystem, path, durable and filesystem.type_name == "local")


def get_temporary_path(path: str) -> str:
    """Return a unique hidden path in the same directory as `path`."""
    return f"{path.rsplit('/', 1)[0]}/.{uuid.uuid4().hex}.partial"


@contextmanager
def _write_and_upload(filesystem: fs.FileSystem, path: str) -> Iterator[pa.NativeFile]:
    """Buffer on local disk, because Arrow completes an upload even if its stream is abandoned."""
    with create_temporary_directory() as directory:
        buffer_path = f"{directory}/upload"
        with pa.OSFile(buffer_path, "wb") as sink:
            yield sink
        with pa.memory_map(buffer_path) as source:
            content = source.read_buffer()
            # One call, which no signal interrupts. `fs.copy_files` ignores a failed upload.
            with filesystem.open_output_stream(path, compression=None) as upload:
                upload.write(content)


@contextmanager
def _write_and_rename(
    filesystem: fs.FileSystem, path: str, should_sync: bool
) -> Iterator[pa.NativeFile]:
    new_directories = list_missing_directories(path) if should_sync else []
    create_parent_directory(filesystem, path)
    temporary_path = get_temporary_path(path)
    try:
        with filesystem.open_output_stream(temporary_path, compression=None) as sink:
            yield sink
        if should_sync:
            sync_paths([temporary_path])
        if isinstance(filesystem, HdfsFileSystem):
            filesystem.replace_file(temporary_path, path)
        else:
            filesystem.move(temporary_path, path)
    except BaseException:
        with suppress(OSError):
            filesystem.delete_file(temporary_path)
        raise
    if should_sync:
        sync_paths(map(os.path.dirname, [path, *new_directories]))

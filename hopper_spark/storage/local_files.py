"""Fsync of local files and directories, which Arrow's filesystem lacks."""

import errno
import os
from collections.abc import Iterable

# What `fsync` reports on mounts that do not implement it, such as some FUSE and SMB mounts.
FSYNC_UNSUPPORTED_ERRNOS = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF)


def list_missing_directories(path: str) -> list[str]:
    """Return the ancestors of `path` that do not exist, innermost first."""
    directories = []
    while not os.path.exists(path := os.path.dirname(path)):
        directories.append(path)
    return directories


def sync_paths(paths: Iterable[str]) -> None:
    """Call `fsync` on each of the files and directories in `paths` that exists."""
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError, PermissionError:  # A directory may be writable but not readable.
            continue
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in FSYNC_UNSUPPORTED_ERRNOS:
                raise
        finally:
            os.close(descriptor)

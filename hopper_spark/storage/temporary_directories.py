"""Private directories on local disk that do not outlive their process, however it ends.

A watchdog process deletes a directory when its owner's end of a pipe closes. If the watchdog is
killed too, as in a power failure, `delete_orphaned_directories` deletes it later. The owner holds
an `flock` that marks the directory as live, and that the kernel releases when the owner ends.
"""

import fcntl
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

DIRECTORY_PREFIX = "hopper-scratch-"
LOCK_FILE = "lock"
CONTENT_DIRECTORY = "content"
WATCHDOG_SCRIPT = 'read -r line; exec rm -rf -- "$0"'


@contextmanager
def create_temporary_directory() -> Iterator[str]:
    """Yield the path of a new, empty directory that only this user can access."""
    with ExitStack() as stack:
        while True:
            directory = Path(tempfile.mkdtemp(prefix=DIRECTORY_PREFIX))
            # Another process may delete the directory as an orphan before it is locked.
            with suppress(BlockingIOError, FileNotFoundError):
                stack.enter_context(_lock_directory(directory))
                (directory / CONTENT_DIRECTORY).mkdir(stat.S_IRWXU)
                break
        stack.enter_context(_run_watchdog(directory))
        yield str(directory / CONTENT_DIRECTORY)


def delete_orphaned_directories() -> None:
    """Delete this user's temporary directories whose processes have ended."""
    for directory in Path(tempfile.gettempdir()).glob(f"{DIRECTORY_PREFIX}*"):
        with suppress(OSError):  # It is locked, or another process has deleted it.
            status = directory.lstat()
            if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid():
                with _lock_directory(directory):
                    shutil.rmtree(directory)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold the directory's lock, or raise `BlockingIOError` or `FileNotFoundError`."""
    lock_path = directory / LOCK_FILE
    with lock_path.open("a") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(lock_file.fileno()), lock_path.stat()):
            raise FileNotFoundError(lock_path)
        yield


@contextmanager
def _run_watchdog(directory: Path) -> Iterator[None]:
    """Delete `directory` when the context exits or this process ends."""
    # In its own session, the watchdog does not receive the signals of this process group.
    with subprocess.Popen(
        ["/bin/sh", "-c", WATCHDOG_SCRIPT, directory],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            # Closing the pipe has no effect while a forked child still holds it.
            watchdog.communicate(b"\n")
            shutil.rmtree(directory, ignore_errors=True)

import os
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from hopper_spark.storage.temporary_directories import (
    DIRECTORY_PREFIX,
    create_temporary_directory,
    delete_orphaned_directories,
)
from tests.support.commands import wait_until

OWNER_PROGRAM = """
import pathlib, sys
from hopper_spark.storage.temporary_directories import create_temporary_directory
with create_temporary_directory() as directory:
    pathlib.Path(directory, "tokens").write_text("a post")
    print(directory, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def use_empty_temporary_root(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)


def test_a_directory_is_private_and_is_deleted_after_an_error(tmp_path):
    with pytest.raises(KeyError), create_temporary_directory() as directory:
        assert stat.S_IMODE(Path(directory).parent.stat().st_mode) == 0o700
        raise KeyError
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_directory_is_deleted_when_its_process_group_is_killed(tmp_path, signal_number):
    command = [sys.executable, "-c", OWNER_PROGRAM]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, process_group=0, **pipes) as owner:
        directory = Path(owner.stdout.readline().strip())
        delete_orphaned_directories()
        assert (directory / "tokens").exists()
        os.killpg(owner.pid, signal_number)
        owner.wait()
    wait_until(lambda: not any(tmp_path.iterdir()), timeout=10)


def test_only_orphans_of_this_user_are_deleted(tmp_path, monkeypatch):
    orphan = tmp_path / f"{DIRECTORY_PREFIX}orphan"
    unrelated = tmp_path / "unrelated"
    for directory in (orphan, unrelated):
        (directory / "content").mkdir(parents=True)
    (tmp_path / f"{DIRECTORY_PREFIX}link").symlink_to(unrelated)
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        delete_orphaned_directories()
    assert orphan.exists()

    with create_temporary_directory() as live_directory:
        delete_orphaned_directories()
        assert os.path.isdir(live_directory)
    assert not orphan.exists()
    assert os.listdir(unrelated) == ["content"]

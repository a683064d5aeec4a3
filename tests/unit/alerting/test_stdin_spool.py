from pathlib import Path

from hopper_spark.alerting import stdin_spool
from hopper_spark.alerting.stdin_spool import FILE_HEADER, StdinSpool
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.s3 import StorageSettings


def spool_content(content, tmp_path):
    """Return a spool that has read `content` to its end."""
    input_path = tmp_path / "input"
    input_path.write_bytes(content)
    directory = resolve_path(tmp_path / "spool", StorageSettings.from_spark_properties({}))
    with input_path.open("rb") as file:
        spool = StdinSpool(directory, file.fileno())
        assert spool.end_of_input.wait(60)
    return spool


def test_spool_stores_last_line_without_line_feed(tmp_path):
    spool = spool_content(b"first\nlast", tmp_path)
    [path] = spool.collect_files()
    assert Path(path.uri).read_bytes() == FILE_HEADER + b"first\nlast"
    assert spool.error_message is None


def test_spool_truncates_overlong_lines_and_continues(tmp_path, monkeypatch):
    monkeypatch.setattr(stdin_spool, "READ_BYTES", 7)
    monkeypatch.setattr(stdin_spool, "MAX_RECORD_BYTES", 100)
    monkeypatch.setattr(stdin_spool, "MAX_EXCERPT_LENGTH", 3)
    spool = spool_content(b"\n".join([b"a", b"x" * 101, b"y" * 100, b"b", b"z" * 500]), tmp_path)
    [path] = spool.collect_files()
    expected_lines = [b"a", b"xxx", b"y" * 100, b"b", b"zzz"]
    assert Path(path.uri).read_bytes() == FILE_HEADER + b"\n".join(expected_lines)
    assert spool.error_message is None

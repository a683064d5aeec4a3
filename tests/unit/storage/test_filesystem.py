import errno
import gzip
import hashlib
import math
import os
import time

import msgspec
import numpy as np
import pytest
from pyarrow import fs

from hopper_spark.errors import UserError
from hopper_spark.storage import listing
from hopper_spark.storage.filesystem import StoragePath, paths_overlap
from hopper_spark.storage.s3 import PROPERTY_PREFIX, StorageSettings
from tests.support.input_files import to_storage_path, write_file


class Score(msgspec.Struct, frozen=True, kw_only=True):
    value: float = msgspec.field(name="stored_value")
    counts: dict[int, int]


@pytest.fixture
def directory(tmp_path):
    return to_storage_path(tmp_path)


def test_resolve_path_normalizes_locations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for location in ("a", "./b/../a/", "~/a", f"file://{tmp_path}/a", tmp_path / "a"):
        assert to_storage_path(location).uri == f"{tmp_path}/a"
    assert to_storage_path("s3a://bucket/a/").uri == "s3a://bucket/a"


def test_path_components():
    bucket = to_storage_path("s3a://bucket")
    path = bucket / "a" / "b.csv"
    assert str(path) == "s3a://bucket/a/b.csv"
    assert path.name == "b.csv"
    assert path.parent.parent == bucket
    assert path.relative_to(bucket) == "a/b.csv"
    assert path.with_suffix_added(".staged").name == "b.csv.staged"
    assert path.is_remote
    assert not isinstance(path, os.PathLike)


@pytest.mark.parametrize("location", ["/a", "hdfs:/a", "hdfs://localhost:8020/a"])
def test_children_of_root_have_one_slash(location):
    path = to_storage_path(location)
    assert path.is_remote == location.startswith("hdfs")
    assert path.parent / "a" == path
    assert path.parent.parent == path.parent
    assert path.relative_to(path.parent) == "a"


def test_equality_hash_and_order_ignore_settings():
    other_storage = StorageSettings({f"{PROPERTY_PREFIX}endpoint": "127.0.0.1"})
    assert {to_storage_path("/a")} == {StoragePath("/a", other_storage)}
    assert StoragePath("/a", other_storage) < to_storage_path("/b")


def test_unsupported_scheme_is_a_user_error():
    with pytest.raises(UserError, match="Cannot open unsupported:// locations"):
        to_storage_path("unsupported://localhost/a").exists()


def test_create_file_is_atomic(directory):
    path = directory / "a/b.txt"
    path.write_bytes(b"first")
    with pytest.raises(KeyError), path.create_file() as sink:
        sink.write(b"second")
        raise KeyError
    assert path.read_buffer() == b"first"
    assert path.parent.list_names() == ["b.txt"]


def test_record_round_trips_under_stored_keys(directory):
    path = directory / "a.json"
    path.write_json(Score(value=np.float32("nan"), counts={1: np.int64(2)}))
    assert list(path.read_json()) == ["stored_value", "counts"]
    record = path.read_record(Score)
    assert math.isnan(record.value)
    assert record.counts == {1: 2}


def test_copy_and_digest_do_not_decompress(directory):
    content = gzip.compress(b"line\n")
    (directory / "a.gz").write_bytes(content)
    (directory / "a.gz").copy_to(directory / "b.gz")
    assert (directory / "b.gz").compute_sha256() == hashlib.sha256(content).hexdigest()
    with (directory / "b.gz").open_lines() as file:
        assert list(file) == [b"line\n"]


def test_link_or_copy_creates_hard_link_and_is_idempotent(directory):
    source = directory / "a"
    target = directory / "linked/b"
    source.write_bytes(b"content")
    for _ in range(2):
        source.link_or_copy_to(target)
    assert os.path.samefile(source.uri, target.uri)
    assert target.parent.list_names() == ["b"]


def test_link_or_copy_falls_back_to_copy(directory, monkeypatch):
    def fail_to_link(*_):
        raise OSError(errno.EXDEV, "cross-device link")

    monkeypatch.setattr(os, "link", fail_to_link)
    (directory / "a").write_bytes(b"content")
    (directory / "a").link_or_copy_to(directory / "b")
    assert (directory / "b").read_buffer() == b"content"


def test_move_and_delete(directory):
    (directory / "a").write_bytes(b"")
    (directory / "a").move_to(directory / "b/c")
    assert not (directory / "a").exists()
    assert (directory / "b/c").is_file()
    for _ in range(2):
        (directory / "b").delete()
    assert directory.list_names() == []
    assert (directory / "b").list_names() == []


def test_list_files_consults_directory_filter(tmp_path, directory):
    for name in ("a", "included/deep/b", "included/_hidden", "skipped/c"):
        write_file(tmp_path / name, "123")
    decisions = {directory.name: None, "included": True, "skipped": False}
    files = directory.list_files(lambda path: decisions[path.name])
    assert [file.path.relative_to(directory) for file in files] == ["a", "included/deep/b"]
    assert files[0].size == 3
    assert files[0].modified_ns == (tmp_path / "a").stat().st_mtime_ns


def test_existing_path_is_not_treated_as_glob(tmp_path, directory):
    for name in ("a[1]", "a1"):
        write_file(tmp_path / name, "")
    assert (directory / "a[1]").expand_glob() == [directory / "a[1]"]
    assert (directory / "a[12]").expand_glob() == [directory / "a1"]


def test_overlap_follows_symlinks_and_respects_name_boundaries(tmp_path, directory):
    (tmp_path / "data").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "data")
    assert paths_overlap(directory / "link", directory / "data/a.csv")
    assert not paths_overlap(directory / "data", directory / "data2")


def test_comparisons_depend_on_uri_alone():
    first = StoragePath("/a", StorageSettings())
    second = StoragePath("/a", StorageSettings({f"{PROPERTY_PREFIX}access.key": "key"}))
    assert (first == second, first != second, len({first, second})) == (True, False, 1)
    assert first != first / "b"
    assert min(first / "b", second) == first
    assert max(second, first / "b") == first / "b"


def test_canonical_uris_unify_s3_schemes():
    paths = [to_storage_path(f"{scheme}://bucket/a") for scheme in ("s3", "s3a", "s3n")]
    assert {listing.canonicalize_uri(path.uri) for path in paths} == {"s3://bucket/a"}


def test_canonical_uris_resolve_file_symlinks(tmp_path, directory):
    write_file(tmp_path / "a.csv", "")
    (tmp_path / "latest.csv").symlink_to("a.csv")
    (tmp_path / ".link").symlink_to(tmp_path)
    paths = [directory, directory / ".link", directory / "latest.csv"]
    uris = [file.canonical_uri for path in paths for file in path.list_files()]
    assert uris == [str(tmp_path.resolve() / "a.csv")] * 5


def test_version_reveals_rewrite_with_equal_size_and_time(directory):
    path = directory / "a.csv"
    path.write_bytes(b"old")
    [old_file] = directory.list_files()
    assert path.list_files() == [old_file]
    path.write_bytes(b"new")
    os.utime(path.uri, ns=(0, old_file.modified_ns))
    [new_file] = directory.list_files()
    assert (new_file.size, new_file.modified_ns) == (old_file.size, old_file.modified_ns)
    assert new_file.version != old_file.version


@pytest.mark.parametrize("location", ["s3://bucket/in", "s3://bucket/in/a.csv"])
@pytest.mark.parametrize(("age_seconds", "is_stable"), [(-60, False), (0, False), (60, True)])
def test_version_of_remote_file_is_stable_only_once_it_is_old(
    tmp_path, monkeypatch, location, age_seconds, is_stable
):
    write_file(tmp_path / "in/a.csv", "")
    os.utime(tmp_path / "in/a.csv", (0, int(time.time()) - age_seconds))
    monkeypatch.setattr(
        listing,
        "get_filesystem",
        lambda uri, _: (fs.LocalFileSystem(), uri.replace("s3://bucket", str(tmp_path))),
    )
    [first_file], [second_file] = (to_storage_path(location).list_files() for _ in range(2))
    assert first_file.path.uri == "s3://bucket/in/a.csv"
    assert first_file.canonical_uri == "s3://bucket/in/a.csv"
    assert (first_file == second_file) is is_stable


def test_listing_skips_dangling_and_circular_symlinks(tmp_path, directory):
    write_file(tmp_path / "day/a.csv", "")
    (tmp_path / "day/parent").symlink_to(tmp_path)
    (tmp_path / "dangling").symlink_to("missing")
    assert [file.path for file in directory.list_files()] == [directory / "day/a.csv"]

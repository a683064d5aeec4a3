import json
from urllib.parse import quote

import pytest

from hopper_spark.errors import UserError
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.input_planning import (
    create_input_splits,
    list_feed,
    list_input_files,
)
from tests.support.input_files import LOCAL_STORAGE, read_input, write_file

HIDDEN_FILES = (
    "_SUCCESS",
    "Thumbs.db",
    "day=1/lang=en/~$a.csv",
    "day=2/desktop.ini",
    "day=2/.b.csv.crc",
)


@pytest.fixture
def partitioned_directory(tmp_path):
    directory = tmp_path / "feed"
    write_file(directory / "day=1/lang=en/a.csv", "text,label\none,x\n")
    write_file(directory / "day=2/lang=pt%20BR/b.csv", "label,text\ny,two\n")
    for name in HIDDEN_FILES:
        write_file(directory / name, b"\xff")
    return directory


@pytest.mark.parametrize("pattern", ["", "*/*/*.csv", "**/*.csv", "day=[12]"])
def test_listing_skips_hidden_files_and_reads_partition_columns(partitioned_directory, pattern):
    result = read_input(partitioned_directory / pattern, ("label", "lang"))
    assert result.labelled_texts == [("one", "x"), ("two", "y")]
    assert result.extra_columns["lang"] == ["en", "pt BR"]


@pytest.mark.parametrize("where", [{"day": 2, "label": ["X", "Y"]}, {"LANG": " PT br"}])
def test_where_skips_directories_without_reading_them(partitioned_directory, where):
    result = read_input(partitioned_directory, where=where)
    assert result.texts == ["two"]
    assert result.filtered_count == 0


@pytest.mark.parametrize("pattern", ["table", "table/*/*.parquet", "table/day=1", "."])
def test_delta_table_directory_is_rejected(tmp_path, pattern):
    write_file(tmp_path / "table/_delta_log/0.json", "{}")
    write_file(tmp_path / "table/day=1/a.parquet", "")
    with pytest.raises(UserError, match="Delta table"):
        read_input(tmp_path / pattern)


def test_iceberg_data_directory_is_rejected(tmp_path):
    write_file(tmp_path / "metadata/v1.metadata.json", "{}")
    write_file(tmp_path / "data/day=1/a.parquet", "")
    with pytest.raises(UserError, match="Iceberg table"):
        read_input(tmp_path / "data")


def write_stream_log(directory, name, paths, action="add"):
    entries = [
        json.dumps({"path": f"s3a://bucket/out/{quote(path)}", "size": 1, "action": action})
        for path in paths
    ]
    write_file(directory / "_spark_metadata" / name, "\n".join(["v1", *entries]))


def test_sidecars_are_skipped_unless_named(tmp_path):
    sidecar_names = ["README.md", "SHA256SUMS", "a.csv.md5", "manifest.json"]
    data_names = ["a.csv", "manifest_posts.json", "readme.csv"]
    for name in sidecar_names + data_names:
        write_file(tmp_path / name, "")
    for path in (tmp_path, tmp_path / "*"):
        listing = list_feed(Source(path=path), LOCAL_STORAGE, is_feed=False)
        assert [file.path.name for file in listing.files] == data_names
        assert listing.skipped_uris == [f"{tmp_path}/{name}" for name in sidecar_names]
    assert len(list_input_files(Source(path=tmp_path / "manifest.json"), LOCAL_STORAGE)) == 1


def test_file_that_cannot_be_planned_is_reported_alone(tmp_path):
    for name in ("a.xls", "b.csv", "c.dat"):
        write_file(tmp_path / name, "x")
    source = Source(path=tmp_path)
    errors = []
    files = list_input_files(source, LOCAL_STORAGE)
    input_splits = create_input_splits(files, source, LOCAL_STORAGE, errors.append)
    assert [input_split.path.name for input_split in input_splits] == ["b.csv"]
    assert [error.path for error in errors] == [f"{tmp_path}/a.xls", f"{tmp_path}/c.dat"]


@pytest.mark.parametrize("pattern", [".", "out", "out/*/*.csv", "out/day=a%3Ab c"])
def test_streaming_output_is_read_through_its_log(tmp_path, pattern):
    directory = tmp_path / "out"
    paths = [f"day=a%3Ab c/part-{index}.csv" for index in range(5)]
    for index, path in enumerate(paths):
        write_file(directory / path, f"text\nrow {index}\n")
    write_stream_log(directory, "8", [paths[3]])  # The compact file supersedes it.
    write_stream_log(directory, "9.compact", [paths[0], paths[4]])
    write_stream_log(directory, "10", [paths[1], "day=other/part-2.csv"])
    write_stream_log(directory, "11", [paths[4]], action="delete")
    write_stream_log(directory, ".12.uuid.tmp", [paths[2]])
    assert read_input(tmp_path / pattern, ()).texts == ["row 0", "row 1"]


@pytest.mark.parametrize(("name", "content"), [("0", ""), ("0", 'v1\n{"pa'), ("1", "v1")])
def test_damaged_streaming_log_is_an_error(tmp_path, name, content):
    write_file(tmp_path / "part-0.csv", "text\na\n")
    write_file(tmp_path / "_spark_metadata" / name, content)
    with pytest.raises(UserError, match=r"_spark_metadata cannot be read .* Restore it"):
        read_input(tmp_path, ())


def test_feed_may_be_empty_and_omits_temporary_files(tmp_path):
    source = Source(path=tmp_path)
    with pytest.raises(UserError, match="There are no files"):
        list_input_files(source, LOCAL_STORAGE)
    assert list_input_files(source, LOCAL_STORAGE, is_feed=True) == []
    write_file(tmp_path / "a.csv", "")
    write_file(tmp_path / "b.csv.part", "")
    files = list_input_files(source, LOCAL_STORAGE, is_feed=True)
    assert [file.path.name for file in files] == ["a.csv"]

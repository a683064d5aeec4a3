import bz2
import gzip
import lzma
import struct
from compression import zstd

import pytest

from hopper_spark.errors import InputFileError
from hopper_spark.storage.readers.incomplete_files import is_being_written
from tests.support.input_files import read_input, to_storage_path, write_file
from tests.support.workbooks import write_zip

CONTENT = b"text,label\none,a\ntwo,b\n"
EXPECTED_ROWS = [("one", "a"), ("two", "b")]
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}
CENTRAL_HEADER_MAGIC = b"PK\x01\x02"


def write_compressed(directory, suffix, content=CONTENT):
    path = directory / f"a.csv.{suffix}"
    if suffix == "zip":
        return write_zip(path, {"a.csv": content})
    return write_file(path, COMPRESSORS[suffix](content))


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_concatenated_streams_with_upper_case_suffix_are_read(tmp_path, suffix):
    compress = COMPRESSORS[suffix]
    content = compress(CONTENT[:17]) + compress(CONTENT[17:])
    path = write_file(tmp_path / f"a.csv.{suffix}".upper(), content)
    assert read_input(path).labelled_texts == EXPECTED_ROWS


def test_zstd_frame_with_a_2_gb_window_is_read(tmp_path):
    frame_header = b"\x28\xb5\x2f\xfd\x00" + bytes([(31 - 10) << 3])
    last_raw_block = (len(CONTENT) << 3 | 1).to_bytes(3, "little") + CONTENT
    with pytest.raises(zstd.ZstdError, match="too much memory"):
        zstd.decompress(frame_header + last_raw_block)
    path = write_file(tmp_path / "a.csv.zst", frame_header + last_raw_block)
    assert read_input(path).labelled_texts == EXPECTED_ROWS


@pytest.mark.parametrize("suffix", [*COMPRESSORS, "zip"])
def test_truncated_file_is_being_written_and_cannot_be_read(tmp_path, suffix):
    path = write_compressed(tmp_path, suffix)
    assert not is_being_written(to_storage_path(path).list_files()[0], age_seconds=1)
    write_file(path, path.read_bytes()[:-9])
    assert is_being_written(to_storage_path(path).list_files()[0], age_seconds=1)
    with pytest.raises(InputFileError, match=r"(?i)cannot be read.*truncated"):
        read_input(path)


@pytest.mark.parametrize("suffix", ["xz", "zst", "zip"])
def test_uncompressed_content_is_an_error(tmp_path, suffix):
    path = write_file(tmp_path / f"a.csv.{suffix}", CONTENT)
    assert not is_being_written(to_storage_path(path).list_files()[0], age_seconds=1)
    with pytest.raises(InputFileError, match="cannot be read"):
        read_input(path)


@pytest.mark.parametrize(
    "members",
    [
        {"_train.csv": CONTENT},
        {"x/": "", "x/a.csv": CONTENT, "x/.DS_Store": "x", "__MACOSX/x/._a.csv": "x"},
        {"x\\": "", "x\\a.CSV": CONTENT, "x\\Thumbs.db": "x", "x\\README.txt": "x"},
    ],
    ids=["one file", "macOS", "Windows"],
)
def test_zip_gives_its_data_file_in_that_files_format(tmp_path, members):
    assert read_input(write_zip(tmp_path / "Archive.zip", members)).labelled_texts == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"train.csv": CONTENT, "test.csv": CONTENT}, "2 data files.*'train.csv', 'test.csv'"),
        ({"x/": ""}, "no data file"),
        ({"a.xlsx": "x"}, "holds 'a.xlsx', which is not a text file"),
        ({"a.csv.gz": "x"}, "holds 'a.csv.gz', which is not a text file"),
    ],
)
def test_zip_without_one_text_file_names_the_cause(tmp_path, members, message):
    with pytest.raises(InputFileError, match=message):
        read_input(write_zip(tmp_path / "a.zip", members))


@pytest.mark.parametrize(
    ("field_offset", "value", "message"),
    [(8, 1, "is encrypted"), (10, 9, "method, deflate64, is not"), (16, 0, "Bad CRC")],
)
def test_zip_member_that_cannot_be_decompressed_names_the_cause(
    tmp_path, field_offset, value, message
):
    path = write_compressed(tmp_path, "zip")
    content = bytearray(path.read_bytes())
    struct.pack_into("<H", content, content.index(CENTRAL_HEADER_MAGIC) + field_offset, value)
    with pytest.raises(InputFileError, match=message):
        read_input(write_file(path, bytes(content)))


def test_tar_archive_is_refused(tmp_path):
    with pytest.raises(InputFileError, match=r"\.tar format are not supported. Extract it"):
        read_input(write_file(tmp_path / "a.tar.gz", gzip.compress(bytes(1024))))

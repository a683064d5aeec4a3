"""Detection of input files that are still being written, or that have been appended to."""

import re
import zlib

import pyarrow as pa

from hopper_spark.storage.compression import COMPRESSED_SUFFIX, open_zip_archive
from hopper_spark.storage.filesystem import FileInfo, StoragePath
from hopper_spark.storage.readers.base import InputSplit
from hopper_spark.storage.readers.extensions import WORKBOOK_EXTENSIONS

TEMPORARY_SUFFIX = re.compile(
    r"\.(tmp|temp|part|partial|filepart|inprogress|crdownload|_COPYING_)$", re.IGNORECASE
)
PARQUET_MAGIC = b"PAR1"
MAX_INCOMPLETE_AGE_SECONDS = 600  # An incomplete file that is older than this is corrupt.
DECOMPRESSION_BLOCK_BYTES = 1 << 22
TAIL_BYTES = 256


def is_being_written(file: FileInfo, age_seconds: float) -> bool:
    """Return whether `file`, last modified `age_seconds` ago, is recent and truncated.

    Truncation can be detected only in Parquet files, workbooks and compressed files.
    """
    if age_seconds > MAX_INCOMPLETE_AGE_SECONDS:
        return False
    try:
        if file.path.uri.lower().rpartition(".")[2] in ("zip", *WORKBOOK_EXTENSIONS):
            with file.path.open_random_access() as archive_file:
                open_zip_archive(archive_file).close()  # Its directory is written last.
        elif COMPRESSED_SUFFIX.search(file.path.uri):
            with file.path.open_stream() as stream:
                while stream.read(DECOMPRESSION_BLOCK_BYTES):
                    pass
        elif file.path.uri.lower().endswith((".parquet", ".pq")):
            return _lacks_parquet_footer(file.path)
    except (OSError, pa.ArrowInvalid) as error:
        return "truncated" in str(error).lower()
    return False


def compute_tail_checksum(input_split: InputSplit, size: int) -> int:
    """Return the CRC-32 of the `TAIL_BYTES` bytes before offset `size` in the split's file.

    Appending leaves this checksum unchanged, whereas rewriting the file changes it. Parquet files
    are never appended to, so they are not read and their checksum is 0.
    """
    if input_split.format == "parquet":
        return 0
    with input_split.path.open_random_access() as file:
        start = min(max(size - TAIL_BYTES, 0), file.size())
        return zlib.crc32(file.read_at(min(size, TAIL_BYTES), start))


def _lacks_parquet_footer(path: StoragePath) -> bool:
    magic_length = len(PARQUET_MAGIC)
    with path.open_random_access() as file:
        first_bytes = file.read(magic_length)
        last_bytes = b""
        if file.size() > magic_length:
            last_bytes = file.read_at(magic_length, max(file.size() - magic_length, magic_length))
    return PARQUET_MAGIC.startswith(first_bytes) and last_bytes != PARQUET_MAGIC

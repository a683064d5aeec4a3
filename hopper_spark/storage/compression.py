"""Decompression of a file by its suffix, as a stream."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.storage.listing import is_hidden_name, is_sidecar_name

COMPRESSED_SUFFIX = re.compile(r"\.(gz|bz2|lz4|xz|zst|zip)$", re.IGNORECASE)
ARROW_CODEC_BY_SUFFIX = {"gz": "gzip", "bz2": "bz2", "lz4": "lz4"}
ZIP_MAGIC = b"PK\x03\x04"
ZIP_ENCRYPTION_FLAG = 0x1
MAX_ZSTD_WINDOW_LOG = 31  # `zstd --long=31`. The default limit of decoders is 27.
MAX_LISTED_MEMBERS = 5


def get_compression_suffix(name: str) -> str | None:
    """Return the lower-case suffix of a compressed file, without the dot, or None."""
    match = COMPRESSED_SUFFIX.search(name)
    return match[1].lower() if match else None


def open_decompressed(file: pa.NativeFile, suffix: str) -> pa.NativeFile:
    """Return the content of `file` as a stream, which closes `file` when it is closed.

    Corrupt data raises `OSError`, whose message has the word "truncated" if the file ends early.

    Args:
        file: The compressed file. A zip archive must be seekable.
        suffix: A result of `get_compression_suffix`.

    Raises:
        UserError: A zip archive does not hold exactly one data file that can be decompressed.
    """
    if suffix in ARROW_CODEC_BY_SUFFIX:
        return pa.CompressedInputStream(file, ARROW_CODEC_BY_SUFFIX[suffix])
    with ExitStack() as resources:
        resources.enter_context(file)
        stream: Any
        if suffix == "zip":
            stream = _open_data_member(resources.enter_context(open_zip_archive(file)))
        elif suffix == "xz":
            stream = resources.enter_context(lzma.open(file))
        else:
            from compression import zstd

            options = {int(zstd.DecompressionParameter.window_log_max): MAX_ZSTD_WINDOW_LOG}
            stream = resources.enter_context(zstd.open(file, options=options))
        return _DecompressedStream(stream, resources.pop_all())


def open_zip_archive(file: pa.NativeFile) -> zipfile.ZipFile:
    """Read the directory of the zip archive in the seekable `file`, or raise `OSError`."""
    try:
        return zipfile.ZipFile(file)
    except zipfile.BadZipFile, NotImplementedError, ValueError:  # Arrow: a seek before offset 0.
        file.seek(0)
        is_truncated = ZIP_MAGIC.startswith(file.read(len(ZIP_MAGIC)))
        raise OSError("it is truncated" if is_truncated else "it is not a zip archive") from None


def find_data_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Return the only file in `archive`, not counting hidden files and sidecars.

    Raises:
        UserError: There is no such file, or there are several, which may be different splits.
    """
    members = [member for member in archive.infolist() if not member.is_dir()]
    if len(members) > 1:
        members = [member for member in members if _is_data_path(member.filename)]
    if not members:
        raise UserError("The zip archive has no data file.")
    if len(members) > 1:
        names = ", ".join(repr(member.filename) for member in members[:MAX_LISTED_MEMBERS])
        raise UserError(
            f"The zip archive has {len(members):,} data files, including {names}, and only an "
            "archive of one is read. Extract it, and name the file or the directory to read."
        )
    return members[0]


@contextmanager
def convert_decompression_errors() -> Iterator[None]:
    """Re-raise the errors of the standard library's decompressors as `OSError`, like Arrow's."""
    from compression.zstd import ZstdError

    try:
        yield
    except EOFError:
        raise OSError("the compressed data is truncated") from None
    except (lzma.LZMAError, zlib.error, zipfile.BadZipFile, ZstdError) as error:
        raise OSError(f"decompression failed ({error})") from None


def _is_data_path(member_path: str) -> bool:
    # PowerShell 5 separates directories with backslashes. `__MACOSX` is a hidden name.
    names = [name for name in re.split(r"[/\\]", member_path) if name != "."]
    return (
        bool(names[-1]) and not is_sidecar_name(names[-1]) and not any(map(is_hidden_name, names))
    )


def _open_data_member(archive: zipfile.ZipFile) -> IO[bytes]:
    member = find_data_member(archive)
    if member.flag_bits & ZIP_ENCRYPTION_FLAG:
        raise UserError("The zip archive is encrypted. Extract it with its password first.")
    try:
        with convert_decompression_errors():
            return archive.open(member)
    except NotImplementedError:
        method = zipfile.compressor_names.get(member.compress_type, member.compress_type)  # type: ignore[attr-defined]
        raise UserError(
            f"The zip archive's compression method, {method}, is not supported. Extract it first."
        ) from None


class _DecompressedStream(io.RawIOBase):
    """A decompressor of the standard library that owns its input, and raises only `OSError`."""

    def __init__(self, stream: IO[bytes], resources: ExitStack) -> None:
        self._stream = stream
        self._resources = resources

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with convert_decompression_errors():
            content = self._stream.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def close(self) -> None:
        self._resources.close()
        super().close()

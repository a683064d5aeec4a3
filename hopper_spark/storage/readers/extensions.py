"""The extension that names a file's content, which may be compressed or in a zip archive."""

from hopper_spark.errors import UserError
from hopper_spark.storage.compression import (
    COMPRESSED_SUFFIX,
    find_data_member,
    get_compression_suffix,
    open_zip_archive,
)
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.workbook.workbook_file import SAVE_HINT

WORKBOOK_EXTENSIONS = ("xlsx", "xlsm")
UNSUPPORTED_WORKBOOK_EXTENSIONS = ("xls", "xlsb", "ods", "numbers")
UNSUPPORTED_ARCHIVE_EXTENSIONS = ("tar", "tgz", "7z", "rar")
# These are read by random access, which a compressed stream does not offer.
RANDOM_ACCESS_EXTENSIONS = ("parquet", "pq", *WORKBOOK_EXTENSIONS)


def get_content_extension(path: StoragePath) -> str:
    """Return the lower-case extension before any compression suffix, or of a zip's data file.

    Raises:
        UserError: The extension is that of a workbook or an archive that cannot be read.
    """
    extension = _get_extension(COMPRESSED_SUFFIX.sub("", path.name))
    if get_compression_suffix(path.name) == "zip":
        with path.open_random_access() as file, open_zip_archive(file) as archive:
            member_name = find_data_member(archive).filename
        extension = _get_extension(member_name) or extension
        if extension in RANDOM_ACCESS_EXTENSIONS or get_compression_suffix(member_name):
            raise UserError(
                f"The zip archive holds {member_name!r}, which is not a text file. Extract it."
            )
    if extension in UNSUPPORTED_WORKBOOK_EXTENSIONS:
        raise UserError(f"Workbooks in the .{extension} format are not supported. {SAVE_HINT}")
    if extension in UNSUPPORTED_ARCHIVE_EXTENSIONS:
        raise UserError(f"Archives in the .{extension} format are not supported. Extract it first.")
    return extension


def _get_extension(name: str) -> str:
    _, dot, extension = name.rpartition("/")[2].rpartition(".")
    return extension.lower() if dot else ""

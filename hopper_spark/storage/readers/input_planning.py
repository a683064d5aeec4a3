"""Planning on the driver: from a source's paths to the input splits that tasks read."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hopper_spark.errors import InputFileError, UserError
from hopper_spark.settings.data import Source
from hopper_spark.storage.compression import get_compression_suffix
from hopper_spark.storage.filesystem import FileInfo, StoragePath, resolve_path
from hopper_spark.storage.readers import parquet
from hopper_spark.storage.readers.base import InputSplit
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.storage.readers.extensions import WORKBOOK_EXTENSIONS, get_content_extension
from hopper_spark.storage.readers.incomplete_files import (
    PARQUET_MAGIC,
    TEMPORARY_SUFFIX,
)
from hopper_spark.storage.readers.plain_text import FASTTEXT_LABEL_PREFIX
from hopper_spark.storage.readers.row_filter import RowFilter, parse_partition_values
from hopper_spark.storage.readers.skipped_files import (
    TRAILING_PARTITION_DIRECTORIES,
    find_skipped_uris,
)
from hopper_spark.storage.readers.text_formats import detect_text_format
from hopper_spark.storage.s3 import StorageSettings

FORMAT_BY_EXTENSION = {
    "parquet": "parquet",
    "pq": "parquet",
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "js": "json",
    **dict.fromkeys(WORKBOOK_EXTENSIONS, "xlsx"),
    "txt": "lines",
    "text": "lines",
}
FORMAT_PROBE_BYTES = 64
TABLE_FORMAT_BY_LOG_DIRECTORY = {"_delta_log": "Delta", ".hoodie": "Hudi"}
MAX_FILES_PER_SPLIT = 2_000
MAX_FILES_OUTSIDE_CLASSES = 5


class FeedListing(NamedTuple):
    """The data files of a source, and the sidecars and uncommitted files that are not read."""

    files: list[FileInfo]
    skipped_uris: list[str]


def plan_input_splits(source: Source, storage: StorageSettings) -> list[InputSplit]:
    """List the files of `source` and return their input splits."""
    return create_input_splits(list_input_files(source, storage), source, storage)


def resolve_locations(source: Source, storage: StorageSettings) -> list[StoragePath]:
    """Return the files and directories that `source.path` names, with globs expanded.

    Raises:
        UserError: If a path does not exist, or a glob matches nothing.
    """
    locations = []
    for location in source.path or ():
        pattern = resolve_path(location, storage)
        with attribute_errors_to(pattern):
            matches = pattern.expand_glob()
        if not matches:
            is_glob = glob.has_magic(location)
            problem = "Nothing matches" if is_glob else "There is no file or directory"
            raise UserError(f"{problem} {pattern}. Relative paths start at the working directory.")
        locations += matches
    return locations


def list_input_files(
    source: Source, storage: StorageSettings, *, is_feed: bool = False
) -> list[FileInfo]:
    """Return the `files` of `list_feed`."""
    return list_feed(source, storage, is_feed=is_feed).files


def list_feed(source: Source, storage: StorageSettings, *, is_feed: bool) -> FeedListing:
    """List the distinct files of `source`, without directories that `where` excludes.

    A file that `source.path` names without a glob is never skipped.

    Args:
        source: A source with a `path`.
        storage: The settings for remote paths.
        is_feed: Whether files keep arriving. A feed may be empty, and files with a temporary
            suffix such as `.part` are omitted.

    Raises:
        UserError: If there are no files, or `labels` is missing or paired with several files.
    """
    should_descend = RowFilter(source.where).match_directory if source.where else None
    files_by_uri: dict[str, FileInfo] = {}
    locations = resolve_locations(source, storage)
    for location in locations:
        for file in location.list_files(should_descend):
            files_by_uri[file.path.uri] = file
    label_path = _resolve_label_path(source, storage)
    if label_path:
        if not label_path.exists():
            raise UserError(
                f"There is no label file {label_path}. `labels` must name a file with one label "
                "per line."
            )
        files_by_uri.pop(label_path.uri, None)
    skipped_uris: set[str] = set()
    if source.format != "folders":  # In a class directory, a file of any name is a text.
        skipped_uris = find_skipped_uris(files_by_uri, {path.uri for path in locations}, storage)
        skipped_uris -= {resolve_path(location, storage).uri for location in source.path or ()}
    for uri in skipped_uris:
        del files_by_uri[uri]
    if not files_by_uri and (source.where or not is_feed):
        condition = " that pass `where` (--where)" if source.where else ""
        raise UserError(f"There are no files in {', '.join(source.path or ())}{condition}.")
    if label_path and len(files_by_uri) > 1:
        raise UserError(f"`labels` pairs with one file, but `path` names {len(files_by_uri)}.")
    files = list(files_by_uri.values())
    if is_feed:
        files = [file for file in files if not TEMPORARY_SUFFIX.search(file.path.uri)]
    return FeedListing(files=files, skipped_uris=sorted(skipped_uris))


def create_input_splits(
    files: Sequence[FileInfo],
    source: Source,
    storage: StorageSettings,
    on_error: Callable[[InputFileError], None] | None = None,
) -> list[InputSplit]:
    """Return one split per file, or several for a large Parquet file.

    With `format: folders`, a split holds many files of one directory.

    Raises:
        InputFileError: If a file's format is unknown or its metadata is corrupt. If `on_error` is
            given, it receives the error instead, and the file has no split.
        UserError: If the files belong to a Delta, Iceberg or Hudi table.
    """
    _reject_table_directories(files, source, storage)
    if source.format == "folders":
        return list(_create_class_directory_splits(files, storage))
    label_path = _resolve_label_path(source, storage)
    input_splits: list[InputSplit] = []
    for index, file in enumerate(files):
        name = f"{source.table}#{index}" if source.table else file.path.uri
        try:
            with attribute_errors_to(name):
                input_splits += _split_file(file, name, source, label_path)
        except InputFileError as error:
            if on_error is None:
                raise
            on_error(error)
    return input_splits


def get_partition_values(file_path: StoragePath) -> dict[str, str | None]:
    """Return the columns that the `key=value` directories above `file_path` define."""
    return parse_partition_values(_get_directory_uri(file_path))


def _split_file(
    file: FileInfo, name: str, source: Source, label_path: StoragePath | None
) -> list[InputSplit]:
    input_split = InputSplit(
        path=file.path,
        name=name,
        format=source.format or _detect_format(file.path, source),
        size=file.size,
        partition_values=get_partition_values(file.path),
        label_path=label_path,
    )
    is_large = input_split.format == "parquet" and file.size > parquet.SPLIT_BYTES // 2
    if is_large and not label_path:
        return list(parquet.split_by_row_groups(input_split))
    return [input_split]


def _get_directory_uri(file_path: StoragePath) -> str:
    """Return the URI of the parent without creating a path, which is cheaper for large listings."""
    return file_path.uri.rpartition("/")[0]


def _resolve_label_path(source: Source, storage: StorageSettings) -> StoragePath | None:
    return resolve_path(source.labels, storage) if source.labels else None


def _reject_table_directories(
    files: Sequence[FileInfo], source: Source, storage: StorageSettings
) -> None:
    """Raise if `files` belong to a table, whose files also hold deleted and superseded rows."""
    root_uris = {
        resolve_path(location, storage).uri
        for location in source.path or ()
        if not glob.has_magic(location)
    }
    root_uris -= {file.path.uri for file in files}
    for directory_uri in {_get_directory_uri(file.path) for file in files}:
        root_uris.add(TRAILING_PARTITION_DIRECTORIES.sub("", directory_uri))
    # Iceberg stores a table's files in its subdirectory `data`.
    root_uris |= {uri.removesuffix("/data") for uri in root_uris}
    for root_uri in sorted(root_uris):
        if table_format := _detect_table_format(StoragePath(root_uri, storage)):
            raise UserError(
                f"{root_uri} is a {table_format} table, which has to be read through its log. "
                "Name it with `table` (--table) in a Spark session that can read it."
            )


def _detect_table_format(directory: StoragePath) -> str | None:
    for log_directory, table_format in TABLE_FORMAT_BY_LOG_DIRECTORY.items():
        if (directory / log_directory).exists():
            return table_format
    if (directory / "metadata/*.metadata.json").expand_glob():
        return "Iceberg"
    return None


def _detect_format(path: StoragePath, source: Source) -> str:
    """Infer the format from the extension, or from the first bytes if that is inconclusive."""
    extension = get_content_extension(path)
    extension_format = FORMAT_BY_EXTENSION.get(extension)
    if extension_format and extension_format != "lines":
        return extension_format
    with path.open_stream() as file:
        first_bytes = file.read(FORMAT_PROBE_BYTES)
    if first_bytes.startswith(PARQUET_MAGIC):
        return "parquet"
    if FASTTEXT_LABEL_PREFIX.encode() in first_bytes:
        return "fasttext"
    if extension_format:
        return detect_text_format(path, source)
    if get_compression_suffix(path.name) and first_bytes.startswith(b"{"):
        return "jsonl"  # Dumps such as Reddit's RC_2024-01.zst have no other extension.
    raise UserError(
        "The format cannot be inferred from the file name. Set `format` (--format) to parquet, "
        "csv, tsv, json, jsonl, xlsx, lines, fasttext or folders, or narrow the path with a "
        "glob such as '*.csv'."
    )


def _create_class_directory_splits(
    files: Sequence[FileInfo], storage: StorageSettings
) -> Iterator[InputSplit]:
    for directory_uri, class_files in _group_by_class_directory(files).items():
        for start in range(0, len(class_files), MAX_FILES_PER_SPLIT):
            split_files = class_files[start : start + MAX_FILES_PER_SPLIT]
            yield InputSplit(
                path=StoragePath(directory_uri, storage),
                name=directory_uri,
                format="folders",
                size=sum(file.size for file in split_files),
                partition_values=parse_partition_values(directory_uri),
                file_names=tuple(file.path.name for file in split_files),
            )


def _group_by_class_directory(files: Sequence[FileInfo]) -> dict[str, list[FileInfo]]:
    """Group `files` by leaf directory. Each leaf directory is one class.

    A few files beside the class directories, such as a README, are skipped. More than
    `MAX_FILES_OUTSIDE_CLASSES` are probably misplaced texts, which is an error.
    """
    files_by_directory = defaultdict(list)
    for file in files:
        files_by_directory[_get_directory_uri(file.path)].append(file)
    ancestor_uris = {
        uri[: slash.start()] for uri in files_by_directory for slash in re.finditer("/", uri)
    }
    files_by_class = {
        uri: directory_files
        for uri, directory_files in files_by_directory.items()
        if uri not in ancestor_uris
    }
    overfull_uris = [
        uri
        for uri in ancestor_uris
        if len(files_by_directory.get(uri, ())) > MAX_FILES_OUTSIDE_CLASSES
    ]
    if overfull_uris:
        invalid_uri = min(overfull_uris)
    elif len({uri.count("/") for uri in files_by_class}) > 1:
        invalid_uri = max(files_by_class, key=lambda uri: uri.count("/"))
    else:
        return files_by_class
    raise UserError(
        f"With `format: folders`, all texts must be at one depth, but see {invalid_uri}. "
        "Move them into the directories of their classes, or select those with a glob."
    )

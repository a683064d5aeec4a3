"""One path type for local files and for s3://, s3a://, gs:// and hdfs:// locations."""

import glob
import hashlib
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from fnmatch import fnmatchcase
from typing import IO, Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import fs

from hopper_spark.errors import DamagedFileError
from hopper_spark.storage import listing, local_files
from hopper_spark.storage.atomic_write import get_temporary_path, open_atomic_writer
from hopper_spark.storage.compression import get_compression_suffix, open_decompressed
from hopper_spark.storage.connections import REMOTE_URI, create_parent_directory, get_filesystem
from hopper_spark.storage.hdfs import HdfsFileSystem
from hopper_spark.storage.locations import normalize_location
from hopper_spark.storage.s3 import MAX_COPY_BYTES, StorageSettings

BLOCK_BYTES = 1 << 20

type DirectoryFilter = Callable[[StoragePath], bool | None]


class StoragePath(msgspec.Struct, frozen=True, eq=False, gc=False):
    """An absolute path with the settings needed to access it, valid on the driver and in tasks.

    Create one with `resolve_path`. Equality, hash and order depend on `uri` alone. To store a
    path in a file, store its `uri`.

    Attributes:
        uri: An absolute local path or a remote URI, without a trailing slash.
        storage: The connection settings for remote URIs.
    """

    uri: str
    storage: StorageSettings

    def __str__(self) -> str:
        return self.uri

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StoragePath) and self.uri == other.uri

    def __ne__(self, other: object) -> bool:  # `Struct` does not derive this from `__eq__`.
        return not self == other

    def __lt__(self, other: StoragePath) -> bool:
        return self.uri < other.uri

    def __hash__(self) -> int:
        return hash(self.uri)

    def __truediv__(self, name: str) -> StoragePath:
        return StoragePath(self._get_child_prefix() + name, self.storage)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> StoragePath:
        """The containing directory. The root of a filesystem or a bucket is its own parent."""
        if (match := REMOTE_URI.match(self.uri)) and not match["path"]:
            return self
        return StoragePath(self.uri.rpartition("/")[0] or "/", self.storage)

    @property
    def is_remote(self) -> bool:
        return REMOTE_URI.match(self.uri) is not None

    def relative_to(self, directory: StoragePath) -> str:
        """Return this path relative to `directory`, or the full URI if it is not below it."""
        return self.uri.removeprefix(directory._get_child_prefix())

    def with_suffix_added(self, suffix: str) -> StoragePath:
        return StoragePath(self.uri + suffix, self.storage)

    def exists(self) -> bool:
        return bool(self._get_info().type != fs.FileType.NotFound)

    def is_file(self) -> bool:
        return bool(self._get_info().is_file)

    def is_directory(self) -> bool:
        return bool(self._get_info().type == fs.FileType.Directory)

    def list_names(self) -> list[str]:
        """Return the sorted names of all children, or an empty list if the directory is missing."""
        return [name for name, _ in listing.list_entries(self.uri, self.storage, recursive=False)]

    def list_files(self, should_descend: DirectoryFilter | None = None) -> list[FileInfo]:
        """Return this file, or the files at any depth in this directory, without hidden ones.

        Args:
            should_descend: Called with a directory. It returns True to list the entire subtree,
                False to skip it, or None to list its files and be called for its subdirectories.
        """
        if metadata := listing.read_file_metadata(self.uri, self.storage):
            return [FileInfo(self, *metadata)]
        return list(self._walk_files(should_descend))

    def expand_glob(self) -> list[StoragePath]:
        """Return the files and directories that match. An existing path matches only itself."""
        if self.exists():
            return [self]
        if not glob.has_magic(self.uri) or self.parent == self:
            return []
        pattern = self.name
        directories = [path for path in self.parent.expand_glob() if path.is_directory()]
        if pattern == "**":
            return directories + [
                StoragePath(uri, self.storage)
                for directory in directories
                for uri, metadata in directory._list_visible_entries(recursive=True)
                if metadata is None
            ]
        return [
            directory / name
            for directory in directories
            for name in directory.list_names()
            if name == pattern or (fnmatchcase(name, pattern) and not listing.is_hidden_name(name))
        ]

    def open_random_access(self) -> pa.NativeFile:
        filesystem, path = self._get_filesystem()
        return filesystem.open_input_file(path)

    def open_stream(self, compression: Literal["detect"] | None = "detect") -> pa.NativeFile:
        """Open for sequential reading. By default the file extension selects a decompressor."""
        filesystem, path = self._get_filesystem()
        suffix = get_compression_suffix(path) if compression else None
        if suffix == "zip":
            return open_decompressed(filesystem.open_input_file(path), suffix)
        file = filesystem.open_input_stream(path, None)
        return open_decompressed(file, suffix) if suffix else file

    def open_lines(self) -> IO[bytes]:
        """Open as a buffered, decompressed stream that supports `readline` and iteration."""
        return io.BufferedReader(self.open_stream(), BLOCK_BYTES)

    def create_file(self, *, durable: bool = False) -> AbstractContextManager[pa.NativeFile]:
        """Open for writing. The file appears atomically if the block exits without an exception.

        Args:
            durable: Whether the file must survive a power cut once the block has exited.
        """
        return open_atomic_writer(*self._get_filesystem(), durable=durable)

    def read_buffer(self) -> pa.Buffer:
        with self.open_random_access() as file:
            return file.read_buffer()

    def read_json(self) -> Any:
        """Parse this file, raising `DamagedFileError` if it is not JSON."""
        content = self.read_buffer().to_pybytes()
        try:
            return json.loads(content)
        except ValueError as error:
            raise DamagedFileError(self.uri, f"{self} is damaged: {error}.") from error

    def read_record[RecordT](self, record_type: type[RecordT]) -> RecordT:
        """Parse this JSON file as a `record_type`. Unlike msgspec's decoder, this accepts NaN.

        Raises:
            DamagedFileError: The file is not JSON, or does not match `record_type`.
        """
        try:
            return msgspec.convert(self.read_json(), record_type, str_keys=True)
        except msgspec.ValidationError as error:
            raise DamagedFileError(self.uri, f"{self} is damaged: {error}.") from error

    def write_bytes(self, content: bytes | pa.Buffer, *, durable: bool = False) -> None:
        with self.create_file(durable=durable) as sink:
            sink.write(content)

    def write_json(self, value: object, *, durable: bool = False) -> None:
        """Write `value`, which may be or contain `msgspec.Struct` records, as indented JSON."""
        text = json.dumps(value, indent=1, ensure_ascii=False, default=_convert_to_builtins)
        # A file name that is not UTF-8 has lone surrogates, which this turns into JSON escapes.
        self.write_bytes(f"{text}\n".encode(errors="backslashreplace"), durable=durable)

    def overwrite_bytes(self, content: bytes) -> None:
        """Replace this file so that every listing includes it. On HDFS it is briefly empty."""
        filesystem, path = self._get_filesystem()
        if isinstance(filesystem, HdfsFileSystem):
            with filesystem.open_output_stream(path, compression=None) as sink:
                sink.write(content)
        else:
            self.write_bytes(content)

    def compute_sha256(self) -> str:
        """Return the hexadecimal digest of the stored bytes, without decompressing them."""
        digest = hashlib.sha256()
        for block in self._read_raw_blocks():
            digest.update(block)
        return digest.hexdigest()

    def copy_to(self, target: StoragePath) -> None:
        with target.create_file() as sink:
            for block in self._read_raw_blocks():
                sink.write(block)

    def link_or_copy_to(self, target: StoragePath) -> None:
        """Atomically replace `target` with a hard link to this file, or else with a copy."""
        if self.is_remote or target.is_remote:
            self.copy_to(target)
            return
        os.makedirs(target.parent.uri, exist_ok=True)
        temporary_path = get_temporary_path(target.uri)
        try:
            os.link(self.uri, temporary_path)
            os.replace(temporary_path, target.uri)
        except OSError:
            self.copy_to(target)
        finally:
            # `os.replace` leaves both names in place if they already refer to the same file.
            with suppress(OSError):
                os.unlink(temporary_path)

    def move_to(self, target: StoragePath) -> None:
        """Rename this path to `target`, which must be on the same filesystem."""
        filesystem, source_path = self._get_filesystem()
        _, target_path = target._get_filesystem()
        create_parent_directory(filesystem, target_path)
        if filesystem.type_name == "s3" and (self._get_info().size or 0) > MAX_COPY_BYTES:
            self.copy_to(target)
            self.delete()
        else:
            filesystem.move(source_path, target_path)

    def delete(self) -> None:
        """Delete this file, or this directory with its contents. A missing path is no error."""
        filesystem, path = self._get_filesystem()
        with suppress(FileNotFoundError):
            if self.is_directory():
                filesystem.delete_dir(path)
            else:
                filesystem.delete_file(path)

    def _get_child_prefix(self) -> str:
        return "/" if self.uri == "/" else f"{self.uri}/"

    def _get_filesystem(self) -> tuple[fs.FileSystem, str]:
        return get_filesystem(self.uri, self.storage)

    def _get_info(self) -> fs.FileInfo:
        filesystem, path = self._get_filesystem()
        return filesystem.get_file_info(path)

    def _list_visible_entries(self, *, recursive: bool) -> list[listing.Entry]:
        return listing.list_visible_entries(self.uri, self.storage, recursive=recursive)

    def _walk_files(self, should_descend: DirectoryFilter | None) -> Iterator[FileInfo]:
        include_subtree = should_descend(self) if should_descend else True
        if include_subtree is False:
            return
        for uri, metadata in self._list_visible_entries(recursive=include_subtree is True):
            path = StoragePath(uri, self.storage)
            if metadata:
                yield FileInfo(path, *metadata)
            elif include_subtree is None:
                yield from path._walk_files(should_descend)

    def _read_raw_blocks(self) -> Iterator[bytes]:
        with self.open_stream(compression=None) as file:
            while block := file.read(BLOCK_BYTES):
                yield block


class FileInfo(msgspec.Struct, frozen=True, gc=False):
    """A file's path, its size in bytes, and its modification time in nanoseconds.

    Attributes:
        version: Differs after a rewrite that preserves the size and the modification time. For a
            local file it is the ctime and the inode. For a remote file it is unique to the listing
            if the file is recent, and otherwise empty.
        canonical_uri: The location in a form that is the same for all S3 schemes and symlinks.
    """

    path: StoragePath
    size: int
    modified_ns: int
    version: str
    canonical_uri: str


def resolve_path(location: str | os.PathLike[str], storage: StorageSettings) -> StoragePath:
    """Convert a user-supplied location to an absolute path, expanding `~` and `file:`.

    Raises:
        UserError: If `location` embeds credentials or query options, or is a malformed URI.
    """
    return StoragePath(normalize_location(os.fspath(location)), storage)


def sync_to_disk(paths: Iterable[StoragePath]) -> None:
    """Fsync the local files and directories in `paths`, and then their parents, once each.

    For a path that does not exist, this makes its deletion durable.
    """
    uris = dict.fromkeys(path.uri for path in paths if not path.is_remote)
    parent_uris = dict.fromkeys(map(os.path.dirname, uris))
    local_files.sync_paths(uris | parent_uris)


def paths_overlap(first: StoragePath, second: StoragePath) -> bool:
    """Return whether the two paths are the same, or one contains the other."""
    first_prefix, second_prefix = (
        f"{listing.canonicalize_uri(path.uri).removesuffix('/')}/" for path in (first, second)
    )
    return first_prefix.startswith(second_prefix) or second_prefix.startswith(first_prefix)


def _convert_to_builtins(value: object) -> object:
    """Convert a record or a NumPy scalar to types that `json` can encode."""
    if isinstance(value, msgspec.Struct):
        return msgspec.to_builtins(value, enc_hook=_convert_to_builtins)
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"Cannot encode a value of type {type(value).__name__} as JSON.")

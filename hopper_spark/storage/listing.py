"""Directory listings by URI, with the metadata that reveals whether a file has changed."""

import errno
import os
import re
import stat
import time
from operator import itemgetter

from pyarrow import fs

from hopper_spark.storage.connections import REMOTE_URI, get_filesystem
from hopper_spark.storage.s3 import StorageSettings

WINDOWS_METADATA_FILES = ("thumbs.db", "desktop.ini")
DOCUMENT_NAMES = ("readme", "license", "licence", "notice", "changelog")
CHECKSUM_LIST_NAMES = ("checksums", "md5sums", "sha1sums", "sha256sums", "sha512sums")
SIDECAR_NAMES = frozenset(
    {
        *(name + suffix for name in DOCUMENT_NAMES for suffix in ("", ".md", ".rst", ".txt")),
        *(name + suffix for name in CHECKSUM_LIST_NAMES for suffix in ("", ".txt")),
        *("manifest", "manifest.json", "manifest.txt"),
    }
)
SIDECAR_SUFFIXES = (
    *(".md5", ".sha1", ".sha256", ".sha512", ".crc", ".checksum", ".sig", ".asc"),
    *(".manifest", ".done", ".ok"),
)
# Remote modification times have a resolution of 1 s. The rest allows for clock skew.
RACY_WINDOW_NS = 5 * 10**9
# What `stat` reports for a file that was just deleted, or for a dangling or circular symlink.
MISSING_FILE_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
S3_SCHEME_ALIAS = re.compile("^s3[an]:")

type FileMetadata = tuple[int, int, str, str]  # The attributes of `FileInfo` after `path`.
type Entry = tuple[str, FileMetadata | None]  # A URI, with None if it is a directory.


def is_hidden_name(name: str) -> bool:
    """Return whether a file or directory named `name` is excluded from input.

    This is Spark's rule, which excludes `_SUCCESS` but not `_day=1`, extended to the metadata and
    lock files of Windows and Office.
    """
    if name.lower() in WINDOWS_METADATA_FILES or name.startswith((".", "~$")):
        return True
    return name.startswith("_") and "=" not in name


def is_sidecar_name(name: str) -> bool:
    """Return whether a file named `name` documents or verifies the files beside it."""
    lower_name = name.lower()
    return lower_name in SIDECAR_NAMES or lower_name.endswith(SIDECAR_SUFFIXES)


def canonicalize_uri(uri: str) -> str:
    """Return the form of `uri` that is the same for all S3 schemes and symlinks."""
    return os.path.realpath(uri) if uri.startswith("/") else S3_SCHEME_ALIAS.sub("s3:", uri)


def read_file_metadata(uri: str, storage: StorageSettings) -> FileMetadata | None:
    """Return the metadata of `uri`, or None if it is not a regular file."""
    if REMOTE_URI.match(uri):
        filesystem, path = get_filesystem(uri, storage)
        listing_time_ns = time.time_ns()
        return _get_remote_metadata(uri, filesystem.get_file_info(path), listing_time_ns)
    try:
        return _get_local_metadata(canonicalize_uri(uri), os.stat(uri))
    except OSError as error:
        if error.errno not in MISSING_FILE_ERRNOS:
            raise
        return None


def list_entries(
    uri: str, storage: StorageSettings, *, recursive: bool
) -> list[tuple[str, fs.FileInfo]]:
    """Return the relative path and Arrow's metadata of each entry, sorted by path."""
    filesystem, path = get_filesystem(uri, storage)
    selector = fs.FileSelector(path, allow_not_found=True, recursive=recursive)
    prefix_length = len(path.rstrip("/")) + 1
    entries = [(info.path[prefix_length:], info) for info in filesystem.get_file_info(selector)]
    return sorted(entries, key=itemgetter(0))


def list_visible_entries(uri: str, storage: StorageSettings, *, recursive: bool) -> list[Entry]:
    """Return the entries of the directory `uri` that are not hidden, sorted by URI."""
    if not REMOTE_URI.match(uri):
        return sorted(_scan_directory(uri, frozenset(), recursive=recursive), key=itemgetter(0))
    listing_time_ns = time.time_ns()
    entries = []
    for relative_path, info in list_entries(uri, storage, recursive=recursive):
        if not any(map(is_hidden_name, relative_path.split("/"))):
            entry_uri = f"{uri}/{relative_path}"
            entries.append((entry_uri, _get_remote_metadata(entry_uri, info, listing_time_ns)))
    return entries


def _scan_directory(directory: str, ancestors: frozenset[str], *, recursive: bool) -> list[Entry]:
    """List a local directory. `ancestors`, the real paths above it, end a symlink cycle."""
    real_directory = os.path.realpath(directory)
    if real_directory in ancestors:
        return []
    try:
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return []
    prefix = f"{directory.removesuffix('/')}/"
    real_prefix = f"{real_directory.removesuffix('/')}/"
    entries: list[Entry] = []
    try:
        # A name relative to the descriptor is resolved faster than an absolute path.
        with os.scandir(descriptor) as children:
            for child in children:
                name = child.name
                if is_hidden_name(name):
                    continue
                try:
                    status = child.stat()
                except OSError as error:
                    if error.errno not in MISSING_FILE_ERRNOS:
                        raise
                    continue
                uri = prefix + name
                real_uri = os.path.realpath(uri) if child.is_symlink() else real_prefix + name
                metadata = _get_local_metadata(real_uri, status)
                if metadata or stat.S_ISDIR(status.st_mode):
                    entries.append((uri, metadata))
    finally:
        os.close(descriptor)
    if recursive:
        for uri in [uri for uri, metadata in entries if metadata is None]:
            entries += _scan_directory(uri, ancestors | {real_directory}, recursive=True)
    return entries


def _get_local_metadata(real_uri: str, status: os.stat_result) -> FileMetadata | None:
    if not stat.S_ISREG(status.st_mode):
        return None
    return status.st_size, status.st_mtime_ns, f"{status.st_ctime_ns}:{status.st_ino}", real_uri


def _get_remote_metadata(uri: str, info: fs.FileInfo, listing_time_ns: int) -> FileMetadata | None:
    """Arrow's listings have no ETag, so a recent file gets a version that no later listing has.

    Like Git's "racily clean" files, it could still be rewritten without a change of its time.
    """
    if not info.is_file:
        return None
    is_racy = listing_time_ns - info.mtime_ns < RACY_WINDOW_NS
    version = f"listed:{listing_time_ns}" if is_racy else ""
    return info.size, info.mtime_ns, version, canonicalize_uri(uri)

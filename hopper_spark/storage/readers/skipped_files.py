"""The files in an input directory that hold no rows to read. docs/inputs.md lists them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.listing import is_sidecar_name
from hopper_spark.storage.readers import streaming_log
from hopper_spark.storage.s3 import StorageSettings

SPARK_FILE_PREFIX = "part-"
TRAILING_PARTITION_DIRECTORIES = re.compile("(/[^/]*=[^/]*)+$")


def find_skipped_uris(
    file_uris: Iterable[str], location_uris: Collection[str], storage: StorageSettings
) -> set[str]:
    """Return the sidecars among `file_uris`, and the files that a streaming query did not commit.

    Args:
        file_uris: The listed files.
        location_uris: The files and directories that were listed.
        storage: The settings for remote paths.
    """
    skipped_uris = set()
    uris_by_directory = defaultdict(list)
    for uri in file_uris:
        directory_uri, _, name = uri.rpartition("/")
        if is_sidecar_name(name):
            skipped_uris.add(uri)
        elif name.startswith(SPARK_FILE_PREFIX):
            uris_by_directory[directory_uri].append(uri)
    uris_by_root: defaultdict[str, list[str]] = defaultdict(list)
    for directory_uri, uris in uris_by_directory.items():
        for root_uri in _list_possible_roots(directory_uri, location_uris):
            uris_by_root[root_uri] += uris
    for root_uri, uris in uris_by_root.items():
        root = StoragePath(root_uri, storage)
        if (root / streaming_log.LOG_DIRECTORY).is_directory():
            skipped_uris.update(streaming_log.find_uncommitted_uris(root, uris))
    return skipped_uris


def _list_possible_roots(directory_uri: str, location_uris: Collection[str]) -> list[str]:
    """Return the directories that may have the log of the files in `directory_uri`.

    A `key=value` directory is examined only if it is in `location_uris`, which saves an object
    store a request for each partition.
    """
    root_uris = [TRAILING_PARTITION_DIRECTORIES.sub("", directory_uri)]
    while directory_uri != root_uris[0]:
        if directory_uri in location_uris:
            root_uris.append(directory_uri)
        directory_uri = directory_uri.rpartition("/")[0]
    return root_uris

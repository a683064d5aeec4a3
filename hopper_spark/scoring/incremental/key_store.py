"""Access to the key files that a ledger's segments refer to."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import pyarrow.compute as pc

from hopper_spark.kernels.jit import Array
from hopper_spark.scoring.incremental.ledger import (
    KEY_DIRECTORY,
    RECOVERY_HINT,
    Ledger,
    OutputSegment,
)
from hopper_spark.scoring.incremental.row_keys import RowKeys, concatenate_row_keys, to_row_keys
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet, report_damage

CACHED_FILE_COUNT = 2
MAX_SMALL_FILE_ROWS = 100_000
MAX_SMALL_FILES = 32  # More are merged, because each job with new ids opens every key file.
MAX_MERGED_ROWS = 4_000_000


@dataclass(frozen=True, kw_only=True)
class KeyStore:
    """The committed and the staged row keys of the inputs in `ledger`.

    It can be pickled until keys are read through it.

    Attributes:
        state_directory: The directory of the committed files.
        staged_paths: The location of each file that is not yet committed, by name.
    """

    ledger: Ledger
    state_directory: StoragePath
    staged_paths: Mapping[str, StoragePath] = field(default_factory=dict)

    def get_path(self, file_name: str) -> StoragePath:
        return self.staged_paths.get(file_name) or self.state_directory / file_name

    def read_keys(self, input_ids: Sequence[int]) -> Iterator[RowKeys]:
        """Yield the keys of each input. Ascending `input_ids` read most files only once."""
        for input_id in input_ids:
            parts = [
                self._read_cached_file(file_name).select_rows(rows)
                for file_name, rows in self._locations.get(input_id, [])
            ]
            yield concatenate_row_keys(parts)

    @cached_property
    def _locations(self) -> dict[int, list[tuple[str, slice]]]:
        """The file names and the rows that hold the keys of each input, in order."""
        locations = defaultdict(list)
        input_ids = self.ledger.segments["input"].unique().to_pylist()
        for file_name, segments in self.ledger.get_segments_by_file(
            input_ids, KEY_DIRECTORY
        ).items():
            offset = 0
            for segment in segments:
                rows = slice(offset, offset + segment.row_count)
                locations[segment.input_id].append((file_name, rows))
                offset += segment.row_count
        return dict(locations)

    @cached_property
    def _read_cached_file(self) -> Callable[[str], RowKeys]:
        return lru_cache(maxsize=CACHED_FILE_COUNT)(self.read_file)

    def read_file(self, file_name: str) -> RowKeys:
        path = self.get_path(file_name)
        with report_damage(path, RECOVERY_HINT):
            return to_row_keys(read_parquet(path))


def get_row_input_ids(segments: Sequence[OutputSegment]) -> Array:
    """Return the input id of each row of the file that consists of `segments`."""
    input_ids = [segment.input_id for segment in segments]
    return np.repeat(input_ids, [segment.row_count for segment in segments])


def select_files_to_merge(
    ledger: Ledger, replaced_input_ids: Collection[int]
) -> dict[str, list[OutputSegment]]:
    """Return the segments of the small key files that are due to be concatenated, if any are.

    Files with a part of an input are excluded, because moving them would reorder its keys.
    """
    key_segments = ledger.segments.filter(pc.starts_with(ledger.segments["file"], KEY_DIRECTORY))
    row_counts = key_segments.group_by("file").aggregate([("rows", "sum")])["rows_sum"].to_numpy()
    if np.count_nonzero(row_counts <= MAX_SMALL_FILE_ROWS) <= MAX_SMALL_FILES:
        return {}
    segments_by_file = ledger.get_segments_by_file(ledger.input_ids, KEY_DIRECTORY)
    excluded_ids = set(replaced_input_ids)
    seen_ids: set[int] = set()
    for segments in segments_by_file.values():
        input_ids = {segment.input_id for segment in segments}
        excluded_ids |= input_ids & seen_ids
        seen_ids |= input_ids
    small_files = {}
    total_row_count = 0
    for file_name, segments in segments_by_file.items():
        row_count = sum(segment.row_count for segment in segments)
        is_excluded = any(segment.input_id in excluded_ids for segment in segments)
        is_small = row_count <= min(MAX_SMALL_FILE_ROWS, MAX_MERGED_ROWS - total_row_count)
        if is_small and not is_excluded:
            small_files[file_name] = segments
            total_row_count += row_count
    return small_files if len(small_files) > MAX_SMALL_FILES else {}

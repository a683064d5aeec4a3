"""Random sequences of file operations and crashes, compared with a model after each step.

The model is a set: every row that a completed job could read is in the output exactly once.
"""

import itertools
from contextlib import suppress
from dataclasses import dataclass, replace

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from hopper_spark.errors import FilesFailed
from tests.support.feed import STOCK_TEXT, Feed, crash_after_writes, create_rows

MACHINE_SETTINGS = settings(
    max_examples=3, stateful_step_count=14, suppress_health_check=list(HealthCheck)
)
SUFFIXES = st.sampled_from([".csv", ".jsonl", ".parquet"])
FILE_INDICES = st.integers(0, 7)
# After a step, a job runs or does not. An integer is the number of writes before it crashes.
JOBS = st.sampled_from(["incremental", "incremental", "rescore", "none"]) | st.integers(0, 40)
OPTIONS = st.sampled_from([{}, {"keep": "team"}, {"partition_by": "team"}])
MIN_FILE_ROWS = 25  # 20 of them have distinct texts, so a whole file is evidence without ids.


@dataclass(frozen=True, kw_only=True)
class InputFile:
    """The model of a file.

    Attributes:
        row_numbers: The identities of its rows, which are not written to it.
        is_scored: Whether a completed job has read this content.
    """

    row_numbers: tuple[int, ...]
    is_corrupt: bool = False
    is_scored: bool = False


def has_valid_file(machine):
    return any(not file.is_corrupt for file in machine.files.values())


def has_corrupt_file(machine):
    return any(file.is_corrupt for file in machine.files.values())


class FeedMachine(RuleBasedStateMachine):
    """Each rule changes the feed, and then may run a job.

    Attributes:
        id_type: `unique`, `restarting` (from 0 in each new file) or `none`.
        files: The files of the feed, by name.
        overwritten_names: The files whose replaced content no completed job has read. `rescore`
            would replace their earlier rows as documented, so an incremental job reads them first.
        possible_outputs: Sets of row numbers, one of which the output must equal. There are
            several only after a crash, because that job committed either all of its rows or none.
    """

    def __init__(self, feed, id_type):
        super().__init__()
        self.feed = feed
        self.id_type = id_type
        self.files = {}
        self.overwritten_names = set()
        self.possible_outputs = {frozenset()}
        self._row_ids = []  # By row number.
        self._file_numbers = itertools.count()

    @initialize(options=OPTIONS)
    def start_feed(self, options):
        self.feed.options = options
        self.add_file(".csv", MIN_FILE_ROWS, "incremental")

    @rule(suffix=SUFFIXES, row_count=st.integers(MIN_FILE_ROWS, 40), job=JOBS)
    def add_file(self, suffix, row_count, job):
        self.write_file(self.create_name(suffix), self.allocate_numbers(row_count))
        self.run_job(job)

    @precondition(has_valid_file)
    @rule(index=FILE_INDICES, row_count=st.integers(1, 30), job=JOBS)
    def grow_file(self, index, row_count, job):
        name = self.select_name(index)
        row_numbers = self.files[name].row_numbers
        self.write_file(name, row_numbers + self.allocate_numbers(row_count, len(row_numbers)))
        self.run_job(job)

    @precondition(has_valid_file)
    @rule(index=FILE_INDICES, job=JOBS)
    def overwrite_file(self, index, job):
        name = self.select_name(index)
        self.write_file(name, self.allocate_numbers(MIN_FILE_ROWS))
        self.overwritten_names.add(name)
        self.run_job(job)

    @precondition(has_valid_file)
    @rule(index=FILE_INDICES, suffix=SUFFIXES, job=JOBS)
    def copy_file(self, index, suffix, job):
        self.write_file(self.create_name(suffix), self.read_sources([self.select_name(index)]))
        self.run_job(job)

    @precondition(lambda machine: machine.id_type == "unique" and has_valid_file(machine))
    @rule(index=FILE_INDICES, overlap_count=st.integers(1, 20), job=JOBS)
    def add_overlapping_file(self, index, overlap_count, job):
        overlap = self.files[self.select_name(index)].row_numbers[-overlap_count:]
        self.write_file(self.create_name(".csv"), overlap + self.allocate_numbers(10))
        self.run_job(job)

    @precondition(has_valid_file)
    @rule(index=FILE_INDICES, job=JOBS)
    def rename_file(self, index, job):
        name = self.select_name(index)
        new_name = self.create_name(name[name.index(".") :])
        self.feed.rename_file(name, new_name)
        self.files[new_name] = self.files.pop(name)
        self.run_job(job)

    @precondition(has_valid_file)
    @rule(
        indices=st.lists(FILE_INDICES, min_size=2, max_size=4),
        suffix=SUFFIXES,
        should_sort=st.booleans(),
        should_delete_sources=st.booleans(),
        job=JOBS,
    )
    def compact_files(self, indices, suffix, should_sort, should_delete_sources, job):
        names = list(dict.fromkeys(map(self.select_name, indices)))
        row_numbers = self.read_sources(names)
        if should_sort:
            row_numbers = tuple(sorted(row_numbers, key=lambda number: number % 7))
        self.write_file(self.create_name(suffix), row_numbers)
        if should_delete_sources:
            for name in names:
                self.feed.delete_files(name)
                del self.files[name]
        self.run_job(job)

    @precondition(has_valid_file)
    @rule(index=FILE_INDICES, job=JOBS)
    def corrupt_file(self, index, job):
        name = self.select_name(index)
        self.read_sources([name])  # An unread copy would outlive the version that it repeats.
        content = (self.feed.directory / name).read_bytes()
        is_parquet = name.endswith(".parquet")
        content = content[:-100] if is_parquet else content.replace(b" no", b" n\xe9", 1)
        self.feed.write_old_file(name, content)
        self.files[name] = replace(self.files[name], is_corrupt=True)
        self.run_job(job)

    @precondition(has_corrupt_file)
    @rule(index=FILE_INDICES, job=JOBS)
    def repair_file(self, index, job):
        name = self.select_name(index, is_corrupt=True)
        self.write_file(name, self.files[name].row_numbers)
        self.run_job(job)

    @precondition(lambda machine: machine.files)
    @rule(index=FILE_INDICES, job=JOBS)
    def delete_file(self, index, job):
        name = list(self.files)[index % len(self.files)]
        self.feed.delete_files(name)
        del self.files[name]
        self.run_job(job)

    def create_name(self, suffix):
        """Return an unused name. Names do not sort in the order of their creation."""
        number = next(self._file_numbers)
        return f"{number * 7 % 10}-{number}{suffix}"

    def allocate_numbers(self, row_count, first_position=0):
        """Return the numbers of new rows, which start at `first_position` of their file."""
        numbers = tuple(range(len(self._row_ids), len(self._row_ids) + row_count))
        positions = range(first_position, first_position + row_count)
        self._row_ids += numbers if self.id_type == "unique" else positions
        return numbers

    def select_name(self, index, is_corrupt=False):
        names = [name for name, file in self.files.items() if file.is_corrupt == is_corrupt]
        return names[index % len(names)]

    def read_sources(self, names):
        """Return the distinct rows of the files `names`.

        Without unique ids, the files are scored first. Otherwise a source and its copy could
        each grow before any job reads them, which would leave no evidence of their common rows.
        """
        are_scored = all(self.files[name].is_scored for name in names)
        if self.id_type != "unique" and not are_scored:
            self.run_job("incremental")
        numbers = (number for name in names for number in self.files[name].row_numbers)
        return tuple(dict.fromkeys(numbers))

    def create_row(self, number):
        [row] = create_rows(number, number + 1, has_ids=False)
        row_id = self._row_ids[number]
        if row_id % 5 == 0:
            row["text"] = STOCK_TEXT
        if self.id_type != "none":
            row["id"] = str(row_id)
        return row | {"team": f"team{number % 3}"} if self.feed.options else row

    def write_file(self, name, row_numbers):
        rows = [self.create_row(number) for number in row_numbers]
        self.feed.write_rows(name, rows)
        self.files[name] = InputFile(row_numbers=row_numbers)

    def run_job(self, job):
        """Run `job`, which is a value of `JOBS`, and compare the output with the model."""
        if job == "none":
            return
        valid_files = {name: file for name, file in self.files.items() if not file.is_corrupt}
        readable_numbers = {number for file in valid_files.values() for number in file.row_numbers}
        committed_outputs = {numbers | readable_numbers for numbers in self.possible_outputs}
        if isinstance(job, int):
            with crash_after_writes(job), suppress(FilesFailed):
                self.feed.score_files()
            self.possible_outputs |= committed_outputs
            self.assert_no_repeated_row()
            return

        should_rescore = job == "rescore" and self.can_rescore()
        if corrupt_names := self.files.keys() - valid_files.keys():
            self.feed.score_with_failures(corrupt_names, rescore=should_rescore)
        else:
            self.feed.score_files(rescore=should_rescore)
        self.overwritten_names -= valid_files.keys()
        self.files |= {name: replace(file, is_scored=True) for name, file in valid_files.items()}
        self.possible_outputs = {self.find_matching_output(committed_outputs)}

    def can_rescore(self):
        """Return whether the current content of the files identifies each of their rows."""
        if self.overwritten_names & self.files.keys():
            return False
        row_sets = [set(file.row_numbers) for file in self.files.values()]
        return self.id_type == "unique" or all(
            first <= second or second <= first or first.isdisjoint(second)
            for first, second in itertools.combinations(row_sets, 2)
        )

    def assert_no_repeated_row(self):
        output_rows = self.feed.read_output()
        assert len(output_rows) <= max(map(len, self.possible_outputs))
        if self.id_type == "unique":
            assert len({row["id"] for row in output_rows}) == len(output_rows)

    def find_matching_output(self, candidates):
        """Return the set of row numbers among `candidates` that the output equals, or fail."""
        for numbers in sorted(candidates, key=len):
            try:
                self.feed.assert_output([self.create_row(number) for number in numbers])
            except AssertionError as error:
                last_error = error
            else:
                return numbers
        raise last_error


@pytest.mark.parametrize("id_type", ["unique", "restarting", "none"])
def test_output_matches_the_model_after_each_step(svm_model, tmp_path_factory, id_type):
    def create_machine():
        return FeedMachine(Feed(svm_model, tmp_path_factory.mktemp("machine")), id_type)

    run_state_machine_as_test(create_machine, settings=MACHINE_SETTINGS)

"""Each input row is in the output exactly once, however the input files change."""

import gzip
import json
import os
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark import FilesFailed, HopperError, UserError
from hopper_spark.scoring import job
from hopper_spark.scoring.incremental import deduplication, key_store
from hopper_spark.storage.filesystem import StoragePath
from tests.support.corpus import generate_tweets, get_column, write_csv
from tests.support.feed import create_restarting_rows, edit_texts
from tests.support.scored_output import (
    BLANK_ROW,
    count_ids,
    count_output_values,
    get_rejected_file_names,
    score_in_process,
)

ROWS = generate_tweets(400, seed=3)


@pytest.fixture
def feed(tmp_path):
    """The input directory."""
    write_csv(tmp_path / "in/a.csv", [*ROWS[:100], BLANK_ROW])
    write_csv(tmp_path / "in/b.csv", [*ROWS[100:200], BLANK_ROW])
    return tmp_path / "in"


@pytest.fixture
def score_incrementally(svm_path, feed, output_directory):
    return partial(score_in_process, svm_path, feed, output_directory, incremental=True)


def test_only_new_files_are_scored(score_incrementally, feed, output_directory):
    assert score_incrementally()["scored"] == 200
    os.utime(write_csv(feed / "0 late.csv", ROWS[200:250]), (0, 0))
    record = score_incrementally()
    assert record["rows_in"] == 50
    assert record["files"] == {"new": 1, "scored_again": 0, "known": 2}
    assert json.loads(Path(record["record"]).read_text()) == record
    assert count_output_values(output_directory) == count_ids(ROWS[:250])
    assert len(pq.read_table(output_directory)) == 250


def test_job_without_new_files_opens_no_executor(
    score_incrementally, output_directory, monkeypatch
):
    score_incrementally()
    monkeypatch.setattr(job, "open_executor", lambda *_, **__: pytest.fail("Opened an executor."))
    assert score_incrementally()["rows_in"] == 0
    assert count_output_values(output_directory) == count_ids(ROWS[:200])


def test_empty_input_directory_passes_but_missing_one_fails(
    score_incrementally, feed, output_directory
):
    score_incrementally()
    for path in feed.iterdir():
        path.unlink()
    assert score_incrementally()["rows_in"] == 0
    with pytest.raises(HopperError, match="min-rows"):
        score_incrementally(min_rows=1)
    feed.rmdir()
    with pytest.raises(UserError, match="no file or directory"):
        score_incrementally()
    assert count_output_values(output_directory) == count_ids(ROWS[:200])


def test_omitted_id_column_is_refused(score_incrementally, feed):
    score_incrementally(id="label")
    write_csv(feed / "c.csv", ROWS[200:250])
    with pytest.raises(UserError, match="from the column 'label'"):
        score_incrementally()
    assert score_incrementally(id="label")["scored"] == 50


def test_symlinked_directory_is_same_input(score_incrementally, svm_path, feed, output_directory):
    score_incrementally()
    link = feed.with_name("link")
    link.symlink_to(feed)
    assert score_in_process(svm_path, link, output_directory, incremental=True)["rows_in"] == 0


def test_touched_file_is_skipped_and_grown_file_is_rescored(
    score_incrementally, feed, output_directory
):
    score_incrementally()
    os.utime(feed / "a.csv", (5, 5))
    assert score_incrementally()["rows_in"] == 0
    write_csv(feed / "b.csv", [*ROWS[100:200], BLANK_ROW, *ROWS[200:230]])
    assert score_incrementally()["files"] == {"new": 0, "scored_again": 1, "known": 1}
    assert count_output_values(output_directory) == count_ids(ROWS[:230])
    assert get_rejected_file_names(output_directory) == ["a.csv", "b.csv"]
    assert score_incrementally()["seconds"] == 0


def test_incomplete_last_line_is_rescored_once_complete(
    score_incrementally, svm_path, feed, output_directory
):
    rows = [{"id": row["id"], "text": row["text"]} for row in ROWS[200:210]]
    path = write_csv(feed / "c.csv", rows)
    content = path.read_bytes()
    path.write_bytes(content[: content.index(b"\n205,") + 9])
    score_incrementally()
    path.write_bytes(content)
    score_incrementally()
    expected = hopper_spark.predict(svm_path, get_column(ROWS[:210], "text"))["confidence"]
    assert count_output_values(output_directory, "confidence") == Counter(expected.to_pylist())


def test_rescore_replaces_the_rows_of_a_rewritten_file(
    score_incrementally, naive_bayes_paths, feed, output_directory
):
    score_incrementally()
    write_csv(feed / "a.csv", ROWS[300:])
    other_model = hopper_spark.load(naive_bayes_paths["multinomial"])
    score_in_process(other_model, feed / "a.csv", output_directory, rescore=True)
    assert count_output_values(output_directory) == count_ids(ROWS[100:200] + ROWS[300:])
    assert get_rejected_file_names(output_directory) == ["b.csv"]
    assert count_output_values(output_directory, "model")[other_model.checksum] == 100
    assert score_incrementally()["rows_in"] == 0


def test_truncated_file_is_deferred_if_recent_and_fails_if_old(
    score_incrementally, feed, output_directory
):
    pq.write_table(pa.Table.from_pylist(ROWS[200:250]), feed / "c.parquet")
    lines = "".join(json.dumps(row) + "\n" for row in ROWS[250:300])
    contents = {
        "c.parquet": (feed / "c.parquet").read_bytes(),
        "d.jsonl.gz": gzip.compress(lines.encode()),
    }
    for name, content in contents.items():
        (feed / name).write_bytes(content[:-200])
    (feed / "e.csv.tmp").write_text("id,te")
    assert score_incrementally(min_age=60)["rows_in"] == 0
    assert [Path(uri).name for uri in score_incrementally()["waiting"]] == list(contents)

    os.utime(feed / "c.parquet", (0, 0))
    with pytest.raises(UserError, match=r"c\.parquet cannot be read"):
        score_incrementally()

    for name, content in contents.items():
        (feed / name).write_bytes(content)
    score_incrementally()
    assert count_output_values(output_directory) == count_ids(ROWS[:300])


def test_compacted_rows_are_not_added_again(score_incrementally, svm_path, feed, output_directory):
    score_incrementally()
    shutil.rmtree(feed)
    write_csv(feed / "new.csv", ROWS[300:])
    assert score_incrementally()["scored"] == 100  # The old files are deleted, not compacted.

    reversed_rows = ROWS[:300][::-1]
    for index in range(2):
        table = pa.Table.from_pylist(reversed_rows[index::2])
        pq.write_table(table, feed / f"merged-{index}.parquet")
    record = score_incrementally()
    assert (record["scored"], record["already_scored"]) == (100, 200)
    assert count_output_values(output_directory) == count_ids(ROWS)

    for name, expected_count in [("merged-0.parquet", 50), ("merged-*", 300)]:
        record = score_in_process(svm_path, feed / name, output_directory, rescore=True)
        assert record["scored"] == expected_count
    assert count_output_values(output_directory) == count_ids(ROWS)


def test_rows_of_deleted_file_survive_partial_overlap(score_incrementally, feed, output_directory):
    score_incrementally()
    (feed / "a.csv").unlink()
    for row_count, rescore in [(210, False), (220, False), (220, True)]:
        write_csv(feed / "c.csv", ROWS[:30] + ROWS[200:row_count])
        assert score_incrementally(rescore=rescore)["already_scored"] == 30
        assert count_output_values(output_directory) == count_ids(ROWS[:row_count])


def test_renamed_file_with_malformed_line_passes(score_incrementally, feed):
    (feed / "a.csv").write_text((feed / "a.csv").read_text() + "too,many,cells,here\n")
    score_incrementally()
    (feed / "a.csv").rename(feed / "c.csv")
    assert score_incrementally()["already_scored"] == 100


def test_rows_without_ids_are_matched_as_multiset(score_incrementally, feed, output_directory):
    shutil.rmtree(feed)
    rows = [{"text": row["text"]} for row in ROWS]
    write_csv(feed / "a.csv", rows[:50] + rows[:1])
    score_incrementally()
    (feed / "a.csv").unlink()
    write_csv(feed / "coincidental overlap.csv", rows[:2] + rows[100:150])
    assert score_incrementally()["scored"] == 52
    write_csv(feed / "merged.csv", rows[:50] + rows[:1] * 3)
    assert score_incrementally()["scored"] == 2
    assert count_output_values(output_directory).total() == 105


@pytest.mark.parametrize(
    ("input_name", "options", "message"),
    [
        (".", {}, "Pass --incremental"),
        ("b.csv", {"overwrite": True}, r"would erase the rows of .*a\.csv"),
        (".", {"incremental": True, "keep": "label"}, "Use the same"),
    ],
)
def test_job_that_conflicts_with_incremental_output_is_refused(
    score_incrementally, svm_path, feed, output_directory, input_name, options, message
):
    score_incrementally()
    with pytest.raises(UserError, match=message):
        score_in_process(svm_path, feed / input_name, output_directory, **options)
    assert count_output_values(output_directory) == count_ids(ROWS[:200])


@pytest.fixture
def partitioned_feed(feed):
    shutil.rmtree(feed)
    for day in range(3):
        write_csv(feed / f"day={day}/hour=1/a.csv", ROWS[day * 10 : day * 10 + 10])
    return feed


def test_where_lists_only_matching_partitions(score_incrementally, partitioned_feed, monkeypatch):
    listings = []
    list_entries = StoragePath._list_visible_entries

    def record_listing(directory, *, recursive):
        if str(partitioned_feed) in directory.uri and "metadata" not in directory.uri:
            listings.append((directory.uri, recursive))
        return list_entries(directory, recursive=recursive)

    monkeypatch.setattr(StoragePath, "_list_visible_entries", record_listing)
    assert score_incrementally(where={"day": "1"})["scored"] == 10
    assert listings == [(str(partitioned_feed), False), (f"{partitioned_feed}/day=1", True)]
    with pytest.raises(UserError, match=r"no files .* that pass `where`"):
        score_incrementally(where={"day": "9"})


def test_changed_row_filter_needs_rescore(score_incrementally, partitioned_feed, output_directory):
    score_incrementally(where={"day": "1"})
    assert score_incrementally(where={"day": "0", "label": "joy"})["filtered"]
    with pytest.raises(UserError, match="another --where"):
        score_incrementally()
    score_incrementally(rescore=True)
    assert count_output_values(output_directory) == count_ids(ROWS[:30])


def test_min_rows_failure_leaves_files_for_next_job(score_incrementally, feed):
    score_incrementally(min_rows=200)
    with pytest.raises(HopperError, match="has 0 rows to score, under --min-rows 1"):
        score_incrementally(min_rows=1)
    write_csv(feed / "c.csv", ROWS[200:205])
    with pytest.raises(HopperError, match="under --min-rows 6"):
        score_incrementally(min_rows=6)
    assert score_incrementally()["scored"] == 5


def test_new_file_of_only_blank_rows_passes(score_incrementally, feed):
    score_incrementally()
    write_csv(feed / "c.csv", [BLANK_ROW])
    assert score_incrementally()["rejected"] == 1


def test_row_that_rescore_removes_is_restored_from_a_file_that_skipped_it(
    score_incrementally, svm_path, feed, output_directory
):
    score_incrementally()
    write_csv(feed / "c.csv", ROWS[:10] + ROWS[200:210])
    score_incrementally()
    write_csv(feed / "a.csv", ROWS[50:100])
    score_in_process(svm_path, feed / "a.csv", output_directory, rescore=True)
    score_incrementally()
    assert count_output_values(output_directory) == count_ids(ROWS[:10] + ROWS[50:210])


@pytest.mark.parametrize("has_ids", [True, False])
def test_files_in_different_batches_are_matched(
    score_incrementally, feed, output_directory, monkeypatch, has_ids
):
    monkeypatch.setattr(deduplication, "MAX_BATCH_ROWS", 70)
    shutil.rmtree(feed)
    rows = ROWS if has_ids else [{"text": row["text"]} for row in ROWS]
    for name, start, stop in [
        ("a", 0, 30),
        ("b", 0, 30),
        ("c", 30, 70),
        ("d", 0, 90),
        ("e", 0, 99),
    ]:
        write_csv(feed / f"{name}.csv", rows[start:stop])
    record = score_incrementally()
    assert (record["scored"], record["already_scored"]) == (99, 190)
    assert count_output_values(output_directory).total() == 99


def test_merged_key_files_remain_evidence(score_incrementally, feed, output_directory, monkeypatch):
    monkeypatch.setattr(key_store, "MAX_SMALL_FILES", 2)
    for start in range(200, 260, 10):
        write_csv(feed / f"{start}.csv", ROWS[start : start + 10])
        score_incrementally()
    assert len(list(output_directory.glob("_state/keys/*"))) <= 3

    write_csv(feed / "210.csv", ROWS[210:220] + ROWS[260:270])
    write_csv(feed / "export.csv", ROWS[5:265])
    record = score_incrementally()
    assert (record["files"]["scored_again"], record["already_scored"]) == (1, 260)
    assert count_output_values(output_directory) == count_ids(ROWS[:270])


def test_overwrite_is_refused_if_a_part_was_renamed(svm_path, feed, output_directory):
    score_in_process(svm_path, feed, output_directory)
    next(output_directory.glob("part-*")).rename(output_directory / "compacted.parquet")
    with pytest.raises(UserError, match=r"compacted\.parquet"):
        score_in_process(svm_path, feed, output_directory, overwrite=True)
    assert count_output_values(output_directory) == count_ids(ROWS[:200])


def test_export_with_earlier_edits_adds_nothing(score_incrementally, feed):
    score_incrementally()
    write_csv(feed / "edits.csv", edit_texts(ROWS[:5]))
    assert score_incrementally()["conflicting_ids"]["count"] == 5
    write_csv(feed / "export.csv", edit_texts(ROWS[:5]) + ROWS[5:200])
    assert score_incrementally()["scored"] == 0


def test_first_file_of_restarting_ids_keeps_its_rows_when_it_grows(
    score_incrementally, feed, output_directory
):
    shutil.rmtree(feed)
    days = [create_restarting_rows(day, 100) for day in range(2)]
    for name, rows in [("a.csv", days[0][:50]), ("b.csv", days[1]), ("a.csv", days[0])]:
        write_csv(feed / name, rows)
        score_incrementally()
    assert count_output_values(output_directory) == count_ids(days[0] + days[1])
    score_incrementally(rescore=True)
    assert count_output_values(output_directory) == count_ids(days[0] + days[1])


def test_changed_id_before_appended_rows_is_not_a_fragment(
    score_incrementally, feed, output_directory
):
    write_csv(feed / "a.csv", ROWS[:100])
    score_incrementally()
    changed_row = ROWS[3] | {"id": "x" * len(ROWS[3]["id"])}
    write_csv(feed / "a.csv", [*ROWS[:3], changed_row, *ROWS[4:100], *ROWS[200:220]])
    score_incrementally()
    assert count_output_values(output_directory) == count_ids([*ROWS[:220], changed_row])


def test_failed_file_does_not_set_the_kept_types(score_incrementally, feed, output_directory):
    shutil.rmtree(feed)
    write_csv(feed / "b.csv", [{"text": "valid", "team": "red"}])
    (feed / "a.jsonl").write_text('{"text": "valid", "team": 1}\n' + "{malformed\n" * 20)
    with pytest.raises(FilesFailed) as error_info:
        score_incrementally(keep="team")
    assert list(error_info.value.record["failed_files"]) == [str(feed / "a.jsonl")]
    assert count_output_values(output_directory, "team") == {"red": 1}


def test_rows_of_a_partly_lost_input_are_restored_from_other_files(
    score_incrementally, feed, output_directory
):
    shutil.rmtree(feed)
    for name, rows in [("a.csv", ROWS[:200]), ("b.csv", ROWS[100:200])]:
        write_csv(feed / name, rows)
        score_incrementally(partition_by="label")
    (feed / "a.csv").unlink()
    next(output_directory.glob("label=joy/part-*")).write_bytes(b"")
    with pytest.raises(FilesFailed, match="missing or empty"):
        score_incrementally(partition_by="label")
    write_csv(feed / "c.csv", ROWS[:100])
    score_incrementally(partition_by="label")
    assert count_output_values(output_directory) == count_ids(ROWS[:200])


def test_file_name_that_is_not_utf8_fails_alone(score_incrementally, feed, output_directory):
    write_csv(feed / os.fsdecode(b"caf\xe9.csv"), ROWS[200:210])
    with pytest.raises(FilesFailed) as error_info:
        score_incrementally()
    assert json.loads(Path(error_info.value.record["record"]).read_text())["failed_files"]
    assert count_output_values(output_directory) == count_ids(ROWS[:200])

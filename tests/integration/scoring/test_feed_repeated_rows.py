"""Rows that come again in a copy, a compaction or an overlapping export are not added again."""

import random
import shutil

import pytest

import hopper_spark
from tests.support.feed import Feed, add_columns, create_restarting_rows, create_rows, edit_texts
from tests.support.scored_output import count_output_values

WITH_AND_WITHOUT_IDS = pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "no_ids"])


@WITH_AND_WITHOUT_IDS
@pytest.mark.parametrize("is_scored_first", [False, True], ids=["before_run", "after_run"])
@pytest.mark.parametrize("merged_name", ["all.csv", "total.parquet"])  # Sorts first, and last.
def test_compaction_beside_its_sources_is_scored_once(feed, has_ids, is_scored_first, merged_name):
    rows = create_rows(0, 1000, has_ids=has_ids)
    for index in range(10):
        feed.write_rows(f"hour-{index}.csv", rows[index * 100 : (index + 1) * 100])
    if is_scored_first:
        feed.score_files()
    feed.write_rows(merged_name, rows)
    assert feed.score_files()["already_scored"] == 1000
    feed.assert_output(rows)


@WITH_AND_WITHOUT_IDS
@pytest.mark.parametrize("is_scored_first", [False, True], ids=["before_run", "after_run"])
def test_copy_is_scored_once(feed, has_ids, is_scored_first):
    rows = create_rows(0, 1000, has_ids=has_ids)
    path = feed.write_rows("a.csv", rows)
    if is_scored_first:
        feed.score_files()
    shutil.copy(path, path.with_name("a (1).csv"))
    record = feed.score_files()
    assert (record["already_scored"], record["conflicting_ids"]["count"]) == (1000, 0)
    feed.assert_output(rows)
    assert feed.score_files()["files"] == {"new": 0, "scored_again": 0, "known": 2}


@WITH_AND_WITHOUT_IDS
def test_copy_in_another_format_is_scored_once(feed, has_ids):
    rows = create_rows(0, 30, has_ids=has_ids)
    for file_name in ("a.csv", "a.jsonl", "a.parquet", "a.csv.gz"):
        feed.write_rows(file_name, rows)
        feed.score_files()
    feed.assert_output(rows)


def test_integer_ids_equal_their_strings(feed):
    rows = create_rows(0, 10)
    feed.write_rows("a.csv", rows)
    feed.score_files()
    for file_name in ("b.parquet", "c.jsonl"):
        feed.write_rows(file_name, [row | {"id": int(row["id"])} for row in rows])
    feed.score_files()
    feed.assert_output(rows)


# A file of 5 rows without ids is no evidence, so only its path can identify it.
LINKED_FILES = pytest.mark.parametrize(
    "rows", [create_rows(0, 1000), create_rows(0, 5, has_ids=False)], ids=["ids", "few_no_ids"]
)


@LINKED_FILES
def test_link_to_a_file_is_scored_once(feed, rows):
    path = feed.write_rows("a.csv", rows)
    path.with_name("latest.csv").symlink_to(path.name)
    feed.score_files()
    feed.assert_output(rows)


@LINKED_FILES
def test_feed_that_is_reached_by_a_second_path_is_scored_once(feed, rows):
    feed.write_rows("a.csv", rows)
    link = feed.directory.with_name("link")
    link.symlink_to(feed.directory)
    feed.score_files([feed.directory, link])
    feed.score_files(link)
    feed.assert_output(rows)


@WITH_AND_WITHOUT_IDS
def test_link_that_follows_the_newest_file_adds_nothing(feed, has_ids):
    rows = create_rows(0, 90, has_ids=has_ids)
    link = feed.directory / "latest.csv"
    for start in (0, 30, 60):
        link.unlink(missing_ok=True)
        link.symlink_to(feed.write_rows(f"{start}.csv", rows[start : start + 30]))
        feed.score_files()
    feed.assert_output(rows)


@WITH_AND_WITHOUT_IDS
def test_feed_and_output_that_are_copied_together_continue(feed, has_ids, tmp_path):
    rows = create_rows(0, 1050, has_ids=has_ids)
    feed.write_rows("a.csv", rows[:1000])
    feed.score_files()
    for directory in (feed.directory, feed.output_directory):
        shutil.copytree(directory, tmp_path / "copy" / directory.name)
    copied_feed = Feed(feed.model, tmp_path / "copy")
    assert copied_feed.score_files()["scored"] == 0
    copied_feed.assert_output(rows[:1000])
    copied_feed.write_rows("a.csv", rows)
    copied_feed.score_files()
    copied_feed.assert_output(rows)


def test_rolling_exports_add_only_their_new_rows(feed):
    rows = create_rows(0, 50_000)
    for start in range(0, 50_000, 5000):
        feed.write_rows(f"export-{start}.csv", rows[max(start - 100, 0) : start + 5000])
        record = feed.score_files()
        assert (record["scored"], record["already_scored"]) == (5000, 100 if start else 0)
    feed.assert_output(rows)


@pytest.mark.parametrize("is_scored_first", [False, True], ids=["one_run", "two_runs"])
def test_edited_text_in_an_overlap_is_scored_and_reported(feed, is_scored_first):
    rows = create_rows(0, 1000)
    edited_row = {"id": "450", "text": "an edited text"}
    feed.write_rows("export-0.csv", rows[:500])
    if is_scored_first:
        feed.score_files()
    feed.write_rows("export-1.csv", [*rows[400:450], edited_row, *rows[451:]])
    record = feed.score_files()
    assert record["already_scored"] == 99
    assert record["conflicting_ids"] == {"count": 1, "examples": ["450"]}
    feed.assert_output([*rows, edited_row])


def test_single_row_that_comes_again_is_skipped(feed):
    rows = create_rows(0, 2000)
    feed.write_rows("a.csv", rows[:1000])
    feed.score_files()
    feed.delete_files()
    feed.write_rows("b.jsonl", [rows[123], *rows[1000:]])
    assert feed.score_files()["already_scored"] == 1
    feed.assert_output(rows)


@WITH_AND_WITHOUT_IDS
@pytest.mark.parametrize("name_pattern", ["export-{}.csv", "export.parquet"])
def test_cumulative_exports_add_only_their_new_rows(feed, has_ids, name_pattern):
    """The newest rows come first, so an export does not start with the previous one."""
    rows = create_rows(0, 120, has_ids=has_ids)
    for row_count in (30, 60, 65, 120):
        feed.write_rows(name_pattern.format(row_count), rows[:row_count][::-1])
        feed.score_files()
        feed.assert_output(rows[:row_count])


@WITH_AND_WITHOUT_IDS
def test_shuffled_compaction_of_compactions_is_scored_once(feed, has_ids):
    rows = create_rows(0, 120, has_ids=has_ids)
    for file_row_count in (30, 60, 120):
        feed.delete_files()
        for start in range(0, 120, file_row_count):
            file_rows = rows[start : start + file_row_count]
            random.Random(start).shuffle(file_rows)
            feed.write_rows(f"{file_row_count}-{start}.parquet", file_rows)
        feed.score_files()
        feed.assert_output(rows)


@WITH_AND_WITHOUT_IDS
def test_earlier_version_of_a_grown_file_is_evidence(feed, has_ids):
    rows = create_rows(0, 60, has_ids=has_ids)
    for file_name, row_count in [
        ("a.csv", 30),
        ("a.csv", 45),
        ("a.csv", 60),
        ("backup-1.csv", 45),
        ("backup-2.csv", 30),
    ]:
        feed.write_rows(file_name, rows[:row_count])
        feed.score_files()
    feed.assert_output(rows)


@WITH_AND_WITHOUT_IDS
def test_copy_that_grows_after_its_original_adds_only_its_new_rows(feed, has_ids):
    rows = create_rows(0, 44, has_ids=has_ids)
    for file_name, file_rows in [
        ("a.csv", rows[:25]),
        ("b.csv", rows[:25]),
        ("a.csv", rows[:35]),
        ("b.csv", rows[:25] + rows[35:]),
    ]:
        feed.write_rows(file_name, file_rows)
        feed.score_files()
    feed.assert_output(rows)


def test_later_edits_do_not_repeat_the_overlap_of_a_growing_file(feed):
    rows = create_rows(0, 120)
    edited_rows = edit_texts(rows[50:70])
    for file_name, file_rows in [
        ("a.csv", rows[:50]),
        ("b.csv", rows[40:100]),
        ("edits.csv", edited_rows),
        ("b.csv", rows[40:110]),
        ("b.csv", rows[40:]),
    ]:
        feed.write_rows(file_name, file_rows)
        feed.score_files()
    feed.assert_output(rows + edited_rows)


@pytest.mark.parametrize(("edit_count", "overlap_count"), [(1, 1), (5, 3), (50, 20)])
def test_overlap_with_a_file_of_edits_is_skipped(feed, edit_count, overlap_count):
    """All known ids of b.csv have other texts, as if its ids restarted."""
    rows = create_rows(0, 150)
    edited_rows = edit_texts(rows[:edit_count])
    for file_name, file_rows in [
        ("a.csv", rows[:50]),
        ("b.csv", edited_rows + rows[50:100]),
        ("c.csv", rows[100 - overlap_count :]),
    ]:
        feed.write_rows(file_name, file_rows)
        feed.score_files()
    feed.assert_output(rows + edited_rows)


@pytest.mark.parametrize("should_keep_day", [False, True], ids=["plain", "keep_day"])
def test_copy_and_compaction_of_files_with_restarting_ids_are_scored_once(feed, should_keep_day):
    days = [create_restarting_rows(day, 50) for day in range(4)]
    if should_keep_day:
        feed.options = {"keep": "day"}
        days = [add_columns(rows, day=str(day)) for day, rows in enumerate(days)]
    for day in range(3):
        feed.write_rows(f"day-{day}.csv", days[day])
        feed.score_files()
    feed.write_rows("day-1 (1).csv", days[1])
    assert feed.score_files()["already_scored"] == 50

    all_rows = [row for rows in days for row in rows]
    feed.delete_files()
    feed.write_rows("merged.parquet", all_rows)
    record = feed.score_files()
    assert (record["scored"], record["already_scored"]) == (50, 150)
    feed.assert_output(all_rows)


def test_ids_of_another_column_are_evidence(feed):
    feed.options = {"id": "post"}
    rows = create_rows(0, 15)
    for start in (0, 5):
        file_rows = [{"post": row["id"], "text": row["text"]} for row in rows[start : start + 10]]
        feed.write_rows(f"{start}.csv", file_rows)
        feed.score_files()
    feed.assert_output(rows)


@WITH_AND_WITHOUT_IDS
@pytest.mark.parametrize(
    "options", [{}, {"partition_by": "prediction"}], ids=["flat", "partitioned"]
)
def test_rescoring_replaces_copied_and_compacted_rows_once(
    feed, naive_bayes_paths, has_ids, options
):
    feed.options = options
    rows = create_rows(0, 90, has_ids=has_ids)
    feed.write_rows("a.csv", rows[:30])
    feed.write_rows("b.csv", rows[30:60])
    feed.score_files()
    feed.delete_files("b.csv")
    feed.write_rows("a (1).csv", rows[:30])
    feed.write_rows("merged.csv", rows)
    feed.score_files()

    feed.model = hopper_spark.load(naive_bayes_paths["multinomial"])
    feed.score_files(rescore=True)
    feed.assert_output(rows)
    checksums = count_output_values(feed.output_directory, "model")
    assert checksums == {feed.model.checksum: 90}


@pytest.mark.parametrize("file_name", ["a.csv", "b.csv"])
def test_rescoring_one_of_two_overlapping_files_changes_no_count(feed, file_name):
    rows = create_rows(0, 100)
    feed.write_rows("a.csv", rows[:60])
    feed.score_files()
    feed.write_rows("b.csv", rows[40:])
    feed.score_files()
    feed.score_files(feed.directory / file_name, rescore=True)
    feed.assert_output(rows)
    feed.write_rows("merged.csv", rows)
    feed.score_files()
    feed.assert_output(rows)


def test_rows_of_a_plain_job_are_evidence(feed):
    rows = create_rows(0, 100)
    feed.write_rows("a.csv", rows[:60])
    feed.score_files(incremental=False)
    feed.write_rows("b.csv", rows[40:])
    assert feed.score_files()["already_scored"] == 20
    feed.assert_output(rows)


@WITH_AND_WITHOUT_IDS
@pytest.mark.parametrize(
    ("is_growth_scored", "row_count"), [(False, 90), (True, 120)], ids=["unseen", "seen"]
)
def test_rescoring_a_file_that_grew_after_its_compaction_repeats_nothing(
    feed, has_ids, is_growth_scored, row_count
):
    """Afterwards, neither of b.csv and merged.csv contains the whole of the other."""
    rows = create_rows(0, row_count, has_ids=has_ids)
    feed.write_rows("a.csv", rows[:30])
    feed.write_rows("b.csv", rows[30:60])
    feed.score_files()
    feed.write_rows("merged.csv", rows[:60])
    feed.score_files()
    feed.write_rows("b.csv", rows[30:])
    if is_growth_scored:
        feed.score_files()
        feed.assert_output(rows)
    feed.score_files(rescore=True)
    feed.assert_output(rows)


@WITH_AND_WITHOUT_IDS
def test_rescoring_two_files_that_grew_from_one_repeats_nothing(feed, has_ids):
    rows = create_rows(0, 50, has_ids=has_ids)
    for file_name, file_rows in [
        ("a.csv", rows[:30]),
        ("b.csv", rows[:30]),
        ("a.csv", rows[:40]),
        ("b.csv", rows[:30] + rows[40:]),
    ]:
        feed.write_rows(file_name, file_rows)
        feed.score_files()
    feed.assert_output(rows)
    feed.score_files(rescore=True)
    feed.assert_output(rows)

"""A row is skipped only on exact evidence, and no later input removes it from the output."""

import os

import pytest

from hopper_spark.errors import UserError
from tests.support.feed import (
    STOCK_TEXT,
    add_columns,
    create_restarting_rows,
    create_rows,
    encode_rows,
)

WITH_AND_WITHOUT_IDS = pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "no_ids"])


def test_daily_files_of_two_stock_phrases_are_all_scored(feed):
    rows = [{"text": STOCK_TEXT}, {"text": "where is my order"}] * 50
    for day in range(3):
        feed.delete_files()
        feed.write_rows(f"day-{day}.csv", rows)
        assert feed.score_files()["scored"] == 100
    feed.assert_output(rows * 3)


def test_deleted_one_row_file_is_no_evidence(feed):
    expected_rows = [{"text": STOCK_TEXT}]
    feed.write_rows("one.csv", expected_rows)
    feed.score_files()
    feed.delete_files()
    for day in range(3):
        rows = [*create_rows(day * 999, (day + 1) * 999, has_ids=False), {"text": STOCK_TEXT}]
        feed.write_rows(f"day-{day}.csv", rows)
        assert feed.score_files()["already_scored"] == 0
        expected_rows += rows
    assert len(expected_rows) == 3001
    feed.assert_output(expected_rows)


@pytest.mark.parametrize("second_name", ["b.csv", "a.csv"], ids=["new_path", "same_path"])
def test_equal_texts_with_different_kept_values_are_different_rows(feed, second_name):
    rows = [{"ticket_id": ticket_id, "text": "Reset my PIN"} for ticket_id in "12"]
    feed.options = {"keep": "ticket_id"}
    feed.write_rows("a.csv", rows[:1])
    feed.score_files()
    feed.delete_files()
    feed.score_files()
    feed.write_rows(second_name, rows[1:])
    feed.score_files()
    feed.assert_output(rows)


def test_whole_file_of_equal_texts_with_other_kept_values_is_scored(feed):
    """Without ids, the same questions on another day are other rows."""
    feed.options = {"keep": "day"}
    rows = create_rows(0, 30, has_ids=False)
    for day in "12":
        feed.write_rows(f"{day}.csv", add_columns(rows, day=day))
        feed.score_files()
    feed.assert_output(add_columns(rows, day="1") + add_columns(rows, day="2"))


@pytest.mark.parametrize("should_delete", [False, True], ids=["retained", "deleted"])
@pytest.mark.parametrize("should_keep_day", [False, True], ids=["plain", "keep_day"])
def test_restarting_ids_are_scored_and_reported(feed, should_keep_day, should_delete):
    feed.options = {"keep": "day"} if should_keep_day else {}
    expected_rows = []
    for day in range(2):
        rows = create_restarting_rows(day, 1000)
        dated_rows = add_columns(rows, day=str(day))
        if should_delete:
            feed.delete_files()
        feed.write_rows(f"day-{day}.csv", dated_rows)
        record = feed.score_files()
        expected_rows += dated_rows if should_keep_day else rows
    feed.assert_output(expected_rows)
    assert (record["scored"], record["already_scored"]) == (1000, 0)
    assert record["conflicting_ids"]["count"] >= 800
    assert record["conflicting_ids"]["examples"]
    assert set(record["conflicting_ids"]["examples"]) <= {row["id"] for row in rows}


def test_restarting_ids_in_one_run_are_scored_and_reported(feed):
    days = [create_restarting_rows(day, 100) for day in range(3)]
    for day, rows in enumerate(days):
        feed.write_rows(f"day-{day}.csv", rows)
    assert feed.score_files()["conflicting_ids"]["count"] >= 80
    feed.assert_output(days[0] + days[1] + days[2])


def test_restarting_ids_in_a_longer_file_are_scored(feed):
    """Most ids of the second file are new, and most of its known ids have other texts."""
    days = [create_restarting_rows(0, 50), create_restarting_rows(1, 500)]
    for day, rows in enumerate(days):
        feed.write_rows(f"day-{day}.csv", rows)
        feed.score_files()
    feed.assert_output(days[0] + days[1])


@pytest.mark.parametrize("file_name", ["day-0.csv", "renamed.csv"])
def test_appended_row_that_equals_a_row_with_a_restarted_id_is_scored(feed, file_name):
    """The row that day 0 gains has the id and the text of a row of day 1.

    Under a new name, the other rows of day 0 match by id and text, so its ids count as unique.
    """
    days = [create_restarting_rows(day, 50) for day in range(2)]
    feed.write_rows("day-0.csv", days[0][:25])
    feed.score_files()
    feed.write_rows("day-1.csv", days[1])
    feed.rename_file("day-0.csv", file_name)
    feed.score_files()
    feed.write_rows(file_name, days[0][:26])
    feed.score_files()
    feed.assert_output(days[0][:26] + days[1])


@pytest.mark.parametrize("is_scored_first", [False, True], ids=["one_run", "three_runs"])
@pytest.mark.parametrize("row_id", ["5", "95"], ids=["in_both_files", "in_second_file"])
def test_single_row_that_equals_a_row_with_a_restarted_id_is_scored(feed, is_scored_first, row_id):
    """The last file has no other known id, so nothing contradicts the match."""
    files = [
        create_restarting_rows(0, 50),
        create_restarting_rows(1, 100),
        [{"id": row_id, "text": STOCK_TEXT}, *create_rows(1000, 1200)],
    ]
    for index, rows in enumerate(files):
        feed.write_rows(f"{index}.csv", rows)
        if is_scored_first:
            feed.score_files()
    feed.score_files()
    feed.assert_output([row for rows in files for row in rows])


def test_rescoring_does_not_merge_equal_rows_with_restarted_ids(feed):
    """Rescoring matches the file of one row first, before any id is seen to restart."""
    days = [create_restarting_rows(day, row_count) for day, row_count in enumerate([50, 50, 1])]
    for day, rows in enumerate(days):
        feed.write_rows(f"day-{day}.csv", rows)
        feed.score_files()
    feed.assert_output(days[0] + days[1] + days[2])
    feed.score_files(rescore=True)
    feed.assert_output(days[0] + days[1] + days[2])


def test_file_that_grows_while_a_file_with_restarting_ids_arrives_keeps_its_rows(feed):
    days = [create_restarting_rows(0, 60), create_restarting_rows(5, 30)]
    feed.write_rows("day-0.csv", days[0][:50])
    feed.score_files()
    feed.write_rows("day-0.csv", days[0])
    feed.write_rows("day-1.csv", days[1])
    feed.score_files()
    feed.assert_output(days[0] + days[1])


def test_part_of_an_earlier_version_without_ids_is_no_evidence(feed):
    rows = create_rows(0, 60, has_ids=False)
    for file_name, file_rows in [
        ("a.csv", rows[:30]),
        ("a.csv", rows[:45]),
        ("a.csv", rows),
        ("b.csv", rows[:44]),
    ]:
        feed.write_rows(file_name, file_rows)
        feed.score_files()
    feed.assert_output(rows + rows[30:44])


@pytest.mark.parametrize(
    "options",
    [{"incremental": False}, {"incremental": False, "overwrite": True}, {"where": {"day": "1"}}],
    ids=["plain", "overwrite", "where"],
)
def test_refusal_suggests_no_option_that_erases_rows(feed, options):
    rows = add_columns(create_rows(0, 30), day="1")
    feed.write_rows("a.csv", rows[:10])
    feed.write_rows("deleted.csv", rows[10:20])
    feed.score_files()
    feed.delete_files()
    feed.write_rows("a.csv", rows[20:])
    with pytest.raises(UserError, match="--output") as error:
        feed.score_files(**options)
    assert "--rescore" not in str(error.value)
    assert "--overwrite" not in str(error.value)


def test_growing_file_with_restarting_ids_is_scored_once(feed):
    days = [create_restarting_rows(day, 100) for day in range(2)]
    feed.write_rows("day-0.csv", days[0])
    for row_count in (1, 6, 40, 100):
        feed.write_rows("day-1.csv", days[1][:row_count])
        feed.score_files()
    feed.assert_output(days[0] + days[1])


@WITH_AND_WITHOUT_IDS
def test_path_that_comes_again_with_new_rows_is_added(feed, has_ids):
    rows = create_rows(0, 2000, has_ids=has_ids)
    feed.write_rows("export.csv", rows[:1000])
    feed.score_files()
    feed.delete_files()
    feed.score_files()
    feed.write_rows("export.csv", rows[1000:])
    assert feed.score_files()["scored"] == 1000
    feed.assert_output(rows)
    feed.score_files(rescore=True)
    feed.assert_output(rows)


@pytest.mark.parametrize("file_name", ["export.csv", "export.jsonl", "export.parquet"])
def test_path_that_is_overwritten_daily_with_restarting_ids_is_added(feed, file_name):
    expected_rows = []
    for day in range(3):
        expected_rows += create_restarting_rows(day, 50)
        feed.write_rows(file_name, expected_rows[-50:])
        feed.score_files()
        feed.assert_output(expected_rows)


@WITH_AND_WITHOUT_IDS
@pytest.mark.parametrize("scored_count", [1000, 900], ids=["complete", "grew_before_rotation"])
def test_log_rotation_adds_only_the_new_rows(feed, has_ids, scored_count):
    rows = create_rows(0, 1500, has_ids=has_ids)
    feed.write_rows("cur.csv", rows[:scored_count])
    feed.score_files()
    feed.write_rows("cur.csv", rows[:1000])
    feed.rename_file("cur.csv", "cur-1.csv")
    feed.write_rows("cur.csv", rows[1000:])
    feed.score_files()
    feed.assert_output(rows)


@WITH_AND_WITHOUT_IDS
def test_rows_that_are_removed_from_a_file_stay_in_the_output(feed, has_ids):
    rows = create_rows(0, 60, has_ids=has_ids)
    feed.write_rows("a.csv", rows)
    feed.score_files()
    header = encode_rows("a.csv", rows).splitlines(keepends=True)[0]
    feed.write_bytes("a.csv", header)
    feed.score_files()
    feed.assert_output(rows)


@pytest.mark.parametrize("should_replace_inode", [False, True], ids=["in_place", "new_inode"])
def test_rewrite_with_equal_size_and_mtime_is_seen(feed, should_replace_inode):
    """The files have the same last rows, so a checksum of the tail does not tell them apart."""
    common_rows = create_rows(1000, 2000)
    first_rows = create_rows(100, 200)
    second_rows = [row | {"id": str(int(row["id"]) + 100)} for row in first_rows]
    path = feed.write_rows("a.csv", first_rows + common_rows)
    status = path.stat()
    feed.score_files()
    feed.write_rows("a.tmp" if should_replace_inode else "a.csv", second_rows + common_rows)
    if should_replace_inode:
        feed.rename_file("a.tmp", "a.csv")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    feed.score_files()
    feed.assert_output(first_rows + second_rows + common_rows)


@pytest.mark.parametrize(
    "options", [{"keep": "team"}, {"partition_by": "team"}], ids=["keep", "partition_by"]
)
@pytest.mark.parametrize("file_name", ["a.csv", "a.parquet"])
def test_corrected_kept_value_replaces_the_row(feed, file_name, options):
    feed.options = options
    rows = add_columns(create_rows(0, 100), team="red")
    feed.write_rows("other.csv", rows[50:])
    for team in ("red", "tan", "red"):
        rows[7] = rows[7] | {"team": team}
        feed.write_rows(file_name, rows[:50])
        feed.score_files()
        feed.assert_output(rows)


def test_correction_in_a_sliding_window_keeps_the_rows_that_left_it(feed):
    feed.options = {"keep": "team"}
    rows = add_columns(create_rows(0, 90), team="red")
    feed.write_rows("window.csv", rows[:60])
    feed.score_files()
    rows[40] = rows[40] | {"team": "tan"}
    feed.write_rows("window.csv", rows[30:])
    feed.score_files()
    feed.assert_output(rows)


def test_correction_in_a_renamed_file_replaces_the_row(feed):
    feed.options = {"keep": "team"}
    rows = add_columns(create_rows(0, 50), team="red")
    feed.write_rows("a.csv", rows)
    feed.score_files()
    feed.rename_file("a.csv", "b.csv")
    feed.score_files()
    rows[7] = rows[7] | {"team": "tan"}
    feed.write_rows("b.csv", rows)
    feed.score_files()
    feed.assert_output(rows)


def test_partial_overlap_without_ids_is_no_evidence(feed):
    rows = create_rows(0, 150, has_ids=False)
    feed.write_rows("a.csv", rows[:100])
    feed.score_files()
    feed.delete_files()
    feed.write_rows("b.csv", rows[1:])
    assert feed.score_files()["already_scored"] == 0
    feed.assert_output(rows[:100] + rows[1:])


@pytest.mark.parametrize(("distinct_count", "expected_copies"), [(19, 2), (20, 1)])
def test_copy_without_ids_needs_20_distinct_texts(feed, distinct_count, expected_copies):
    rows = create_rows(0, distinct_count, has_ids=False) * 2
    for file_name in ("a.csv", "b.csv"):
        feed.write_rows(file_name, rows)
        feed.score_files()
    feed.assert_output(rows * expected_copies)


def test_compaction_without_ids_scores_further_copies_of_a_text(feed):
    stock_rows = [{"text": STOCK_TEXT}] * 3
    rows = create_rows(0, 30, has_ids=False) + stock_rows
    feed.write_rows("a.csv", rows)
    feed.score_files()
    feed.write_rows("merged.csv", rows + stock_rows)
    record = feed.score_files()
    assert (record["scored"], record["already_scored"]) == (3, 33)
    feed.assert_output(rows + stock_rows)


def test_blank_ids_are_no_evidence(feed):
    feed.write_rows("a.csv", [*create_rows(0, 30), {"id": "", "text": STOCK_TEXT}])
    feed.score_files()
    feed.write_rows("b.csv", [*create_rows(30, 60), {"id": "", "text": STOCK_TEXT}])
    assert feed.score_files()["scored"] == 31


def test_growing_file_of_one_stock_phrase_is_scored_once(feed):
    for row_count in (2, 5, 6):
        feed.write_rows("a.jsonl", [{"text": STOCK_TEXT}] * row_count)
        feed.score_files()
        feed.assert_output([{"text": STOCK_TEXT}] * row_count)

"""Scored directories and watcher state of the released formats can be added to.

The rows of `tests/stored/feed.csv` were scored in two runs, with ids and `--keep label`, and as
texts alone. The first read a.csv, b.csv and deleted.csv, of 30 rows each. The second read
merged.csv, which has the rows of deleted.csv and 10 more. The stored watchers read
`create_posts(0, 30)` as a.csv and `create_posts(30, 60)` as b.csv, and sent their 6 alerts.
"""

import csv
import os
import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark.errors import FilesFailed
from tests.support.corpus import ROOT
from tests.support.feed import STOCK_TEXT, Feed, add_columns, create_rows, drop_ids
from tests.support.smtp_server import HOST

STORED_DIRECTORY = ROOT / "tests/stored"
STORED_INPUT_DIRECTORY = "/feed"
STORED_ROWS = list(csv.DictReader((STORED_DIRECTORY / "feed.csv").read_text("utf-8").splitlines()))
NEW_ROWS = add_columns(create_rows(100, 130), label="question")


def restore_feed(feed, stored_name, rows_by_file):
    """Copy a stored output, and write its input files with their stored modification time."""
    shutil.copytree(STORED_DIRECTORY / stored_name, feed.output_directory)
    for file_name, rows in rows_by_file.items():
        os.utime(feed.write_rows(file_name, rows), (0, 0))


def relocate_ledger(feed):
    """Make a stored ledger name the files in the feed's directory."""
    ledger_path = feed.output_directory / "_state/inputs"
    inputs = pq.read_table(ledger_path)
    paths = pc.replace_substring(inputs["path"], STORED_INPUT_DIRECTORY, str(feed.directory))
    index = inputs.schema.get_field_index("path")
    pq.write_table(inputs.set_column(index, pa.field("path", paths.type), paths), ledger_path)


@pytest.fixture(scope="module")
def stored_model():
    return hopper_spark.load(STORED_DIRECTORY / "format-2/linear")


@pytest.fixture(params=["with-ids", "without-ids"])
def variant(request):
    return request.param


@pytest.fixture
def rows(variant):
    """The 100 stored rows, and 30 new ones."""
    all_rows = STORED_ROWS + NEW_ROWS
    return all_rows if variant == "with-ids" else [{"text": row["text"]} for row in all_rows]


@pytest.fixture(params=["format-2", "format-3"])
def stored_feed(request, variant, rows, stored_model, tmp_path):
    feed = Feed(stored_model, tmp_path)
    feed.options = {"keep": "label"} if variant == "with-ids" else {}
    rows_by_file = {"a.csv": rows[:30], "b.csv": rows[30:60], "merged.csv": rows[60:100]}
    restore_feed(feed, f"{request.param}/scored-{variant}", rows_by_file)
    relocate_ledger(feed)
    return feed


def test_unchanged_and_touched_files_are_not_scored(stored_feed, rows):
    assert stored_feed.score_files()["files"] == {"new": 0, "scored_again": 0, "known": 3}
    for path in stored_feed.directory.iterdir():
        path.touch()
    assert stored_feed.score_files()["scored"] == 0
    stored_feed.assert_output(rows[:100])


def test_copies_are_not_added(stored_feed, rows):
    """The second copy meets state that the current format has written."""
    for file_name, expected_count in [("a.csv", 30), ("merged.csv", 40)]:
        shutil.copy(stored_feed.directory / file_name, stored_feed.directory / f"copy-{file_name}")
        assert stored_feed.score_files()["already_scored"] == expected_count
    stored_feed.assert_output(rows[:100])


def test_compaction_adds_only_its_new_rows_and_can_be_rescored(stored_feed, rows):
    stored_feed.delete_files()
    stored_feed.write_rows("all.parquet", rows[::-1])
    record = stored_feed.score_files()
    assert (record["scored"], record["already_scored"]) == (30, 100)
    stored_feed.assert_output(rows)
    stored_feed.score_files(rescore=True)
    stored_feed.assert_output(rows)


def test_grown_files_add_only_their_new_rows(stored_feed, rows):
    stored_feed.write_rows("a.csv", rows[:30] + rows[100:115])
    stored_feed.write_rows("merged.csv", rows[60:100] + rows[115:])
    stored_feed.score_files()
    stored_feed.assert_output(rows)


def test_overwritten_file_keeps_its_earlier_rows(stored_feed, rows):
    stored_feed.write_rows("a.csv", rows[100:])
    stored_feed.score_files()
    stored_feed.assert_output(rows)


def test_deleted_part_is_named_and_restored_by_rescoring(stored_feed, rows):
    """A released ledger does not record that merged.csv has the rows of deleted.csv."""
    part = max(stored_feed.list_parts(), key=os.path.getsize)
    part.unlink()
    with pytest.raises(FilesFailed, match=part.name):
        stored_feed.score_files()
    stored_feed.score_files(rescore=True)
    stored_feed.assert_output(rows[:100])


@pytest.mark.parametrize("variant", ["with-ids"])
def test_overlapping_export_adds_only_its_new_rows(stored_feed, rows):
    stored_feed.write_rows("export.jsonl", [rows[1], *rows[88:]])
    assert stored_feed.score_files()["already_scored"] == 13
    stored_feed.assert_output(rows)


@pytest.mark.parametrize("variant", ["with-ids"])
def test_corrected_kept_value_replaces_the_row(stored_feed, rows):
    rows[7] = rows[7] | {"label": "corrected"}
    stored_feed.write_rows("a.csv", rows[:30])
    stored_feed.score_files()
    stored_feed.assert_output(rows[:100])


@pytest.mark.parametrize("variant", ["with-ids"])
def test_restarting_ids_are_scored_and_reported(stored_feed, rows):
    """A fifth of the new rows equal a stored row in all columns."""
    restarted_rows = [
        stored_row if stored_row["text"] == STOCK_TEXT else new_row | {"id": stored_row["id"]}
        for stored_row, new_row in zip(rows[:30], NEW_ROWS, strict=True)
    ]
    stored_feed.write_rows("restarted.csv", restarted_rows)
    assert stored_feed.score_files()["conflicting_ids"]["count"] >= 24
    stored_feed.assert_output(rows[:100] + restarted_rows)


def create_posts(start, stop):
    """Return posts of which every tenth is an alert about a parcel."""
    texts = ["Still no parcel and no refund. Awful", *["Do you deliver to Ireland?"] * 9]
    return [
        {"id": str(index), "text": f"{texts[index % 10]} {index}"} for index in range(start, stop)
    ]


def test_stored_watcher_sends_only_new_alerts(variant, smtp_server, tmp_path):
    posts = create_posts(0, 80) if variant == "with-ids" else drop_ids(create_posts(0, 80))
    feed = Feed(None, tmp_path)
    restore_feed(feed, f"format-3/alerts-{variant}", {"a.csv": posts[:30], "b.csv": posts[30:60]})
    if variant == "with-ids":  # A default id holds its file's path, and the outbox hashes the id.
        relocate_ledger(feed)
    mail_settings = {
        "to": "a@example.com",
        "from": "h@example.com",
        "host": HOST,
        "port": smtp_server.port,
        "user": "h",
        "ca_file": str(smtp_server.ca_path),
    }
    watch_settings = {
        "model": str(STORED_DIRECTORY / "format-3/live"),
        "names": {"parcel": []},
        "input": str(feed.directory),
        "output": str(feed.output_directory),
        "mail": mail_settings,
    }
    steps = [
        ("a (1).csv", posts[:30], 6),
        ("b.csv", posts[30:70], 7),
        ("merged.jsonl", posts, 8),
    ]
    for file_name, file_posts, expected_alert_count in steps:
        feed.write_rows(file_name, file_posts)
        hopper_spark.watch({"watch": watch_settings}, executor="in_process", quiet=True)
        assert len(feed.read_output()) == expected_alert_count
    subjects = [message["Subject"] for message in smtp_server.messages]
    assert subjects == ["Hopper: 1 alert about parcel"] * 2

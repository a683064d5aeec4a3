"""A bad file fails alone, is retried by every run, and is scored once it is repaired."""

import json
from pathlib import Path

import pytest

from hopper_spark import UserError
from tests.support.commands import run_cli
from tests.support.feed import add_columns, create_rows, encode_rows, get_file_names
from tests.support.scored_output import read_rejected_rows
from tests.support.workbooks import write_workbook

GOOD_ROWS = create_rows(0, 2000)
OTHER_ROWS = create_rows(2000, 2100)
MALFORMED_LINE = b"too,many,cells,here\r\n"
# By case: the file's name, and a function that damages its content.
DAMAGE_BY_CASE = {
    "latin_1_byte": ("bad.csv", lambda content: content.replace(b"no2050", b"caf\xe9")),
    "latin_1_json": ("bad.jsonl", lambda content: content.replace(b"no2050", b"caf\xe9")),
    "wrong_header": ("bad.csv", lambda content: content.replace(b"id,text", b"id,column")),
    "corrupt_parquet": ("bad.parquet", lambda content: content[:4] + bytes(200) + content[204:]),
    "truncated_parquet": ("bad.parquet", lambda content: content[:-200]),
    "truncated_gzip": ("bad.csv.gz", lambda content: content[:-200]),
}


def write_damaged_file(feed, case):
    """Write `OTHER_ROWS` with the damage of `case`, and return the file's name."""
    file_name, damage_content = DAMAGE_BY_CASE[case]
    feed.write_old_file(file_name, damage_content(encode_rows(file_name, OTHER_ROWS)))
    return file_name


@pytest.mark.parametrize("case", DAMAGE_BY_CASE)
def test_bad_file_fails_alone_until_it_is_repaired(feed, case):
    feed.write_rows("a.csv", GOOD_ROWS[:1000])
    feed.write_rows("z.csv", GOOD_ROWS[1000:])
    file_name = write_damaged_file(feed, case)
    record = feed.score_with_failures([file_name])
    assert (record["rows_in"], record["scored"]) == (2000, 2000)
    assert file_name in record["error"]
    assert json.loads(Path(record["record"]).read_text()) == record
    assert feed.score_with_failures([file_name])["scored"] == 0
    feed.assert_output(GOOD_ROWS)

    feed.write_rows(file_name, OTHER_ROWS)
    record = feed.score_files()
    assert (record["scored"], record["failed_files"], record["error"]) == (100, {}, None)
    feed.assert_output(GOOD_ROWS + OTHER_ROWS)


def test_exit_status_is_zero_only_without_a_failed_file(feed, svm_path):
    arguments = [
        *("score", "--model", svm_path, "--incremental", "--executor", "in_process"),
        *("--input", feed.directory, "--output", feed.output_directory),
    ]
    feed.write_rows("a.csv", GOOD_ROWS)
    feed.write_bytes("README.md", b"# The daily exports\n")
    file_name = write_damaged_file(feed, "latin_1_byte")
    for _ in range(2):
        result = run_cli(*arguments)
        assert result.returncode != 0
        assert file_name in result.stderr
        assert "Traceback" not in result.stderr
    feed.assert_output(GOOD_ROWS)
    feed.delete_files(file_name)
    assert run_cli(*arguments).returncode == 0


@pytest.mark.parametrize("case", ["wrong_header", "truncated_parquet"])
def test_bad_first_file_does_not_decide_the_kept_columns(feed, case):
    feed.options = {"keep": "team"}
    file_name = write_damaged_file(feed, case)
    feed.score_with_failures([file_name])
    rows = add_columns(GOOD_ROWS[:50], team="red")
    feed.write_rows("z.csv", rows)
    feed.score_with_failures([file_name])
    feed.assert_output(rows)


@pytest.mark.parametrize("file_name", ["a.csv", "z.csv"])
def test_file_without_a_kept_column_fails_alone(feed, file_name):
    rows = add_columns(GOOD_ROWS[:50], team="red")
    feed.write_rows("m.csv", rows)
    feed.write_rows(file_name, OTHER_ROWS)
    feed.score_with_failures([file_name], keep="team")
    feed.assert_output(rows)


@pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "no_ids"])
def test_rows_of_a_failed_file_are_no_evidence(feed, has_ids):
    rows = create_rows(0, 100, has_ids=has_ids)
    feed.write_old_file("a.jsonl", encode_rows("a.jsonl", rows) + b"{broken\n" * 50)
    feed.write_rows("b.jsonl", rows)
    feed.score_with_failures(["a.jsonl"])
    feed.assert_output(rows)


@pytest.mark.parametrize("should_rescore", [False, True], ids=["incremental", "rescore"])
def test_scored_file_that_is_damaged_later_keeps_its_rows(feed, should_rescore):
    feed.write_rows("bad.csv", OTHER_ROWS[:40])
    feed.score_files()
    feed.write_rows("good.csv", GOOD_ROWS[:50])
    write_damaged_file(feed, "latin_1_byte")
    feed.score_with_failures(["bad.csv"], rescore=should_rescore)
    feed.assert_output(GOOD_ROWS[:50] + OTHER_ROWS[:40])
    feed.write_rows("bad.csv", OTHER_ROWS)
    feed.score_files()
    feed.assert_output(GOOD_ROWS[:50] + OTHER_ROWS)


def test_sidecars_are_skipped_and_listed(feed):
    sidecars = {
        "README.md": b"# The daily exports\n",
        "a.csv.md5": b"d41d8cd98f00b204e9800998ecf8427e  a.csv\n",
        "manifest.json": b'{"files": ["a.csv"]}',
    }
    feed.write_rows("a.csv", GOOD_ROWS)
    for file_name, content in sidecars.items():
        feed.write_bytes(file_name, content)
    for _ in range(2):
        assert get_file_names(feed.score_files()["skipped_files"]) == sorted(sidecars)
    feed.assert_output(GOOD_ROWS)


def test_workbook_in_a_feed_is_deferred_scored_and_extended(feed):
    def save_workbook(rows):
        cell_rows = [["id", "text"], *([int(row["id"]), row["text"]] for row in rows)]
        return write_workbook(feed.directory / "posts.xlsx", notes=[["Read me"]], posts=cell_rows)

    feed.write_rows("a.csv", GOOD_ROWS[:50])
    feed.write_bytes("~$posts.xlsx", b"Excel's lock file")
    feed.write_bytes("posts.xlsx", save_workbook(OTHER_ROWS[:40]).read_bytes()[:-100])
    assert feed.score_files()["scored"] == 50
    save_workbook(OTHER_ROWS[:40])
    assert feed.score_files()["scored"] == 40
    save_workbook(OTHER_ROWS)
    feed.score_files()
    feed.assert_output(GOOD_ROWS[:50] + OTHER_ROWS)


def test_unknown_file_is_not_skipped_as_a_sidecar(feed):
    feed.write_rows("readme-replies.csv", GOOD_ROWS[:50])
    feed.write_old_file("posts.xlsx", b"PK\x03\x04" + bytes(100))
    assert feed.score_with_failures(["posts.xlsx"])["skipped_files"] == []
    feed.assert_output(GOOD_ROWS[:50])


@pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "no_ids"])
@pytest.mark.parametrize("last_bytes", [b"second,", b"third,line\n"], ids=["in_line", "at_newline"])
def test_csv_that_is_cut_inside_a_quoted_text_leaves_no_fragment(feed, has_ids, last_bytes):
    """The lines of the text parse as rows while its closing quote is missing."""
    feed.options = {"keep": "team"} if not has_ids else {}
    rows = create_rows(0, 1100, has_ids=has_ids)
    rows = rows if has_ids else add_columns(rows, team="red")
    rows[502] = rows[502] | {"text": "first line\nsecond,line\nthird,line\nfourth line"}
    content = encode_rows("a.csv", rows)
    feed.write_bytes("a.csv", content[: content.index(last_bytes) + len(last_bytes)])
    feed.score_files()
    feed.write_bytes("a.csv", content)
    feed.score_files()
    feed.assert_output(rows)
    assert read_rejected_rows(feed.output_directory) == []


@pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "no_ids"])
@pytest.mark.parametrize("file_name", ["a.csv", "a.jsonl"])
def test_file_that_is_cut_inside_a_line_leaves_no_fragment(feed, has_ids, file_name):
    rows = create_rows(0, 60, has_ids=has_ids)
    content = encode_rows(file_name, rows)
    for end in (content.index(b" no20"), content.index(b" no40"), len(content)):
        feed.write_bytes(file_name, content[:end])
        feed.score_files()
    feed.assert_output(rows)
    assert read_rejected_rows(feed.output_directory) == []


def test_one_malformed_row_among_11_is_rejected(feed):
    feed.write_rows("a.csv", GOOD_ROWS[:100])
    feed.score_files()
    feed.write_bytes("b.csv", encode_rows("b.csv", OTHER_ROWS[:10]) + MALFORMED_LINE)
    record = feed.score_files()
    assert (record["scored"], record["rejected"]) == (10, 1)
    feed.assert_output(GOOD_ROWS[:100] + OTHER_ROWS[:10])


def test_file_fails_only_with_over_10_malformed_rows_and_over_max_rejected(feed):
    files = {
        "ten.csv": (GOOD_ROWS[:20], 10),
        "small-share.csv": (GOOD_ROWS[20:1000], 11),
        "eleven.csv": (OTHER_ROWS[:20], 11),
    }
    for file_name, (rows, malformed_count) in files.items():
        content = encode_rows(file_name, rows) + MALFORMED_LINE * malformed_count
        feed.write_old_file(file_name, content)
    assert feed.score_with_failures(["eleven.csv"])["rejected"] == 21
    feed.assert_output(GOOD_ROWS[:1000])


def test_wholly_broken_file_fails_beside_many_good_rows(feed):
    feed.write_rows("good.parquet", create_rows(0, 100_000))
    feed.write_old_file("broken.jsonl", b"{not json\n" * 4000)
    record = feed.score_with_failures(["broken.jsonl"])
    assert (record["scored"], record["rejected"]) == (100_000, 0)


@pytest.fixture
def renamed_field_feed(feed):
    """2,000 good rows, and a file whose field `text` is named `body` after row 10 of 1,000."""
    rows = create_rows(2000, 3000)
    renamed_rows = [{"id": row["id"], "body": row["text"]} for row in rows[10:]]
    feed.write_rows("good.csv", GOOD_ROWS)
    feed.write_rows("renamed.jsonl", rows[:10] + renamed_rows)
    return feed


def test_file_with_a_renamed_text_field_fails_alone(renamed_field_feed):
    renamed_field_feed.score_with_failures(["renamed.jsonl"])
    renamed_field_feed.assert_output(GOOD_ROWS)


def test_file_with_a_renamed_text_field_fails_a_plain_job(renamed_field_feed):
    with pytest.raises(UserError, match=r"renamed\.jsonl"):
        renamed_field_feed.score_files(incremental=False)
    renamed_field_feed.assert_output([])


@pytest.mark.parametrize(
    ("first_options", "second_options"),
    [
        ({"min_confidence": 0.6}, {}),
        ({"min_confidence": 0.6}, {"min_confidence": 0.7}),
        ({}, {"min_confidence": 0.6}),
    ],
    ids=["omitted", "changed", "added"],
)
def test_other_min_confidence_is_refused(feed, first_options, second_options):
    feed.write_rows("a.csv", GOOD_ROWS[:50])
    feed.score_files(**first_options)
    feed.write_rows("b.csv", GOOD_ROWS[50:100])
    with pytest.raises(UserError, match=r"min.confidence"):
        feed.score_files(**second_options)
    feed.assert_output(GOOD_ROWS[:50])
    assert feed.score_files(**first_options)["scored"] == 50


@pytest.mark.parametrize("long_value", ["x" * 300, "%" * 100], ids=["300_bytes", "long_escaped"])
def test_row_with_too_long_partition_value_is_rejected(feed, long_value):
    feed.options = {"partition_by": "team"}
    rows = add_columns(GOOD_ROWS[:100], team="red")
    feed.write_rows("a.csv", [rows[0] | {"team": long_value}, *rows[1:]])
    record = feed.score_files()
    assert (record["scored"], record["rejected"]) == (99, 1)
    [rejected_row] = read_rejected_rows(feed.output_directory)
    assert (Path(rejected_row["file"]).name, rejected_row["position"]) == ("a.csv", 2)
    feed.assert_output(rows[1:])

    feed.write_rows("a.csv", rows)
    feed.score_files()
    feed.assert_output(rows)

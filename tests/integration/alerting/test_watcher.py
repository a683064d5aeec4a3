import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from hopper_spark import UserError
from hopper_spark.alerting import watcher
from hopper_spark.limits import MAX_RECORD_BYTES
from tests.support.commands import run_cli_process, wait_until
from tests.support.corpus import ROOT, WORDS
from tests.support.posts import create_alert_post

LATIN_1_LINE = b'{"id": 999, "text": "Jane Doe caf\xe9"}'
NESTED_LINE = b'{"id": 999, "text": ' + b"[" * 900 + b"]" * 900 + b"}"


def read_alert_ids(output_directory):
    return sorted(pq.read_table(output_directory)["id"].to_pylist())


def get_subjects(smtp_server):
    return [message["Subject"] for message in smtp_server.messages]


def start_watcher(config_path, *options, stderr=None):
    command = [sys.executable, "-m", "hopper_spark", "watch", config_path, *options]
    command += ["--executor", "in_process"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=stderr)


def create_lines_with_last(last_line):
    """Return JSON lines of 999 alerts, followed by `last_line`."""
    lines = [json.dumps(create_alert_post(post_id)).encode() for post_id in range(999)]
    return b"\n".join([*lines, last_line, b""])


def test_posts_without_name_or_alert_are_not_stored(
    poll_once, write_posts, smtp_server, output_directory
):
    assert poll_once()["rows_in"] == 0
    harmless_post = {"id": 9, "text": f"Jane Doe {WORDS[700]} {WORDS[600]}"}
    write_posts("a", harmless_post, create_alert_post(8, "Somebody"))
    assert poll_once()["matched"] == 1
    assert len(pq.read_table(output_directory)) == 0
    assert smtp_server.messages == []


def test_digest_is_sorted_by_risk_and_groups_near_duplicates(
    poll_once, write_posts, smtp_server, output_directory
):
    write_posts(
        "a",
        create_alert_post(1),
        {"id": 11, "text": f"RT @x: {create_alert_post(1)['text']} https://t.co/a"},
        create_alert_post(1, suffix="wow") | {"id": 12},
        create_alert_post(2, "AT&T", suffix=" ".join(WORDS[800:803])),
    )
    record = poll_once()

    assert read_alert_ids(output_directory) == ["1", "11", "12", "2"]
    assert (record["alerts"], record["mails"], record["waiting"]) == (4, 1, 0)
    [message] = smtp_server.messages
    body = message.get_content()
    top_alert = max(pq.read_table(output_directory).to_pylist(), key=lambda alert: alert["risk"])
    assert f"1. {top_alert['names'][0]}: risk {top_alert['risk']:.2f}" in body
    assert "2 more like it" in body
    assert "\n3. " not in body


def test_alerts_are_not_sent_again_when_their_file_grows(poll_once, write_posts, smtp_server):
    write_posts("a", create_alert_post(1), create_alert_post(2))
    assert poll_once()["mails"] == 1
    assert poll_once()["mails"] == 0
    write_posts("a", create_alert_post(3))
    poll_once()
    assert get_subjects(smtp_server)[1:] == ["Hopper: 1 alert about Jane Doe"]


def test_classifier_is_refused_as_model(poll_once, watch_settings, svm_path):
    watch_settings["model"] = svm_path
    with pytest.raises(UserError, match="must be a detector"):
        poll_once()


def test_ledger_expires_old_deleted_files_and_keeps_their_alerts(
    poll_once, write_posts, input_directory, output_directory, monkeypatch
):
    policy = replace(watcher.WATCH_POLICY, max_deleted_inputs=2)
    monkeypatch.setattr(watcher, "WATCH_POLICY", policy)
    write_posts("permanent", create_alert_post(0))
    for post_id in range(1, 7):
        write_posts(post_id, create_alert_post(post_id))
        poll_once()
        (input_directory / f"{post_id}.jsonl").unlink()

    uris = pq.read_table(output_directory / "_state/inputs")["path"].to_pylist()
    assert [Path(uri).stem for uri in uris] == ["permanent", "4", "5", "6"]
    assert len(list(output_directory.glob("_state/keys/*"))) == 4
    write_posts("permanent", create_alert_post(7))
    poll_once()
    assert read_alert_ids(output_directory) == list("01234567")


def test_stored_output_sends_pending_message_and_skips_its_posts(
    poll_once, watch_settings, smtp_server, input_directory, output_directory
):
    """The stored watcher read the sample with the promoted model while its server was down."""
    stored_directory = ROOT / "tests/stored/format-3"
    shutil.copytree(stored_directory / "alerts", output_directory)
    shutil.copy(ROOT / "sample/new.jsonl", input_directory)
    watch_settings |= {"model": str(stored_directory / "live"), "names": {"parcel": []}}

    assert poll_once()["waiting"] == 0
    [message] = smtp_server.messages
    assert message["Message-ID"] == "<a75e1f85707dbe2de47f0e7d5ea93d09@example.com>"
    assert read_alert_ids(output_directory) == ["1002"]


def test_unreadable_file_does_not_block_other_files(
    poll_once, write_posts, smtp_server, input_directory, output_directory
):
    write_posts("A", create_alert_post(1))
    write_posts("z", create_alert_post(2))
    (input_directory / "README.md").write_text("notes")
    (input_directory / "corrupt.parquet").write_text("notes")
    with pytest.raises(UserError, match=r"corrupt\.parquet.*left unread: 1"):
        poll_once()
    assert get_subjects(smtp_server) == ["Hopper: 2 alerts about Jane Doe"]
    assert read_alert_ids(output_directory) == ["1", "2"]


def test_file_over_max_rejected_does_not_block_other_files(
    poll_once, watch_settings, write_posts, input_directory, output_directory
):
    watch_settings["input"] = {"path": str(input_directory), "max_rejected": 0}
    write_posts("a", create_alert_post(1))
    (input_directory / "b.jsonl").write_text(f"{json.dumps(create_alert_post(2))}\n{{broken\n")
    with pytest.raises(UserError, match=r"b\.jsonl.*left unread: 1"):
        poll_once()
    assert read_alert_ids(output_directory) == ["1"]


@pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "no-ids"])
def test_renamed_text_field_is_reported_and_delays_no_alert(
    poll_once, write_posts, smtp_server, input_directory, output_directory, has_ids
):
    posts = [create_alert_post(post_id) for post_id in range(31)]
    posts = posts if has_ids else [{"text": post["text"]} for post in posts]
    write_posts("a", posts[30])
    write_posts("b", *posts[:10], *({"body": post["text"]} for post in posts[10:30]))
    with pytest.raises(UserError, match=r"b\.jsonl lack the text.*valid rows were scored: 1\.$"):
        poll_once()
    assert poll_once()["rows_in"] == 0

    (input_directory / "b.jsonl").unlink()
    write_posts("b", *posts[:30])
    poll_once()
    assert len(read_alert_ids(output_directory)) == 31
    assert get_subjects(smtp_server) == [
        "Hopper: 11 alerts about Jane Doe",
        "Hopper: 20 alerts about Jane Doe",
    ]


def test_malformed_piped_lines_are_reported_kept_and_delay_no_alert(
    poll_once, smtp_server, output_directory, tmp_path, monkeypatch
):
    (tmp_path / "stdin").write_text(json.dumps(create_alert_post(1)) + "\n{broken" * 11)
    with open(tmp_path / "stdin") as file:
        monkeypatch.setattr(sys, "stdin", file)
        with pytest.raises(UserError, match=r"11 of the 12 rows.*kept in"):
            poll_once(input="-")
    assert get_subjects(smtp_server) == ["Hopper: 1 alert about Jane Doe"]
    [path] = output_directory.glob("_piped/unread/*")
    assert path.read_text().count("{broken") == 11


def test_sidecars_that_match_a_glob_are_skipped(poll_once, write_posts, input_directory):
    pattern = f"{input_directory}/*"
    assert poll_once(input=pattern)["rows_in"] == 0
    write_posts("a", create_alert_post(1))
    (input_directory / "README.txt").write_text("notes")
    (input_directory / "a.jsonl.md5").write_text("0")
    assert poll_once(input=pattern)["rows_in"] == 1


def test_overwritten_file_is_scored_as_new(
    poll_once, write_posts, smtp_server, input_directory, output_directory
):
    write_posts("a", create_alert_post(1))
    write_posts("z", create_alert_post(2))
    poll_once()
    (input_directory / "a.jsonl").unlink()
    write_posts("a", create_alert_post(3, suffix="changes the size"))
    poll_once()
    assert get_subjects(smtp_server) == [
        "Hopper: 2 alerts about Jane Doe",
        "Hopper: 1 alert about Jane Doe",
    ]
    assert read_alert_ids(output_directory) == ["1", "2", "3"]


@pytest.mark.parametrize("line", [LATIN_1_LINE, NESTED_LINE], ids=["latin-1", "nested"])
def test_bad_line_is_rejected_alone(poll_once, input_directory, line):
    (input_directory / "a.jsonl").write_bytes(create_lines_with_last(line))
    record = poll_once()
    assert (record["alerts"], record["rejected"], record["waiting"]) == (999, 1, 0)


@pytest.mark.parametrize("padding_bytes", [0, MAX_RECORD_BYTES], ids=["latin-1", "overlong"])
def test_bad_piped_line_is_rejected_alone(poll_once, tmp_path, monkeypatch, padding_bytes):
    line = LATIN_1_LINE.replace(b"caf", b"caf" + b"x" * padding_bytes)
    (tmp_path / "stdin").write_bytes(create_lines_with_last(line))
    with open(tmp_path / "stdin") as file:
        monkeypatch.setattr(sys, "stdin", file)
        record = poll_once(input="-")
    assert (record["alerts"], record["rejected"], record["waiting"]) == (999, 1, 0)


@pytest.mark.parametrize("is_deleted", [False, True], ids=["live", "deleted"])
def test_file_without_ids_is_mailed_once(
    poll_once, write_posts, smtp_server, input_directory, is_deleted
):
    posts = [{"text": create_alert_post(index)["text"]} for index in range(20)]
    write_posts("a", *posts)
    poll_once()
    if is_deleted:
        (input_directory / "a.jsonl").unlink()
    write_posts("a (1)", *posts)
    poll_once()
    assert get_subjects(smtp_server) == ["Hopper: 20 alerts about Jane Doe"]


@pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "no-ids"])
def test_alerts_of_emptied_part_are_restored_and_not_mailed_again(
    poll_once, write_posts, smtp_server, output_directory, has_ids
):
    posts = [create_alert_post(post_id) for post_id in range(3)]
    posts = posts if has_ids else [{"text": post["text"]} for post in posts]
    write_posts("a", *posts[:2])
    poll_once()
    [part_path] = output_directory.glob("part-*.parquet")
    part_path.write_bytes(b"")
    write_posts("a", posts[2])
    poll_once()
    assert len(read_alert_ids(output_directory)) == 3
    assert get_subjects(smtp_server)[1:] == ["Hopper: 1 alert about Jane Doe"]


def test_piped_lines_survive_sigkill(config_path, smtp_server, output_directory):
    spool_directory = output_directory / "_piped/lines"
    page = {"data": [create_alert_post(1), create_alert_post(2)]}
    with start_watcher(config_path, "--input", "-") as process:
        try:
            process.stdin.write(json.dumps(page).encode() + b"\n{incomplete")
            process.stdin.flush()
            wait_until(lambda: any(path.stat().st_size > 99 for path in spool_directory.glob("*")))
        finally:
            process.kill()

    result = run_cli_process(
        *("watch", config_path, "--input", "-", "--executor", "in_process"),
        input=f"[broken\n{json.dumps(create_alert_post(3))}",
    )
    assert "4 new rows (1 rejected)" in result.stdout, result.stderr
    assert get_subjects(smtp_server) == ["Hopper: 3 alerts about Jane Doe"]
    assert not list(spool_directory.iterdir())


def test_follow_sends_each_new_file_and_reports_bad_file_once(
    config_path, write_posts, smtp_server, input_directory, output_directory
):
    (input_directory / "corrupt.parquet").write_text("notes")
    options = ("--follow", "--set", "watch.interval=0.1s")
    with start_watcher(config_path, *options, stderr=subprocess.PIPE) as process:
        try:
            for post_count in (1, 2):
                write_posts(post_count, create_alert_post(post_count))
                wait_until(lambda expected=post_count: len(smtp_server.messages) == expected)
            time.sleep(0.6)
            assert len(smtp_server.messages) == 2
            assert len(list(output_directory.glob("_runs/*.json"))) == 2
            # The poll in progress may have a log too.
            assert len(list(output_directory.glob("_runs/*.log"))) <= 3
        finally:
            process.kill()
        assert process.stderr.read().count(b"Files left unread: 1") == 1

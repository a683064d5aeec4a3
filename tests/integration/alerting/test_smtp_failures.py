"""Each class of reply at each stage of an SMTP session, from a real server on loopback."""

import re
import time
from email import message_from_bytes, policy

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hopper_spark import HopperError
from hopper_spark.alerting import delivery, smtp_client
from hopper_spark.alerting.delivery import EXPIRY_SECONDS, RETRY_SECONDS, Delivery
from hopper_spark.alerting.outbox import Outbox
from hopper_spark.alerting.smtp_client import SmtpClient
from hopper_spark.config.watch import MailSettings
from hopper_spark.errors import DamagedFileError
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.s3 import StorageSettings
from tests.support.smtp_server import DISCONNECT, HOST, NO_REPLY, SmtpServer

RECIPIENTS = ["a@example.com", "b@example.com", "c@example.com"]
SECOND_RECIPIENT = RECIPIENTS[1]


class Mailer:
    """Delivers the alerts of an output directory, with a clock that the test advances."""

    def __init__(self, directory, server):
        self.directory = directory
        self.now = time.time()
        self.settings = {"to": RECIPIENTS, "from": "h@example.com", "host": HOST}
        self.settings |= {"port": server.port, "security": "none"}

    def open_outbox(self):
        return Outbox(resolve_path(self.directory, StorageSettings()))

    def write_part(self, name, alert_ids, word_count=2):
        rows = [
            {
                "id": str(alert_id),
                "text": " ".join(f"é{alert_id}x{index}" for index in range(word_count)),
                "names": ["Zoë"],
                "risk": 0.9,
            }
            for alert_id in alert_ids
        ]
        pq.write_table(pa.Table.from_pylist(rows), self.directory / f"part-{name}.parquet")

    def send_messages(self, after=0):
        """Advance the clock by `after` seconds, deliver, and return the error message or ""."""
        self.now += after
        settings = MailSettings.model_validate(self.settings)
        try:
            Delivery(self.open_outbox(), SmtpClient(settings), settings).send_messages(print)
        except HopperError as error:
            return str(error)
        return ""

    def count_alerts(self):
        """Return the numbers of pending and of failed alerts."""
        outbox = self.open_outbox()
        return outbox.count_pending_alerts(), outbox.count_failed_alerts()

    def list_failed_files(self):
        return list(self.directory.glob("_mail/failed/*.eml"))


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    server = SmtpServer(tmp_path_factory.mktemp("smtp"))
    server.start_listening("none")
    yield server
    server.stop_listening()


@pytest.fixture
def server(shared_server):
    shared_server.reset_state()
    return shared_server


@pytest.fixture
def mailer(server, tmp_path, monkeypatch):
    """A `Mailer` whose directory has the alert 1."""
    mailer = Mailer(tmp_path, server)
    monkeypatch.setattr(delivery, "time", lambda: mailer.now)
    mailer.write_part("first", [1])
    return mailer


def get_received_ids(server):
    """Return the sorted alert ids that each of `RECIPIENTS` received, with any duplicates."""
    return [
        sorted(
            int(alert_id)
            for message, recipients in zip(server.messages, server.recipients, strict=True)
            if address in recipients
            for alert_id in re.findall(r"^ +id (\d+)", message.get_content(), re.MULTILINE)
        )
        for address in RECIPIENTS
    ]


@pytest.mark.parametrize("stage", ["EHLO", "MAIL", SECOND_RECIPIENT, "DATA", "CONTENT"])
@pytest.mark.parametrize("reply", ["421 closing", "451 later", "452 full", "garbage", DISCONNECT])
def test_every_recipient_gets_message_once_after_temporary_failure(mailer, server, stage, reply):
    server.refusals[stage] = reply
    assert "queued" in mailer.send_messages()
    assert mailer.count_alerts() == (1, 0)
    server.refusals.clear()
    assert mailer.send_messages(after=RETRY_SECONDS) == ""
    assert get_received_ids(server) == [[1]] * 3
    assert mailer.count_alerts() == (0, 0)


@pytest.mark.parametrize("reply", ["421 closing", "554 no", DISCONNECT])
def test_failure_of_quit_causes_no_duplicate(mailer, server, reply):
    server.refusals["QUIT"] = reply
    assert mailer.send_messages() == mailer.send_messages(after=RETRY_SECONDS) == ""
    assert get_received_ids(server) == [[1]] * 3


def test_message_without_final_reply_stays_queued(mailer, server, monkeypatch):
    monkeypatch.setattr(smtp_client, "DATA_TIMEOUT_SECONDS", 0.1)
    server.refusals["CONTENT"] = NO_REPLY
    assert "timed out" in mailer.send_messages()
    assert mailer.count_alerts() == (1, 0)


@pytest.mark.parametrize(("stage", "reply"), [("EHLO", "554 no"), ("MAIL", "550 bad sender")])
def test_refused_session_keeps_alerts_queued(mailer, server, stage, reply):
    server.refusals[stage] = reply
    for alert_id in (2, 3):
        assert "The alerts stay queued" in mailer.send_messages()
        mailer.write_part(alert_id, [alert_id])
    server.refusals.clear()
    assert mailer.send_messages() == ""
    assert get_received_ids(server) == [[1, 2, 3]] * 3
    assert len(server.messages) == 2


@pytest.mark.parametrize(
    "refusals",
    [
        {"DATA": "554 no"},
        {"CONTENT": "554 spam"},
        {"CONTENT": "552 5.7.0 blocked"},
        {"MAIL": "552 too large"},
        dict.fromkeys(RECIPIENTS, "550 relay denied"),
    ],
    ids=["data", "content", "not-size", "unsplittable", "recipients"],
)
def test_permanent_failure_is_kept_reported_and_not_retried(mailer, server, refusals):
    server.refusals.update(refusals)
    error = mailer.send_messages()
    [path] = mailer.list_failed_files()
    assert str(path) in error
    assert next(iter(refusals.values())) in error
    assert "id 1" in message_from_bytes(path.read_bytes(), policy=policy.default).get_content()

    server.refusals.clear()
    mailer.write_part("second", [2])
    assert mailer.send_messages(after=86_400) == ""
    assert get_received_ids(server) == [[2]] * 3
    assert mailer.count_alerts() == (0, 1)


@pytest.mark.parametrize("action", ["move", "change_settings", "delete"])
def test_failed_message_can_be_sent_again_or_dropped(mailer, server, action):
    server.refusals["CONTENT"] = "554 spam"
    mailer.send_messages()
    server.refusals.clear()
    [path] = mailer.list_failed_files()
    if action == "move":
        (mailer.directory / "_mail/retry").mkdir()
        path.move_into(mailer.directory / "_mail/retry")
    elif action == "delete":
        path.unlink()
    else:
        mailer.settings["from"] = "other@example.com"
    assert mailer.send_messages() == mailer.send_messages() == ""
    assert get_received_ids(server) == [[] if action == "delete" else [1]] * 3
    assert mailer.count_alerts() == (0, 0)
    assert not list(mailer.directory.rglob("*.eml"))


@pytest.mark.parametrize("reply", ["450 greylisted", "552 too many recipients"])
def test_deferred_recipient_is_retried_although_others_failed_after_data(mailer, server, reply):
    server.refusals |= {SECOND_RECIPIENT: reply, "CONTENT": "554 spam"}
    mailer.send_messages()
    server.refusals.clear()
    assert "is kept in" in mailer.send_messages(after=RETRY_SECONDS)
    assert get_received_ids(server) == [[], [1], []]


@pytest.mark.parametrize(
    ("stage", "reply"),
    [
        ("MAIL", "552 too large"),
        ("MAIL", "552 5.0.0 too large"),
        (SECOND_RECIPIENT, "552 5.2.3 too large"),
        ("CONTENT", "552 too large"),
        ("CONTENT", "554 5.3.4 too large"),
    ],
)
def test_large_digest_is_split(mailer, server, stage, reply):
    server.refusals[stage] = reply
    server.max_exempt_size = 4_000
    mailer.write_part("second", range(2, 41), word_count=20)
    assert mailer.send_messages() == ""
    assert get_received_ids(server) == [list(range(1, 41))] * 3
    assert 4 <= len({message["Message-ID"] for message in server.messages}) == len(server.messages)
    assert server.messages[-1]["Subject"] == "Hopper: 10 alerts about Zoë"


def test_message_that_is_temporarily_too_large_blocks_no_other(mailer, server):
    server.refusals["MAIL"] = "451 4.3.4 too large"
    server.max_exempt_size = 4_000
    mailer.write_part("second", range(2, 41), word_count=20)
    assert "stays queued" in mailer.send_messages()
    mailer.write_part("third", [41])
    mailer.send_messages()
    assert get_received_ids(server) == [[41]] * 3


def test_split_digest_obeys_rate_limit_and_counts_near_duplicates(mailer, server):
    server.refusals["MAIL"] = "552 too large"
    server.max_exempt_size = 1_500
    mailer.settings["most_per_hour"] = 1
    texts = ["x " * 300 + "one", "x " * 300 + "one", "y " * 300, "y " * 300]
    table = {"id": list("1234"), "text": texts, "names": [["Zoë"]] * 4, "risk": [0.9] * 4}
    pq.write_table(pa.table(table), mailer.directory / "part-first.parquet")
    mailer.send_messages()
    assert (len(server.messages), mailer.count_alerts()) == (1, (2, 0))
    mailer.send_messages(after=3_600)
    assert (len(server.messages), mailer.count_alerts()) == (2, (0, 0))


def test_splitting_is_bounded(mailer, server, monkeypatch):
    monkeypatch.setattr(delivery, "MAX_SPLIT_DEPTH", 2)
    server.refusals["MAIL"] = "552 too large"
    mailer.write_part("second", range(2, 41))
    mailer.send_messages()
    assert (len(mailer.list_failed_files()), mailer.count_alerts()) == (4, (0, 40))


def test_refused_content_counts_towards_rate_limit(mailer, server):
    server.refusals["CONTENT"] = "554 spam"
    for alert_id in range(2, 10):
        mailer.send_messages(after=60)
        mailer.write_part(alert_id, [alert_id])
    assert server.content_count == 6
    assert mailer.count_alerts() == (3, 6)


def test_unconfirmed_message_backs_off_and_blocks_no_other(mailer, server):
    server.refusals["CONTENT"] = DISCONNECT
    for _ in range(30):
        mailer.send_messages(after=60)
    assert server.content_count == 4  # After 0, 1, 6 and 16 minutes.
    server.refusals.clear()
    mailer.write_part("second", [2])
    mailer.send_messages()
    assert get_received_ids(server) == [[2]] * 3


def test_outage_does_not_queue_a_message_for_each_poll(mailer, server):
    server.refusals["DATA"] = "451 later"
    mailer.settings["most_per_hour"] = 2
    for alert_id in range(2, 8):
        mailer.send_messages(after=60)
        mailer.write_part(alert_id, [alert_id])
    assert len(mailer.open_outbox().get_pending_messages()) == 2
    assert mailer.count_alerts() == (7, 0)


def test_temporary_failure_expires(mailer, server):
    server.refusals[SECOND_RECIPIENT] = "451 later"
    mailer.send_messages()
    assert mailer.send_messages(after=RETRY_SECONDS - 1) == ""
    assert "stays queued" in mailer.send_messages(after=1)
    assert "is kept in" in mailer.send_messages(after=EXPIRY_SECONDS)
    assert get_received_ids(server) == [[1], [], [1]]
    assert mailer.count_alerts() == (0, 1)


def test_rows_copied_to_another_part_are_mailed_once(mailer, server):
    mailer.settings["most_per_hour"] = 1
    mailer.send_messages()
    mailer.write_part("delayed", [2])
    mailer.send_messages()
    for path in mailer.directory.glob("part-*"):
        path.unlink()
    mailer.write_part("copy", [1, 2, 3])
    mailer.send_messages(after=3_600)
    assert get_received_ids(server) == [[1, 2, 3]] * 3


def test_damaged_part_blocks_no_other_and_is_mailed_once_restored(mailer, server):
    (mailer.directory / "part-second.parquet").write_bytes(b"PAR1")
    assert "part-second.parquet is damaged" in mailer.send_messages()
    assert get_received_ids(server) == [[1]] * 3
    mailer.write_part("second", [2])
    assert mailer.send_messages() == ""
    assert get_received_ids(server) == [[1, 2]] * 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-20]),
        lambda path: pq.write_table(pa.table({"key": [1]}), path),
        lambda path: pq.write_table(pa.table({"key": [1]}, metadata={"notes": "[]"}), path),
    ],
    ids=["empty", "truncated", "no-metadata", "wrong-metadata"],
)
def test_damaged_state_names_a_recovery_that_loses_no_alert(mailer, server, damage):
    server.refusals["MAIL"] = "451 later"
    mailer.send_messages()
    server.refusals.clear()
    path = mailer.directory / "_mail/outbox"
    damage(path)
    with pytest.raises(DamagedFileError, match=r"_mail/outbox is damaged.*or delete it"):
        mailer.open_outbox()
    path.unlink()
    assert mailer.send_messages() == ""
    assert get_received_ids(server) == [[1]] * 3

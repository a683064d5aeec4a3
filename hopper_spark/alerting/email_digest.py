"""Formats clusters of alerts as one plain-text email message."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from email import message_from_string, policy
from email.message import EmailMessage
from email.utils import formatdate, parseaddr

from hopper_spark.alerting.alert_clusters import Alert, AlertCluster
from hopper_spark.text.quoting import escape_control_characters

MAX_TEXT_LENGTH = 600
MAX_ID_LENGTH = 200
MAX_SUBJECT_NAMES = 5
MESSAGE_ID_LENGTH = 32
BIDI_CONTROLS = re.compile("[\u202a-\u202e\u2066-\u2069]")
ELLIPSIS = "\u2026"
DISPLAYED_HEADERS = ("From", "To", "Subject", "Message-ID")
MESSAGE_POLICY = policy.SMTP.clone(cte_type="7bit")
# These match what `compose_digest` writes.
ENTRY_HEADING = re.compile(r"(\d+)\. .*?(?:, and ([\d,]+) more like it)?$", re.MULTILINE)
SUBJECT = re.compile(r"Hopper: .*? about (.*)")


@dataclass(frozen=True, kw_only=True)
class Digest:
    """A message, and the number of alerts in it."""

    message: EmailMessage
    alert_count: int


def compose_digest(
    clusters: Sequence[AlertCluster],
    *,
    omitted_alert_count: int,
    sender: str,
    recipients: Sequence[str],
    output_location: str,
) -> EmailMessage:
    """Return the message for `clusters`. No header contains any part of a post.

    Args:
        clusters: The entries of the digest, in order. It must not be empty.
        omitted_alert_count: The number of alerts that are left to the next message.
        sender: The value of the From header.
        recipients: The values of the To header.
        output_location: The watcher's output directory, which the message refers to.
    """
    alerts = [alert for cluster in clusters for alert in cluster.alerts]
    alert_count_text = _format_alert_count(len(alerts))
    lines = [f"{alert_count_text}, the worst first.", ""]
    for rank, cluster in enumerate(clusters, 1):
        lines += _format_cluster(rank, cluster)
    if omitted_alert_count:
        lines.append(f"{omitted_alert_count:,} more follow in the next mail.")
    lines.append(f"All alerts are in {output_location}")

    return _create_message(
        "\n".join(lines),
        sender=sender,
        recipients=", ".join(recipients),
        subject=f"Hopper: {alert_count_text} about {_summarize_names(alerts)}",
        identity=repr([output_location, recipients, [alert.key for alert in alerts]]),
    )


def split_digest(content: str) -> list[Digest]:
    """Return two messages with half of the entries of the stored message `content` each.

    The entries keep their numbers. The result is empty if there are fewer than two entries.
    """
    message = message_from_string(content, policy=policy.default)
    subject = SUBJECT.fullmatch(message.get("Subject", ""))
    if subject is None or message.get_content_type() != "text/plain":
        return []
    paragraphs = message.get_content().replace("\r\n", "\n").split("\n\n")
    headings = [match for paragraph in paragraphs if (match := ENTRY_HEADING.match(paragraph))]
    if len(headings) < 2:
        return []
    middle = len(headings) // 2
    digests = []
    for half in (headings[:middle], headings[middle:]):
        alert_count = sum(1 + int((heading[2] or "0").replace(",", "")) for heading in half)
        alert_count_text = _format_alert_count(alert_count)
        summary = (
            f"{alert_count_text}: entries {half[0][1]} to {half[-1][1]} of a digest that is too "
            "large for the mail server."
        )
        half_message = _create_message(
            "\n\n".join([summary, *(heading.string for heading in half), paragraphs[-1]]),
            sender=message["From"],
            recipients=message["To"],
            subject=f"Hopper: {alert_count_text} about {subject[1]}",
            identity=f"{message['Message-ID']} {half[0][1]}",
        )
        digests.append(Digest(message=half_message, alert_count=alert_count))
    return digests


def format_for_terminal(message: EmailMessage) -> str:
    """Return the main headers and the decoded body of `message`, as a dry run prints them."""
    headers = "".join(f"{name}: {message[name]}\n" for name in DISPLAYED_HEADERS)
    return escape_control_characters(f"{headers}\n{message.get_content()}".replace("\r\n", "\n"))


def _create_message(
    body: str, *, sender: str, recipients: str, subject: str, identity: str
) -> EmailMessage:
    message = EmailMessage(MESSAGE_POLICY)
    message["From"] = sender
    message["To"] = recipients
    message["Subject"] = subject
    message["Date"] = formatdate()
    # The id is deterministic, so that mail clients can discard a message that is sent twice.
    message_id = hashlib.sha256(identity.encode()).hexdigest()[:MESSAGE_ID_LENGTH]
    sender_domain = parseaddr(sender)[1].rpartition("@")[2]
    message["Message-ID"] = f"<{message_id}@{sender_domain}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(body)
    return message


def _format_alert_count(alert_count: int) -> str:
    return f"{alert_count:,} {'alerts' if alert_count > 1 else 'alert'}"


def _summarize_names(alerts: Sequence[Alert]) -> str:
    names = list(dict.fromkeys(name for alert in alerts for name in alert.names))
    summary = ", ".join(names[:MAX_SUBJECT_NAMES])
    if len(names) > MAX_SUBJECT_NAMES:
        summary += f" and {len(names) - MAX_SUBJECT_NAMES} more"
    return summary


def _format_cluster(rank: int, cluster: AlertCluster) -> list[str]:
    alert, *duplicates = cluster.alerts
    heading = f"{rank}. {', '.join(alert.names)}: risk {alert.risk:.2f}"
    if duplicates:
        heading += f", and {len(duplicates):,} more like it"
    return [
        heading,
        f"   {_sanitize_line(alert.text, MAX_TEXT_LENGTH)}",
        f"   id {_sanitize_line(alert.id or '', MAX_ID_LENGTH)}",
        "",
    ]


def _sanitize_line(text: str, max_length: int) -> str:
    """Truncate `text`, and replace line breaks, terminal controls and bidirectional controls."""
    characters = [" " if _is_control(character) else character for character in text[:max_length]]
    line = " ".join("".join(characters).split())
    return line + ELLIPSIS if len(text) > max_length else line


def _is_control(character: str) -> bool:
    return unicodedata.category(character) == "Cc" or bool(BIDI_CONTROLS.match(character))

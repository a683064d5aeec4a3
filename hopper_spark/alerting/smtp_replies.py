"""Classifies the failure replies of an SMTP transaction, as RFC 5321 defines them."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

type Command = Literal["MAIL", "RCPT", "DATA"]

SERVICE_CLOSING_CODE = 421
INSUFFICIENT_STORAGE_CODE = 452
STORAGE_EXCEEDED_CODE = 552
MAX_REPLY_LENGTH = 200
ENHANCED_STATUS = re.compile(rb"[45]\.(\d{1,3}\.\d{1,3})\b")  # Captures the subject and detail.
SIZE_STATUSES = (b"2.3", b"3.4")  # In RFC 3463: too large for the mailbox, and for the system.


class FailureType(Enum):
    """What a failure implies for the message.

    Attributes:
        INTERRUPTED: The connection ended or timed out. Another connection may succeed.
        TEMPORARY: The same request may succeed later.
        TOO_LARGE: A smaller message may succeed.
        SENDER_REFUSED: The server accepts no message from this sender at present.
        RECIPIENT_REFUSED: The server permanently refuses the address.
        MESSAGE_REFUSED: The server permanently refuses the message (section 4.2.5).
    """

    INTERRUPTED = auto()
    TEMPORARY = auto()
    TOO_LARGE = auto()
    SENDER_REFUSED = auto()
    RECIPIENT_REFUSED = auto()
    MESSAGE_REFUSED = auto()


@dataclass(frozen=True, kw_only=True)
class SmtpFailure:
    """Why a recipient did not receive a message. `description` is safe to print."""

    type: FailureType
    description: str


def is_success(code: int) -> bool:
    return code // 100 == 2


def classify_reply(command: Command, code: int, text: bytes) -> SmtpFailure:
    """Return the failure that the reply to `command` reports. `DATA` includes the content."""
    reply = f"{code} {text.decode(errors='replace')[:MAX_REPLY_LENGTH]}"
    return SmtpFailure(
        type=_get_failure_type(command, code, text), description=f"{reply!r} at {command}"
    )


def _get_failure_type(command: Command, code: int, text: bytes) -> FailureType:
    if code == SERVICE_CLOSING_CODE:
        return FailureType.INTERRUPTED
    is_permanent = code // 100 == 5  # A malformed or unexpected code is temporary.
    status = ENHANCED_STATUS.match(text)
    if code == STORAGE_EXCEEDED_CODE and command == "MAIL":
        is_about_size = True  # RFC 1870 defines this reply, whatever its enhanced status.
    elif status:
        is_about_size = status[1] in SIZE_STATUSES
    else:
        is_about_size = code == STORAGE_EXCEEDED_CODE and command == "DATA"
    if is_permanent and is_about_size:
        return FailureType.TOO_LARGE
    if command == "MAIL":
        # 452 answers the declared size (RFC 1870), so it may not apply to other messages.
        is_about_message = is_about_size or code == INSUFFICIENT_STORAGE_CODE
        return FailureType.TEMPORARY if is_about_message else FailureType.SENDER_REFUSED
    if not is_permanent:
        return FailureType.TEMPORARY
    if command == "DATA":
        return FailureType.MESSAGE_REFUSED
    # Section 4.5.3.1.10: older servers report "too many recipients" with 552 instead of 452.
    return FailureType.TEMPORARY if code == STORAGE_EXCEEDED_CODE else FailureType.RECIPIENT_REFUSED

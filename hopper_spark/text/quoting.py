"""Quoting of the input's values in messages, which must contain no post and no control code."""

import re
from collections.abc import Sequence

from hopper_spark.errors import HopperError
from hopper_spark.text.masking import mask_private_text

MAX_NAME_LENGTH = 80
MAX_NAME_WORDS = 3
MIN_TRUSTED_LABEL_ROWS = 5
MIN_POST_WORDS = 7
REDACTED_VALUE = "[redacted]"

# C0 and C1 controls other than tab and line feed, the Unicode line and paragraph separators, and
# the bidirectional embeddings, overrides and isolates.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Handles, links, sentence punctuation, and a run of a script that is written without spaces.
# Compiling it takes milliseconds, so that is left to its first use.
_POST_MARKER_PATTERN = r"@|://|[!?.]\s|\s.*[!?.]$|[\u0e00-\u0eff\u3000-\u9fff]{12}"
# How libraries quote a value: from the first quote to the last, or after Arrow's "got 3:".
_QUOTED_VALUE = re.compile(r"""(?<!\w)b?(['"])(.*\1|.*)|(?<=\d: ).+""", re.DOTALL)
_STACK_FRAME = re.compile(r"^\s+(?:File \"|at )", re.MULTILINE)
_UNINDENTED_LINE = re.compile(r"^\S.*", re.MULTILINE)


def escape_control_characters(text: str) -> str:
    """Replace each character that a terminal would interpret, except tab and line feed.

    The escape sequences, such as `\\u001b`, are those of JSON, so JSON output keeps its value.
    """
    return _CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def resembles_name(value: str) -> bool:
    """Return whether `value` may be a label or a column name, rather than a post."""
    return (
        len(value) <= MAX_NAME_LENGTH
        and len(value.split()) <= MAX_NAME_WORDS
        and not re.search(_POST_MARKER_PATTERN, value)
        and mask_private_text(value) == value
    )


def quote_value(value: str) -> str:
    """Return `value` in quotes, or only its length if it may be a post."""
    return repr(value) if resembles_name(value) else f"a text of {len(value):,} characters"


def redact_stray_posts(labels: Sequence[str], row_counts: Sequence[int]) -> list[str]:
    """Return `labels` with `[text INDEX]` in place of each post that a faulty row has as its label.

    Such a label has fewer than `MIN_TRUSTED_LABEL_ROWS` rows, and is unlike all that have more:
    it is much longer, or it has private text, a handle or a link. Classes may be named by sentences
    or by long numbers, so a label's form alone is no evidence.
    """
    trusted_labels = {
        label
        for label, row_count in zip(labels, row_counts, strict=True)
        if row_count >= MIN_TRUSTED_LABEL_ROWS
    }
    if not trusted_labels:
        return list(labels)
    max_word_count = max(MIN_POST_WORDS - 1, *(2 * len(label.split()) for label in trusted_labels))
    allows_private_text = any(map(_has_private_text, trusted_labels))

    def is_post(label: str) -> bool:
        is_private = not allows_private_text and _has_private_text(label)
        return is_private or len(label.split()) > max_word_count

    return [f"[text {index}]" if is_post(label) else label for index, label in enumerate(labels)]


def _has_private_text(value: str) -> bool:
    return mask_private_text(value) != value or re.search(r"@\w|://", value) is not None


def describe_error(error: BaseException) -> str:
    """Return the message of `error`, without the values that a library's message quotes."""
    if isinstance(error, HopperError | OSError):  # These quote only settings and paths.
        return str(error)
    return redact_quoted_values(str(error))


def redact_quoted_values(message: str) -> str:
    """Redact the values in a library's error message. The frames of a stack trace are kept."""
    if _STACK_FRAME.search(message):
        return _UNINDENTED_LINE.sub(lambda line: _QUOTED_VALUE.sub(_redact_value, line[0]), message)
    return _QUOTED_VALUE.sub(_redact_value, message)


def _redact_value(match: re.Match[str]) -> str:
    """Keep a quoted identifier, such as a key or the name of a module."""
    value = match[0].strip("'\"")
    is_identifier = re.fullmatch(r"[A-Za-z_.]+", value) is not None
    return match[0] if match[1] and is_identifier else REDACTED_VALUE

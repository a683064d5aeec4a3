"""Parsing of lists that were printed into a text cell, as CSV exports of list columns have them."""

import re

_QUOTED_ITEM = r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)\""""
_QUOTED_ITEMS = rf"\s*+(?:(?:{_QUOTED_ITEM})\s*+,?\s*+)"
_ITEM = re.compile(rf"""{_QUOTED_ITEM}|([^][{{}}"',\s][^][{{}}",]*+)""")
_ITEMS = rf"\s*+(?:{_ITEM.pattern})\s*+(?:,\s*+(?:{_ITEM.pattern})\s*+)*+"
# As JSON, Python or NumPy prints a list, a tuple or a set of strings.
_STRING_LIST = re.compile(
    rf"\[{_QUOTED_ITEMS}*+\s*+\]|\({_QUOTED_ITEMS}++\)|\{{{_QUOTED_ITEMS}++\}}"
)
_NUMBER_LIST = re.compile(r"\[\s*(?:\d++(?:\.0*+)?+(?!\d)\s*+,?\s*+)+\]")
# As Spark and PostgreSQL print an array, and Python an empty tuple or set.
_UNQUOTED_LIST = re.compile(rf"\[{_ITEMS}\]|\{{{_ITEMS}\}}|\{{\}}|\(\)|set\(\)")
_ESCAPE_SEQUENCES = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\(["'\\/])""")


def is_string_list_literal(text: str) -> bool:
    """Return whether `text` is `[]` or has quoted items. Unlike `[a]`, it is then no class name."""
    return _STRING_LIST.fullmatch(text.strip()) is not None


def is_list_literal(text: str) -> bool:
    """Return whether `parse_list_literal` accepts `text`."""
    return parse_list_literal(text) is not None


def parse_list_literal(text: str) -> list[str] | None:
    """Return the items of a list such as `['a', 'b']`, `[4 27]` or `{a,b}`, or else None."""
    text = text.strip()
    if _NUMBER_LIST.fullmatch(text):
        return re.findall(r"(\d+)(?:\.0*)?", text)
    if not _STRING_LIST.fullmatch(text) and not _UNQUOTED_LIST.fullmatch(text):
        return None
    return [
        unquoted.strip() or _ESCAPE_SEQUENCES.sub(_decode_escape_sequence, single or double)
        for single, double, unquoted in _ITEM.findall(text.removeprefix("set")[1:-1])
    ]


def _decode_escape_sequence(match: re.Match[str]) -> str:
    if match[1]:
        return match[1]
    return bytes.fromhex(match[0].replace("\\u", "")).decode("utf-16-be", errors="replace")

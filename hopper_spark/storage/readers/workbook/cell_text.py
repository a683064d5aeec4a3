"""Conversion of a cell's value to the text that a spreadsheet displays for it."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import lru_cache
from typing import Any, NamedTuple

from hopper_spark.text.normalization import repair_surrogates

SIGNIFICANT_DIGITS = 15  # A spreadsheet displays no more, and drops the rest of a typed number.
MAX_FLOAT_DIGITS = 400
ERROR_DATA_TYPE = "e"
# How XML stores a control character, such as a carriage return, or half of a surrogate pair.
CHARACTER_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|D[89A-F][0-9A-F]{2})_", re.IGNORECASE)
# Quoted text, an escaped character, padding, a bracketed code, or any other character.
FORMAT_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|.', re.DOTALL)
# Exponents, fractions, text, `General`, and sections with conditions.
UNSUPPORTED_FORMAT_TOKEN = re.compile(r"[EeGg/@]|\[[<>=].*")
DIGIT_PLACEHOLDERS = ("0", "#", "?")


class NumberFormat(NamedTuple):
    """One section of a number format, such as `"No. "000-000` or `#,##0.00`.

    Attributes:
        literals: The text before each digit placeholder of the integer part.
        suffix: The text after the number.
        min_digits: The integer part is padded with zeros to this length.
        min_decimals: Trailing zeros are kept up to this many decimals.
        max_decimals: The number is rounded to this many decimals.
        has_grouping: Whether commas separate thousands.
        scale: The factor that a percent sign implies.
    """

    literals: tuple[str, ...]
    suffix: str
    min_digits: int
    min_decimals: int
    max_decimals: int
    has_grouping: bool
    scale: int


def format_cell(cell: Any) -> str | None:
    """Return the text of an openpyxl cell, or None if it is empty or holds an error like `#N/A`.

    Dates and times are given in ISO 8601, because their display depends on the reader's locale.
    """
    value = cell.value
    if value is None or cell.data_type == ERROR_DATA_TYPE:
        return None
    match value:
        case str():
            return _unescape_characters(value) if "_x" in value else value
        case bool():
            return str(value).upper()
        case datetime() if value.time() == time() and "h" not in cell.number_format.lower():
            return value.date().isoformat()
        case date() | time() | timedelta():
            return str(value)
    return format_number(value, cell.number_format)


def has_lost_digits(cell: Any) -> bool:
    """Return whether `cell` holds a number that was rounded because it has too many digits."""
    return isinstance(cell.value, float) and abs(cell.value) >= 10**SIGNIFICANT_DIGITS


def format_number(value: float, format_code: str) -> str:
    """Apply `format_code` to `value`. `General` and unsupported codes give all of its digits."""
    number = Decimal(value if isinstance(value, int) else f"{value:.{SIGNIFICANT_DIGITS}g}")
    sections = _parse_format_code(format_code)
    if not sections or not number.is_finite():
        return f"{number:f}"
    if number < 0:
        if len(sections) > 1:
            return _apply_format(number.copy_abs(), sections[1])
        return "-" + _apply_format(number.copy_abs(), sections[0])
    # The zero of an accounting format is a dash, which would not be recognized as a 0.
    has_zero_section = number == 0 and len(sections) > 2 and sections[2].suffix.strip() != "-"
    return _apply_format(number, sections[2 if has_zero_section else 0])


def _unescape_characters(text: str) -> str:
    return repair_surrogates(CHARACTER_ESCAPE.sub(lambda match: chr(int(match[1], 16)), text))


@lru_cache(maxsize=256)
def _parse_format_code(format_code: str) -> tuple[NumberFormat, ...]:
    """Return the sections for positive numbers, negative numbers and zero that the code has."""
    sections: list[list[str]] = [[]]
    for token in FORMAT_TOKEN.findall(format_code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    del sections[3:]  # The fourth section applies to text.
    if any(UNSUPPORTED_FORMAT_TOKEN.fullmatch(token) for tokens in sections for token in tokens):
        return ()
    return tuple(map(_parse_section, sections)) if sections[0] else ()


def _parse_section(tokens: list[str]) -> NumberFormat:
    literals = []
    literal = ""
    integer_placeholders = ""
    decimal_placeholders = ""
    is_decimal_part = False
    for token in tokens:
        if token in DIGIT_PLACEHOLDERS and is_decimal_part:
            decimal_placeholders += token
        elif token in DIGIT_PLACEHOLDERS:
            integer_placeholders += token
            literals.append(literal)
            literal = ""
        elif token == ".":
            is_decimal_part = True
        elif token != ",":
            literal += _get_literal_text(token)
    return NumberFormat(
        literals=tuple(literals),
        suffix=literal,
        min_digits=len(integer_placeholders.lstrip("#?")),
        min_decimals=len(decimal_placeholders.rstrip("#?")),
        max_decimals=len(decimal_placeholders),
        has_grouping="," in tokens,
        scale=100 if "%" in tokens else 1,
    )


def _get_literal_text(token: str) -> str:
    """Return what `token` displays. Padding and colours display nothing, and `[$€-407]` a sign."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token.startswith(("[", "_", "*")):
        return ""
    return token[1:] if token.startswith("\\") else token.strip('"')


def _apply_format(number: Decimal, section: NumberFormat) -> str:
    if not section.literals and not section.max_decimals:
        return section.suffix.strip()
    with localcontext(prec=MAX_FLOAT_DIGITS, rounding=ROUND_HALF_UP):
        digits, _, decimals = f"{number * section.scale:.{section.max_decimals}f}".partition(".")
    digits = digits.lstrip("0").zfill(section.min_digits)
    decimals = decimals.rstrip("0").ljust(section.min_decimals, "0")
    prefix, *inner_literals = section.literals or ("",)
    if section.has_grouping:
        digits = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", digits)
    # Placeholders take one digit each from the right, and the first takes the remaining ones.
    tail = ""
    for literal in reversed(inner_literals):
        tail = literal + digits[-1:] + tail
        digits = digits[:-1]
    fraction = f".{decimals}" if decimals else ""
    return f"{prefix}{digits}{tail}{fraction}{section.suffix}".strip() or "0"

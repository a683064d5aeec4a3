"""Masking of personal data in text that is shown or stored: addresses, numbers and credentials.

Each pattern has only bounded or non-overlapping repetitions, so matching takes linear time.
"""

import re

EMAIL_MASK = "[email]"
NUMBER_MASK = "[number]"
SECRET_MASK = "[secret]"
MIN_PRIVATE_DIGITS = 6  # A one-time code. Years, most prices and postal codes are shorter.

# An email address, or a long number with the letters attached to it. In RE2 syntax, for Arrow.
PRIVATE_SPAN_PATTERN = (
    r"[\pL\pN_.%+'-]+[@\x{ff20}][\pL\pN-]+(?:\.[\pL\pN-]+)+"
    r"|[A-Za-z]*\p{Nd}(?:(?:[\s\p{Zs}\p{Pd}()._/,]{0,3}|[A-Za-z]+)\p{Nd})"
    rf"{{{MIN_PRIVATE_DIGITS - 1},}}[A-Za-z]*"
)

_EMAIL_ADDRESS = re.compile(r"[\w.%+'-]{1,64}[@\uff20][\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
# Groups of digits, as in 4111 1111 1111 1111, +1 (555) 010-4477 or 192.0.2.17.
_DIGIT_GROUPS = re.compile(r"[+(]{0,2}\d(?:[\s().\u2010-\u2015_/-]{0,3}\d|,\d{4})*")
_IBAN = re.compile(r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b")
# The user name and password, or the query, of a URL.
_URL_CREDENTIALS = re.compile(r"(?<=://)[^\s/@:]{1,128}:[^\s/@]{1,128}(?=@)")
_URL_QUERY = re.compile(r"(?<=[\w/]\?)[\w%.-]{1,64}=\S+")
# A value that follows its name, as in "password: hunter2" or "my PIN is 0420".
_NAMED_SECRET = re.compile(
    r"\b((?:pass(?:word|code|phrase|wd)|pwd?|pin|cv[cv]2?|otp|(?:api|secret)[ _-]?key|token)\b"
    r"(?:\s{0,3}[:=]\s{0,3}|\s{1,3}(?:(?:is|was)\s{1,3})?(?=\S{0,64}[\d_@#$%&*])))\S+",
    re.IGNORECASE,
)
# A key or a reference: at least 12 letters and digits, with digits in two separate runs.
_IDENTIFIER = re.compile(r"(?<![\w#@-])[A-Za-z0-9_-]{12,}")
_TWO_DIGIT_RUNS = re.compile(r"\d[A-Za-z]+\d")


def mask_private_text(text: str) -> str:
    """Return `text` with a mask in place of each email address, long number and credential.

    A long number has at least `MIN_PRIVATE_DIGITS` digits, which may be written in groups.
    """
    text = _URL_CREDENTIALS.sub(SECRET_MASK, text)
    text = _URL_QUERY.sub(SECRET_MASK, text)
    text = _EMAIL_ADDRESS.sub(EMAIL_MASK, text)
    text = _NAMED_SECRET.sub(rf"\1{SECRET_MASK}", text)
    text = _IBAN.sub(NUMBER_MASK, text)
    text = _IDENTIFIER.sub(_mask_identifier, text)
    return _DIGIT_GROUPS.sub(_mask_long_number, text)


def _mask_identifier(match: re.Match[str]) -> str:
    return SECRET_MASK if _TWO_DIGIT_RUNS.search(match[0]) else match[0]


def _mask_long_number(match: re.Match[str]) -> str:
    is_long = sum(map(str.isdecimal, match[0])) >= MIN_PRIVATE_DIGITS
    return NUMBER_MASK if is_long else match[0]

"""Writing systems: counts that approximate the languages of data, and text without spaces."""

import unicodedata
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

# Captures a text's first letter outside retweet markers, handles, hashtags and links (RE2 syntax).
_FIRST_LETTER_PATTERN = r"^(?:RT\b|[@#]\S*|https?:\S*|\PL)*(?P<letter>\pL?)"

# These scripts put no spaces between words, so a token is a whole clause. Han is not among them,
# because the tokenizer makes each ideograph a token.
_UNSPACED_SCRIPTS = (
    "Balinese",
    "Buginese",
    "Hiragana",
    "Javanese",
    "Katakana",
    "Khmer",
    "Lao",
    "Myanmar",
    "New_Tai_Lue",
    "Tai_Le",
    "Tai_Tham",
    "Tai_Viet",
    "Thai",
    "Yi",
)
_UNSPACED_RUN_PATTERN = "[" + "".join(rf"\p{{{name}}}" for name in _UNSPACED_SCRIPTS) + "]{4}"
MIN_UNSPACED_PROPORTION = 0.2


def is_unspaced_text(texts: pa.Array | pa.ChunkedArray) -> bool:
    """Return whether `MIN_UNSPACED_PROPORTION` of `texts` use a script without word spacing."""
    match_count = pc.sum(pc.match_substring_regex(texts, _UNSPACED_RUN_PATTERN)).as_py() or 0
    return match_count > 0 and match_count >= MIN_UNSPACED_PROPORTION * len(texts)


def count_scripts(texts: pa.Array | pa.ChunkedArray) -> list[tuple[str, int]]:
    """Return (script, text count) pairs, most frequent first, by each text's first letter.

    A script is the first word of the letter's Unicode name in lowercase, such as `latin`. It is
    `none` for a text without letters.
    """
    first_letters = pc.struct_field(pc.extract_regex(texts, _FIRST_LETTER_PATTERN), 0)
    script_counts: Counter[str] = Counter()
    for letter_count in pc.value_counts(first_letters).to_pylist():
        letter = letter_count["values"]
        unicode_name = unicodedata.name(letter, "other") if letter else "none"
        script_counts[unicode_name.split()[0].lower()] += letter_count["counts"]
    return script_counts.most_common()

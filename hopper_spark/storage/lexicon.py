"""The reader of lexicons, which have one term or phrase per line."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hopper_spark.errors import UserError
from hopper_spark.limits import MAX_LEXICON_TERMS, MAX_PHRASE_WORDS
from hopper_spark.storage.filesystem import StoragePath, resolve_path
from hopper_spark.storage.readers.decoding import read_lines
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.text.quoting import quote_value

STARTER_LEXICON_PATH = Path(__file__).with_name("starter_lexicon.txt")
MAX_LEXICON_LINES = 2 * MAX_LEXICON_TERMS  # Reading stops here. Allows for comments and repeats.


def read_lexicon(value: str | Sequence[str], storage: StorageSettings) -> list[str]:
    """Return the distinct terms of a lexicon. A line that starts with `# ` is a comment.

    Args:
        value: The `lexicon` setting: a file's location, `starter`, or a list of terms.
        storage: The settings for a remote location.

    Raises:
        UserError: If the file is missing, a line is not a single term, or the number of terms is
            out of range.
    """
    if isinstance(value, str):
        path = resolve_path(STARTER_LEXICON_PATH if value == "starter" else value, storage)
        return _parse_terms(_read_lexicon_lines(path), origin=path.uri)
    return _parse_terms(value, origin="`lexicon`")


def _read_lexicon_lines(path: StoragePath) -> list[str]:
    if not path.is_file():
        raise UserError(f"There is no lexicon {path}. Name a file of terms, or `starter`.")
    lines: list[str] = []
    with attribute_errors_to(path):
        for block_lines in read_lines(path, "utf-8"):
            lines += [line.decode() for line in block_lines]
            if len(lines) > MAX_LEXICON_LINES:
                break
    return lines


def _parse_terms(lines: Iterable[str], origin: str) -> list[str]:
    # A spreadsheet export puts quotes around some cells, and delimiters after them.
    cells = (" ".join(line.split()).rstrip(",;").strip('"') for line in lines)
    terms = list(dict.fromkeys(cell for cell in cells if not _is_blank_or_comment(cell)))
    if not 0 < len(terms) <= MAX_LEXICON_TERMS:
        raise UserError(
            f"{origin} must have from 1 to {MAX_LEXICON_TERMS:,} terms, one per line, but "
            f"{len(terms):,} were read."
        )
    for term in terms:
        if len(term.split()) > MAX_PHRASE_WORDS or term.count(",") + term.count(";") > 1:
            raise UserError(
                f"{origin}: {quote_value(term)} is not one term. Put each term on a separate "
                f"line, with {MAX_PHRASE_WORDS} words at most."
            )
    return terms


def _is_blank_or_comment(cell: str) -> bool:
    return not cell.strip("#") or cell.startswith("# ")

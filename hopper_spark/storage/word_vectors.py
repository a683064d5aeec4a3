"""Files of pretrained word vectors, streamed so that only the requested words occupy memory."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.kernels.jit import Array
from hopper_spark.limits import MAX_VECTOR_SIZE
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.text.quoting import describe_error

BLOCK_BYTES = 1 << 20
MAX_HEADER_BYTES = 100
MAX_TRAILER_BYTES = 100
MAX_CAUSE_LENGTH = 200
BINARY_DTYPE = np.dtype("<f4")
FORMAT_HINT = (
    "Word vectors are UTF-8 text with a word and its numbers on each line (GloVe, fastText), or "
    "word2vec's binary format under a name that ends in .bin. Either may be gzipped, as .gz; "
    "unpack a .zip first."
)

# Parsing is deferred, because most vectors are skipped. A parser returns None for an entry that no
# token can match.
type VectorParser = Callable[[], Array | None]


class VectorFileHeader(NamedTuple):
    word_count: int
    vector_size: int


def read_word_vectors(path: StoragePath, words: Sequence[str]) -> pa.Array:
    """Return the vector of each of `words` as a list of float32, or null if it has none.

    An entry that matches a word exactly takes precedence over the first that differs only in case.
    """
    index_by_unmatched_word = {word: index for index, word in enumerate(words)}
    indices_by_lowercase: dict[str, list[int]] = {}
    for word, index in index_by_unmatched_word.items():
        indices_by_lowercase.setdefault(word.lower(), []).append(index)
    vectors: list[Array | None] = [None] * len(words)
    with _open_entries(path) as entries:
        for word, parse_vector in entries:
            target_indices = [
                index
                for index in indices_by_lowercase.get(word.lower(), ())
                if vectors[index] is None or index == index_by_unmatched_word.get(word)
            ]
            if not target_indices:
                continue
            vector = _require_finite(word, parse_vector())
            if vector is not None:
                index_by_unmatched_word.pop(word, None)
                for index in target_indices:
                    vectors[index] = vector
    return pa.array(vectors, pa.list_(pa.float32()))


def read_first_vectors(
    path: StoragePath, max_value_count: int, lowercase: bool
) -> tuple[list[str], Array]:
    """Return the file's first words, which are its most frequent ones, and their vectors.

    Args:
        path: The file of word vectors.
        max_value_count: The upper limit on the number of words times the vector size.
        lowercase: Whether to lowercase the words. An entry that is already in lowercase takes
            precedence over the first that is not.
    """
    vectors: dict[str, Array] = {}
    with _open_entries(path) as entries:
        for word, parse_vector in entries:
            token = word.lower() if lowercase else word
            if not token or (token != word and token in vectors):
                continue
            vector = _require_finite(word, parse_vector())
            if vector is not None:
                vectors[token] = vector
                if (len(vectors) + 1) * len(vector) > max_value_count:
                    break
        if not vectors:
            raise ValueError("it holds no vector")
    return list(vectors), np.stack(list(vectors.values()))


def write_binary_vectors(path: StoragePath, words: Sequence[str], vectors: Array) -> None:
    """Write `words` and the rows of `vectors` in word2vec's binary format."""
    entries = (
        b"%b %b\n" % (word.encode(), vector.tobytes())
        for word, vector in zip(words, vectors.astype(BINARY_DTYPE), strict=True)
    )
    path.write_bytes(b"%d %d\n" % vectors.shape + b"".join(entries))


@contextmanager
def _open_entries(path: StoragePath) -> Iterator[Iterator[tuple[str, VectorParser]]]:
    """Open an iterator of words and parsers. A `ValueError` in the block becomes a `UserError`."""
    with attribute_errors_to(path), path.open_lines() as file:
        is_binary = path.uri.lower().removesuffix(".gz").endswith(".bin")
        entries = _read_binary_entries(file) if is_binary else _read_text_entries(file)
        try:
            # word2vec truncates long words, sometimes in the middle of a character.
            yield ((word.decode(errors="replace"), parser) for word, parser in entries)
        except ValueError as error:
            cause = describe_error(error)[:MAX_CAUSE_LENGTH]
            raise UserError(f"Cannot read {path}: {cause}. {FORMAT_HINT}") from None


def _require_finite(word: str, vector: Array | None) -> Array | None:
    if vector is not None and not np.isfinite(vector).all():
        raise ValueError(f"the vector of '{word}' has a value that is not finite")
    return vector


def _require_valid_size(vector_size: int) -> int:
    if not 0 < vector_size <= MAX_VECTOR_SIZE:
        raise ValueError(f"a vector has {vector_size:,} numbers, not 1 to {MAX_VECTOR_SIZE:,}")
    return vector_size


def _parse_header(line: bytes) -> VectorFileHeader | None:
    fields = line.split()
    if len(fields) == len(VectorFileHeader._fields) and all(map(bytes.isdigit, fields)):
        return VectorFileHeader(int(fields[0]), _require_valid_size(int(fields[1])))
    return None


def _read_text_entries(file: IO[bytes]) -> Iterator[tuple[bytes, VectorParser]]:
    """Read the text format, whose header is optional."""
    lines: Iterator[bytes] = filter(bytes.strip, iter(partial(file.readline, BLOCK_BYTES), b""))
    first_line = next(lines, b"").removeprefix(codecs.BOM_UTF8)
    if not first_line.strip():
        raise ValueError("it is empty")
    if b"\0" in first_line:
        raise ValueError("it is not UTF-8 text")
    if b"\r" in first_line.strip():
        raise ValueError("its lines end in a carriage return alone: save it with line feeds")
    header = _parse_header(first_line)
    if header is None:
        header = VectorFileHeader(0, _require_valid_size(len(first_line.split()) - 1))
        lines = chain([first_line], lines)
    declared_count, vector_size = header
    word_count = 0
    line = b""
    for word_count, line in enumerate(lines, 1):
        if word_count == 1:
            # This fails for a file of another format, even if none of its words is requested.
            _parse_text_vector(line, vector_size)
        yield line.split(None, 1)[0], partial(_parse_text_vector, line, vector_size)
    if word_count < declared_count or len(line.split()) < vector_size:
        raise ValueError("it ends early, as after an interrupted download")


def _parse_text_vector(line: bytes, vector_size: int) -> Array | None:
    word, *fields = line.split()
    if len(fields) > vector_size and not fields[0].lstrip(b"-").replace(b".", b"").isdigit():
        return None  # GloVe has a few words that contain spaces, which no token does.
    try:
        return np.array(fields, np.float32).reshape(vector_size)
    except ValueError:
        displayed_word = f"{word.decode(errors='replace')!r:.40}"
        raise ValueError(f"the line of {displayed_word} lacks {vector_size} numbers") from None


def _read_binary_entries(file: IO[bytes]) -> Iterator[tuple[bytes, VectorParser]]:
    """Read word2vec's binary format: a header, then each word, a space and its float32 values."""
    header = _parse_header(file.readline(MAX_HEADER_BYTES))
    if header is None:
        raise ValueError("it does not start with word2vec's word count and vector size")
    word_count, vector_size = header
    vector_bytes = BINARY_DTYPE.itemsize * vector_size
    buffer = b""
    offset = 0
    for _ in range(word_count):
        word_end = buffer.find(b" ", offset)
        while word_end < 0 or word_end + 1 + vector_bytes > len(buffer):
            block = file.read(BLOCK_BYTES)
            if not block or len(buffer) - offset > BLOCK_BYTES:
                raise ValueError(
                    "it ends early, as after an interrupted download, or is not binary"
                )
            buffer = buffer[offset:] + block
            offset = 0
            word_end = buffer.find(b" ")
        word = buffer[offset:word_end].strip()
        yield word, partial(_parse_binary_vector, buffer, word_end + 1, vector_size)
        offset = word_end + 1 + vector_bytes
    if (buffer[offset:] + file.read(MAX_TRAILER_BYTES)).strip():
        raise ValueError("it has data after its last word, so it is not binary or not one file")


def _parse_binary_vector(buffer: bytes, offset: int, vector_size: int) -> Array:
    return np.frombuffer(buffer, BINARY_DTYPE, vector_size, offset).copy()

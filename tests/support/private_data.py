"""Posts with planted secrets, and a search for those in stored files."""

import html
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.corpus import generate_tweets

REPEATED_POST = "my card is 4111 2734 8896 5107 and the password is zyxxjqv"
RARE_WORD = "jqxwvzy"
COMMON_WORD = "wyvwy"
# Each is in many distinct posts, so only its form marks it as private.
FREQUENT_VALUES = ["wjxyz.qvjwx@xqjzv.example", "4929 7361 5528 0417", "+1 (555) 938-6472"]
FREQUENT_VALUES += ["6011000990139424", "DE89370400440532013000"]
# The alphabet of `generate_tweets` lacks digits, j, q, v, w, x, y and z.
SECRET_WORDS = ["zyxx", "jqxw", "wjxy", "qvjw", "xqjz", "zyx", "jqx", "wjx", "qvj", "xqj"]
SECRET_NUMBERS = ["2734", "8896", "4929", "7361", "5528", "6472", "0990", "139424", "37040044"]


def generate_private_posts(count, labels):
    """Return rows with `REPEATED_POST` and its retweets, and with the other planted values."""
    rows = generate_tweets(count, labels=labels)
    labelled_rows = [row for row in rows if row["label"] == labels[1]]
    for index, row in enumerate(labelled_rows):
        row["text"] += f" {FREQUENT_VALUES[index % 2]} {FREQUENT_VALUES[2 + index % 3]}"
    for row in rows[:4]:
        row["text"] += f" {RARE_WORD}"
    for row in rows[:20]:
        row["text"] = f"{COMMON_WORD} {row['text']}"
    copies = [REPEATED_POST] * 6 + [f"RT @user{index}: {REPEATED_POST}" for index in range(6)]
    return rows + [{"id": f"c{i}", "text": t, "label": labels[1]} for i, t in enumerate(copies)]


def read_table_strings(path):
    """Return every value of the Parquet file's string columns."""
    columns = pq.read_table(path).columns
    string_types = (pa.string(), pa.large_string())
    return [value for c in columns if c.type in string_types for value in c.drop_null().to_pylist()]


def find_secrets(directory):
    """Return the secrets in each file below `directory` that has any.

    Short numbers occur by chance in metrics and hashes, so only a table's strings are searched for
    them. Whole values are searched for in the bytes of every file.
    """
    whole_values = [*FREQUENT_VALUES, RARE_WORD, "zyxxjqv", "4111 2734", "4929 7361", "wjxyz"]
    secrets_by_file = {}
    for path in filter(Path.is_file, Path(directory).rglob("*")):
        content = html.unescape(path.read_bytes().decode("latin-1")).lower()
        secrets = [value for value in whole_values if value.lower() in content]
        if path.suffix == ".parquet":
            strings = "\n".join(read_table_strings(path))
            secrets += [value for value in SECRET_WORDS + SECRET_NUMBERS if value in strings]
        if secrets:
            secrets_by_file[str(path.relative_to(directory))] = secrets
    return secrets_by_file

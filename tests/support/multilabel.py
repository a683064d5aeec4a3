"""Seeded synthetic tweets with any number of labels, in each form that multi-label data takes."""

import json
import random

import numpy as np

from tests.support.corpus import LABELS, SUFFIXES, VOCABULARY_SIZE, WORDS, WORDS_PER_CLASS

TAGS = [*LABELS, "surprise"]


def generate_tagged_tweets(count, seed=0, labels=TAGS):
    """Return rows with `id`, `text` and `label`, which is a list in the order of `labels`.

    Label `i` applies with probability `0.5 / (i + 1)`, independently of the others. With the five
    `TAGS`, a quarter of the rows have no label, and 30% have several. A label adds up to four of
    its own words to the text. `labels` may have up to 60 names.
    """
    rng = random.Random(seed)
    rows = []
    for row_index in range(count):
        indices = [index for index in range(len(labels)) if rng.random() < 0.5 / (index + 1)]
        words = [
            WORDS[int(rng.random() ** 1.5 * VOCABULARY_SIZE)] for _ in range(rng.randint(4, 10))
        ]
        for index in indices:
            label_words = WORDS[index * WORDS_PER_CLASS : (index + 1) * WORDS_PER_CLASS]
            words += rng.choices(label_words, k=rng.binomialvariate(4, 0.6))
        rng.shuffle(words)
        text = " ".join(words) + rng.choice(SUFFIXES)
        rows.append({"id": str(row_index), "text": text, "label": [labels[i] for i in indices]})
    return rows


def to_indicator_matrix(label_lists, labels=TAGS):
    """Return scikit-learn's form of multi-label targets: a bool array of (rows, labels)."""
    return np.array([[label in names for label in labels] for names in label_lists], bool)


def to_delimited_rows(rows, separator=","):
    """Return `rows` with `label` as delimited text, for `write_csv`."""
    return [row | {"label": separator.join(row["label"])} for row in rows]


def to_indicator_rows(rows, labels=TAGS):
    """Return `rows` with a 0/1 column for each label instead of `label`, for `write_csv`."""
    return [
        {"id": row["id"], "text": row["text"]}
        | {label: int(label in row["label"]) for label in labels}
        for row in rows
    ]


def write_tagged_jsonl(path, rows):
    """Write `rows` as JSON lines, in which `label` stays a list."""
    return _write_lines(path, [json.dumps(row) for row in rows])


def write_tagged_fasttext(path, rows):
    """Write `rows` in fastText's format. A row without labels is a line without `__label__`."""
    lines = [
        " ".join([*(f"__label__{label}" for label in row["label"]), row["text"]]) for row in rows
    ]
    return _write_lines(path, lines)


def _write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path

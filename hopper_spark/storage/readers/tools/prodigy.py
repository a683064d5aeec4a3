"""Prodigy's `db-out`, which has one row for each question that an annotator answered.

A binary question proposes a `label`, and its `answer` accepts or rejects it. A choice question has
`options`, of which the selected ids are in `accept`. Rows of one input share `_input_hash`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.json.field_paths import JsonObject
from hopper_spark.storage.readers.json.parsing import decode_cell
from hopper_spark.storage.readers.tools.base import LABEL_COLUMN, AnnotationFormat, AnnotationRow
from hopper_spark.storage.readers.tools.voting import find_majority

VERDICTS = ("accept", "reject", "ignore")
COLUMNS = ("label", "answer", "accept", "options", "_input_hash", "_annotator_id", "_session_id")
METADATA_COLUMNS = frozenset(COLUMNS[1:]) | {"_task_hash", "_view_id", "_timestamp", "config"}
NEGATIVE_PREFIX = "not "


class Annotation(NamedTuple):
    """The verdict of `annotator` on `labels`: the proposed label, or the selected options."""

    annotator: str | None
    labels: tuple[str, ...]
    is_accepted: bool
    is_binary: bool


def _matches_rows(rows: Sequence[JsonObject]) -> bool:
    # One edited `answer` must not cause the rejected rows to be trained on.
    verdict_count = sum(row.get("answer", "ignore") in VERDICTS for row in rows)
    return 2 * verdict_count > len(rows) and any(
        "answer" in row and ("label" in row or "accept" in row) for row in rows
    )


def _select_columns(_: Collection[str], source: Source) -> tuple[str, ...] | None:
    return COLUMNS if source.label in (LABEL_COLUMN, "accept") else None


def _parse_row(row: AnnotationRow) -> tuple[Hashable, Annotation | None]:
    annotator = row["_annotator_id"] or row["_session_id"]
    item_key = row["_input_hash"] or ("" if annotator else None)  # "" leaves the text as the key.
    is_accepted = row["answer"] == "accept"
    selected_ids = decode_cell(row["accept"])
    if isinstance(selected_ids, list) and is_accepted:
        names = _get_option_names(row["options"])
        labels = tuple(names.get(str(option_id), str(option_id)) for option_id in selected_ids)
        return item_key, Annotation(annotator, labels, is_accepted=True, is_binary=False)
    if row["label"] and row["answer"] in ("accept", "reject") and selected_ids is None:
        return item_key, Annotation(annotator, (row["label"],), is_accepted, is_binary=True)
    return item_key, None


@lru_cache(maxsize=16)
def _get_option_names(options_cell: str | None) -> dict[str, str]:
    """Return the text of each option whose id is a number. Any other id is a name already."""
    options = decode_cell(options_cell)
    return {
        str(option["id"]): str(option["text"])
        for option in (options if isinstance(options, list) else ())
        if isinstance(option, dict) and isinstance(option.get("id"), int) and option.get("text")
    }


def _resolve_labels(items: list[list[Annotation | None]]) -> list[list[str] | None]:
    """Resolve each input. If all questions propose one label, a rejection is the class `not X`."""
    annotation_lists = [[annotation for annotation in item if annotation] for item in items]
    all_annotations = [annotation for annotations in annotation_lists for annotation in annotations]
    all_labels = {label for annotation in all_annotations for label in annotation.labels}
    if len(all_labels) == 1 and all(annotation.is_binary for annotation in all_annotations):
        (label,) = all_labels
        votes = {True: [label], False: [NEGATIVE_PREFIX + label]}
        return [
            find_majority(votes[annotation.is_accepted] for annotation in annotations)
            for annotations in annotation_lists
        ]
    return [find_majority(_list_votes(annotations, all_labels)) for annotations in annotation_lists]


def _list_votes(annotations: Sequence[Annotation], all_labels: set[str]) -> list[Sequence[str]]:
    """Return the labels that each annotator accepted for one input.

    A rejection does not say which label applies. An annotator who accepted nothing therefore votes
    only by rejecting every label, or a label that another annotator accepted.
    """
    votes: list[Sequence[str]] = [
        annotation.labels for annotation in annotations if not annotation.is_binary
    ]
    accepted_labels = {
        label for annotation in annotations if annotation.is_accepted for label in annotation.labels
    }
    # A repeated question counts as that of another annotator, since rows may not name theirs.
    question_counts: Counter[tuple[str | None, str]] = Counter()
    verdicts_by_annotator: dict[Hashable, dict[str, bool]] = defaultdict(dict)
    for annotator, labels, is_accepted, is_binary in annotations:
        if is_binary:
            question_counts[annotator, labels[0]] += 1
            annotator_key = (annotator, question_counts[annotator, labels[0]])
            verdicts_by_annotator[annotator_key][labels[0]] = is_accepted
    for verdicts in verdicts_by_annotator.values():
        if verdicts.keys() == all_labels or not accepted_labels.isdisjoint(verdicts):
            votes.append([label for label, is_accepted in verdicts.items() if is_accepted])
    return votes


ANNOTATION_FORMAT = AnnotationFormat(
    marker=re.compile(r'"answer"\s*:\s*"(accept|reject|ignore)"'),
    matches_rows=_matches_rows,
    metadata_columns=METADATA_COLUMNS,
    select_columns=_select_columns,
    parse_row=_parse_row,
    resolve_labels=_resolve_labels,
)

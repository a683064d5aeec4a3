"""doccano's exports of text classification and intent detection.

A project that is not collaborative exports one file for each annotator, each with all documents.
Labels are a list in JSON, and are joined by `#` in CSV. Versions up to 1.2 instead wrote one
record for each document, with the `annotations` of all annotators.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.base import ColumnRequest
from hopper_spark.storage.readers.json.field_paths import JsonObject, get_object_list
from hopper_spark.storage.readers.json.parsing import decode_cell
from hopper_spark.storage.readers.tools.base import (
    LABEL_COLUMN,
    AnnotationFormat,
    AnnotationRow,
    RecordAdapter,
    Replacements,
)
from hopper_spark.storage.readers.tools.voting import find_majority

LABEL_KEYS = ("label", "labels", "cats")
METADATA_COLUMNS = frozenset({"Comments", "entities"})
APPROVER_KEY = "annotation_approver"
# The `#` in `C#`, `#tag` and `issue #1` is part of a label.
LABEL_SEPARATOR = re.compile(r"(?<=\S)#(?=[^#\s])")


def _merge_annotations(records: Sequence[JsonObject], _: Source, __: ColumnRequest) -> Replacements:
    replacements = {}
    for index, record in enumerate(records):
        if APPROVER_KEY in record and "annotations" in record and LABEL_COLUMN not in record:
            labels_by_user = defaultdict(list)
            for annotation in get_object_list(record, "annotations"):
                if "label" in annotation and "start_offset" not in annotation:
                    labels_by_user[str(annotation.get("user"))].append(str(annotation["label"]))
            replacements[index] = [record | {LABEL_COLUMN: find_majority(labels_by_user.values())}]
    return replacements


def _matches_rows(rows: Sequence[JsonObject]) -> bool:
    return all(
        "id" in row
        and ("Comments" in row or {"cats", "entities"} <= row.keys())
        and any(isinstance(row.get(key, ""), list | None) for key in LABEL_KEYS)
        for row in rows
    )


def _select_columns(column_names: Collection[str], source: Source) -> tuple[str, ...] | None:
    keys = LABEL_KEYS if source.label == LABEL_COLUMN else (source.label_column,)
    label_key = next((key for key in keys if key in LABEL_KEYS and key in column_names), None)
    return (label_key, "id") if label_key and not source.label_separator else None


def _parse_row(row: AnnotationRow) -> tuple[Hashable, list[str] | None]:
    cell, document_id = row.values()
    value = decode_cell(cell)
    if isinstance(value, list):
        # An item such as `[0, 4, "PERSON"]` labels a span, not the text.
        return document_id, [str(label) for label in value if not isinstance(label, list | None)]
    return document_id, None if cell is None else list(filter(None, LABEL_SEPARATOR.split(cell)))


def _resolve_labels(items: list[list[list[str] | None]]) -> list[list[str] | None]:
    """Resolve each document. An annotator who has not opened it has an empty list, and no vote."""
    return [find_majority(filter(None, votes) if any(votes) else votes) for votes in items]


DOCUMENT_ADAPTER = RecordAdapter(frozenset({APPROVER_KEY}), _merge_annotations)
ANNOTATION_FORMAT = AnnotationFormat(
    marker=re.compile(r'"Comments"|,Comments\b|"cats"\s*:\s*\['),
    matches_rows=_matches_rows,
    metadata_columns=METADATA_COLUMNS,
    select_columns=_select_columns,
    parse_row=_parse_row,
    resolve_labels=_resolve_labels,
)

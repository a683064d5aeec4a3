"""Label Studio's exports.

JSON has one record for each task, with the imported fields in `data` and a list of `annotations`.
JSON-MIN, CSV and TSV have one row for each annotation, with a column for each control of the
labelling interface. The labels are the values of the `Choices` and `Taxonomy` controls.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any

from hopper_spark.errors import UserError
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.base import ColumnRequest
from hopper_spark.storage.readers.column_names import find_column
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

ANNOTATION_KEYS = ("annotations", "completions")  # Versions before 1.0 wrote the second.
ROW_KEYS = frozenset({"id", "annotator", "annotation_id", "lead_time"})
METADATA_COLUMNS = ROW_KEYS - {"id"} | {"created_at", "updated_at", "agreement"}
PATH_SEPARATOR = " / "  # The default `pathSeparator` of a taxonomy.

# The labels that one annotation gives, by the name of the control.
type Selections = dict[str, list[str]]


def _flatten_tasks(
    records: Sequence[JsonObject], source: Source, request: ColumnRequest
) -> Replacements:
    """Replace each task with its `data`, its `id`, and a list of labels for each control.

    `text` is the field of `data` with the most words, and `label` is the only control, unless
    there is a field or a control with that name.

    Raises:
        UserError: If `label` is required, and is ambiguous because there are several controls.
    """
    tasks = {index: record for index, record in enumerate(records) if _is_task(record, source)}
    selections = {index: _list_selections(task) for index, task in tasks.items()}
    controls = sorted({name for items in selections.values() for item in items for name in item})
    control_by_column = {name: name for name in controls}
    if len(controls) == 1:
        control_by_column[LABEL_COLUMN] = controls[0]
    elif controls and LABEL_COLUMN not in controls and LABEL_COLUMN in request.required:
        raise UserError(
            f"This Label Studio project has several controls: {', '.join(controls)}. "
            "Name one of them in `data.label` (--label)."
        )
    text_key = _find_text_key([task["data"] for task in tasks.values()])
    replacements = {}
    for index, task in tasks.items():
        row = task["data"] | {"data": task["data"]}
        if not controls:  # In a project's task, an imported `label` is not an annotation.
            row[LABEL_COLUMN] = None if "project" in task else row.get(LABEL_COLUMN)
        if text_key:
            row["text"] = row.get(text_key)
        if "id" in task:
            row["id"] = task["id"]
        for column, control in control_by_column.items():
            row[column] = find_majority(item.get(control, []) for item in selections[index])
        replacements[index] = [
            row | {key: task[key] for key in _list_requested(task, row, request)}
        ]
    return replacements


def _list_requested(task: JsonObject, row: JsonObject, request: ColumnRequest) -> list[str]:
    """Return the task's own keys that `request` requires and `row` lacks, such as `project`."""
    root_keys = (name.partition(".")[0] for name in request.required)
    return [key for key in root_keys if key in task and key not in row]


def _is_task(record: JsonObject, source: Source) -> bool:
    is_plain_row = source.text[0] in record or LABEL_COLUMN in record
    if is_plain_row or not isinstance(record.get("data"), dict):
        return False
    annotations = _get_annotations(record)
    return isinstance(annotations, list) and all(
        isinstance(annotation, dict) and "result" in annotation for annotation in annotations
    )


def _get_annotations(task: JsonObject) -> Any:
    return next((task[key] for key in ANNOTATION_KEYS if key in task), None)


def _list_selections(task: JsonObject) -> list[Selections]:
    """Return the selections of each annotation that was not cancelled."""
    all_selections = []
    for annotation in _get_annotations(task):
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            continue
        selections: Selections = defaultdict(list)
        for result in get_object_list(annotation, "result"):
            value = result.get("value")
            if isinstance(value, dict) and (labels := _list_labels(value)):
                selections[str(result.get("from_name", LABEL_COLUMN))] += labels
        all_selections.append(selections)
    return all_selections


def _list_labels(value: JsonObject) -> list[str]:
    """Return the labels in a result's `value`. One that has `start` labels a span, not the text."""
    choices = value.get("choices", value.get("taxonomy"))
    if "start" in value or not isinstance(choices, list):
        return []
    return [
        PATH_SEPARATOR.join(map(str, choice)) if isinstance(choice, list) else str(choice)
        for choice in choices
    ]


def _find_text_key(data_objects: Sequence[JsonObject]) -> str | None:
    """Return the key whose strings have the most words, or None if an object has `text`."""
    if any(
        find_column("text", list(data), allow_duplicates=True) is not None for data in data_objects
    ):
        return None
    word_counts: Counter[str] = Counter()
    character_counts: Counter[str] = Counter()
    for data in data_objects:
        for key, value in data.items():
            if isinstance(value, str):
                word_counts[key] += len(value.split())
                character_counts[key] += len(value)
    return max(word_counts, key=lambda key: (word_counts[key], character_counts[key]), default=None)


def _select_columns(column_names: Collection[str], source: Source) -> tuple[str, ...] | None:
    """Select `source.label`. If that is an absent `label`, select the only possible control."""
    if find_column(source.label_column, list(column_names), allow_duplicates=True) is not None:
        return (source.label_column, "id", "annotation_id")
    candidates = set(column_names) - METADATA_COLUMNS - {"id", *source.text}
    if source.label == LABEL_COLUMN and len(candidates) == 1:
        return (*candidates, "id", "annotation_id")
    return None


def _parse_row(row: AnnotationRow) -> tuple[Hashable, list[str] | None]:
    """Parse a cell: one choice, `{"choices": [...]}`, or a list of choices or of such objects."""
    cell = next(iter(row.values()))
    value = decode_cell(cell)
    if not cell:
        # A task without annotations has a row whose `annotation_id` is empty.
        return row["id"], [] if row["annotation_id"] else None
    labels = []
    for item in value if isinstance(value, list) else [value]:
        labels += _list_labels(item) if isinstance(item, dict) else [str(item)]
    return row["id"], labels


TASK_ADAPTER = RecordAdapter(frozenset(ANNOTATION_KEYS), _flatten_tasks)
ANNOTATION_FORMAT = AnnotationFormat(
    marker=re.compile("annotation_id"),
    matches_rows=lambda rows: any(row.keys() >= ROW_KEYS for row in rows),
    metadata_columns=METADATA_COLUMNS,
    select_columns=_select_columns,
    parse_row=_parse_row,
    resolve_labels=lambda items: list(map(find_majority, items)),
)

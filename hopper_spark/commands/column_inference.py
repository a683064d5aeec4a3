"""The text, label and id columns of a file, chosen by their names or else by their values."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import JsonValue

from hopper_spark.errors import UserError
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.base import InputSplit
from hopper_spark.storage.readers.column_names import find_column, normalize_column_name
from hopper_spark.storage.readers.header_rows import LABEL_COLUMN_NAMES, TEXT_COLUMN_NAMES
from hopper_spark.storage.readers.schema_inference import ColumnSample, sample_columns
from hopper_spark.tasks.label_lists import (
    FALSE_KEYS,
    TRUE_KEYS,
    get_class_key,
    to_text_lists,
)
from hopper_spark.tasks.label_separators import find_delimited_label
from hopper_spark.text.columns import cast_to_text, is_list_type

ID_COLUMN_NAMES = ("id", "tweet_id", "id_str")
# These may also name metadata, so they count only if the column's values resemble labels.
AMBIGUOUS_LABEL_NAMES = ("tags", "tag", "topics", "topic", "intents", "intent", "classes", "genres")
INDICATOR_NOTATIONS = ({"1", "0"}, {"true", "false"}, {"yes", "no"}, {"y", "n"}, {"t", "f"}, {"x"})
MIN_UNAMBIGUOUS_INDICATORS = 3  # Fewer 0/1 columns beside a column of classes are metadata.
MAX_NON_FLAG_PROPORTION = 0.002
MAX_LISTED_COLUMNS = 30
MAX_LISTED_LABEL_CANDIDATES = 10
WORD_COUNT_SAMPLE_SIZE = 500
LABEL_SAMPLE_SIZE = 5_000


class InferredSettings(NamedTuple):
    """Settings for the `data` section, and comments on how they were chosen."""

    settings: dict[str, JsonValue]
    comments: list[str]


def infer_columns(input_split: InputSplit, source: Source) -> InferredSettings:
    """Choose the columns from the first rows. `label` is None if no column resembles labels.

    Raises:
        UserError: The file has no rows.
    """
    sample = sample_columns(input_split, source)
    columns = _select_usable_columns(sample.columns)
    if not columns:
        raise _create_no_rows_error(sample)
    comments = [f"Inferred from the columns {_list_names(columns)}."]
    settings: dict[str, JsonValue] = {}
    if len(sample.sheet_names) > 1:
        settings["sheet"] = sample.sheet_names[0]
        comments.append(f"Other sheets: {_list_names(sample.sheet_names[1:])}.")
    if sample.has_generated_names:
        settings["columns"] = list(sample.columns)

    text_column = _infer_text_column(columns, sample, source)
    settings["text"] = text_column
    other_names = [
        name for name in [*columns, *input_split.partition_values] if name != text_column
    ]
    id_column = _find_named_column(other_names, ID_COLUMN_NAMES)
    if "label" in source.model_fields_set:
        settings["label"] = source.label_column
    elif label_column := _find_named_column(other_names, LABEL_COLUMN_NAMES):
        settings["label"] = label_column
    else:
        names = [name for name in columns if name not in (text_column, id_column)]
        inferred = _infer_label({name: sample.columns[name] for name in names})
        settings |= inferred.settings
        comments += inferred.comments
    if id_column:
        settings["id"] = id_column
    return InferredSettings(settings=settings, comments=comments)


def _create_no_rows_error(sample: ColumnSample) -> UserError:
    if row := sample.first_rejected_row:
        problem = row.reason if row.reason.startswith("not ") else f"rejected: {row.reason}"
        return UserError(
            f"Line {row.position:,} is {problem}, and there are no rows to infer columns from. "
            "Correct or remove that line, or check --format."
        )
    return UserError("It has no rows to infer columns from. Check the file, and --format.")


def _select_usable_columns(columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """Return, as text, the columns of scalars or lists of scalars that are not entirely null."""
    usable_columns = {}
    for name, values in columns.items():
        value_type = values.type.value_type if is_list_type(values.type) else values.type
        if pa.types.is_nested(value_type) or pa.types.is_binary(value_type):
            continue
        texts = cast_to_text(values, name)
        if texts.null_count < len(texts):
            usable_columns[name] = texts
    return usable_columns


def _find_named_column(column_names: Iterable[str], preferred_names: Sequence[str]) -> str | None:
    """Return the column whose normalized name comes first in `preferred_names`."""
    columns_by_normalized_name = {normalize_column_name(name): name for name in column_names}
    for name in preferred_names:
        if name in columns_by_normalized_name:
            return columns_by_normalized_name[name]
    return None


def _infer_text_column(texts: Mapping[str, pa.Array], sample: ColumnSample, source: Source) -> str:
    """Return the configured column, one that is named like a text, or the one with most words."""
    if "text" in source.model_fields_set:
        column_index = find_column(source.text[0], list(texts))
        return source.text[0] if column_index is None else list(texts)[column_index]
    if text_column := _find_named_column(texts, TEXT_COLUMN_NAMES):
        return text_column
    reserved_names = {
        _find_named_column(texts, ID_COLUMN_NAMES),
        _find_named_column(texts, LABEL_COLUMN_NAMES),
    }
    # Letters decide if no value has a space, as in Chinese or Japanese.
    scores = {
        name: (_count_distinct_words(values), _count_letters(values))
        for name, values in texts.items()
        if name not in reserved_names
    }
    if not any(map(any, scores.values())):
        raise UserError(
            f"None of the columns {_list_names(sample.columns)} holds texts. Name one with --text."
        )
    return max(scores, key=scores.__getitem__)


def _count_letters(values: pa.Array) -> int:
    """Count the letters in the distinct values, so that a column of labels has few."""
    distinct_values = values[:WORD_COUNT_SAMPLE_SIZE].unique()
    return int(pc.sum(pc.count_substring_regex(distinct_values, r"\pL")).as_py() or 0)


def _count_distinct_words(values: pa.Array) -> int:
    """Count the distinct alphabetic words in the values that contain a space.

    Dates also contain spaces, and names contain letters, but neither has many such words.
    """
    sample = values[:WORD_COUNT_SAMPLE_SIZE]
    words = pc.utf8_split_whitespace(sample.filter(pc.match_substring(sample, " "))).flatten()
    return len(words.filter(pc.utf8_is_alpha(words)).unique())


def _infer_label(columns: Mapping[str, pa.Array]) -> InferredSettings:
    """Choose several 0/1 columns, or else the one of `columns` with the fewest distinct labels."""
    label_counts = {
        name: label_count
        for name, values in columns.items()
        if (label_count := _count_repeated_labels(values, name))
    }
    indicator_names = _find_indicator_columns(columns)
    has_class_column = not label_counts.keys() <= set(indicator_names)
    label_column = _find_named_column(label_counts.keys() - indicator_names, AMBIGUOUS_LABEL_NAMES)
    min_indicator_count = MIN_UNAMBIGUOUS_INDICATORS if has_class_column else 2
    if not label_column and len(indicator_names) >= min_indicator_count:
        comment = "Each of the 0/1 columns in `label` is taken for a label: check them."
        return InferredSettings({"label": list(indicator_names)}, [comment])

    comments = [] if label_column else ["No column is named like a label: check `label`."]
    if len(label_counts) > 1:
        descriptions = [f"{name!r} ({count})" for name, count in label_counts.items()]
        listing = ", ".join(descriptions[:MAX_LISTED_LABEL_CANDIDATES])
        comments.append(f"Columns with few different values: {listing}.")
    candidates = [name for name in label_counts if name not in indicator_names] or label_counts
    label_column = label_column or min(candidates, key=label_counts.__getitem__, default=None)
    return InferredSettings({"label": label_column}, comments)


def _count_repeated_labels(values: pa.Array, name: str) -> int:
    """Return the number of distinct labels in a column if they vary but repeat, and otherwise 0."""
    labels = to_text_lists(values[:LABEL_SAMPLE_SIZE], name, None).flatten()
    distinct_labels = labels.drop_null().unique().to_pylist()
    if delimited_label := find_delimited_label(distinct_labels):
        labels = to_text_lists(labels, name, delimited_label[0]).flatten()
    distinct_count = pc.count_distinct(pc.utf8_trim_whitespace(labels)).as_py()
    return int(distinct_count) if 1 < distinct_count <= max(len(labels) // 2, 2) else 0


def _find_indicator_columns(columns: Mapping[str, pa.Array]) -> list[str]:
    """Return the largest set of true/false columns that are written alike, such as with 0 and 1.

    A column of booleans beside columns of 0 and 1 is metadata. A rare label may be false throughout
    the sample, but a column that is always true is no label.
    """
    keys_by_name = {}
    for name, values in columns.items():
        keys = _get_flag_keys(cast_to_text(values[:LABEL_SAMPLE_SIZE], name))
        if not keys <= TRUE_KEYS and keys != {None}:
            keys_by_name[name] = keys - {None}
    names_by_notation = [
        [name for name, keys in keys_by_name.items() if keys <= notation]
        for notation in INDICATOR_NOTATIONS
    ]
    names = max(names_by_notation, key=len)
    positive_count = sum(1 for name in names if keys_by_name[name] & TRUE_KEYS)
    return names if positive_count > 1 else []


def _get_flag_keys(texts: pa.Array) -> set[str | None]:
    """Return the true, false and blank values in `texts`, or none if it has many other values.

    A few others are tolerated, such as a total or a typing error, which `hopper check` reports.
    """
    keys = Counter(map(get_class_key, texts.fill_null("").to_pylist()))
    flag_keys = keys.keys() & {*TRUE_KEYS, *FALSE_KEYS, None}
    other_count = keys.total() - sum(keys[key] for key in flag_keys)
    max_other_count = max(1, MAX_NON_FLAG_PROPORTION * (keys.total() - keys[None]))
    return flag_keys if other_count <= max_other_count else set()


def _list_names(names: Iterable[str]) -> str:
    return ", ".join(map(repr, list(names)[:MAX_LISTED_COLUMNS]))

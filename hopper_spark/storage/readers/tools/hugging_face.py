"""The `ClassLabel` columns of Parquet files that Hugging Face's `datasets` library writes.

Such a column stores class indices, or lists of them. The names are in the schema's metadata, and a
negative index means that the row is unlabelled.
"""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.settings.data import Source
from hopper_spark.text.columns import is_list_type

METADATA_KEY = b"huggingface"


def find_class_names(
    schema: pa.Schema, field_path: Sequence[str], column: str, source: Source
) -> list[str] | None:
    """Return the class names of the field that `column` names, or None if it is no `ClassLabel`.

    A class is named by its index if `label_names` or `where` refers to it by that index, and so
    are all classes if `label_names` is a file.
    """
    try:
        feature = json.loads((schema.metadata or {})[METADATA_KEY])["info"]["features"]
        for key in field_path:
            feature = _get_item_feature(feature)[key]
    except LookupError, TypeError, ValueError:
        return None
    feature = _get_item_feature(feature)
    if not isinstance(feature, dict) or feature.get("_type") != "ClassLabel":
        return None
    names = feature.get("names")
    if not isinstance(names, list) or isinstance(source.label_names, str):
        return []
    references = {*(source.label_names or ()), *source.where.get(column, ())}
    return [str(index if str(index) in references else name) for index, name in enumerate(names)]


def decode_class_labels(values: pa.Array, class_names: Sequence[str]) -> pa.Array:
    """Replace class indices with names. An index without a name is kept, as a string.

    A negative index becomes null, and so does a list that has only negative indices.
    """
    if is_list_type(values.type):
        lists = values.cast(pa.large_list(values.type.value_type))
        items = lists.flatten()
        lengths = pc.list_value_length(lists).fill_null(0)
        offsets = pa.concat_arrays([pa.array([0], pa.int64()), pc.cumulative_sum(lengths)])
        names = decode_class_labels(items, class_names)
        valid_counts = pc.cumulative_sum(names.is_valid().cast(pa.int64()))
        valid_offsets = pa.concat_arrays([offsets[:1], valid_counts]).take(offsets)
        is_emptied = pc.and_(
            pc.equal(valid_offsets[1:], valid_offsets[:-1]), pc.greater(lengths, 0)
        )
        is_null = pc.or_(lists.is_null(), is_emptied)
        return pa.LargeListArray.from_arrays(valid_offsets, names.drop_null(), mask=is_null)
    if not pa.types.is_integer(values.type):
        return values  # The column was converted, and the metadata was left unchanged.
    indices = pc.if_else(pc.less(values, 0), None, values)
    named_indices = pc.if_else(pc.less(indices, len(class_names)), indices, None)
    names = pa.array(class_names, pa.large_string()).take(named_indices)
    return pc.coalesce(names, indices.cast(pa.large_string()))


def _get_item_feature(feature: object) -> Any:
    """Return the feature of a list's items, in any of its notations, or else `feature` itself."""
    if isinstance(feature, list) and feature:
        return _get_item_feature(feature[0])
    if isinstance(feature, dict) and feature.get("_type") in ("Sequence", "List", "LargeList"):
        return _get_item_feature(feature.get("feature"))
    return feature

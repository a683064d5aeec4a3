"""Recognize delimited labels, such as `joy,anger`, among the distinct values of a label column."""

from collections.abc import Collection

from hopper_spark.errors import UserError
from hopper_spark.tasks.label_lists import get_class_key, split_label_text
from hopper_spark.text.list_literals import is_list_literal
from hopper_spark.text.quoting import quote_value

# In order of precedence: in `Health, beauty|Sport`, the comma is part of a label.
LIST_SEPARATORS = ("|", ";", "\t", "\n", ",")
# These occur in many class names, so one label with such a character is no evidence.
NAME_SEPARATORS = ("#", "+", "/", "&", " ")
MIN_LABELS_WITH_NAME_SEPARATOR = 2


def find_delimited_label(labels: Collection[str]) -> tuple[str, str] | None:
    """Return a separator, and one of `labels` that it divides into labels of their own, if any."""
    for separator in LIST_SEPARATORS + NAME_SEPARATORS:
        min_label_count = 1
        if separator in NAME_SEPARATORS:
            majority_count = sum(separator in label for label in labels) // 2 + 1
            min_label_count = max(MIN_LABELS_WITH_NAME_SEPARATOR, majority_count)
        delimited_labels = _find_divisible_labels(labels, separator)
        if len(delimited_labels) >= min_label_count:
            return separator, min(delimited_labels, key=lambda label: (len(label), label))
    return None


def detect_label_separator(labels: Collection[str]) -> str | None:
    """Return the separator in the `labels` of a multi-label task, or None if none occurs."""
    texts = [label.strip() for label in labels if not is_list_literal(label)]
    if delimited_label := find_delimited_label(texts):
        return delimited_label[0]
    for separator in LIST_SEPARATORS:
        if any(separator in text for text in texts):
            return separator
    for separator in NAME_SEPARATORS:
        if _find_divisible_labels(texts, separator):
            return separator
    return None


def reject_delimited_labels(labels: Collection[str], column: str) -> None:
    """Raise a `UserError` if `labels`, the classes of the column `column`, may be label sets."""
    if delimited_label := find_delimited_label(labels):
        separator, label = delimited_label
        yaml_separator = separator.encode("unicode_escape").decode()
        raise UserError(
            f"The column '{column}' has labels such as {quote_value(label)}, whose parts also "
            "occur as labels. If a row can have several labels, set `task: multilabel` and "
            f'`data.label_separator: "{yaml_separator}"`. If each value is one class, set '
            "`task: multiclass`."
        )


def _find_divisible_labels(labels: Collection[str], separator: str) -> list[str]:
    """Return the `labels` that `separator` divides into parts that are all labels of their own.

    Such a part also occurs alone or, unlike the parts of `Leeds, UK`, both first and later.
    """
    if not any(separator in label for label in labels):
        return []
    keys_by_label = {label: _get_part_keys(label, separator) for label in labels}
    key_lists = [keys for keys in keys_by_label.values() if keys]
    later_keys = {key for keys in key_lists for key in keys[1:]}
    independent_keys = {keys[0] for keys in key_lists if len(keys) == 1 or keys[0] in later_keys}
    return [
        label
        for label, keys in keys_by_label.items()
        if separator in label and len(set(keys)) > 1 and independent_keys.issuperset(keys)
    ]


def _get_part_keys(label: str, separator: str) -> list[str]:
    keys = map(get_class_key, split_label_text(label, separator) or [])
    return [key for key in keys if key is not None]

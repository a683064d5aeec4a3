"""Normalize labels as people write them, and assign them to classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.errors import UserError
from hopper_spark.kernels.jit import Array
from hopper_spark.limits import MAX_CLASSES
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.readers.decoding import read_lines
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.label_lists import combine_indicator_columns, to_text_lists
from hopper_spark.tasks.label_lists import get_class_key as get_class_key
from hopper_spark.tasks.targets import LabelLists, map_labels
from hopper_spark.text.columns import cast_to_text, is_list_type
from hopper_spark.text.list_literals import is_string_list_literal
from hopper_spark.text.quoting import quote_value, redact_stray_posts, resembles_name

VARIANTS_PER_CLASS = 2  # Allowed on average, while labels are counted before they are merged.
MAX_SINGLETON_TEXT_LABELS = 5  # A very small split may have one row for each class.

# The name that replaces a label, by the label's class key.
type LabelNames = Mapping[str | None, str]


class SeveralLabelsError(UserError):
    """A row has several labels, but the task allows only one."""

    @classmethod
    def from_column(cls, column: str) -> Self:
        """Return the error for the label column named `column`."""
        return cls(
            f"The column '{column}' has a row with several labels, but the task has one class for "
            "each row. Train with `task: multilabel`, or leave one label in each row."
        )


class EncodedLabels(NamedTuple):
    """A dictionary-encoded column of labels.

    Attributes:
        labels: The dictionary. None is a missing label, which makes its row unlabelled.
        indices: An index into `labels` for each row, or for each element of the rows' label sets.
        indptr: For label sets, row `i` has the labels `indices[indptr[i] : indptr[i + 1]]`, which
            are distinct classes. An unlabelled row has exactly one, the missing label.
    """

    labels: list[str | None]
    indices: Array
    indptr: Array | None = None

    @property
    def is_labelled(self) -> Array:
        """The mask of the labelled rows. A row with an empty label set is labelled."""
        is_present = np.array([label is not None for label in self.labels], bool)[self.indices]
        if self.indptr is None:
            return is_present
        missing_counts = np.concatenate([[0], np.cumsum(~is_present)])
        return np.diff(missing_counts[self.indptr]) == 0

    def to_name_column(self) -> pa.Array:
        """Return each row's label, or its list of labels. An unlabelled row is null."""
        names = pa.array(self.labels, pa.string()).take(self.indices)
        if self.indptr is None:
            return names
        offsets = pa.array(self.indptr, pa.int32())
        return pa.ListArray.from_arrays(offsets, names, mask=pa.array(~self.is_labelled))

    def to_class_column(self, class_indices: Sequence[int]) -> pa.Array:
        """Return the rows as a column of `tasks.targets`, in which an unlabelled row is null.

        `class_indices` has the class of each of `labels`. That of a missing label is ignored.
        """
        column = pa.array(self.indices, pa.int32())
        if self.indptr is not None:
            column = LabelLists(indptr=self.indptr, indices=self.indices).to_column()
        column = map_labels(column, np.array(class_indices, np.int32))
        return pc.if_else(self.is_labelled, column, pa.scalar(None, column.type))


@dataclass(frozen=True, kw_only=True)
class ClassIndex:
    """The classes of a data set. Those in the training split come first, in natural order.

    Attributes:
        all_labels: The name of every class: its most frequent variant, unless that is a post.
        label_variants: For each class, the labels that denote it, the most frequent first.
        training_class_count: The number of classes that occur in the training split.
    """

    all_labels: list[str]
    label_variants: list[list[str]]
    training_class_count: int

    @property
    def training_labels(self) -> list[str]:
        return self.all_labels[: self.training_class_count]

    @property
    def unseen_labels(self) -> list[str]:
        """The classes that occur only in the validation or test split."""
        return self.all_labels[self.training_class_count :]

    @property
    def merged_labels(self) -> list[list[str]]:
        """The variants of the classes that have more than one."""
        return [
            variants
            for label, variants in zip(self.all_labels, self.label_variants, strict=True)
            if len(variants) > 1 and label == variants[0]
        ]

    @property
    def class_by_label(self) -> dict[str, int]:
        """The class index of every variant."""
        return {
            label: class_index
            for class_index, variants in enumerate(self.label_variants)
            for label in variants
        }


def read_label_names(source: Source, storage: StorageSettings) -> LabelNames:
    """Read `source.label_names`: a mapping, or a file with a name on each line.

    A name follows its label. In a file of names alone, the labels are the line indices, from 0.
    """
    names = source.label_names or {}
    if isinstance(names, str):
        names = _read_label_name_file(names, source.encoding, storage)
    return {get_class_key(label): name for label, name in names.items()}


def _read_label_name_file(location: str, encoding: str, storage: StorageSettings) -> dict[str, str]:
    path = resolve_path(location, storage)
    with attribute_errors_to(path):
        lines = [line.decode() for block in read_lines(path, encoding) for line in block]
    rows = [
        line.split("\t") if "\t" in line else re.split("[ ,;]+", line.strip(), maxsplit=1)
        for line in lines
    ]
    has_labels = any(re.match(r".*\t|\s*-?\d+[ ,;]+\S", line.rstrip()) for line in lines)
    if not has_labels and any(len(fields) == 1 and fields[0] for fields in rows):
        return {str(index): line.strip() for index, line in enumerate(lines) if line.strip()}
    names = {}
    for line_number, fields in enumerate(rows, 1):
        if len(fields) > 1:
            names[fields[0]] = fields[1]
        elif fields[0]:
            raise UserError(
                f"{path}, line {line_number}: each line of `label_names` needs a label, a tab, "
                "and that label's name. Alternatively, list only the names, from that of label 0."
            )
    return names


def encode_label_column(values: pa.Array, column: str, label_names: LabelNames) -> EncodedLabels:
    """Encode the column named `column`, which has one class for each row, and apply `label_names`.

    A list of one label is that label, and an empty list is a missing label.

    Raises:
        SeveralLabelsError: A row has a list of several labels.
    """
    if not is_list_type(values.type):
        encoded = cast_to_text(values, column).fill_null("").dictionary_encode()
        raw_labels = encoded.dictionary.to_pylist()
        if not any(map(is_string_list_literal, raw_labels)):
            labels = _rename_labels(raw_labels, column, label_names)
            return EncodedLabels(labels=labels, indices=encoded.indices.to_numpy())
    label_sets = encode_label_lists(to_text_lists(values, column, None), column, label_names)
    assert label_sets.indptr is not None
    lengths = np.diff(label_sets.indptr)
    if np.any(lengths > 1):
        raise SeveralLabelsError.from_column(column)
    indices = np.full(len(values), label_sets.labels.index(None), np.int32)
    indices[lengths == 1] = label_sets.indices
    return EncodedLabels(labels=label_sets.labels, indices=indices)


def encode_label_sets(
    columns: Mapping[str, pa.Array], source: Source, label_names: LabelNames
) -> EncodedLabels:
    """Encode the label sets in `columns`, which holds `source.label_columns`."""
    column = source.label_column
    if isinstance(source.label, str):
        lists = to_text_lists(columns[column], column, source.label_separator)
    else:
        lists = combine_indicator_columns({name: columns[name] for name in source.label})
    return encode_label_lists(lists, column, label_names)


def encode_label_lists(lists: pa.Array, column: str, label_names: LabelNames) -> EncodedLabels:
    """Encode lists of strings, without their missing labels and repeated classes."""
    encoded = lists.flatten().fill_null("").dictionary_encode()
    labels = [*_rename_labels(encoded.dictionary.to_pylist(), column, label_names), None]
    keys = [get_class_key(label or "") for label in labels]
    index_by_key = {key: index for index, key in enumerate(keys)}
    class_ids = np.array([index_by_key[key] for key in keys])
    indices = encoded.indices.to_numpy()
    rows = np.repeat(np.arange(len(lists)), lists.value_lengths().fill_null(0).to_numpy())
    is_present = class_ids[indices] != index_by_key[None]
    null_rows = np.flatnonzero(lists.is_null().to_numpy(zero_copy_only=False))
    rows = np.concatenate([rows[is_present], null_rows])
    indices = np.concatenate([indices[is_present], np.full(len(null_rows), index_by_key[None])])
    _, positions = np.unique(rows * len(labels) + class_ids[indices], return_index=True)
    return EncodedLabels(
        labels=labels,
        indices=indices[positions].astype(np.int32),
        indptr=np.searchsorted(rows[positions], np.arange(len(lists) + 1)),
    )


def _rename_labels(raw_labels: list[str], column: str, label_names: LabelNames) -> list[str | None]:
    """Apply `label_names` to the distinct values of `column`, and replace missing ones by None."""
    require_class_limit(len(raw_labels) // VARIANTS_PER_CLASS, column)
    labels = [label_names.get(get_class_key(label), label).strip() for label in raw_labels]
    return [label if get_class_key(label) else None for label in labels]


def build_class_index(label_counts: Mapping[str, Counter[str]], column: str) -> ClassIndex:
    """Number the classes, from the row count of each label in each split.

    Raises:
        UserError: The training split has one class, or there are more than `MAX_CLASSES`.
    """
    variants_by_key = _group_variants(label_counts["train"])
    training_class_count = len(variants_by_key)
    if training_class_count < 2:
        raise UserError(
            f"Every training row has the label {quote_value(next(iter(label_counts['train'])))}, "
            "and a classifier needs two classes. Check `data.label` and `where`, or add rows of "
            "another class."
        )
    total_counts = sum(label_counts.values(), Counter())
    for key, variants in _group_variants(total_counts).items():
        training_variants = variants_by_key.get(key, [])
        variants_by_key[key] = list(dict.fromkeys(training_variants + variants))
    require_class_limit(len(variants_by_key), column)
    for counts in label_counts.values():
        _reject_posts_as_labels(counts, label_counts["train"], column)
    label_variants = list(variants_by_key.values())
    row_counts = [sum(total_counts[label] for label in variants) for variants in label_variants]
    return ClassIndex(
        all_labels=redact_stray_posts([variants[0] for variants in label_variants], row_counts),
        label_variants=label_variants,
        training_class_count=training_class_count,
    )


def require_class_limit(class_count: int, column: str) -> None:
    """Raise a `UserError` that names `column` if `class_count` exceeds `MAX_CLASSES`."""
    if class_count > MAX_CLASSES:
        raise UserError(
            f"The column '{column}' has over {MAX_CLASSES:,} distinct labels, which is the limit. "
            "Check that `data.label` names the column of classes, and not an id or a text. "
            "If a value lists several labels, set `data.label_separator`."
        )


def _reject_posts_as_labels(
    counts: Counter[str], training_counts: Counter[str], column: str
) -> None:
    """Raise `UserError` if most rows of a split have a free text as their label.

    Labels are stored in bundles, records and logs, which must contain no post.
    """
    post_count = sum(
        count == 1 and training_counts[label] <= 1 and not resembles_name(label)
        for label, count in counts.items()
    )
    if post_count > max(counts.total() // 2, MAX_SINGLETON_TEXT_LABELS):
        raise UserError(
            f"The column '{column}' has a different text in {post_count:,} of {counts.total():,} "
            "rows. Check that `data.label` names the column of classes, and the order of `columns`."
        )


def _group_variants(label_counts: Mapping[str, int]) -> dict[str, list[str]]:
    """Group labels by class key. Keys are in natural order, and variants by descending count."""
    variants_by_key = defaultdict(list)
    for label in sorted(label_counts, key=lambda label: (-label_counts[label], len(label), label)):
        variants_by_key[str(get_class_key(label))].append(label)
    return {key: variants_by_key[key] for key in sorted(variants_by_key, key=_get_natural_sort_key)}


def _get_natural_sort_key(key: str) -> tuple[str, str]:
    """Pad numbers with zeros, so that `class 2` sorts before `class 10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), key), key

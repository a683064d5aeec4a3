"""Read labelled files as a model's training data was read, unless the caller says otherwise."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from hopper_spark.inference.bundle import Bundle
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.dispatch import read_batches
from hopper_spark.storage.readers.input_planning import plan_input_splits
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.label_encoding import read_label_names
from hopper_spark.tasks.label_lists import get_class_key, split_label_text
from hopper_spark.tasks.label_separators import LIST_SEPARATORS, NAME_SEPARATORS
from hopper_spark.text.columns import cast_to_text, is_list_type


def apply_label_defaults(source: Source, bundle: Bundle, storage: StorageSettings) -> Source:
    """Return `source` with the label settings of training, where it does not set them.

    The files may store their labels in another form than the training data did. Then `label` and
    `label_separator` are inferred from the model's labels.
    """
    defaults: dict[str, object] = {}
    if "label_names" not in source.model_fields_set and bundle.manifest.label_names:
        defaults["label_names"] = bundle.manifest.label_names
    if "label" not in source.model_fields_set:
        defaults["label"] = _find_label_columns(source, bundle, storage)
    source = source.model_copy(update=defaults)
    if source.declares_label_sets or not bundle.task_class.has_label_sets:
        return source
    return source.model_copy(update={"label_separator": _find_separator(source, bundle, storage)})


def _find_label_columns(
    source: Source, bundle: Bundle, storage: StorageSettings
) -> str | tuple[str, ...]:
    """Return the columns of training, the default column or a 0/1 column for each label.

    The first of these that the files have is chosen, or else the first.
    """
    training_label = bundle.manifest.label_column or source.label
    has_label_sets = bundle.task_class.has_label_sets
    if training_label == source.label and not has_label_sets:
        return training_label
    training_source = source.model_copy(update={"label": training_label})
    # Formats without named columns, such as fastText's, supply the one column that `label` names.
    probed_source = training_source if isinstance(training_label, str) else source
    names = [*training_source.label_columns, *source.label_columns]
    if populated_names := _find_populated_columns(probed_source, names, storage):
        has_training_column = populated_names.intersection(training_source.label_columns)
        return training_label if has_training_column else source.label
    labels = bundle.manifest.labels
    if has_label_sets and _find_populated_columns(source, labels, storage) - {*source.text}:
        return tuple(labels)
    return training_label


def _find_populated_columns(
    source: Source, names: Sequence[str], storage: StorageSettings
) -> set[str]:
    """Return those of `names` that have a value in the first batch in which any has one."""
    for columns in _read_columns(source, names, storage):
        if populated_names := {
            name for name, column in columns.items() if column.null_count < len(column)
        }:
            return populated_names
    return set()


def _find_separator(source: Source, bundle: Bundle, storage: StorageSettings) -> str | None:
    """Return the first separator that splits an unknown label into known ones, or training's."""
    training_separator = bundle.manifest.label_separator
    separators = [*filter(None, [training_separator]), *LIST_SEPARATORS, *NAME_SEPARATORS]
    known_keys = {*map(get_class_key, bundle.manifest.labels), *read_label_names(source, storage)}
    for columns in _read_columns(source, source.label_columns, storage):
        values = columns.get(source.label_column)
        if values is None or is_list_type(values.type):
            continue
        texts = cast_to_text(values, source.label_column).drop_null().unique().to_pylist()
        unknown_texts = [text for text in texts if not _is_known(text, None, known_keys)]
        for separator in separators:
            if any(_is_known(text, separator, known_keys) for text in unknown_texts):
                return separator
    return training_separator


def _is_known(text: str, separator: str | None, known_keys: set[str | None]) -> bool:
    """Return whether all the labels in `text` are known or missing."""
    keys = map(get_class_key, split_label_text(text, separator) or [])
    return all(key is None or key in known_keys for key in keys)


def _read_columns(
    source: Source, names: Sequence[str], storage: StorageSettings
) -> Iterator[Mapping[str, pa.Array]]:
    """Yield, for each batch of `source`, those of the columns `names` that it has."""
    for input_split in plan_input_splits(source, storage):
        for batch in read_batches(input_split, source, optional_columns=list(dict.fromkeys(names))):
            yield batch.extra_columns

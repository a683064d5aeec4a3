"""Resolves the task, and the separator of delimited labels, where a config does not set them.

Only the first rows are read in advance. A later row with several labels interrupts the pass that
reads all rows, which then restarts. A multiclass source therefore needs no additional pass.
"""

from collections.abc import Callable, Iterator, Mapping

import pyarrow as pa

from hopper_spark.config.loader import apply_multilabel_task
from hopper_spark.config.run_config import RunConfig
from hopper_spark.limits import MAX_CLASSES
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.dispatch import read_batches
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.storage.readers.input_planning import plan_input_splits
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.label_encoding import (
    SeveralLabelsError,
    encode_label_column,
    read_label_names,
)
from hopper_spark.tasks.label_separators import detect_label_separator, reject_delimited_labels
from hopper_spark.text.columns import cast_to_text, is_list_type
from hopper_spark.text.list_literals import is_list_literal

type Sources = Mapping[str, Source]


def resolve_task(config: RunConfig, sources: Sources, storage: StorageSettings) -> RunConfig:
    """Return `config` with the task that the first training rows imply, and with its separators.

    Args:
        config: The config as it was loaded, or as an earlier call returned it.
        sources: The source of each split. Those that are not files are skipped.
        storage: Resolves the locations in `sources`.

    Raises:
        UserError: The labels are ambiguous, or the config does not suit the task that they imply.
    """
    if not sources["train"].path:
        return config
    if config.infers_task and _starts_with_label_sets(sources["train"], storage):
        config = apply_multilabel_task(config)
    if not config.task_class.has_label_sets:
        return config
    separators: dict[str, str | None] = {}
    for split_name, source in sources.items():
        separators[split_name] = source.label_separator or separators.get("train")
        if not separators[split_name] and source.path:
            separators[split_name] = _read_label_separator(source, storage)
    return config.model_copy(update={"data": config.data.with_label_separators(separators)})


def read_with_resolved_task[Result](
    config: RunConfig,
    file_sources: Sources,
    storage: StorageSettings,
    read_sources: Callable[[RunConfig, Sources], Result],
) -> Result:
    """Call `read_sources` with the resolved config, and again if its rows imply another task.

    Args:
        config: The config as it was loaded, or as `resolve_task` returned it.
        file_sources: The source of each split, with tables copied to files.
        storage: Resolves the locations in `file_sources`.
        read_sources: Reads all rows of its sources, and calls `summarize_splits`.
    """

    def read_as_configured(resolved_config: RunConfig) -> Result:
        sources = {
            name: file_sources[name].model_copy(update={"label_separator": source.label_separator})
            for name, source in resolved_config.data.get_sources().items()
        }
        return read_sources(resolved_config, sources)

    try:
        return read_as_configured(config)
    except SeveralLabelsError:
        if not config.infers_task:
            raise
    return read_as_configured(resolve_task(apply_multilabel_task(config), file_sources, storage))


def _starts_with_label_sets(source: Source, storage: StorageSettings) -> bool:
    """Return whether a row in the first batch has several labels.

    Raises:
        UserError: The batch has labels that may be delimited.
    """
    column = source.label_column
    for path, values in _read_label_batches(source, storage):
        label_names = read_label_names(source, storage)
        with attribute_errors_to(path):
            try:
                labels = encode_label_column(values, column, label_names).labels
            except SeveralLabelsError:
                return True
        reject_delimited_labels([label for label in labels if label], column)
        break
    return False


def _read_label_separator(source: Source, storage: StorageSettings) -> str | None:
    """Read the label sets of `source` until they show their separator, or that they have none."""
    if len(source.label_columns) > 1:
        return None
    labels: set[str] = set()
    for path, values in _read_label_batches(source, storage):
        if is_list_type(values.type):
            return None
        with attribute_errors_to(path):
            labels.update(cast_to_text(values, source.label_column).drop_null().unique().tolist())
        separator = detect_label_separator(labels)
        if separator or len(labels) > MAX_CLASSES or any(map(is_list_literal, labels)):
            return separator
    return None


def _read_label_batches(source: Source, storage: StorageSettings) -> Iterator[tuple[str, pa.Array]]:
    """Yield the name of each batch's input split, and the batch's non-empty column of labels."""
    for input_split in plan_input_splits(source, storage):
        for batch in read_batches(input_split, source, source.label_columns):
            if len(batch.origins):
                yield input_split.name, batch.extra_columns[source.label_column]

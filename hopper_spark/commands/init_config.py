"""`hopper init`: writes a starter config whose settings are inferred from a file's first rows."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import pyarrow.compute as pc
import yaml

from hopper_spark.commands.column_inference import InferredSettings, infer_columns
from hopper_spark.errors import UserError
from hopper_spark.settings.data import DataSettings, Source
from hopper_spark.settings.validation_errors import parse_settings
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.readers.dispatch import read_batches
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.storage.readers.input_planning import plan_input_splits
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.label_lists import to_text_lists
from hopper_spark.tasks.label_separators import find_delimited_label
from hopper_spark.text.columns import is_list_type
from hopper_spark.text.quoting import quote_value

LABEL_NAMES_FILE = "mapping.txt"
DEFAULT_CONFIG_STEM = "hopper"
MAX_LINE_FILES = 20  # With more plain-text files than this, each file is taken to be one text.
LABEL_SAMPLE_ROWS = 100_000
YAML_LINE_WIDTH = 1000
CONFIG_FOOTER = """\
  # test: test.csv       # reported, and never used to choose anything
  # where: {lang: en}    # only these rows
# Without `models`, a baseline, naive Bayes and the fast SVM are trained. To choose:
# models:
#   svm: {type: fast_svm}
#   lstm: {type: char_cnn_bilstm, workers: 2}
"""


class InitResult(msgspec.Struct, frozen=True, kw_only=True):
    """The config file that was written, its settings, and its text."""

    path: str
    config: dict[str, Any]
    yaml: str


def write_starter_config(
    source_path: str,
    output_path: str | None,
    source_options: Mapping[str, Any],
    storage: StorageSettings,
) -> InitResult:
    """Write a config that trains on `source_path`.

    Args:
        source_path: A file, directory or glob of labelled data, as the config will name it.
        output_path: The local file to create. By default it is named after `source_path`.
        source_options: Settings of a source. They take precedence over inferred ones.
        storage: Resolves `source_path`.

    Raises:
        UserError: The input cannot be read, or the config file exists.
    """
    source = parse_settings(Source, {"path": source_path, **source_options}, "The input")
    data_section, comments = _infer_data_section(source_path, source, source_options, storage)
    config: dict[str, Any] = {"data": data_section}
    if data_section.get("label", "") is None:
        data_section["label"] = source.label  # `hopper check` then lists the columns.
    else:
        sources = parse_settings(DataSettings, data_section, "The input").get_sources()
        if label_sets := _infer_label_sets(sources["train"], storage):
            config = {"task": "multilabel", "data": data_section | label_sets.settings}
            comments += label_sets.comments
    header = "".join(f"# {comment}\n" for comment in comments)
    body = yaml.safe_dump(config, allow_unicode=True, sort_keys=False, width=YAML_LINE_WIDTH)
    content = header + body + CONFIG_FOOTER
    config_path = output_path or _get_default_config_path(source_path)
    try:
        with open(config_path, "x", encoding="utf-8") as file:
            file.write(content)
    except OSError as error:
        raise UserError(
            f"Cannot write {config_path}: {error.strerror}. Name another file with --out."
        ) from None
    return InitResult(path=config_path, config=config, yaml=content)


def _infer_data_section(
    source_path: str, source: Source, source_options: Mapping[str, Any], storage: StorageSettings
) -> tuple[dict[str, Any], list[str]]:
    """Return the `data` section and comments on it. `label` is None if no column has labels."""
    input_splits = plan_input_splits(source, storage)
    first_split = input_splits[0]
    data_section = {"train": source_path, **source_options}
    is_plain_text = all(input_split.format == "lines" for input_split in input_splits)
    if is_plain_text and source.format is None and len(input_splits) > MAX_LINE_FILES:
        data_section["format"] = "folders"
    elif first_split.format == "lines":
        label_path = _find_label_file(source_path, storage)
        data_section["train"] = {"path": source_path, "labels": label_path}
        label_names_path = os.path.join(os.path.dirname(source_path), LABEL_NAMES_FILE)
        if resolve_path(label_names_path, storage).exists():
            data_section["label_names"] = label_names_path
    elif first_split.format not in ("fasttext", "folders"):
        with attribute_errors_to(first_split.path):
            inferred = infer_columns(first_split, source)
        return {"train": source_path, **inferred.settings, **source_options}, inferred.comments
    return data_section, []


def _get_default_config_path(source_path: str) -> str:
    stem = Path(source_path).name.split(".")[0]
    if not stem or glob.has_magic(stem):
        stem = DEFAULT_CONFIG_STEM
    return f"{stem}.yaml"


def _find_label_file(text_path: str, storage: StorageSettings) -> str:
    """Return `text_path` with the last `text` in its file name replaced by `labels`."""
    label_path = re.sub(r"text(?!.*(text|/))", "labels", text_path)
    if label_path == text_path or not resolve_path(label_path, storage).exists():
        raise UserError(
            f"{text_path} is read as one text per line, and its directory has no label file for "
            "it. If it has columns, pass --format tsv or csv. Otherwise start a config with "
            "`data: {train: {path: TEXTS, labels: LABELS}}`."
        )
    return label_path


def _infer_label_sets(source: Source, storage: StorageSettings) -> InferredSettings | None:
    """Return the settings of a source whose first rows have several labels, or else None."""
    if len(source.label_columns) > 1 or source.label_separator:
        return InferredSettings({}, [])
    batches = (
        batch
        for input_split in plan_input_splits(source, storage)
        for batch in read_batches(input_split, source, source.label_columns)
    )
    labels: set[str] = set()
    row_count = 0
    for batch in batches:
        values = batch.extra_columns[source.label_column]
        lists = to_text_lists(values, source.label_column, None)
        if (pc.max(lists.value_lengths()).as_py() or 0) > 1:
            return InferredSettings({}, ["Some rows have several labels."])
        if not is_list_type(values.type):
            labels.update(lists.flatten().unique().to_pylist())
        row_count += len(values)
        if row_count >= LABEL_SAMPLE_ROWS:
            break
    if delimited_label := find_delimited_label(labels):
        separator, label = delimited_label
        comment = (
            f"The parts of labels such as {quote_value(label)} are labels too. If each value is "
            "one class, set `task: multiclass` and remove `label_separator`."
        )
        return InferredSettings({"label_separator": separator}, [comment])
    return None

"""Settings that locate the input rows and name their columns."""

import codecs
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hopper_spark.settings.base import Settings

Format = Literal["parquet", "csv", "tsv", "json", "jsonl", "xlsx", "lines", "fasttext", "folders"]


def _convert_path_to_text(raw_value: object) -> object:
    return os.fspath(raw_value) if isinstance(raw_value, os.PathLike) else raw_value


def to_list(raw_value: object) -> list[Any]:
    """Return one value or a sequence of values as a list, with booleans and paths as strings."""
    items = raw_value if isinstance(raw_value, list | tuple) else [raw_value]
    return [
        str(item).lower() if isinstance(item, bool) else _convert_path_to_text(item)
        for item in items
    ]


def convert_off_to_none(raw_value: object) -> object:
    """Return None for `False`, "false", "none" and "off", and any other value unchanged."""
    if raw_value is False or raw_value in ("false", "none", "off"):
        return None
    return raw_value


def _normalize_encoding(name: str) -> str:
    try:
        # Unlike `codecs.lookup`, this also rejects codecs that are not text encodings.
        "a".encode(name)
    except LookupError:
        raise ValueError(f"'{name}' is not an encoding: try utf-8, latin-1 or utf-16") from None
    return codecs.lookup(name).name


def _normalize_label_setting(raw_value: object) -> object:
    """Return a list of column names as a tuple, or as the name itself if it has only one."""
    if not isinstance(raw_value, list | tuple):
        return raw_value
    names = tuple(dict.fromkeys(map(str, to_list(raw_value))))
    if not names:
        raise ValueError("name the column of labels, or several 0/1 columns; got an empty list")
    return names if len(names) > 1 else names[0]


def _resolve_tab_alias(raw_value: object) -> object:
    return "\t" if raw_value in ("tab", "\\t") else raw_value


PathText = Annotated[str, BeforeValidator(_convert_path_to_text), Field(min_length=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(to_list), Field(min_length=1)]
FoldCount = Annotated[int, Field(ge=2, le=100)]
Delimiter = Annotated[str, BeforeValidator(_resolve_tab_alias), Field(pattern=r"^[\t !#-~]$")]
LabelSeparator = Annotated[str, BeforeValidator(_resolve_tab_alias), Field(min_length=1)]


class ReaderSettings(Settings):
    """How to parse a source. `data` sets these for all its sources, which may override them."""

    format: Format | None = None
    encoding: Annotated[str, AfterValidator(_normalize_encoding)] = "utf-8"
    columns: Names | None = None
    delimiter: Delimiter | None = None
    quoting: Literal["double", "backslash", "none"] | None = None
    sheet: Annotated[str, Field(min_length=1)] | None = None
    text: Names = ("text",)
    label: Annotated[str | tuple[str, ...], BeforeValidator(_normalize_label_setting)] = "label"
    label_separator: LabelSeparator | None = None
    id: str | None = None
    label_names: PathText | dict[str, str] | None = None
    where: dict[str, Names] = Field(default_factory=dict)
    max_rejected: Annotated[float, Field(ge=0, le=1)] = 0.05

    @property
    def label_columns(self) -> list[str]:
        """The names in `label`: one column of labels, or a 0/1 column for each label."""
        return [self.label] if isinstance(self.label, str) else list(self.label)

    @property
    def declares_label_sets(self) -> bool:
        """Whether `label` or `label_separator` gives a row several labels."""
        return len(self.label_columns) > 1 or self.label_separator is not None

    @property
    def label_column(self) -> str:
        """The name of the column of labels. For 0/1 columns, all their names, for messages."""
        return ", ".join(self.label_columns)


class Source(ReaderSettings):
    """One input: files (`path`), a Spark table (`table`) or a DataFrame (`frame`).

    A table's snapshot has both `path` and `table`. `table` is then only its name in messages.
    """

    path: Names | None = None
    labels: PathText | None = None
    table: str | None = None
    frame: Any = Field(None, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, raw_value: object) -> object:
        """Accept a path, a list of paths or a DataFrame in place of a mapping."""
        if isinstance(raw_value, str | os.PathLike | list | tuple):
            return {"path": raw_value}
        if hasattr(raw_value, "columns") and not isinstance(raw_value, cls):
            return {"frame": raw_value}
        return raw_value

    @model_validator(mode="after")
    def _require_one_origin(self) -> Self:
        origins = [origin for origin in (self.path, self.table, self.frame) if origin is not None]
        if len(origins) != 1:
            raise ValueError("set either `path` (files) or `table` (a Spark table)")
        return self


class Holdout(Settings):
    """How to split validation rows off the training data. `share` is their fraction."""

    share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    group: str | None = None
    time: str | None = None

    @property
    def columns(self) -> list[str]:
        """The input columns that the split reads."""
        return [name for name in (self.group, self.time) if name]

    @model_validator(mode="after")
    def _require_one_rule(self) -> Self:
        if self.group and self.time:
            raise ValueError(
                "hold out by `group` or by `time`, not by both; "
                f"got group={self.group!r} and time={self.time!r}"
            )
        return self


class DataSettings(ReaderSettings):
    """The `data` section of a config: the source of each split, and the validation strategy."""

    train: Source
    validation: Source | None = None
    test: Source | None = None
    unlabelled: Source | None = None
    root: PathText | None = None
    holdout: Holdout = Field(default_factory=Holdout)
    refit: bool = True
    folds: Annotated[FoldCount | Literal["auto"] | None, BeforeValidator(convert_off_to_none)] = (
        "auto"
    )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.validation and "holdout" in self.model_fields_set:
            raise ValueError("`holdout` cannot be combined with `validation`: remove `holdout`")
        if self.holdout.time and isinstance(self.folds, int):
            raise ValueError(
                f"`folds` ({self.folds}) cannot be combined with `holdout.time`, because folds "
                "would mix the times of training and validation rows: remove `folds`"
            )
        if self.unlabelled and not self.unlabelled.path:
            raise ValueError("`unlabelled` takes files: write the table to Parquet first")
        column_counts = {name: len(source.text) for name, source in self.get_sources().items()}
        if len(set(column_counts.values())) > 1:
            raise ValueError(
                "train, validation and test must name equally many `text` columns; "
                f"got {column_counts}"
            )
        return self

    def get_sources(self) -> dict[str, Source]:
        """Return the source of each configured split, with inherited settings and `root` set."""
        sources = {"train": self.train, "validation": self.validation, "test": self.test}
        return {
            split_name: self._resolve_paths(self._inherit_reader_settings(source))
            for split_name, source in sources.items()
            if source
        }

    def with_label_separators(self, separators: Mapping[str, str | None]) -> Self:
        """Return a copy in which each split's source has its separator from `separators`."""
        sources = {
            split_name: getattr(self, split_name).model_copy(update={"label_separator": separator})
            for split_name, separator in separators.items()
            if separator
        }
        return self.model_copy(update=sources)

    def get_unlabelled_source(self) -> Source | None:
        """Return the unlabelled source, if there is one.

        It inherits only `root`, because its layout usually differs from that of the labelled files.
        """
        if self.unlabelled is None:
            return None
        return self._resolve_paths(self.unlabelled)

    def _inherit_reader_settings(self, source: Source) -> Source:
        inherited_names = ReaderSettings.model_fields.keys() - source.model_fields_set
        return source.model_copy(update={name: getattr(self, name) for name in inherited_names})

    def _resolve_paths(self, source: Source) -> Source:
        resolved_paths: dict[str, str | tuple[str, ...] | None] = {"path": None}
        if source.path:
            resolved_paths["path"] = tuple(self._prepend_root(path) for path in source.path)
        if source.labels is not None:
            resolved_paths["labels"] = self._prepend_root(source.labels)
        if isinstance(source.label_names, str):
            resolved_paths["label_names"] = self._prepend_root(source.label_names)
        return source.model_copy(update=resolved_paths)

    def _prepend_root(self, path: str) -> str:
        if not self.root or re.match(r"~|[A-Za-z][A-Za-z0-9+.-]+:/", path):
            return path
        return os.path.join(self.root, path)

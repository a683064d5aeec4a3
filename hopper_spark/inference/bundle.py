"""A bundle in memory: a manifest and the Parquet files of its tables."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import metadata
from typing import Self

import msgspec
import pyarrow as pa
from pydantic import JsonValue

from hopper_spark.errors import UserError
from hopper_spark.inference.bundle_files import BundleFile
from hopper_spark.inference.manifest import (
    BUNDLE_FORMAT,
    DriftReference,
    MetricsBySplit,
    compute_checksum,
    parse_manifest,
)
from hopper_spark.inference.migrations import migrate_manifest
from hopper_spark.models.artifact import ModelArtifact, TableSource
from hopper_spark.models.blend import get_leaf_artifacts
from hopper_spark.models.registry import get_scorer_class
from hopper_spark.settings.text import TextSettings
from hopper_spark.tasks.abstention import Abstention
from hopper_spark.tasks.base import Task
from hopper_spark.tasks.decision import DecisionParameters
from hopper_spark.tasks.lookup import get_task_class
from hopper_spark.version import VERSION

ColumnNames = str | Sequence[str] | None

CORE_LIBRARIES = ("numpy", "numba", "pyarrow")
# The distribution behind each tokenizer or text setting that needs one.
TEXT_LIBRARIES = {
    "nltk": "nltk",
    "spark_nlp": "spark-nlp",
    "spelling": "pyspellchecker",
    "lemmas": "simplemma",
    "stem": "pystemmer",
}


class Bundle:
    """An immutable trained model. A pickled bundle includes the content of all its files.

    Attributes:
        raw_manifest: The JSON of `manifest.json`, exactly as it is stored.
        manifest: The parsed manifest, migrated to the current format.
        files: The file of each table, by table name.
    """

    def __init__(self, raw_manifest: dict[str, JsonValue], files: Mapping[str, BundleFile]) -> None:
        self.raw_manifest = raw_manifest
        self.manifest = migrate_manifest(parse_manifest(raw_manifest))
        self.files = files

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, JsonValue], dict[str, BundleFile]]]:
        return type(self), (self.raw_manifest, dict(self.files))

    @property
    def checksum(self) -> str:
        """The model's identifier. Bundles with equal checksums make equal predictions."""
        return self.manifest.checksum

    @property
    def size_bytes(self) -> int:
        """The total size of the table files."""
        return sum(file.size_bytes for file in self.files.values())

    @property
    def artifact(self) -> ModelArtifact:
        """The trained model. Its tables are decoded only when a scorer looks them up."""
        return ModelArtifact(
            family=self.manifest.family,
            details=self.manifest.details,
            text=self.manifest.text,
            table_sources=self.files,
        )

    @cached_property
    def text_settings(self) -> list[TextSettings]:
        """The distinct text settings of the model or, for an ensemble, of all its members."""
        return list(dict.fromkeys(leaf.text for leaf in get_leaf_artifacts(self.artifact)))

    @property
    def decision_parameters(self) -> DecisionParameters:
        """The parameters that turn scores into predictions."""
        return DecisionParameters(
            inverse_temperature=self.manifest.inverse_temperature,
            calibration=self.manifest.calibration,
            class_calibration=self.manifest.class_calibration,
            label_calibration=self.manifest.label_calibration,
            threshold=self.manifest.threshold,
            min_confidence=self.manifest.min_confidence,
        )

    @property
    def task_class(self) -> type[Task]:
        """The task for which the model was trained."""
        return get_task_class(self.decision_parameters)

    def resolve_min_confidence(self, min_confidence: float | None) -> float | None:
        """Return the threshold to apply: `min_confidence`, even if it is 0, or the stored one."""
        return self.manifest.min_confidence if min_confidence is None else min_confidence

    def resolve_text_columns(self, names: ColumnNames) -> list[str]:
        """Return the input columns to read: `names`, or by default the columns of training.

        Raises:
            UserError: The number of names differs from the model's number of text fields.
        """
        fields = self.manifest.fields
        column_names = [names] if isinstance(names, str) else list(names or fields)
        if len(column_names) != len(fields):
            raise UserError(
                f"This model reads {len(fields)} text columns ({', '.join(fields)}), "
                f"but {len(column_names)} were named. Name one for each, in that order."
            )
        return column_names

    def get_external_pipelines(self) -> dict[TextSettings, pa.Table]:
        """Return the saved Spark NLP pipeline of each text setting that has one."""
        pipelines = {}
        for settings in self.text_settings:
            if settings.spark_nlp:
                # In an ensemble, the name is prefixed with the index of a member.
                suffix = get_pipeline_table_name(settings)
                table_name = next(name for name in self.files if name.endswith(suffix))
                pipelines[settings] = self.files[table_name].read_table()
        return pipelines

    def with_decision(self, parameters: DecisionParameters) -> Bundle:
        """Return a copy with these decision parameters, which change the checksum."""
        entries: dict[str, object] = {
            "task": get_task_class(parameters).name,
            "sharpness": parameters.inverse_temperature,
            "calibration": parameters.calibration,
        }
        optional_entries = {
            "class_calibration": parameters.class_calibration,
            "label_calibration": parameters.label_calibration,
            "threshold": parameters.threshold,
        }
        entries |= {key: value for key, value in optional_entries.items() if value is not None}
        other_entries = {
            key: value for key, value in self.raw_manifest.items() if key not in optional_entries
        }
        return _assemble_bundle(other_entries | entries, self.files)

    def with_abstention(self, abstention: Abstention) -> Bundle:
        """Return a copy with the outcome of a target. Its threshold changes the checksum."""
        entries: dict[str, object] = {**self.raw_manifest, "abstention": abstention}
        entries.pop("min_confidence", None)
        if abstention.is_reached:
            entries["min_confidence"] = abstention.min_confidence
        return _assemble_bundle(entries, self.files)

    def with_metadata(
        self,
        *,
        type_name: str | None = None,
        drift_reference: DriftReference | None = None,
        metrics: MetricsBySplit | None = None,
        training_index_sha256: str | None = None,
        label_column: str | tuple[str, ...] | None = None,
        label_separator: str | None = None,
        label_names: Mapping[str, str] | None = None,
    ) -> Bundle:
        """Return a copy with the `Manifest` fields that are not None. The checksum is unchanged."""
        entries = {
            "type": type_name,
            "profile": drift_reference,
            "metrics": metrics,
            "seen": training_index_sha256,
            "label_column": label_column,
            "label_separator": label_separator,
            "label_names": label_names,
        }
        changed_entries = {key: value for key, value in entries.items() if value is not None}
        return _assemble_bundle({**self.raw_manifest, **changed_entries}, self.files)


def create_bundle(
    artifact: ModelArtifact, *, labels: Sequence[str], fields: Sequence[str]
) -> Bundle:
    """Serialize `artifact` as an uncalibrated bundle. Tables from other bundles are not decoded.

    Args:
        artifact: The trained model.
        labels: The class labels, in the order of the score columns.
        fields: The names of the text columns in training.
    """
    files = {name: _to_bundle_file(source) for name, source in artifact.table_sources.items()}
    entries = {
        "format": BUNDLE_FORMAT,
        "family": artifact.family,
        "labels": list(labels),
        "fields": list(fields),
        "text": artifact.text.model_dump(mode="json"),
        "details": dict(artifact.details),
        "tables": {name: file.sha256 for name, file in files.items()},
        "versions": {"hopper": VERSION, **_get_library_versions(artifact)},
        "sharpness": 1.0,
    }
    return _assemble_bundle(entries, files)


def get_pipeline_table_name(text: TextSettings) -> str:
    """Return the name of the table that holds the Spark NLP pipeline of stored text settings."""
    assert text.spark_nlp
    return f"pipeline_{text.spark_nlp.pipeline}"


def _assemble_bundle(entries: Mapping[str, object], files: Mapping[str, BundleFile]) -> Bundle:
    """Convert `entries` to the JSON that a reader would get, and add its checksum."""
    raw_manifest = json.loads(json.dumps(entries, default=msgspec.to_builtins))
    raw_manifest["checksum"] = compute_checksum(raw_manifest)
    return Bundle(raw_manifest, files)


def _to_bundle_file(source: TableSource) -> BundleFile:
    if isinstance(source, BundleFile):
        return source
    return BundleFile.from_table(source if isinstance(source, pa.Table) else source.read_table())


def _get_library_versions(artifact: ModelArtifact) -> dict[str, str]:
    """Return the installed versions of the libraries on which the model's output depends."""
    library_names = list(CORE_LIBRARIES)
    for leaf in get_leaf_artifacts(artifact):
        library_names.extend(get_scorer_class(leaf.family).libraries)
        for name in (leaf.text.tokenizer, *leaf.text.model_dump(exclude_defaults=True)):
            if name in TEXT_LIBRARIES:
                library_names.append(TEXT_LIBRARIES[name])
    return {
        distribution.name.lower(): distribution.version
        for library_name in dict.fromkeys(library_names)
        for distribution in metadata.distributions(name=library_name)
    }

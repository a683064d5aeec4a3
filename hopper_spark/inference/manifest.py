"""The schema and the checksum of a bundle's `manifest.json`."""

import hashlib
import json
from typing import Any

import msgspec
from pydantic import JsonValue

from hopper_spark.settings.text import TextSettings
from hopper_spark.tasks.abstention import Abstention
from hopper_spark.tasks.calibration import ClassCalibration
from hopper_spark.tasks.label_calibration import LabelCalibration

BUNDLE_FORMAT = 4
CHECKSUM_LENGTH = 16
# The keys that predictions depend on. Metrics and library versions are not among them.
CHECKSUM_KEYS = (
    "format",
    "family",
    "labels",
    "fields",
    "text",
    "details",
    "sharpness",
    "calibration",
    "class_calibration",
    "label_calibration",
    "threshold",
    "min_confidence",
    "tables",
)

type MetricsBySplit = dict[str, dict[str, int | float | None]]


class DriftReference(msgspec.Struct, frozen=True, kw_only=True):
    """The distributions of held-out rows, with which scoring compares new input.

    Attributes:
        rank_histogram: Token counts, binned by the token's frequency rank in the training rows.
        prediction_counts: The number of predictions of each class, in the order of the labels.
            For multi-label, a last entry counts the rows with no predicted label.
    """

    rank_histogram: list[float] = msgspec.field(name="bands")
    prediction_counts: list[int | float] = msgspec.field(name="predictions")


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The parsed content of `manifest.json`.

    It is never serialized: the checksum distinguishes an absent key from a null one and an integer
    from a float, so a `Bundle` keeps the raw JSON and writes that.

    Attributes:
        format: The version of the bundle format.
        family: The scorer family, which determines how `details` and the tables are interpreted.
        labels: The class labels, in the order of the score columns.
        fields: The names of the text columns in training.
        text: The text settings. Each member of an ensemble also has its own, in `details`.
        details: The family's parameters.
        tables: The SHA-256 of each table's Parquet file, by table name.
        versions: The versions of Hopper and of the libraries that trained the model.
        checksum: The model's identifier, a hash of the keys in `CHECKSUM_KEYS`.
        type_name: The model type in the config. It is empty until training has finished.
        task_name: The task that the model was trained for. Formats 1 to 3 have none.
        inverse_temperature: The factor applied to the scores before the softmax.
        calibration: The x and y coordinates of the curve from probability to confidence.
        class_calibration: The rest of a classifier's calibration. Formats 1 to 3 have none.
        label_calibration: The calibration and thresholds of a multi-label model.
        threshold: The decision threshold on the margin. Only detectors have one.
        min_confidence: The confidence below which the model abstains, unless a caller overrides it.
        abstention: The outcome of the config's `target_precision`, if it had one.
        drift_reference: The reference for drift metrics. Format 1 has none.
        metrics: The headline metrics of the validation and test splits.
        training_index_sha256: The SHA-256 of the file of training row hashes. Format 1 has none.
        label_column: The label column in training, or its 0/1 columns. Formats 1 to 3 have none.
        label_separator: The `label_separator` of training, if it had one.
        label_names: The `label_names` of training, by the class key of the raw label.
    """

    format: int
    family: str
    labels: list[str]
    fields: list[str]
    text: TextSettings
    details: dict[str, Any]
    tables: dict[str, str]
    versions: dict[str, str] = {}
    checksum: str
    type_name: str = msgspec.field(name="type", default="")
    task_name: str | None = msgspec.field(name="task", default=None)
    inverse_temperature: float = msgspec.field(name="sharpness")
    calibration: list[list[float]] | None = None
    class_calibration: ClassCalibration | None = None
    label_calibration: LabelCalibration | None = None
    threshold: float | None = None
    min_confidence: float | None = None
    abstention: Abstention | None = None
    drift_reference: DriftReference | None = msgspec.field(name="profile", default=None)
    metrics: MetricsBySplit = {}
    training_index_sha256: str | None = msgspec.field(name="seen", default=None)
    label_column: str | tuple[str, ...] | None = None
    label_separator: str | None = None
    label_names: dict[str, str] = {}


def parse_manifest(raw_manifest: dict[str, JsonValue]) -> Manifest:
    """Parse a manifest's JSON, ignoring unknown keys.

    Raises:
        msgspec.ValidationError: A key is missing, or a value has the wrong type.
    """
    return msgspec.convert(raw_manifest, Manifest, dec_hook=_parse_settings)


def compute_checksum(raw_manifest: dict[str, JsonValue]) -> str:
    """Return the checksum of a manifest's JSON as stored, before any default or migration."""
    hashed_entries = {key: raw_manifest[key] for key in CHECKSUM_KEYS if key in raw_manifest}
    canonical_json = json.dumps(hashed_entries, sort_keys=True)
    return hashlib.sha256(canonical_json.encode()).hexdigest()[:CHECKSUM_LENGTH]


def _parse_settings(settings_class: type[TextSettings], raw_value: object) -> TextSettings:
    return settings_class.model_validate(raw_value)

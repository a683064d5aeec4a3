"""`hopper submission`: writes the predicted labels of each input row, in the input's order."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.inference.bundle import Bundle
from hopper_spark.inference.predictor import Predictor
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import StoragePath, paths_overlap
from hopper_spark.storage.readers.base import BLANK_REASONS
from hopper_spark.storage.readers.dispatch import InputBatch, read_batches
from hopper_spark.storage.readers.input_planning import plan_input_splits, resolve_locations
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.label_encoding import get_class_key, read_label_names
from hopper_spark.text.columns import TextColumns
from hopper_spark.text.quoting import quote_value

# The start of a cell that a spreadsheet would evaluate. A signed number is not a formula.
FORMULA_PATTERN = re.compile(r"[=@\t\r].|[+-](?![\d.]*$)")
DEFAULT_LABEL_SEPARATOR = ","


class SubmissionResult(msgspec.Struct, frozen=True, kw_only=True):
    """The file that was written, its number of rows, and the model's checksum."""

    path: str
    row_count: int = msgspec.field(name="rows")
    checksum: str = msgspec.field(name="model")


@dataclass(frozen=True, kw_only=True, slots=True)
class PredictedRow:
    """An input row's location and id, with its predicted labels."""

    file: str
    position: int
    id: str | None
    labels: list[str]


def write_submission(
    bundle: Bundle, source: Source, output_path: StoragePath, *, with_ids: bool, overwrite: bool
) -> SubmissionResult:
    """Write the predictions of `bundle` for `source` to one file, as shared tasks require.

    Args:
        bundle: The model.
        source: The input. Its `label_names` are applied in reverse, to restore the original labels.
            Its `label_separator` joins the labels of a row.
        output_path: The file to write.
        with_ids: Whether to write CSV rows of id and label, instead of labels alone.
        overwrite: Whether an existing file may be replaced.

    Raises:
        UserError: `output_path` cannot be used, or an input row is malformed.
    """
    storage = output_path.storage
    if any(paths_overlap(output_path, path) for path in resolve_locations(source, storage)):
        raise UserError(f"{output_path} is among the input. Choose another --output.")
    if output_path.is_directory() or (output_path.exists() and not overwrite):
        raise UserError(
            f"{output_path} exists. Choose another --output, or pass --overwrite for a file."
        )
    output_labels = _get_output_labels(bundle, source, storage)
    separator = source.label_separator or bundle.manifest.label_separator or DEFAULT_LABEL_SEPARATOR
    if bundle.task_class.has_label_sets:
        _require_unambiguous_separator(separator, output_labels.values())
    if not with_ids and len(f"{separator.join(output_labels.values())}.".splitlines()) > 1:
        raise UserError(
            "A label or `label_separator` contains a line break, so a row cannot be one line. "
            "Pass --ids."
        )

    format_rows = _format_csv_rows if with_ids else _format_label_lines
    row_count = 0
    with output_path.create_file() as sink:
        for rows in _predict_source(bundle, source, storage):
            cells = [separator.join(output_labels[label] for label in row.labels) for row in rows]
            sink.write(format_rows(rows, cells).encode())
            row_count += len(rows)
    return SubmissionResult(path=str(output_path), row_count=row_count, checksum=bundle.checksum)


def _get_output_labels(bundle: Bundle, source: Source, storage: StorageSettings) -> dict[str, str]:
    """Map each of the model's labels to the label that `source.label_names` replaces by it."""
    label_names = read_label_names(source, storage)
    original_labels = {get_class_key(name): label for label, name in label_names.items()}
    return {
        label: original_labels.get(get_class_key(label)) or label
        for label in bundle.manifest.labels
    }


def _require_unambiguous_separator(separator: str, labels: Iterable[str]) -> None:
    for label in labels:
        if separator in label:
            raise UserError(
                f"The label {quote_value(label)} contains the separator {separator!r}. "
                "Choose another `label_separator` (--label-separator)."
            )


def _format_label_lines(rows: list[PredictedRow], label_cells: list[str]) -> str:
    return "".join(f"{cell}\n" for cell in label_cells)


def _format_csv_rows(rows: list[PredictedRow], label_cells: list[str]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        (_escape_formula(row.id or ""), _escape_formula(cell))
        for row, cell in zip(rows, label_cells, strict=True)
    )
    return buffer.getvalue()


def _escape_formula(cell: str) -> str:
    return f"'{cell}" if FORMULA_PATTERN.match(cell) else cell


def _predict_source(
    bundle: Bundle, source: Source, storage: StorageSettings
) -> Iterator[list[PredictedRow]]:
    """Yield the rows of each batch in input order.

    A blank row gets the prediction for an empty text. Omitting it would misalign all later lines.
    """
    predictor = Predictor(bundle)
    empty_row = [pa.array([""], pa.large_string())] * len(bundle.manifest.fields)
    [blank_labels] = _predict_labels(predictor, empty_row)
    for input_split in plan_input_splits(source, storage):
        for batch in read_batches(input_split, source, max_listed_rows=None):
            rows = _predict_accepted_rows(predictor, batch) + _label_blank_rows(batch, blank_labels)
            yield sorted(rows, key=lambda row: (row.file, row.position))


def _predict_labels(predictor: Predictor, texts: TextColumns) -> list[list[str]]:
    """Return the list of predicted labels of each row."""
    predictions = predictor.predict_usable_rows(TextBatch(texts))["prediction"].to_pylist()
    return [value if isinstance(value, list) else [value] for value in predictions]


def _predict_accepted_rows(predictor: Predictor, batch: InputBatch) -> list[PredictedRow]:
    origins = batch.origins.to_pydict()
    label_lists = _predict_labels(predictor, batch.texts)
    return [
        PredictedRow(file=file, position=position, id=row_id, labels=labels)
        for file, position, row_id, labels in zip(
            origins["file"], origins["position"], origins["id"], label_lists, strict=True
        )
    ]


def _label_blank_rows(batch: InputBatch, labels: list[str]) -> list[PredictedRow]:
    rows = []
    for row in batch.rejected_rows:
        if row.reason not in BLANK_REASONS:
            raise UserError(
                f"{row.file} at {row.position}: {row.reason}. A submission needs every row, "
                "so correct that one."
            )
        rows.append(PredictedRow(file=row.file, position=row.position, id=row.id, labels=labels))
    return rows

"""`hopper predict`: classify texts in this process."""

import atexit
import gc
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypedDict

import hopper_spark
from hopper_spark.cli.formatting import escape_separators
from hopper_spark.cli.text_input import add_text_arguments, read_text_batches

if TYPE_CHECKING:
    import pyarrow as pa

SUMMARY = "print each text's label and confidence, without Spark"
GC_ALLOCATION_THRESHOLD = 1_000_000
LIST_SEPARATOR = ","


class ReconstructionRow(TypedDict):
    """One row of `Model.reconstruct`."""

    tokens: list[str]
    reconstruction: list[str]
    total_loss: float
    mean_loss: float
    relative_loss: float | None


def add_arguments(parser: ArgumentParser) -> None:
    add_text_arguments(parser)
    parser.add_argument(
        "--min-confidence",
        type=float,
        metavar="P",
        help="omit a label below this confidence (default: the model's own threshold)",
    )
    parser.add_argument(
        "--top",
        type=int,
        metavar="K",
        help="also print K labels with their probabilities, the predicted one first",
    )


def run_command(arguments: Namespace) -> None:
    # Start-up dominates this command, and imports allocate long-lived objects. Traversing them for
    # garbage, during the imports and again at exit, frees nothing.
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)
    model = hopper_spark.load(arguments.model, trust_pipeline=arguments.trust_pipeline)
    label_cells = {label: escape_separators(label or "") for label in [None, *model.labels]}
    for texts in read_text_batches(arguments.texts, model.fields):
        predictions = model.predict(
            texts, min_confidence=arguments.min_confidence, top=arguments.top
        )
        lines = _format_predictions(predictions, label_cells)
        if model.reconstructs:
            reconstructions = model.reconstruct(texts).to_pylist()
            lines = list(map(_append_reconstruction, lines, reconstructions, strict=True))
        print("\n".join(lines), flush=True)


def _format_predictions(predictions: pa.Table, label_cells: Mapping[str | None, str]) -> list[str]:
    """Return a tab-separated line for each row: the label, the numeric columns, any ranking."""
    columns = predictions.to_pydict()
    top_labels = columns.pop("top_labels", None)
    top_confidences = columns.pop("top_confidences", None)
    labels, *numeric_columns = columns.values()
    cell_columns = [[_format_labels(value, label_cells) for value in labels]]
    cell_columns += [list(map(_format_numbers, values)) for values in numeric_columns]
    if top_labels is not None:
        rankings = zip(top_labels, top_confidences, strict=True)
        cell_columns.append([_format_ranking(*ranking, label_cells) for ranking in rankings])
    return list(map("\t".join, zip(*cell_columns, strict=True)))


def _format_labels(value: str | list[str] | None, label_cells: Mapping[str | None, str]) -> str:
    """Return a label, or a list of labels in which `LIST_SEPARATOR` is escaped."""
    if not isinstance(value, list):
        return label_cells[value]
    return LIST_SEPARATOR.join(
        label_cells[label].replace(LIST_SEPARATOR, f"\\{LIST_SEPARATOR}") for label in value
    )


def _format_numbers(value: float | list[float] | None) -> str:
    if isinstance(value, list):
        return LIST_SEPARATOR.join(map(_format_numbers, value))
    return "" if value is None else f"{value:.4f}"


def _format_ranking(
    labels: list[str] | None, confidences: list[float] | None, label_cells: Mapping[str | None, str]
) -> str:
    """Return each label followed by its confidence, separated by tabs. A blank text has none."""
    pairs = zip(labels or [], confidences or [], strict=True)
    return "\t".join(f"{label_cells[label]}\t{confidence:.4f}" for label, confidence in pairs)


def _append_reconstruction(prediction_line: str, row: ReconstructionRow) -> str:
    """Add a text's reconstruction below the line of its prediction."""
    label = prediction_line.partition("\t")[0] or "none"
    if row["relative_loss"] is None:
        relative_loss = "too short, or too few words in the vocabulary, to score"
    else:
        relative_loss = f"relative loss {row['relative_loss']:.2f}"
    return (
        f"{prediction_line}\n"
        f"  tokens:         {' '.join(row['tokens'])}\n"
        f"  reconstruction: {' '.join(row['reconstruction'])}\n"
        f"  loss:           total {row['total_loss']:.2f}, mean {row['mean_loss']:.2f}\n"
        f"  verdict:        {label}; {relative_loss}"
    )

"""The report's charts, as inline SVG.

Labels are written as escaped SVG text, not as paths, so that the browser's fonts draw emoji.
This is the only module that marks markup as safe from the templates' autoescaping.
"""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple

import numpy as np
from markupsafe import Markup, escape

from hopper_spark.kernels.jit import Array
from hopper_spark.tasks.abstention import CoveragePoint

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE = "#2563eb"
GREY = "#94a3b8"
ORANGE = "#ea580c"
MAX_LABEL_LENGTH = 24
MAX_SETTINGS_LABEL_LENGTH = 60
MAX_TITLE_LENGTH = 70
MAX_LABELLED_BARS = 30
MIN_RELIABILITY_BIN_ROWS = 20
HALF_PAGE_WIDTH_INCHES = 4.6
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hopper",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 10,
    "legend.frameon": False,
}


class FigureSize(NamedTuple):
    """The size of a chart in inches."""

    width: float
    height: float


def _truncate_label(label: str, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Replace control characters, which XML forbids, and shorten `label` to `max_length`."""
    text = re.sub(r"[\x00-\x1f\x7f]", " ", label)
    if len(text) <= max_length:
        return text
    return text[: max_length - 1] + "\u2026"


def _convert_to_inline_svg(document: str, title: str) -> Markup:
    """Remove the XML prologue, metadata and fixed height of matplotlib's SVG `document`."""
    element = re.sub(r"(?s)<metadata>.*?</metadata>", "", document.partition("<svg")[2])
    attributes, _, content = element.partition(">")
    size_attributes = " ".join(re.findall(r'(?:width|viewBox)="[^"]*"', attributes))
    # Matplotlib has escaped every label in `content`.
    return Markup(f'<svg role="img" aria-label="{escape(title)}" {size_attributes}>{content}')


def _render_as_svg[**Parameters](
    draw: Callable[Concatenate[Axes, Parameters], FigureSize],
) -> Callable[Concatenate[str, Parameters], Markup]:
    """Convert a function that draws on `Axes` into one that takes a title and returns SVG."""

    @wraps(draw)
    def render_chart(title: str, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Markup:
        # Importing matplotlib is slow, and some reports have no chart.
        import matplotlib
        from matplotlib.figure import Figure

        document = io.StringIO()
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            # Matplotlib warns about glyphs that its fonts lack, but the browser draws the text.
            warnings.simplefilter("ignore")
            figure = Figure()
            axes = figure.subplots()
            figure.set_size_inches(draw(axes, *args, **kwargs))
            axes.set_title(_truncate_label(title, MAX_TITLE_LENGTH))
            figure.savefig(document, format="svg", bbox_inches="tight", transparent=True)
        return _convert_to_inline_svg(document.getvalue(), title)

    return render_chart


def _set_row_labels(axes: Axes, labels: Sequence[str], max_length: int = MAX_LABEL_LENGTH) -> None:
    """Label the y axis with `labels`, from top to bottom."""
    axes.set_yticks(range(len(labels)), [_truncate_label(label, max_length) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)


@_render_as_svg
def draw_intervals(
    axes: Axes, model_names: Sequence[str], scores_by_split: Mapping[str, Array]
) -> FigureSize:
    """Plot scores with confidence intervals, for one or two splits.

    Each array of `scores_by_split` has one row for each model: the score, and the lower and upper
    bounds of its interval.
    """
    offsets = (-0.14, 0.14) if len(scores_by_split) > 1 else (0.0,)
    for (split_name, scores), offset, colour in zip(
        scores_by_split.items(), offsets, (BLUE, ORANGE), strict=False
    ):
        positions = np.arange(len(model_names)) + offset
        axes.hlines(positions, 100 * scores[:, 1], 100 * scores[:, 2], colour)
        axes.plot(100 * scores[:, 0], positions, "o", color=colour, label=split_name)
    _set_row_labels(axes, model_names)
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(0, 0), borderaxespad=2, ncols=2)
    return FigureSize(HALF_PAGE_WIDTH_INCHES, 0.4 + 0.36 * len(model_names))


@_render_as_svg
def draw_bars(axes: Axes, counts: Mapping[str, float]) -> FigureSize:
    """Plot `counts` in descending order. With too many to label, plot only their distribution."""
    names = sorted(counts, key=lambda name: -counts[name])
    values = [counts[name] for name in names]
    if len(names) > MAX_LABELLED_BARS:
        axes.stairs(values, fill=True, color=BLUE)
        axes.set_xlabel(f"all {len(names):,}, from the largest: {_truncate_label(names[0])}")
        return FigureSize(HALF_PAGE_WIDTH_INCHES, 3)
    axes.barh(range(len(names)), values, color=BLUE)
    _set_row_labels(axes, names)
    return FigureSize(HALF_PAGE_WIDTH_INCHES, 0.5 + 0.2 * len(names))


@_render_as_svg
def draw_scores(axes: Axes, names: Sequence[str], scores: Sequence[float]) -> FigureSize:
    """Plot one score for each name, and highlight the highest."""
    colours = [ORANGE if score == max(scores) else BLUE for score in scores]
    axes.scatter(100 * np.array(scores), range(len(names)), c=colours)
    _set_row_labels(axes, names, MAX_SETTINGS_LABEL_LENGTH)
    axes.grid(alpha=0.3)
    return FigureSize(3.2, 0.5 + 0.22 * len(names))


@_render_as_svg
def draw_learning_curves(
    axes: Axes, epochs: Sequence[int], values_by_metric: Mapping[str, Sequence[float]]
) -> FigureSize:
    """Plot one line for each metric."""
    for metric, values in values_by_metric.items():
        axes.plot(epochs, values, ".-", label=metric.replace("_", " "))
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.set_xlabel("epoch")
    axes.legend()
    return FigureSize(HALF_PAGE_WIDTH_INCHES, 2.6)


def merge_sparse_bins(bins: Array) -> Array:
    """Sum adjacent columns until each row count, in `bins[0]`, is `MIN_RELIABILITY_BIN_ROWS`."""
    row_counts = bins[0]
    start_indices = [0]
    for index in range(1, len(row_counts)):
        merged_count = row_counts[start_indices[-1] : index].sum()
        if min(merged_count, row_counts[index:].sum()) >= MIN_RELIABILITY_BIN_ROWS:
            start_indices.append(index)
    return np.add.reduceat(bins, start_indices, axis=1)


@_render_as_svg
def draw_reliability(axes: Axes, bins_by_model: Mapping[str, Array]) -> FigureSize:
    """Plot precision against mean confidence, with sparse confidence bins merged.

    Each array of `bins_by_model` has three rows: the number of predictions in each bin, the sum of
    their confidence, and the number that are correct.
    """
    axes.plot([0, 1], [0, 1], "--", color=GREY)
    for model_name, bins in bins_by_model.items():
        row_counts, confidence_sums, correct_counts = merge_sparse_bins(bins)
        mean_confidence = confidence_sums / row_counts
        precision = correct_counts / row_counts
        axes.plot(mean_confidence, precision, ".-", label=_truncate_label(model_name))
    axes.set(xlabel="confidence", ylabel="precision")
    axes.legend()
    return FigureSize(HALF_PAGE_WIDTH_INCHES, 3.8)


@_render_as_svg
def draw_precision_coverage(
    axes: Axes,
    points_by_model: Mapping[str, Sequence[CoveragePoint]],
    target_precision: float | None,
) -> FigureSize:
    """Plot one curve for each model, and a horizontal line at `target_precision`."""
    for model_name, points in points_by_model.items():
        coverages = [100 * point.coverage for point in points if point.precision is not None]
        precisions = [100 * point.precision for point in points if point.precision is not None]
        axes.plot(coverages, precisions, ".-", label=_truncate_label(model_name))
    if target_precision is not None:
        axes.axhline(100 * target_precision, linestyle="--", color=GREY, label="target")
    axes.set(xlabel="coverage (%)", ylabel="precision (%)", xlim=(0, 102))
    axes.grid(alpha=0.3)
    axes.legend()
    return FigureSize(HALF_PAGE_WIDTH_INCHES, 3.8)

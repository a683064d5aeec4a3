"""The tables and sentences about a run that the HTML report and the CLI share."""

from collections.abc import Mapping
from typing import NamedTuple

from hopper_spark.results.run import MetricDifference, RunResult
from hopper_spark.tasks.metrics import ClassMetrics, SplitMetrics

METRIC_TITLES = {
    "macro_f1": "macro F1",
    "micro_f1": "micro F1",
    "precision_at_1": "precision at 1",
    "accuracy": "accuracy",
    "roc_auc": "ROC AUC",
    "precision": "precision",
    "recall": "recall",
    "alert_rate": "alert rate",
}
MULTICLASS_METRICS = ("macro_f1", "accuracy")
MULTILABEL_METRICS = ("macro_f1", "micro_f1", "precision_at_1")
DETECTION_METRICS = ("roc_auc", "precision", "recall", "alert_rate")


class Table(NamedTuple):
    """Cells of plain text, which are not escaped for any output format."""

    header: list[str]
    rows: list[list[str]]


def build_leaderboard(result: RunResult) -> Table:
    """Return each model's name, type, metrics in percent and training time, best model first.

    `result` must contain at least one trained model. A metric that was not measured for the best
    model, such as recall on unlabelled rows, has no column.
    """
    columns = [
        (split_name, metric)
        for split_name, split_metrics in result.models[result.ranking[0]].metrics_by_split.items()
        for metric in _select_metrics(split_metrics, result.metric)
        if split_metrics.get_value(metric) is not None
    ]
    metric_titles = [f"{split_name} {METRIC_TITLES[metric]}" for split_name, metric in columns]
    rows = []
    for name in result.ranking:
        model = result.models[name]
        cells = [name, model.type_name]
        for split_name, metric in columns:
            value = model.metrics_by_split[split_name].get_value(metric)
            cells.append("" if value is None else f"{100 * value:.2f}")
        cells.append("" if model.training_seconds is None else f"{model.training_seconds:.1f}")
        rows.append(cells)
    return Table(["model", "type", *metric_titles, "seconds"], rows)


def describe_metrics(metrics: SplitMetrics) -> str:
    """Return a classifier's main metrics in a phrase such as `macro F1 71.20, accuracy 80.00`."""
    return ", ".join(
        f"{METRIC_TITLES[metric]} {100 * value:.2f}"
        for metric in _select_metrics(metrics)
        if (value := metrics.get_value(metric)) is not None
    )


def _select_metrics(metrics: SplitMetrics, ranking_metric: str = "macro_f1") -> tuple[str, ...]:
    """Return the names of the main metrics of a split, which include `ranking_metric`."""
    if ranking_metric in DETECTION_METRICS:
        return DETECTION_METRICS
    names = MULTICLASS_METRICS if metrics.precision_at_1 is None else MULTILABEL_METRICS
    return names if ranking_metric in names else (*names, ranking_metric)


def rank_classes(per_class: Mapping[str, ClassMetrics]) -> list[str]:
    """Return the labels by ascending F1, then by descending size. Those without rows are last."""

    def get_sort_key(label: str) -> tuple[bool, float, int]:
        metrics = per_class[label]
        return not metrics.support, metrics.f1, -metrics.support

    return sorted(per_class, key=get_sort_key)


def build_class_table(per_class: Mapping[str, ClassMetrics]) -> Table:
    """Return each class's metrics in percent and its number of rows, worst class first."""
    rows = []
    for label in rank_classes(per_class):
        metrics = per_class[label]
        rows.append(
            [
                label,
                f"{100 * metrics.precision:.1f}",
                f"{100 * metrics.recall:.1f}",
                f"{100 * metrics.f1:.1f}",
                f"{metrics.support:,}",
            ]
        )
    return Table(["class", "precision", "recall", "F1", "rows"], rows)


def get_reported_split(result: RunResult) -> str:
    """Return the split whose metrics are shown in detail: `test` if it was evaluated."""
    return "validation" if result.models[result.ranking[0]].test is None else "test"


def describe_lead(result: RunResult) -> list[str]:
    """Return, for each split, whether the best model significantly outperforms the runner-up."""
    lead = result.lead
    if lead is None:
        return []
    sentences = []
    for split_name, difference in (("validation", lead.validation), ("test", lead.test)):
        if difference is None:
            continue
        lower_bound, upper_bound = difference.interval
        relation = "behind" if difference.gain < 0 else "ahead of"
        sentences.append(
            f"On the {split_name} rows, {result.best} is {100 * abs(difference.gain):.2f} points "
            f"{relation} {lead.runner_up} (95% interval of the lead: {100 * lower_bound:.2f} to "
            f"{100 * upper_bound:.2f}), so {_interpret_interval(difference)}."
        )
    return sentences


def _interpret_interval(difference: MetricDifference) -> str:
    lower_bound, upper_bound = difference.interval
    if lower_bound > 0:
        return "the lead is statistically significant"
    if upper_bound < 0:
        return "it is significantly worse"
    return "the difference is not statistically significant"

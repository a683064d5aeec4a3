"""Build the tables and charts that `templates/report.html` lays out."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from hopper_spark.models.registry import get_model_type
from hopper_spark.reporting import charts
from hopper_spark.reporting.abstention_summary import build_coverage_table, describe_abstention
from hopper_spark.reporting.class_summary import ClassSummary
from hopper_spark.reporting.tables import (
    METRIC_TITLES,
    Table,
    build_leaderboard,
    describe_lead,
    get_reported_split,
    rank_classes,
)
from hopper_spark.results.data import DataCheckResult
from hopper_spark.results.diagnostics import Misclassification, TopTerms
from hopper_spark.results.run import RunResult
from hopper_spark.tasks.metrics import SplitMetrics

MAX_PLOTTED_TRIALS = 25
MAX_PLOTTED_MODELS = 4
BYTES_PER_MB = 1e6
SPLIT_COUNT_TITLES = {
    "labelled_count": "labelled",
    "unlabelled_count": "unlabelled",
    "filtered_count": "filtered",
    "rejected_count": "rejected",
    "duplicate_count": "duplicates",
    "near_duplicate_count": "near-duplicates",
    "conflicting_row_count": "with conflicting labels",
}
LABEL_COUNT_SLICES = {"where no label applies": slice(1), "with several labels": slice(2, None)}


class _ScoredTrial(NamedTuple):
    label: str
    score: float


class ReportSections:
    """The template's view of a run.

    Attributes:
        best_name: The name of the best model.
        split_name: The split whose metrics are shown in detail: `test` if it was evaluated.
        metrics_by_model: Each model's metrics on that split, best model first.
        metric_title: The display name of the ranking metric.
        lead_sentences: The comparison of the best model with the runner-up.
        abstention_sentences: The outcome of `target_precision`.
        best_classes: The best model's results by class. It needs a task with metrics by class.
    """

    def __init__(self, result: RunResult) -> None:
        self._result = result
        self.best_name = result.ranking[0]
        self.split_name = get_reported_split(result)
        self.metrics_by_model: dict[str, SplitMetrics] = {
            name: result.models[name].metrics_by_split[self.split_name] for name in result.ranking
        }
        self.metric_title = METRIC_TITLES[result.metric]
        self.lead_sentences = describe_lead(result)
        self.abstention_sentences = describe_abstention(result)

    @cached_property
    def best_classes(self) -> ClassSummary:
        return self.summarize_classes(self.best_name)

    def build_leaderboard(self, *, with_scoring_costs: bool) -> Table:
        """Return the leaderboard, optionally with each model's scoring speed and size."""
        leaderboard = build_leaderboard(self._result)
        if not with_scoring_costs:
            return leaderboard
        rows = []
        for name, cells in zip(self._result.ranking, leaderboard.rows, strict=True):
            model = self._result.models[name]
            speed = "needs Spark"
            if model.rows_per_second:
                rounded_speed = float(f"{model.rows_per_second:.2g}")
                speed = f"{rounded_speed:,.0f}"
            rows.append([*cells, speed, f"{model.size_bytes / BYTES_PER_MB:.2f}"])
        header = [*leaderboard.header[:-1], "training seconds", "rows per CPU second", "MB"]
        return Table(header, rows)

    def build_threshold_table(self) -> Table:
        """Return a row for each model that has a threshold."""
        rows = [
            [name, f"{model.threshold:.3f}"]
            for name, model in self._result.models.items()
            if model.threshold is not None
        ]
        return Table(["model", "threshold"], rows)

    def describe_ensembles(self) -> list[str]:
        """Return a sentence with the nonzero member weights of each ensemble."""
        sentences = []
        for name in self._result.ranking:
            if member_weights := self._result.models[name].member_weights:
                terms = [
                    f"{weight:.2g} \u00d7 {member}"
                    for member, weight in member_weights.items()
                    if weight
                ]
                sentences.append(f"{name} is {' + '.join(terms)}.")
        return sentences

    def draw_intervals(self) -> Markup:
        """Plot the ranking metric of each model."""
        result = self._result
        names = self._get_plotted_names()
        scores_by_split = {}
        for split_name in result.models[self.best_name].metrics_by_split:
            rows = []
            for name in names:
                metrics = result.models[name].metrics_by_split[split_name]
                assert metrics.interval is not None
                rows.append([metrics.get_value(result.metric), *metrics.interval])
            scores_by_split[split_name] = np.array(rows)
        title = f"{self.metric_title}, with 95% confidence intervals"
        return charts.draw_intervals(title, names, scores_by_split)

    def draw_data_charts(self, data_check: DataCheckResult) -> list[Markup]:
        """Plot the training rows by class, and by language or else by writing system."""
        train_split = data_check.splits["train"]
        title = f"Training rows by {self.best_classes.noun}"
        class_chart = charts.draw_bars(title, train_split.class_counts)
        if languages := self._result.data.languages:
            return [class_chart, charts.draw_bars("Training rows by language", languages)]
        title = "Proportion of rows by script (no language column)"
        return [class_chart, charts.draw_bars(title, train_split.script_proportions)]

    def build_split_table(self, data_check: DataCheckResult) -> Table:
        """Return the row counts of the data check, with a column for each split."""
        splits = data_check.splits
        rows = [
            [title, *(f"{getattr(split, field_name):,}" for split in splits.values())]
            for field_name, title in SPLIT_COUNT_TITLES.items()
        ]
        label_counts = [split.rows_by_label_count or [] for split in splits.values()]
        if any(label_counts):
            for title, selection in LABEL_COUNT_SLICES.items():
                rows.append([title, *(f"{sum(counts[selection]):,}" for counts in label_counts)])
        return Table(["rows", *splits], rows)

    def summarize_classes(self, model_name: str) -> ClassSummary:
        return ClassSummary(self.metrics_by_model[model_name])

    def draw_reliability(self) -> Markup:
        """Plot the reliability diagram of the best models."""
        bins_by_model = {
            name: np.array(reliability)
            for name in self._get_plotted_names()[:MAX_PLOTTED_MODELS]
            if (reliability := self.metrics_by_model[name].reliability)
        }
        title = f"On the {self.split_name} rows: the dashed line is perfect"
        return charts.draw_reliability(title, bins_by_model)

    def build_calibration_table(self) -> Table:
        """Return each model's calibration error, overall and for its worst predicted class."""
        rows = []
        for name, metrics in self.metrics_by_model.items():
            errors = (metrics.calibration_error, metrics.worst_class_calibration_error)
            rows.append([name, *("" if error is None else f"{error:.3f}" for error in errors)])
        return Table(["model", "calibration error", f"of the worst {self.best_classes.noun}"], rows)

    def draw_precision_coverage(self) -> Markup:
        """Plot precision against coverage for the best models, with `target_precision`."""
        points_by_model = {
            name: self.metrics_by_model[name].precision_coverage or []
            for name in self._get_plotted_names()[:MAX_PLOTTED_MODELS]
        }
        abstention = self._result.models[self.best_name].abstention
        target_precision = abstention.target_precision if abstention else None
        title = f"Precision against coverage, on the {self.split_name} rows"
        return charts.draw_precision_coverage(title, points_by_model, target_precision)

    def build_coverage_table(self) -> Table:
        return build_coverage_table(self.metrics_by_model[self.best_name])

    def _get_plotted_names(self) -> list[str]:
        """Return the ranking without the baselines, which would stretch a chart's axes."""
        result = self._result
        names = [
            name
            for name in result.ranking
            if not get_model_type(result.models[name].type_name).is_baseline
        ]
        return names or result.ranking

    def draw_learning_curves(self) -> list[Markup]:
        """Plot the losses and the scores of each model that recorded them by epoch."""
        learning_curves = []
        for name, model in self._result.models.items():
            if not model.history:
                continue
            recorded_metrics = model.history[0].keys()
            # A model with a loss is scored on validation rows, and any other as it trains.
            scored_split = "validation" if "loss" in recorded_metrics else "training"
            metrics_by_title = {
                f"{name}: loss": ("loss", "validation_loss"),
                f"{name}: {scored_split} scores": ("accuracy", "macro_f1", "micro_f1"),
            }
            epochs = [int(entry["epoch"]) for entry in model.history]
            for title, metrics in metrics_by_title.items():
                values = {
                    metric: [entry[metric] for entry in model.history]
                    for metric in metrics
                    if metric in recorded_metrics
                }
                if values:
                    learning_curves.append(charts.draw_learning_curves(title, epochs, values))
        return learning_curves

    def draw_trial_scores(self) -> list[Markup]:
        """Plot the scores of each model's best trials, in the order in which they ran."""
        trial_charts = []
        for name in self._result.models:
            trials = self._get_scored_trials(name)
            if not trials:
                continue
            ranked_indices = np.argsort([-trial.score for trial in trials], kind="stable")
            top_trials = [trials[index] for index in sorted(ranked_indices[:MAX_PLOTTED_TRIALS])]
            labels = [trial.label for trial in top_trials]
            scores = [trial.score for trial in top_trials]
            trial_charts.append(charts.draw_scores(f"{name}: {self.metric_title}", labels, scores))
        return trial_charts

    def _get_scored_trials(self, model_name: str) -> list[_ScoredTrial]:
        """Return the model's trials from `tune`, or else from its sweep, or else along `auto`."""
        model = self._result.models[model_name]
        tuning_trials = self._result.tuning.trials if self._result.tuning else []
        model_trials = [trial for trial in tuning_trials if trial.model == model_name]
        if model_trials or model.sweep:
            return [
                _ScoredTrial(_describe_settings(trial.settings), trial.score)
                for trial in model_trials or model.sweep or []
                if trial.score is not None
            ]
        trials = []
        for step in model.parameter_path or []:
            settings = {name: value for name, value in step.items() if name != "score"}
            trials.append(_ScoredTrial(_describe_settings(settings), step["score"]))
        return trials

    def build_top_term_table(self, top_terms: TopTerms) -> Table:
        """Return the terms of each training class, worst class first."""
        terms_by_label = dict(zip(self._result.data.labels, top_terms.terms_by_class, strict=True))
        rows = [
            [label, " \u00b7 ".join(terms_by_label[label])]
            for label in rank_classes(self.metrics_by_model[self.best_name].per_class or {})
            if label in terms_by_label
        ]
        return Table([self.best_classes.noun, "terms"], rows)

    def build_misclassification_table(self, mistakes: Sequence[Misclassification]) -> Table:
        labels = self._result.data.labels + self._result.data.unseen_labels
        rows = [
            [
                " \u00b7 ".join(labels[index] for index in mistake.true_classes) or "(none)",
                labels[mistake.predicted_class],
                f"{mistake.confidence:.0%}",
                (mistake.row_id or "").rpartition("/")[2],  # A generated ID starts with a path.
                mistake.text,
            ]
            for mistake in mistakes
        ]
        return Table(["label", "predicted", "confidence", "id", "text"], rows)


def _describe_settings(settings: Mapping[str, object]) -> str:
    """Label a trial with the last part of each dotted setting name, and its value."""
    descriptions = [f"{name.rpartition('.')[2]} {value}" for name, value in settings.items()]
    return ", ".join(descriptions) or "as configured"

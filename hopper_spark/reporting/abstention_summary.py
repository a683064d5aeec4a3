"""The tables and sentences about precision against coverage, for the terminal and the report."""

import math

from hopper_spark.reporting.tables import Table
from hopper_spark.results.run import RunResult
from hopper_spark.tasks.abstention import SIGNIFICANCE_LEVEL, Abstention, CoveragePoint
from hopper_spark.tasks.metrics import SplitMetrics


def build_coverage_table(metrics: SplitMetrics) -> Table:
    """Return coverage and precision in percent by threshold. The applied threshold is marked."""
    applied_point = metrics.at_min_confidence
    points = {point.threshold: point for point in metrics.precision_coverage or []}
    if applied_point:
        points[applied_point.threshold] = applied_point
    rows = [
        [
            f"{threshold:.3f} (applied)" if point is applied_point else f"{threshold:.3f}",
            f"{100 * point.coverage:.1f}",
            "" if point.precision is None else f"{100 * point.precision:.1f}",
        ]
        for threshold, point in sorted(points.items())
    ]
    return Table(["min confidence", "coverage", "precision"], rows)


def describe_coverage_point(point: CoveragePoint | Abstention) -> str:
    """Return a phrase such as `96.1% precision at 89.3% coverage`."""
    if point.precision is None:
        return "no prediction is confident enough"
    return f"{point.precision:.1%} precision at {point.coverage:.1%} coverage"


def describe_abstention(result: RunResult) -> list[str]:
    """Return whether the best model reaches `target_precision`. It is empty without a target."""
    if result.best is None or (abstention := result.models[result.best].abstention) is None:
        return []
    if not abstention.is_reached:
        return _describe_unreachable_target(result, abstention)
    sentences = [
        f"target_precision {abstention.target_precision:g} is reached: {result.best} abstains "
        f"below confidence {abstention.min_confidence:.3f}, which gives "
        f"{describe_coverage_point(abstention)} on {abstention.prediction_count:,} held-out "
        "predictions."
    ]
    test_metrics = result.models[result.best].test
    if test_metrics and test_metrics.at_min_confidence:
        sentences.append(
            f"On the test rows: {describe_coverage_point(test_metrics.at_min_confidence)}."
        )
    missed_names = [
        name for name, outcome in _get_outcomes(result).items() if not outcome.is_reached
    ]
    if missed_names:
        sentences.append(
            "These models do not reach it, so they have no threshold and rank below the trained "
            f"models that do: {', '.join(missed_names)}."
        )
    return sentences


def _describe_reachable_precision(abstention: Abstention) -> str:
    """Return a phrase with the highest target, rounded down so that a config can use it."""
    reachable_precision = math.floor(1000 * abstention.reachable_precision) / 1000
    return f"{reachable_precision:g}, at {abstention.reachable_coverage:.1%} coverage"


def _describe_unreachable_target(result: RunResult, abstention: Abstention) -> list[str]:
    outcomes = {
        name: outcome for name, outcome in _get_outcomes(result).items() if not outcome.is_reached
    }
    if not abstention.prediction_count:
        return [
            f"target_precision {abstention.target_precision:g} cannot be reached: {result.best} "
            "predicts no label on the held-out rows. Add labelled rows."
        ]
    closest_name = max(outcomes, key=lambda name: outcomes[name].reachable_precision)
    return [
        f"target_precision {abstention.target_precision:g} cannot be reached: no threshold meets "
        f"it with {1 - SIGNIFICANCE_LEVEL:.0%} certainty on {abstention.prediction_count:,} "
        f"held-out predictions. The highest reachable target is "
        f"{_describe_reachable_precision(outcomes[closest_name])} ({closest_name}).",
        f"{result.best} is saved without a threshold: it never abstains, and its precision is "
        f"{abstention.precision:.1%}. Lower target_precision, or add labelled rows.",
    ]


def _get_outcomes(result: RunResult) -> dict[str, Abstention]:
    outcomes = {name: result.models[name].abstention for name in result.ranking}
    return {name: outcome for name, outcome in outcomes.items() if outcome is not None}

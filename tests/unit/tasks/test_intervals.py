from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from hopper_spark.tasks.intervals import compute_difference_interval, compute_metric_interval
from hopper_spark.tasks.metrics import compute_confusion_matrix, compute_overall_metrics

METRICS = ["accuracy", "macro_f1"]
POPULATION_ROW_COUNT = 200_000
SAMPLE_COUNT = 150


class Scenario(NamedTuple):
    """Class sizes follow Zipf's law, and recall falls linearly to that of the rarest class."""

    row_count: int
    class_count: int
    zipf_exponent: float
    max_recall: float
    min_recall: float


SCENARIOS = {
    "ordinary": Scenario(400, 3, 0, 0.6, 0.6),
    "dozen_rows": Scenario(12, 2, 0, 0.7, 0.7),
    "often_perfect": Scenario(30, 2, 0, 0.97, 0.97),
    "two_rows_per_class": Scenario(150, 77, 0, 0.8, 0.8),
    "one_rare_class": Scenario(1_000, 2, 7, 0.999, 0.3),
    "many_rare_classes": Scenario(1_000, 200, 1, 0.7, 0.3),
    "many_accurate_rare_classes": Scenario(1_000, 200, 1, 0.9, 0.9),
    "many_unseen_classes": Scenario(500, 100, 1.5, 0.9, 0.2),
}


def generate_predictions(scenario, row_count, generator):
    """Return the true classes, and the predictions of two correlated models."""
    class_count = scenario.class_count
    priors = np.arange(1.0, class_count + 1) ** -scenario.zipf_exponent
    y_true, y_wrong = generator.choice(class_count, (2, row_count), p=priors / priors.sum())
    y_wrong = np.where(y_wrong == y_true, (y_wrong + 1) % class_count, y_wrong)
    recalls = np.linspace(scenario.max_recall, scenario.min_recall, class_count)[y_true]
    first_draws, other_draws, selectors = generator.random((3, row_count))
    second_draws = np.where(selectors < 0.3, other_draws, first_draws)
    first = np.where(first_draws < recalls, y_true, y_wrong)
    second = np.where(second_draws < 0.95 * recalls, y_true, y_wrong)
    return np.array([y_true, first, second])


def compute_estimates(rows, metric):
    """Return the first model's metric, and its lead over the second."""
    first, second = (
        compute_overall_metrics(compute_confusion_matrix(rows[0], y_pred, rows.max() + 1))[metric]
        for y_pred in rows[1:]
    )
    return np.array([first, first - second])


def compute_intervals(rows, metric):
    """Return the lower bounds and the upper bounds of `compute_estimates`."""
    confusion = compute_confusion_matrix(rows[0], rows[1], rows.max() + 1)
    lead_interval = compute_difference_interval(rows, np.ones(rows.shape[1], int), metric)
    return np.transpose([compute_metric_interval(confusion, metric), lead_interval])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", SCENARIOS)
def test_intervals_cover_the_population_value_without_excess_width(name, metric):
    scenario = SCENARIOS[name]
    generator = np.random.default_rng(0)
    population = generate_predictions(scenario, POPULATION_ROW_COUNT, generator)
    expected = compute_estimates(population, metric)
    samples = [
        generate_predictions(scenario, scenario.row_count, generator) for _ in range(SAMPLE_COUNT)
    ]
    estimates = np.array([compute_estimates(rows, metric) for rows in samples])
    lows, highs = np.stack([compute_intervals(rows, metric) for rows in samples], axis=1)

    assert np.all((lows <= estimates) & (estimates <= highs))
    coverage = np.mean((lows <= expected) & (expected <= highs), axis=0)
    assert coverage.min() >= 0.9  # 0.95, less three standard errors of the simulation.
    root_mean_squared_errors = np.sqrt(np.mean((estimates - expected) ** 2, axis=0))
    assert np.all(np.mean(highs - lows, axis=0) < 2 * 3.92 * root_mean_squared_errors)


@pytest.mark.parametrize("metric", METRICS)
@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=1))
def test_intervals_hold_their_estimates(metric, triples):
    rows = np.array(triples).T
    lows, highs = compute_intervals(rows, metric)
    estimates = compute_estimates(rows, metric)
    assert np.all((lows <= estimates) & (estimates <= highs))


@pytest.mark.parametrize("metric", METRICS)
def test_perfect_score_has_about_the_wilson_interval(metric):
    expected = binomtest(40, 40).proportion_ci(method="wilson")
    assert compute_metric_interval(np.diag([20, 20]), metric) == pytest.approx(expected, abs=0.01)

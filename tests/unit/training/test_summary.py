import pytest

from hopper_spark.results.run import ModelResult
from hopper_spark.tasks.abstention import Abstention
from hopper_spark.tasks.metrics import SplitMetrics
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.training.summary import _rank_models

MACRO_F1_BY_TYPE = {"most_frequent": 0.4, "naive_bayes": 0.6, "perceptron": 0.7, "fast_svm": 0.8}


def create_result(type_name, is_reached):
    abstention = Abstention(
        target_precision=0.9,
        is_reached=is_reached,
        min_confidence=0.5 if is_reached else None,
        precision=0.9,
        coverage=1,
        reachable_precision=0.9,
        reachable_coverage=1,
        prediction_count=100,
    )
    return ModelResult(
        type_name=type_name,
        checksum="",
        size_bytes=0,
        start_time=0,
        end_time=0,
        validation=SplitMetrics(row_count=100, macro_f1=MACRO_F1_BY_TYPE[type_name]),
        abstention=abstention,
    )


@pytest.mark.parametrize(
    ("reaching_types", "expected"),
    [
        ([], ["fast_svm", "perceptron", "naive_bayes"]),
        (["naive_bayes", "perceptron"], ["perceptron", "naive_bayes", "fast_svm"]),
        (["most_frequent"], ["fast_svm", "perceptron", "naive_bayes"]),
    ],
)
def test_trained_models_that_reach_the_target_precision_rank_first(reaching_types, expected):
    models = {name: create_result(name, name in reaching_types) for name in MACRO_F1_BY_TYPE}
    assert _rank_models(MulticlassTask(metric="macro_f1"), models) == [*expected, "most_frequent"]

import pytest

import hopper_spark
from hopper_spark import UserError
from tests.support.corpus import SMALL_NET, generate_tweets, requires_nets
from tests.support.random_labels import generate_duplicated_random_rows
from tests.support.runs import get_stage_times, train_on_rows


def test_spark_and_in_process_runs_give_the_same_models(spark, tmp_path):
    models = {"svm": {"type": "fast_svm"}, "mix": {"type": "ensemble"}}

    def get_checksums(executor):
        record = train_on_rows(tmp_path / executor, generate_tweets(300), models, executor, folds=2)
        return {name: model["checksum"] for name, model in record["models"].items()}

    assert get_checksums("spark") == get_checksums("in_process")


def test_duplicates_do_not_leak_across_folds_that_run_as_spark_jobs(spark, tmp_path):
    models = {"svc": {"type": "linear_svc", "iterations": 3}}
    record = train_on_rows(tmp_path, generate_duplicated_random_rows(), models, "spark", folds=2)
    validation = record["models"]["svc"]["validation"]
    assert validation["rows"] == 300  # Each text counts once.
    assert validation["accuracy"] < 0.6


@requires_nets
def test_more_workers_than_slots_is_refused_before_any_stage(spark, data_settings, tmp_path):
    config = {"data": data_settings, "models": {"net": SMALL_NET | {"workers": 5}}}
    with pytest.raises(UserError, match="needs 5 workers, but Spark has 2"):
        hopper_spark.run(config, out=tmp_path)
    assert not get_stage_times(tmp_path)

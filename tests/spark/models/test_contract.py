"""The model contract for the types that train on Spark, and `transform` for each scorer family."""

import pytest

import hopper_spark
from tests.support import contract, contract_models
from tests.support.contract_models import Tier

HAS_DETECTORS = bool(contract_models.get_detector_configs(Tier.SPARK))


class TestClassifiers(contract.ClassifierContract):
    tier = Tier.SPARK


class TestMultilabelClassifiers(contract.MultilabelContract):
    tier = Tier.SPARK


class TestDetectors(contract.DetectorContract):
    __test__ = HAS_DETECTORS
    tier = Tier.SPARK


@pytest.mark.parametrize("family", contract_models.get_family_names(neural=False))
def test_transform_matches_predict(family, spark, spark_run, tmp_path_factory):
    runs = [
        spark_run,
        contract_models.train_classifiers(Tier.INTEGRATION, tmp_path_factory),
        contract_models.train_detectors(Tier.INTEGRATION, tmp_path_factory),
    ]
    if HAS_DETECTORS:
        runs.append(contract_models.train_detectors(Tier.SPARK, tmp_path_factory))
    model = contract_models.find_model_of_family(family, runs)
    contract.assert_transform_matches_predict(spark, model)


def test_multilabel_transform_matches_predict(spark, tmp_path_factory):
    run = contract_models.train_multilabel_classifiers(Tier.SPARK, tmp_path_factory)
    contract.assert_transform_matches_predict(spark, hopper_spark.load(f"{run['run']}/models/mix"))

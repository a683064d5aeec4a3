"""The model contract for neural networks, and `transform` for their scorer families."""

import pytest

from tests.support import contract
from tests.support.contract_models import Tier, find_model_of_family, get_family_names


class TestClassifiers(contract.ClassifierContract):
    tier = Tier.NEURAL


class TestMultilabelClassifiers(contract.MultilabelContract):
    tier = Tier.NEURAL


class TestDetectors(contract.DetectorContract):
    tier = Tier.NEURAL


@pytest.mark.parametrize("family", get_family_names(neural=True))
def test_transform_matches_predict(family, spark, neural_run, autoencoder_run):
    model = find_model_of_family(family, [neural_run, autoencoder_run])
    contract.assert_transform_matches_predict(spark, model)

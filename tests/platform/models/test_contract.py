"""The multi-label contract for the nets that tests/neural does not train on that task."""

from tests.support import contract
from tests.support.contract_models import Tier


class TestMultilabelClassifiers(contract.MultilabelContract):
    tier = Tier.PLATFORM

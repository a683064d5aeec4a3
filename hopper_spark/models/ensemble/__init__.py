"""`type: ensemble`: a weighted sum of other models' scores.

`model_type` fits the weights with `blending` or `label_blending`, and `scorer` applies them.
"""

from hopper_spark.models.ensemble.model_type import Ensemble
from hopper_spark.models.ensemble.scorer import EnsembleScorer
from hopper_spark.models.ensemble.settings import EnsembleSettings

MODEL_TYPES = (Ensemble(EnsembleSettings),)
SCORERS = (EnsembleScorer,)

"""The `fast_svm` type: one-vs-rest linear SVMs that are all trained in the same pass over the rows.

- `settings`: the settings class.
- `training`: the driver's side of a fit, in one task or in rounds of parameter averaging.
- `workers`: the functions that run in tasks.
- `c_search`: the choice of C for `c: auto`.
- `solver`: epochs, convergence and the averaging of the final epoch.
- `nb_weights`: the NB-SVM feature scaling.
- `kernels`: dual coordinate descent, compiled with Numba.
"""

from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.models.base import EstimatorType
from hopper_spark.models.common.search_spaces import (
    CLASS_WEIGHT_SEARCH_SPACE,
    TERM_SEARCH_SPACE,
    WEIGHTING_SEARCH_SPACE,
)
from hopper_spark.models.context import TrainingContext
from hopper_spark.models.fast_svm.settings import FastSvmSettings
from hopper_spark.models.fast_svm.training import fit_svm, get_c_candidates
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MultilabelTask


class FastSvmType(EstimatorType[FastSvmSettings]):
    """Fits with Hopper's solver. Fits that differ only in `c` warm-start from one another."""

    supported_tasks = (MulticlassTask, MultilabelTask)
    can_train_in_process = True
    warm_start_fields = ("c",)
    search_space = {
        **TERM_SEARCH_SPACE,
        "nb_weights": [0, 0.25, 0.5, 1],
        **CLASS_WEIGHT_SEARCH_SPACE,
        **WEIGHTING_SEARCH_SPACE,
    }

    def get_parameter_path(
        self, context: TrainingContext, settings: FastSvmSettings
    ) -> list[FastSvmSettings]:
        return get_c_candidates(context, settings)

    def fit_model(self, context: TrainingContext, settings: FastSvmSettings) -> ModelArtifact:
        return fit_svm(context, settings)


MODEL_TYPES = (FastSvmType(FastSvmSettings),)

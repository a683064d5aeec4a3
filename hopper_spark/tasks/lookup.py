"""Find the task of a stored bundle."""

from hopper_spark.tasks.base import Task
from hopper_spark.tasks.decision import DecisionParameters
from hopper_spark.tasks.detection import DetectionTask
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MultilabelTask


def get_task_class(parameters: DecisionParameters) -> type[Task]:
    """Return the task that fitted `parameters`.

    Bundle formats 1 to 3 do not name their task, but each task stores parameters of its own.
    """
    if parameters.label_calibration is not None:
        return MultilabelTask
    return MulticlassTask if parameters.threshold is None else DetectionTask

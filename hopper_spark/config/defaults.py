"""The default task and models of a config. No other module of this package names model types."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from hopper_spark.config.overrides import set_nested_value
from hopper_spark.tasks.base import Task
from hopper_spark.tasks.detection import DetectionTask
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MultilabelTask

EXAMPLE_TYPE_NAME = "fast_svm"  # For error messages.
# Most of many labels have a few rows. Thresholds for their macro F1 add many false predictions.
MANY_LABEL_METRIC = "micro_f1"

# The `models` section before validation. A value is a mapping or a `ModelSettings`.
RawModels = Mapping[str, object]
# Assignments to settings under `models`, in order, as pairs of a dotted name and a value.
ModelOverrides = tuple[tuple[str, object], ...]


@dataclass(frozen=True, kw_only=True)
class TaskDefaults:
    """What a config of one task gets, and may not set.

    Attributes:
        models: The models of a config without `models`.
        reference_models: Added to every config, as the baseline that the others must beat.
        small_data_models: Added to the default models on small data, where they take seconds.
        small_data_position: The name of the default model that they follow.
        many_label_models: Replace all those with more than `MANY_LABEL_COUNT` labels, if set.
        unused_settings: Settings, at the top level or under `data`, that the task would ignore.
        unused_settings_hint: Follows the name of such a setting in the error message.
        unsupported_model_settings: Settings of a model that the task cannot apply.
    """

    models: RawModels
    reference_models: RawModels = field(default_factory=dict)
    small_data_models: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    small_data_position: str | None = None
    many_label_models: RawModels | None = None
    unused_settings: frozenset[str]
    unused_settings_hint: str
    unsupported_model_settings: tuple[str, ...] = ()


TASK_DEFAULTS: Mapping[type[Task], TaskDefaults] = {
    MulticlassTask: TaskDefaults(
        models={
            "most_frequent": {"type": "most_frequent"},
            "nb": {"type": "naive_bayes", "features": {"vectors": None}},
            "svm": {"type": "fast_svm"},
            "mix": {"type": "ensemble"},
        },
        # The first suits short texts, and the second long ones.
        small_data_models={
            "svm_nb": {"type": "fast_svm", "nb_weights": 0.5, "nb_smoothing": 2},
            "nbsvm": {
                "type": "fast_svm",
                "nb_weights": 1,
                "features": {"words": (1, 3), "chars": None, "weighting": "binary"},
            },
        },
        small_data_position="svm",
        unused_settings=frozenset({"alerts"}),
        unused_settings_hint="is for detectors, which need a `lexicon`",
    ),
    MultilabelTask: TaskDefaults(
        # Thresholds make up for rare labels better than class weights do.
        models={
            "most_frequent": {"type": "most_frequent"},
            "nb": {"type": "naive_bayes", "features": {"vectors": None}},
            "svm": {"type": "fast_svm", "class_weights": "none"},
            "mix": {"type": "ensemble"},
        },
        small_data_models={
            "svm_nb": {
                "type": "fast_svm",
                "class_weights": "none",
                "nb_weights": 0.5,
                "nb_smoothing": 2,
            },
            "nbsvm": {
                "type": "fast_svm",
                "class_weights": "none",
                "nb_weights": 1,
                "features": {"words": (1, 3), "chars": None, "weighting": "binary"},
            },
        },
        small_data_position="svm",
        unused_settings=frozenset({"alerts"}),
        unused_settings_hint="is for detectors, which need a `lexicon`",
        # Time and memory are proportional to the labels.
        many_label_models={
            "most_frequent": {"type": "most_frequent"},
            "svm": {"type": "fast_svm", "class_weights": "none"},
        },
        unsupported_model_settings=("undersample", "split_largest"),
    ),
    DetectionTask: TaskDefaults(
        models={"weak": {"type": "weak_linear"}},
        reference_models={"lexicon": {"type": "lexicon"}},
        unused_settings=frozenset({"folds", "refit", "task", "metric", "target_precision"}),
        unused_settings_hint="is for models with labels: remove it or `lexicon`",
    ),
}


def select_task_class(
    lexicon: object, task: object = None, *, declares_label_sets: bool = False
) -> type[Task]:
    """Return the task of a config, given its `lexicon` and `task` before or after validation."""
    if lexicon is not None:
        return DetectionTask
    if task == MultilabelTask.name or (task is None and declares_label_sets):
        return MultilabelTask
    return MulticlassTask


def override_default_models(defaults: TaskDefaults, overrides: ModelOverrides) -> RawModels:
    """Return the default models with `overrides` applied, and the small-data models they name."""
    models = dict(defaults.models)
    for dotted_name, value in overrides:
        keys = dotted_name.split(".")[1:]
        if small_data_model := defaults.small_data_models.get(keys[0]):
            models = {keys[0]: small_data_model, **models}
        models = set_nested_value({"models": models}, ["models", *keys], value)["models"]
    return models


def select_many_label_models(defaults: TaskDefaults, overrides: ModelOverrides) -> RawModels:
    """Return the models for many labels with `overrides` applied, and other defaults they name."""
    models = dict(defaults.many_label_models or {})
    for dotted_name, _ in overrides:
        name = dotted_name.split(".")[1]
        if name in defaults.models:
            models.setdefault(name, defaults.models[name])
    return override_default_models(replace(defaults, models=models), overrides)


def add_small_data_models(
    models: RawModels,
    defaults: TaskDefaults,
    *,
    excluded_names: Collection[str],
    shared_feature_names: Collection[str],
) -> RawModels:
    """Return `models` with the task's models for small data inserted.

    Args:
        models: The default models, possibly changed by overrides.
        defaults: The defaults of the config's task.
        excluded_names: Models that are not added, because an override changed or removed them.
        shared_feature_names: The feature settings that the config sets. They apply to every
            default model, so an added model does not override them.
    """
    all_models = dict(models)
    for name, raw_model in defaults.small_data_models.items():
        if name in excluded_names or name in all_models:
            continue
        features = raw_model.get("features")
        if isinstance(features, Mapping):
            features = {key: features[key] for key in features if key not in shared_feature_names}
            all_models[name] = set_nested_value(raw_model, ["features"], features)
        else:
            all_models[name] = raw_model

    # The order of the models is that of an ensemble's members, so it affects the weights.
    leading_names = []
    for name in defaults.models:
        leading_names.append(name)
        if name == defaults.small_data_position:
            break
    ordered_names = dict.fromkeys([*leading_names, *defaults.small_data_models, *all_models])
    return {name: all_models[name] for name in ordered_names if name in all_models}

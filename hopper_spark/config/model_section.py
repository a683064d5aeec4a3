"""Validates the `models` section of a config against the registry of model types."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, cast

from pydantic import BeforeValidator, PlainSerializer, SerializationInfo, ValidationError
from pydantic.main import IncEx

from hopper_spark.config.defaults import EXAMPLE_TYPE_NAME, TASK_DEFAULTS
from hopper_spark.errors import suggest_choice
from hopper_spark.models import registry
from hopper_spark.models.settings import ModelSettings
from hopper_spark.settings.validation_errors import NestedSettingsError, describe_validation_error
from hopper_spark.tasks.base import Task

MODEL_NAME = re.compile(r"[^\W_][\w.+-]{0,99}")


def parse_models(raw_models: object) -> object:
    """Validate each model with the settings class of its type. Only those types are imported.

    A model whose value is None is dropped, which is how `--set models.lstm=null` works. A value
    that is not a mapping is returned unchanged, for Pydantic to reject.

    Raises:
        NestedSettingsError: Some models are invalid. It lists the problems of all of them.
    """
    if not isinstance(raw_models, Mapping):
        return raw_models
    models = {}
    problems = []
    for name, raw_model in raw_models.items():
        if raw_model is None:
            continue
        if not MODEL_NAME.fullmatch(str(name)):
            problems.append(
                f"{name}: a model's name is a directory name: use up to 100 letters, digits, "
                "`_`, `+`, `-` and `.`, starting with a letter or a digit."
            )
        try:
            models[name] = _parse_model(str(name), raw_model)
        except NestedSettingsError as error:
            problems.extend(error.problems)
    if problems:
        raise NestedSettingsError(problems)
    return models


def _parse_model(name: str, raw_model: object) -> ModelSettings:
    if isinstance(raw_model, ModelSettings):
        return raw_model
    if not isinstance(raw_model, Mapping) or "type" not in raw_model:
        raise NestedSettingsError([f"{name}: needs a type, as in {{type: {EXAMPLE_TYPE_NAME}}}."])
    type_name = str(raw_model["type"])
    if type_name not in registry.get_type_names():
        suggestion = suggest_choice(type_name, registry.get_type_names())
        raise NestedSettingsError([f"{name}: unknown type '{type_name}'. {suggestion}"])
    settings_class: type[ModelSettings] = registry.get_model_type(type_name).settings_class
    try:
        return settings_class.model_validate(raw_model)
    except ValidationError as error:
        problems = describe_validation_error(error, settings_class, prefix=name)
        raise NestedSettingsError(problems) from None


def _dump_model(model: ModelSettings, info: SerializationInfo) -> Any:
    """Serialize a model by its class. Pydantic would dump only the fields of `ModelSettings`."""
    return model.model_dump(
        mode=info.mode,
        include=cast(IncEx, info.include),
        exclude=cast(IncEx, info.exclude),
        by_alias=info.by_alias,
        exclude_unset=info.exclude_unset,
        exclude_defaults=info.exclude_defaults,
        exclude_none=info.exclude_none,
    )


Models = Annotated[
    dict[str, Annotated[ModelSettings, PlainSerializer(_dump_model)]], BeforeValidator(parse_models)
]


def check_task_support(models: Mapping[str, ModelSettings], task_class: type[Task]) -> None:
    """Raise `ValueError` if the task cannot train one of the models."""
    for name, settings in models.items():
        model_type = registry.get_model_type(settings.type)
        if task_class not in model_type.supported_tasks:
            raise ValueError(
                f"models.{name}: the type '{settings.type}' does not support the {task_class.name} "
                f"task: {_suggest_supported_types(task_class)}"
            )
        for setting_name in TASK_DEFAULTS[task_class].unsupported_model_settings:
            if getattr(settings, setting_name) or any(settings.sweep.get(setting_name, ())):
                raise ValueError(
                    f"models.{name}: the {task_class.name} task does not support `{setting_name}`, "
                    "which samples each row by its one class: remove it"
                )
        try:
            model_type.check_task_settings(settings, task_class)
        except ValueError as error:
            raise ValueError(f"models.{name}: {error}") from None


def _suggest_supported_types(task_class: type[Task]) -> str:
    if not task_class.has_label_sets:
        return "detectors need a `lexicon`, and other models need labels and no `lexicon`"
    type_names = [
        type_name
        for type_name in registry.get_type_names()
        if task_class in registry.get_model_type(type_name).supported_tasks
    ]
    return f"remove the model, or choose one of {', '.join(type_names)}"


def get_dependencies(models: Mapping[str, ModelSettings], name: str) -> list[str]:
    """Return the names of the models that must be trained before the model `name`."""
    settings = models[name]
    return registry.get_model_type(settings.type).get_dependencies(settings, models)


def check_dependencies(models: Mapping[str, ModelSettings]) -> None:
    """Raise `ValueError` if a model depends on a missing model or, at any depth, on itself."""
    for name in models:
        _check_dependency_path(models, [name])


def _check_dependency_path(models: Mapping[str, ModelSettings], path: Sequence[str]) -> None:
    """Check the dependencies of the last model of `path`, depth first."""
    name = path[-1]
    try:
        dependencies = get_dependencies(models, name)
    except ValueError as error:
        raise ValueError(f"models.{name}: {error}") from None
    for dependency in dependencies:
        if dependency not in models:
            suggestion = suggest_choice(dependency, models).rstrip(".")
            raise ValueError(f"models.{name}: there is no model '{dependency}'. {suggestion}")
        if dependency in path:
            cycle = " -> ".join([*path[path.index(dependency) :], dependency])
            raise ValueError(f"models.{dependency}: the model is among its own members: {cycle}")
        _check_dependency_path(models, [*path, dependency])

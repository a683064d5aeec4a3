"""Loads a config from a YAML file or a mapping, and applies overrides to it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hopper_spark.config.defaults import (
    TASK_DEFAULTS,
    ModelOverrides,
    override_default_models,
    select_task_class,
)
from hopper_spark.config.overrides import set_nested_value
from hopper_spark.config.run_config import RunConfig
from hopper_spark.config.watch import WatchConfig
from hopper_spark.config.yaml_parser import parse_yaml, read_config_file
from hopper_spark.errors import UserError
from hopper_spark.settings.validation_errors import (
    create_settings_error,
    describe_validation_error,
    parse_settings,
)
from hopper_spark.tasks.multilabel import MultilabelTask

IMPLIED_TASK_ORIGIN = "A training row has several labels, so the task is multilabel. The config"

# The path of a YAML file, or its content.
ConfigInput = str | os.PathLike[str] | Mapping[str, Any]
# `KEY=VALUE` strings, or values by dotted name.
Overrides = Iterable[str] | Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class _RawConfig:
    """A config with its overrides applied, before validation.

    Attributes:
        origin: The config's name in error messages.
        default_overrides: The overrides of the default models, or None if the config lists models.
    """

    tree: dict[str, Any]
    origin: str
    default_overrides: ModelOverrides | None


def load_run_config(
    config: ConfigInput, overrides: Overrides = (), out: str | os.PathLike[str] | None = None
) -> RunConfig:
    """Load and validate the config of a training run.

    Args:
        config: The path of a YAML file, or a mapping.
        overrides: Settings that replace those of `config`. A value of None removes a setting.
        out: The run directory. It takes precedence over `config` and `overrides`.

    Raises:
        UserError: The config is unreadable or invalid. The message lists every problem.
    """
    raw_config = _load_raw_config(config, overrides)
    tree = {**raw_config.tree, "out": out} if out else raw_config.tree
    run_config = parse_settings(RunConfig, tree, raw_config.origin)
    run_config = run_config.with_overridden_defaults(raw_config.default_overrides)
    if run_config.task_class.has_label_sets:
        run_config = apply_multilabel_task(run_config, raw_config.origin)
    else:
        _require_valid_models(run_config, raw_config.origin)
    if not isinstance(config, Mapping):
        run_config = run_config.with_file_path(str(Path(config).expanduser().absolute()))
    return run_config


def apply_multilabel_task(config: RunConfig, origin: str = IMPLIED_TASK_ORIGIN) -> RunConfig:
    """Return `config` with the multi-label task, and with its default models if it lists none.

    Raises:
        UserError: The task does not support a model. `origin` names the config in the message.
    """
    tree = {name: getattr(config, name) for name in config.model_fields_set}
    tree["task"] = MultilabelTask.name
    if config.default_overrides is not None:
        defaults = TASK_DEFAULTS[MultilabelTask]
        tree["models"] = override_default_models(defaults, config.default_overrides)
    models = parse_settings(RunConfig, tree, origin).models
    config = config.model_copy(update={"task": MultilabelTask.name, "models": models})
    _require_valid_models(config, origin)
    return config


def _require_valid_models(config: RunConfig, origin: str) -> None:
    problems: list[str] = []
    for name in config.models:
        problems.extend(_find_model_problems(config, name))
    if not problems and config.data.unlabelled and not config.trains_word_vectors:
        problems.append(
            "data.unlabelled: no model uses it. Set `features.vectors: word2vec` to train word "
            "vectors on it, or remove it."
        )
    if problems:
        raise create_settings_error(origin, problems)


def _find_model_problems(config: RunConfig, name: str) -> Iterator[str]:
    """Yield the model's unused features, and the errors that inheritance or its sweep causes."""
    model = config.models[name]
    explicit_features = model.features.model_dump(exclude_unset=True, exclude_none=True)
    for key in sorted(explicit_features.keys() - set(model.used_features)):
        is_model_setting = key in type(model).model_fields
        hint = f"Name them in `{key}`." if is_model_setting else "Remove it."
        yield f"models.{name}.features.{key}: {model.type} does not use it. {hint}"
    try:
        config.get_candidates(name)
    except ValidationError as error:
        for problem in describe_validation_error(error, type(model)):
            yield f"models.{name}: {problem}"


def load_watch_config(
    config: ConfigInput,
    overrides: Overrides = (),
    input_path: str | os.PathLike[str] | None = None,
) -> WatchConfig:
    """Load and validate the config of the watcher. Its training settings are ignored.

    Args:
        config: The path of a YAML file, or a mapping.
        overrides: Settings that replace those of `config`.
        input_path: Replaces the path of `watch.input`.

    Returns:
        A config in which `watch.input`, `watch.model` and `watch.output` are set. The model
        defaults to the run directory, and the output to that directory with the suffix `-alerts`.

    Raises:
        UserError: The config is unreadable or invalid, or names no input.
    """
    raw_config = _load_raw_config(config, overrides)
    training_keys = RunConfig.model_fields.keys() - WatchConfig.model_fields.keys()
    tree = {key: value for key, value in raw_config.tree.items() if key not in training_keys}
    if input_path and isinstance(tree.get("watch"), Mapping):
        tree = set_nested_value(tree, ["watch", "input", "path"], input_path)
    watch_config = parse_settings(WatchConfig, tree, raw_config.origin)
    settings = watch_config.watch
    if not settings.input:
        raise UserError(
            "Name the directory to poll in `watch.input` or --input, or - for standard input."
        )
    run_directory = watch_config.out.rstrip("/")
    locations = {
        "model": settings.model or run_directory,
        "output": settings.output or f"{run_directory}-alerts",
    }
    return watch_config.model_copy(update={"watch": settings.model_copy(update=locations)})


def _load_raw_config(config: ConfigInput, overrides: Overrides) -> _RawConfig:
    if isinstance(config, Mapping):
        origin = "The config"
        tree = dict(config)
    else:
        origin = str(config)
        tree = read_config_file(Path(config).expanduser())
        tree.setdefault("out", f"runs/{Path(config).stem}")

    assignments = (
        overrides.items() if isinstance(overrides, Mapping) else map(_parse_assignment, overrides)
    )
    default_overrides = []
    for dotted_name, value in assignments:
        if dotted_name.startswith("models.") and tree.get("models") is None:
            # The default models depend on the task, which a later override may change.
            default_overrides.append((dotted_name, value))
            continue
        # The name of a Spark property contains dots.
        max_split_count = 1 if dotted_name.startswith("spark.") else -1
        tree = set_nested_value(tree, dotted_name.split(".", max_split_count), value)

    tree = {key: value for key, value in tree.items() if value is not None}
    if "models" in tree:
        return _RawConfig(tree=tree, origin=origin, default_overrides=None)
    if default_overrides:
        defaults = TASK_DEFAULTS[select_task_class(tree.get("lexicon"), tree.get("task"))]
        tree["models"] = override_default_models(defaults, tuple(default_overrides))
    return _RawConfig(tree=tree, origin=origin, default_overrides=tuple(default_overrides))


def _parse_assignment(argument: str) -> tuple[str, object]:
    """Parse `KEY=VALUE`. The value is YAML if it is null, a list, a mapping or quoted."""
    key, separator, value = argument.partition("=")
    if not key or not separator:
        raise UserError(f"--set takes KEY=VALUE, as in --set features.min_df=3; got '{argument}'.")
    if value.startswith(("[", "{", "'", '"')) or value in ("null", ""):
        return key.strip(), parse_yaml(value, f"--set {key}")
    return key.strip(), value

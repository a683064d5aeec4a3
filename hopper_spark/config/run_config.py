"""The schema of a training run's config."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter, model_validator

from hopper_spark.config import model_section
from hopper_spark.config.defaults import (
    MANY_LABEL_METRIC,
    TASK_DEFAULTS,
    ModelOverrides,
    RawModels,
    add_small_data_models,
    select_many_label_models,
    select_task_class,
)
from hopper_spark.config.model_section import Models
from hopper_spark.config.overrides import SettingValues, set_nested_value
from hopper_spark.config.spark_properties import SparkProperties
from hopper_spark.config.sweeps import Candidate, create_candidate, expand_sweep
from hopper_spark.config.watch import DEFAULT_RUN_DIRECTORY, WatchSettings
from hopper_spark.featurization.tokenization import uses_external_tokenizer
from hopper_spark.models.settings import ModelSettings
from hopper_spark.settings.base import Settings
from hopper_spark.settings.data import DataSettings, PathText
from hopper_spark.settings.text import FeatureSettings, TextSettings, Word2VecSettings
from hopper_spark.tasks.base import Task
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MANY_LABEL_COUNT


class AlertSettings(Settings):
    """The `alerts` section. `rate` is the fraction of rows that a detector should flag."""

    rate: Annotated[float, Field(gt=0, lt=1)] | None = None


class ReportSettings(Settings):
    """The `report` section. `posts` is whether the report quotes input rows."""

    posts: bool = True


class MlflowSettings(Settings):
    """The `mlflow` section: where a run is logged, and which of its bundles."""

    uri: str | None = None
    experiment: str = "hopper"
    bundles: Literal["best", "all", "none"] = "best"


class RunConfig(Settings):
    """The config of a training run. `config.loader.load_run_config` creates one.

    `models` holds each model as it was written. `get_model_settings` adds what it inherits.
    """

    data: DataSettings
    task: Literal["multiclass", "multilabel"] | None = None
    text: TextSettings = Field(default_factory=TextSettings)
    features: FeatureSettings = Field(default_factory=FeatureSettings)
    models: Models = Field(
        default_factory=lambda: dict(TASK_DEFAULTS[MulticlassTask].models),
        validate_default=True,
        min_length=1,
    )
    metric: Literal["macro_f1", "micro_f1", "accuracy"] = "macro_f1"
    target_precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    out: PathText = DEFAULT_RUN_DIRECTORY
    lexicon: PathText | tuple[str, ...] | None = None
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    watch: WatchSettings | None = None
    report: ReportSettings = Field(default_factory=ReportSettings)
    mlflow: MlflowSettings | None = None
    spark: SparkProperties = {}

    # The overrides that were applied to the default models. None if the config lists its models.
    _default_overrides: ModelOverrides | None = None
    _file_path: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _add_reference_models(cls, raw_config: object) -> object:
        if not isinstance(raw_config, Mapping):
            return raw_config
        defaults = TASK_DEFAULTS[select_task_class(raw_config.get("lexicon"))]
        raw_models = raw_config.get("models", defaults.models)
        if not defaults.reference_models or not isinstance(raw_models, Mapping):
            return raw_config
        return {**raw_config, "models": {**defaults.reference_models, **raw_models}}

    @model_validator(mode="after")
    def _check_task_and_dependencies(self) -> Self:
        self._check_label_settings()
        model_section.check_task_support(self.models, self.task_class)
        defaults = TASK_DEFAULTS[self.task_class]
        explicit_names = self.model_fields_set | self.data.model_fields_set
        unused_names = explicit_names & defaults.unused_settings
        if unused_names:
            raise ValueError(f"`{min(unused_names)}` {defaults.unused_settings_hint}")
        model_section.check_dependencies(self.models)
        return self

    def _check_label_settings(self) -> None:
        if self.task_class.has_label_sets:
            return
        for split_name, source in self.data.get_sources().items():
            if source.declares_label_sets:
                setting = (
                    "`label_separator`" if source.label_separator else "several `label` columns"
                )
                raise ValueError(
                    f"data.{split_name} has {setting}, which the {self.task_class.name} task "
                    "does not allow: name one column of classes, or use `task: multilabel`"
                )

    @property
    def file_path(self) -> str | None:
        """The absolute path from which the config was loaded, or None for a mapping."""
        return self._file_path

    @property
    def task_class(self) -> type[Task]:
        """The task that the run trains, unless its labels imply another: see `infers_task`."""
        sources = self.data.get_sources().values()
        declares_label_sets = any(source.declares_label_sets for source in sources)
        return select_task_class(self.lexicon, self.task, declares_label_sets=declares_label_sets)

    @property
    def infers_task(self) -> bool:
        """Whether no setting fixes the task, so that the training labels decide it."""
        return self.task is None and self.task_class is MulticlassTask

    @property
    def default_overrides(self) -> ModelOverrides | None:
        """The overrides of the default models, or None if the config lists its own models."""
        return self._default_overrides

    @property
    def uses_spark_nlp(self) -> bool:
        """Whether any candidate of any model tokenizes with Spark NLP."""
        return any(
            uses_external_tokenizer(settings.text) for _, settings in self.get_all_candidates()
        )

    @property
    def trains_word_vectors(self) -> bool:
        """Whether any candidate of any model trains word2vec, the only use of `data.unlabelled`."""
        return any(
            isinstance(settings.features.vectors, Word2VecSettings)
            and "vectors" in settings.used_features
            for _, settings in self.get_all_candidates()
        )

    def get_dependencies(self, name: str) -> list[str]:
        """Return the names of the models that must be trained before the model `name`."""
        return model_section.get_dependencies(self.models, name)

    def get_model_settings(
        self, name: str, overrides: SettingValues | None = None
    ) -> ModelSettings:
        """Return the complete settings of the model `name`.

        From the lowest precedence to the highest, `text` and `features` come from the defaults of
        the model's type, the top level of the config, the model, and `overrides`.

        Raises:
            pydantic.ValidationError: The combined settings are invalid.
        """
        model = self.models[name]
        if not model.inherits_shared_settings:
            return model
        tree = model.model_dump(exclude_unset=True)
        tree["text"] = {
            **model.default_text,
            **self.text.model_dump(exclude_unset=True),
            **tree.get("text", {}),
        }
        tree["features"] = {
            **model.default_features,
            **self.features.model_dump(exclude_unset=True),
            **tree.get("features", {}),
        }
        for dotted_name, value in (overrides or {}).items():
            tree = set_nested_value(tree, dotted_name.split("."), value)
        return type(model).model_validate(tree)

    def get_candidates(self, name: str) -> list[Candidate]:
        """Return each combination of the sweep of the model `name`; one if it has no sweep."""
        sweep = self.models[name].sweep
        return [
            create_candidate(self.get_model_settings(name, overrides), sweep)
            for overrides in expand_sweep(name, sweep)
        ]

    def get_all_candidates(self) -> list[tuple[str, ModelSettings]]:
        """Return the model's name and the settings of every candidate of every model."""
        return [
            (name, candidate.settings)
            for name in self.models
            for candidate in self.get_candidates(name)
        ]

    def with_models(self, raw_models: RawModels) -> Self:
        """Return a copy with other models, each a mapping or a `ModelSettings`."""
        models = TypeAdapter[dict[str, ModelSettings]](Models).validate_python(raw_models)
        return self.model_copy(update={"models": models})

    def with_overridden_defaults(self, overrides: ModelOverrides | None) -> Self:
        """Return a copy whose `models` counts as the default, with `overrides` applied."""
        config = self.model_copy()
        config._default_overrides = overrides
        return config

    def with_file_path(self, file_path: str) -> Self:
        """Return a copy that was loaded from the absolute path `file_path`."""
        config = self.model_copy()
        config._file_path = file_path
        return config

    def with_character_ngrams(self) -> Self:
        """Return the config with character n-grams for all types, unless it sets them itself."""
        features = {"chars": self.features.chars, **self.features.model_dump(exclude_unset=True)}
        return self.model_copy(update={"features": FeatureSettings.model_validate(features)})

    def with_defaults_for_data(self, *, label_count: int, is_small_dataset: bool) -> Self:
        """Return the config with the models and metric that suit its data, unless it sets them."""
        defaults = TASK_DEFAULTS[self.task_class]
        if not defaults.many_label_models or label_count <= MANY_LABEL_COUNT:
            return self.with_small_data_defaults() if is_small_dataset else self
        config = self
        if "metric" not in self.model_fields_set:
            config = self.model_copy(update={"metric": MANY_LABEL_METRIC})
        if self._default_overrides is None:
            return config
        return config.with_models(select_many_label_models(defaults, self._default_overrides))

    def with_small_data_defaults(self) -> Self:
        """Return the config with the default models for small data, unless it lists its models."""
        defaults = TASK_DEFAULTS[self.task_class]
        if self._default_overrides is None or not defaults.small_data_models:
            return self
        raw_models = add_small_data_models(
            self.models,
            defaults,
            excluded_names={name.split(".")[1] for name, _ in self._default_overrides},
            shared_feature_names=self.features.model_fields_set,
        )
        return self.with_models(raw_models)

    def without_driver_state(self) -> Self:
        """Return a copy that may be sent to executors: it holds no DataFrame and no credentials."""
        placeholder_data = DataSettings.model_validate({"train": "-"})
        return self.model_copy(
            update={"data": placeholder_data, "spark": {}, "mlflow": None, "watch": None}
        )

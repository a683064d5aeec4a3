"""Build the input that a model type asks for, and call the type to fit one artifact."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hopper_spark.errors import UserError
from hopper_spark.models.artifact import EMBEDDING_TABLE, ModelArtifact
from hopper_spark.models.base import EstimatorType
from hopper_spark.models.context import TrainingContext, TrainingData, WarmStartCache
from hopper_spark.models.inputs import InputKind, InputSpec, RowSubset
from hopper_spark.models.registry import get_model_type
from hopper_spark.models.settings import ModelSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.stage_cache import CHECKPOINT_DIRECTORY
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import (
    SCRATCH_DIRECTORY,
    ShardedDataset,
    SplitNames,
    TokenizedDataset,
)
from hopper_spark.training.data.sampling import select_sample
from hopper_spark.training.features.feature_set import FeatureSet
from hopper_spark.training.features.private_terms import build_private_counts
from hopper_spark.training.features.sequence_vocabulary import build_sequence_vocabulary
from hopper_spark.training.features.tokenization import tokenize_dataset
from hopper_spark.training.features.vectorization import build_term_features, build_vectors


@dataclass(frozen=True, kw_only=True)
class DataSelection:
    """The rows of some splits of a tokenized data set."""

    dataset: TokenizedDataset
    split_names: SplitNames


@dataclass(frozen=True, kw_only=True)
class FitInput:
    """The cached stages that one call of `fit_model` reads. It is part of cache keys."""

    training: DataSelection
    validation: DataSelection
    features: FeatureSet | None


def get_estimator_type(settings: ModelSettings) -> EstimatorType[ModelSettings]:
    """Return the type of a model that is fitted on rows."""
    model_type = get_model_type(settings.type)
    assert isinstance(model_type, EstimatorType), f"'{settings.type}' is not fitted on rows."
    return model_type


def needs_raw_text(settings: ModelSettings) -> bool:
    """Return whether the model's token shards must hold the original text too."""
    return get_estimator_type(settings).get_input_spec(settings).kind is InputKind.RAW_TEXT


def tokenize_for_model(
    run: RunContext, prepared: ShardedDataset, settings: ModelSettings
) -> TokenizedDataset:
    """Return `prepared` as the token shards that a model with `settings` reads."""
    return tokenize_dataset(run, prepared, settings.text, keep_raw_text=needs_raw_text(settings))


def build_fit_inputs(
    run: RunContext, tokens: TokenizedDataset, settings: ModelSettings, split_names: SplitNames
) -> list[FitInput]:
    """Build the features for training on `split_names`: one input for each of the type's subsets.

    Raises:
        UserError: A sample has rows of fewer than two classes.
    """
    model_type = get_estimator_type(settings)
    spec = model_type.get_input_spec(settings)
    plan = model_type.plan_sampling(settings, tokens.get_class_counts(*split_names))
    all_rows = DataSelection(dataset=tokens, split_names=split_names)
    validation = DataSelection(dataset=tokens, split_names=("validation",))
    if not plan.subsets:
        features = _build_features(run, all_rows, spec, settings)
        return [FitInput(training=all_rows, validation=validation, features=features)]

    fit_inputs = []
    for sample in plan.subsets:
        training = _select_sample(run, all_rows, sample)
        feature_rows = training
        if plan.feature_subset:
            feature_rows = _select_sample(run, all_rows, plan.feature_subset)
        fit_validation = validation
        if plan.samples_validation:
            fit_validation = _select_sample(run, validation, sample)
        features = _build_features(run, feature_rows, spec, settings)
        fit_inputs.append(FitInput(training=training, validation=fit_validation, features=features))
    return fit_inputs


def _select_sample(run: RunContext, rows: DataSelection, sample: RowSubset) -> DataSelection:
    dataset = select_sample(run, rows.dataset, rows.split_names, sample)
    return DataSelection(dataset=dataset, split_names=("train",))


def _build_features(
    run: RunContext, rows: DataSelection, spec: InputSpec, settings: ModelSettings
) -> FeatureSet | None:
    class_count = np.count_nonzero(rows.dataset.get_class_counts(*rows.split_names))
    if class_count < 2:
        raise UserError(
            f"Fewer than two classes are left to train on; got {class_count}. Add rows, or change "
            "`undersample` or `split_largest`."
        )
    match spec.kind:
        case InputKind.VECTORS:
            return build_vectors(run, rows.dataset, settings.features, rows.split_names)
        case InputKind.TERMS:
            return build_term_features(run, rows.dataset, settings.features, rows.split_names)
        case InputKind.SEQUENCES:
            assert spec.sequence
            return build_sequence_vocabulary(run, rows.dataset, spec.sequence)
        case InputKind.LABELS | InputKind.RAW_TEXT:
            return None


def build_private_count_paths(
    run: RunContext, prepared: ShardedDataset, settings: ModelSettings
) -> list[StoragePath]:
    """Return the counts with which the vocabulary of a model with `settings` is redacted."""
    spec = get_estimator_type(settings).get_input_spec(settings)
    features = spec.sequence.features if spec.sequence else settings.features
    has_terms = features.words or features.chars
    if spec.kind in (InputKind.LABELS, InputKind.RAW_TEXT) or not has_terms:
        return []
    return build_private_counts(run, prepared, settings.text, features)


def create_training_contexts(
    run: RunContext,
    fit_inputs: Sequence[FitInput],
    *,
    model_name: str,
    fit_name: str,
    stage_directory: StoragePath,
    warm_starts: dict[int, WarmStartCache] | None = None,
    private_count_paths: Sequence[StoragePath] | None = None,
) -> list[TrainingContext]:
    """Return the context of each of `fit_inputs`.

    Args:
        run: The training run.
        fit_inputs: From `build_fit_inputs`.
        model_name: The model's name in the config.
        fit_name: Unique within the stage, such as `fit`, `refit` or `trial 2-0`.
        stage_directory: The stage that holds the fits' scratch and checkpoint directories.
        warm_starts: The warm-start state of each input by index. Missing entries are added.
        private_count_paths: From `build_private_count_paths`. Without them, no term is spelled.
    """
    contexts = []
    for index, fit_input in enumerate(fit_inputs):
        title = f"{model_name}: {fit_name}"
        if len(fit_inputs) > 1:
            title += f" {index + 1}"
        warm_start = None
        if warm_starts is not None:
            warm_start = warm_starts.setdefault(index, WarmStartCache())
        directory_name = f"{fit_name.replace(' ', '-')}-{index}"
        contexts.append(
            TrainingContext(
                model_name=model_name,
                title=title,
                data=_create_training_data(fit_input, private_count_paths),
                task=run.task,
                executor=run.executor,
                scratch_directory=stage_directory / SCRATCH_DIRECTORY / directory_name,
                checkpoint_directory=stage_directory / CHECKPOINT_DIRECTORY / directory_name,
                metric=run.config.metric,
                seed=run.config.seed,
                warm_start=warm_start,
            )
        )
    return contexts


def _create_training_data(
    fit_input: FitInput, private_count_paths: Sequence[StoragePath] | None
) -> TrainingData:
    tokens = fit_input.training.dataset
    features = fit_input.features
    shards = tokens.get_shards(*fit_input.training.split_names)
    if features and features.vector_shards is not None:
        shards = features.vector_shards
    validation = fit_input.validation
    return TrainingData(
        labels=tokens.labels,
        class_counts=tokens.get_class_counts(*fit_input.training.split_names),
        text=tokens.text,
        field_count=tokens.field_count,
        shards=shards,
        validation_shards=validation.dataset.get_shards(*validation.split_names),
        vocabulary_path=features.vocabulary_path if features else None,
        embedding_path=features.embedding_path if features else None,
        column_count=features.column_count if features else 0,
        term_count=features.term_count if features else 0,
        private_count_paths=private_count_paths,
    )


def fit_artifact(contexts: Sequence[TrainingContext], settings: ModelSettings) -> ModelArtifact:
    """Fit a model on `contexts`, and delete their scratch directories."""
    # A bundle stores the word vectors as a table. Their location may be private, so the stored
    # settings name that table instead.
    stored_vectors = EMBEDDING_TABLE if contexts[0].data.embedding_path else None
    features = settings.features.model_copy(update={"vectors": stored_vectors})
    stored_settings = settings.model_copy(update={"features": features})
    artifact = get_estimator_type(settings).fit_subsets(contexts, stored_settings)
    for context in contexts:
        context.scratch_directory.delete()
    return artifact

"""Fit a model on training rows: select its settings, fit, score the validation rows, and refit."""

import time
from dataclasses import dataclass, field
from functools import partial

from hopper_spark.inference.bundle import create_bundle, get_pipeline_table_name
from hopper_spark.inference.bundle_store import write_bundle
from hopper_spark.models.artifact import WORDS_TABLE, FitSummary, ModelArtifact
from hopper_spark.models.settings import ModelSettings
from hopper_spark.results.run import VectorCoverage
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet
from hopper_spark.storage.stage_cache import EXCLUDED_FROM_KEY
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import ShardedDataset, TokenizedDataset
from hopper_spark.training.features.drift_reference import WordReference, build_word_reference
from hopper_spark.training.fitting import (
    FitInput,
    build_fit_inputs,
    build_private_count_paths,
    create_training_contexts,
    fit_artifact,
    get_estimator_type,
    tokenize_for_model,
)
from hopper_spark.training.selection.grid_search import select_settings
from hopper_spark.training.selection.validation_strategy import ValidationStrategy
from hopper_spark.training.split_scoring import (
    StoredBundle,
    score_with_artifact,
    score_with_bundle,
)
from hopper_spark.training.trained_model import (
    BUNDLE_DIRECTORY,
    FitMetadata,
    UncalibratedModel,
    has_intact_bundle,
    time_fit,
)


@dataclass(frozen=True, kw_only=True)
class FitStageInputs:
    """Everything that a model's weights depend on.

    Attributes:
        first_fit_inputs: The inputs of the first fit, one for each sample.
        refit_inputs: The inputs of a second fit that includes the validation rows, if there is one.
        out_of_fold_paths: The scores of the selected settings in all folds.
        validates_out_of_fold: Those scores serve as the validation scores.
    """

    settings: ModelSettings
    tokens: TokenizedDataset
    word_reference: WordReference
    first_fit_inputs: list[FitInput]
    refit_inputs: list[FitInput] | None
    out_of_fold_paths: list[StoragePath]
    validates_out_of_fold: bool
    metric: str
    seed: int
    private_count_paths: list[StoragePath]
    model_name: str = field(metadata=EXCLUDED_FROM_KEY)
    start_time: float = field(metadata=EXCLUDED_FROM_KEY)


def fit_on_rows(
    run: RunContext, prepared: ShardedDataset, strategy: ValidationStrategy, name: str
) -> UncalibratedModel:
    """Return the fitted model `name`, from the cache if its inputs are unchanged."""
    start_time = time.time()
    selection = select_settings(run, prepared, strategy, name)
    settings = selection.settings
    tokens = tokenize_for_model(run, prepared, settings)
    first_fit_inputs = build_fit_inputs(
        run, tokens, settings, strategy.get_first_fit_splits(settings)
    )
    refit_inputs = None
    if refit_splits := strategy.get_refit_splits(settings):
        refit_inputs = build_fit_inputs(run, tokens, settings, refit_splits)
    if coverage := _get_vector_coverage(first_fit_inputs):
        run.log_message(
            f"{name}: the vectors cover {coverage.word_fraction:.1%} of its words, "
            f"and {coverage.occurrence_fraction:.1%} of their occurrences."
        )
    inputs = FitStageInputs(
        settings=settings,
        tokens=tokens,
        word_reference=build_word_reference(run, tokens),
        first_fit_inputs=first_fit_inputs,
        refit_inputs=refit_inputs,
        out_of_fold_paths=selection.out_of_fold_paths,
        validates_out_of_fold=bool(selection.out_of_fold_paths) and strategy.folds_cover_all_rows,
        metric=run.config.metric,
        seed=run.config.seed,
        private_count_paths=build_private_count_paths(run, prepared, settings),
        model_name=name,
        start_time=start_time,
    )
    build = partial(time_fit, partial(_fit_and_validate, run))
    stage = run.cache.get_or_build(
        "trained", inputs, build, FitMetadata, is_valid=has_intact_bundle
    )
    bundle = StoredBundle(
        directory=stage.directory / BUNDLE_DIRECTORY, checksum=stage.metadata.checksum
    )
    score_test_split = partial(
        score_with_bundle, run, bundle, tokens, split_name="test", title=f"{name}: score test"
    )
    return UncalibratedModel(
        settings=settings,
        stage=stage,
        score_test_split=score_test_split,
        selection=selection.summary,
    )


def _fit_and_validate(
    run: RunContext, inputs: FitStageInputs, directory: StoragePath
) -> FitMetadata:
    """Fit and store the model, in one of the three modes that `ValidationStrategy` describes."""
    create_contexts = partial(
        create_training_contexts,
        run,
        model_name=inputs.model_name,
        stage_directory=directory,
        private_count_paths=inputs.private_count_paths,
    )
    title = f"{inputs.model_name}: score validation"
    artifact = fit_artifact(
        create_contexts(inputs.first_fit_inputs, fit_name="fit"), inputs.settings
    )
    summary = artifact.parse_details(FitSummary)

    validation_paths = inputs.out_of_fold_paths if inputs.validates_out_of_fold else None
    if inputs.refit_inputs:
        validation_paths = score_with_artifact(run, artifact, inputs.tokens, directory, title=title)
        del artifact  # Frees the first fit's weights before the refit allocates its own.
        refit_settings = inputs.settings.model_copy(update=summary.chosen)
        artifact = fit_artifact(
            create_contexts(inputs.refit_inputs, fit_name="refit"), refit_settings
        )
    bundle = _write_bundle(artifact, inputs, directory / BUNDLE_DIRECTORY)
    if validation_paths is None:
        validation_paths = score_with_bundle(
            run, bundle, inputs.tokens, directory, split_name="validation", title=title
        )

    # The detection task never refits, so its results do not report on it.
    was_refitted = None
    if run.task.has_training_labels:
        supports_refit = get_estimator_type(inputs.settings).supports_refit
        was_refitted = supports_refit and (
            bool(inputs.refit_inputs) or inputs.validates_out_of_fold
        )
    return FitMetadata(
        checksum=bundle.checksum,
        start_time=inputs.start_time,
        end_time=time.time(),
        validation_scores=run.cache.to_relative_paths(validation_paths),
        out_of_fold_scores=run.cache.to_relative_paths(inputs.out_of_fold_paths),
        rank_histogram=inputs.word_reference.rank_histogram,
        summary=summary,
        was_refitted=was_refitted,
        coverage=_get_vector_coverage(inputs.first_fit_inputs),
    )


def _write_bundle(
    artifact: ModelArtifact, inputs: FitStageInputs, directory: StoragePath
) -> StoredBundle:
    """Store `artifact` with the tables that every bundle needs beside the model's."""
    tokens = inputs.tokens
    tables = {WORDS_TABLE: read_parquet(inputs.word_reference.words_path)}
    if tokens.pipeline_path:
        tables[get_pipeline_table_name(tokens.text)] = read_parquet(tokens.pipeline_path)
    bundle = create_bundle(
        artifact.with_tables(tables), labels=tokens.labels, fields=tokens.summary.fields
    )
    write_bundle(bundle, directory)
    return StoredBundle(directory=directory, checksum=bundle.checksum)


def _get_vector_coverage(fit_inputs: list[FitInput]) -> VectorCoverage | None:
    features = fit_inputs[0].features
    return features.vector_coverage if features else None

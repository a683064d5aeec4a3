"""The functions that measure a saved model, and promote it."""

from typing import Any

from hopper_spark.api.arguments import Location, parse_source, require_file_source
from hopper_spark.api.training import run
from hopper_spark.config.loader import ConfigInput
from hopper_spark.config.scoring import PromotionGate, ScoreSettings
from hopper_spark.errors import UserError
from hopper_spark.execution.options import resolve_storage_settings
from hopper_spark.inference.bundle import ColumnNames
from hopper_spark.inference.bundle_store import (
    read_trusted_bundle,
    resolve_bundle_directory,
)
from hopper_spark.records import to_dict
from hopper_spark.settings.validation_errors import parse_settings
from hopper_spark.storage.filesystem import resolve_path


def evaluate(
    config: ConfigInput | None = None,
    *,
    model: Location | None = None,
    input: Any = None,
    text: ColumnNames = None,
    min_confidence: float | None = None,
    trust_pipeline: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Evaluate a config's models on its test rows, or a saved model on labelled files.

    Pass either `config`, which is equivalent to `run`, or both `model` and `input`, which needs
    no Spark.

    Args:
        config: The path of a YAML file, or a config as a mapping.
        model: A location that `load` accepts.
        input: A file, directory or glob; a list of them; or a mapping of a source's settings.
        text: The names of the text columns. The default is those of the training data.
        min_confidence: With `model`, the threshold of `at_min_confidence`. The default is the
            model's own.
        trust_pipeline: Accept a bundle that has a Spark NLP pipeline. See `load`.
        **options: With `config`, the options of `run`: `out`, `set`, `master`, `executor` and
            `quiet`. With `model`, settings of the source: `label`, `label_separator`, `labels`,
            `label_names`, `format`, `encoding`, `columns`, `delimiter`, `quoting`, `sheet`, `id`,
            `where` and `max_rejected`. `label`, `label_separator` and `label_names` default to
            those of the training data.

    Returns:
        With `config`, what `run` returns. With `model`, a dictionary with these keys.

        - `model`: The model's checksum.
        - `rows`: The number of labelled rows.
        - `accuracy`, `macro_f1`, `micro_f1`, `calibration_error`: The overall metrics.
        - `precision_at_1`: For a multi-label model only, whose `accuracy` is the exact match rate.
        - `roc_auc`: For a detector only.
        - `per_class`: For each label, `precision`, `recall`, `f1` and `support`.
        - `confusion`: The confusion matrix. Its rows are the true classes. A multi-label model has
          none.
        - `precision_coverage`: For a few values of `threshold`, the `coverage`, which is the
          fraction of rows with at least that confidence, and the `precision` on those rows.
        - `at_min_confidence`: The same for `min_confidence`, if there is one. The other metrics
          cover all rows.
        - `abstention`: The outcome of `target_precision` in training, if that was set.
        - `unseen_labels`: The labels of `input` that the model does not have.
        - `seen_in_training`: The number of rows whose text the model was trained or validated on,
          or None if its bundle does not record that.
        - `unlabelled`, `rejected`: The numbers of rows that were excluded.

    Raises:
        UserError: The arguments, the config or the data are invalid, or the model has none of the
            input's labels.
        ModelsFailed: With `config`, some models failed.
    """
    if config is not None and model is None and input is None:
        if text is not None:
            raise UserError("`text` applies only with `model`. With a config, set `data.text`.")
        if min_confidence is not None:
            raise UserError(
                "`min_confidence` (--min-confidence) applies only with `model`. With a config, "
                "set `target_precision`."
            )
        return run(config, **options)
    if config is not None or model is None or input is None:
        raise UserError(
            "Name a config, or else both a model (--model) and labelled files (--input)."
        )
    from hopper_spark.commands.evaluate_model import evaluate_model
    from hopper_spark.commands.label_defaults import apply_label_defaults

    bundle_directory = resolve_bundle_directory(resolve_path(model, resolve_storage_settings()))
    bundle = read_trusted_bundle(bundle_directory, trust_pipeline=trust_pipeline)
    source = require_file_source(parse_source(bundle, input, text, options))
    source = apply_label_defaults(source, bundle, bundle_directory.storage)
    settings = parse_settings(ScoreSettings, {"min_confidence": min_confidence}, "The evaluation")
    return to_dict(evaluate_model(bundle_directory, bundle, source, settings.min_confidence))


def promote(
    model: Location | None,
    to: Location,
    *,
    rollback: bool = False,
    force: bool = False,
    check: Any = None,
    metric: str = "macro_f1",
    tolerance: float = 0,
    text: ColumnNames = None,
    trust_pipeline: bool = False,
    **reader_options: Any,
) -> dict[str, Any]:
    """Copy a model to a stable location that retraining does not affect, or roll that back.

    Args:
        model: A location that `load` accepts, or None with `rollback`.
        to: The directory of promoted models. `load` and `score` accept it as a model.
        rollback: Make the previously promoted model current again.
        force: Replace the current model even if its labels, text columns or task differ from those
            of `model`. `check` still applies.
        check: Labelled files on which the new model must be no worse than the current one. Rows
            that either model was trained or validated on are excluded. A first model is only
            scored.
        metric: The metric to compare, `macro_f1`, `micro_f1` or `accuracy`.
        tolerance: How much lower the new model's metric may be, from 0 to 1.
        text: The names of the text columns of `check`. The default is those of the training data.
        trust_pipeline: Accept a bundle that has a Spark NLP pipeline. See `load`.
        **reader_options: Settings of the source `check`, as in `evaluate`.

    Returns:
        A dictionary with these keys.

        - `name`: The location of `to`.
        - `model`: The checksum of the current model.
        - `previous`: The checksum of the model that it replaces, or None.
        - `check`: None without `check`. Otherwise `metric`, its values `new` and `current` (None
          for a first model), the number of `rows` compared, and the number `seen_in_training`.

    Raises:
        UserError: An argument is invalid, `check` has too few rows that are new to both models, the
            models are incompatible and `force` is False, or there is no model to roll back to.
        HopperError: The new model is worse than the current one by more than `tolerance`.
    """
    from hopper_spark.commands.label_defaults import apply_label_defaults
    from hopper_spark.commands.promote_model import promote_model, roll_back_model

    if rollback != (model is None):
        raise UserError("Name a model to promote, or roll back, but not both.")
    storage = resolve_storage_settings()
    target_directory = resolve_path(to, storage)
    if model is None:
        return to_dict(roll_back_model(target_directory))

    bundle_directory = resolve_bundle_directory(resolve_path(model, storage))
    bundle = read_trusted_bundle(bundle_directory, trust_pipeline=trust_pipeline)
    gate = None
    if check is not None:
        source = require_file_source(parse_source(bundle, check, text, reader_options))
        source = apply_label_defaults(source, bundle, storage)
        raw_gate = {"source": source, "metric": metric, "tolerance": tolerance}
        gate = parse_settings(PromotionGate, raw_gate, "The check")
    elif reader_options or text or tolerance or metric != "macro_f1":
        raise UserError(
            "`metric`, `tolerance`, `text` and the reader options apply only to a comparison of "
            "the models. Name the labelled files, with --check."
        )
    return to_dict(promote_model(bundle_directory, target_directory, gate, force=force))

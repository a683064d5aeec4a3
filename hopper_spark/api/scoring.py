"""The functions that score in bulk."""

import os
import re
from collections.abc import Sequence
from typing import Any

from hopper_spark.api.arguments import Location, parse_source
from hopper_spark.api.model import Model
from hopper_spark.api.prediction import ensure_loaded
from hopper_spark.config.loader import ConfigInput, Overrides, load_watch_config
from hopper_spark.config.scoring import ScoreSettings
from hopper_spark.errors import FilesFailed, UserError
from hopper_spark.execution.options import ExecutorChoice, create_execution_options
from hopper_spark.inference.bundle import ColumnNames
from hopper_spark.records import to_dict
from hopper_spark.settings.validation_errors import parse_settings
from hopper_spark.storage.filesystem import resolve_path

ScoringModels = Location | Model | Sequence[Location | Model | tuple[str, Location | Model]]


def score(
    model: ScoringModels,
    input: Any,
    output: Location,
    *,
    text: ColumnNames = None,
    master: str | None = None,
    executor: ExecutorChoice = "auto",
    quiet: bool = False,
    trust_pipeline: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Score files, a table or a DataFrame, and write the predictions to a directory of Parquet.

    Args:
        model: A `Model`, a location that `load` accepts, or a list of them. The columns of every
            model after the first are prefixed with its name: that of its directory, or the first
            item of a `(name, model)` pair.
        input: A file, directory or glob; a list of them; a DataFrame; or a mapping of a source's
            settings, such as `{"table": "db.tweets"}`.
        output: A new or empty directory, or one that an earlier scoring job wrote.
        text: The names of the text columns. The default is those of the training data.
        master: The URL of the Spark master.
        executor: Where tasks run: `in_process`, `spark` or `auto`. See `run`.
        quiet: Show no progress.
        trust_pipeline: Accept a bundle that has a Spark NLP pipeline. See `load`.
        **settings: The keyword arguments below, and settings of the source: `id`, `where`,
            `format`, `encoding`, `columns`, `delimiter`, `quoting`, `sheet` and `max_rejected`.

    Keyword Args:
        keep: The input columns to copy to the output.
        top: Also write this many most probable labels, as `top_labels` and `top_confidences`.
        min_confidence: From 0 to 1. `prediction` is null if the confidence is lower, or for a
            multi-label model omits such labels. The default is each model's own threshold, and 0
            disables that.
        partition_by: Write `COLUMN=VALUE` directories, by `prediction` or by an input column.
            For a multi-label model, `prediction` gives directories `first_label=LABEL`.
        overwrite: Replace all rows in `output`.
        incremental: Score only the files that are new or changed, and add to `output`.
        rescore: Score the input files again, and replace their rows in `output`.
        min_age: With `incremental`, defer files that changed fewer than this many seconds ago.
        min_rows: Fail if there are fewer rows to score.
        max_drift: Fail if the label drift or the word drift, each from 0 to 1, is larger.
        wait: The timeout in seconds for the lock of `output`. The default is 120.

    Returns:
        A dictionary with these keys.

        - `rows_in`, `scored`, `rejected`: Row counts. The first is the sum of the other two.
        - `reasons`: The number of rejected rows for each reason.
        - `filtered`: The number of rows that `where` excluded.
        - `already_scored`: The number of rows skipped because `output` already has them.
        - `conflicting_ids`: The `count` of ids that were scored with a second text, and `examples`.
        - `failed_files`, `skipped_files`: The error of each failed file, and the sidecar files.
        - `missing_parts`, `foreign_parts`: The files that were lost from `output` or added to it.
        - `model`: The first model's checksum.
        - `labels`, `label_shares`: Its predictions for each label, as counts and as fractions
          of the scored rows.
        - `no_label`: The number of rows for which it predicts no label, if it is multi-label.
        - `min_confidence`: The threshold that was applied to it, or None.
        - `abstained`: The number of rows from which `min_confidence` removed a label.
        - `drift`: The distances `labels` and `words` from its training data, or None.
        - `unknown_token_rate`, `usual_unknown_token_rate`: The fraction of out-of-vocabulary
          tokens in the input, and in its reference data.
        - `other_models`: The same statistics for each further model, by name.
        - `files`: The numbers of input files that are `new`, `scored_again` and `known`.
        - `waiting`: The files that are deferred to a later job.
        - `output`: The location of the output directory.
        - `record`: The location of the stored copy of this dictionary.
        - `started`, `seconds`, `rows_per_second`: The start time, the duration and the throughput.
        - `error`: None. The stored record of a failed job has its message.

    Raises:
        FilesFailed: With `incremental` or `rescore`, some files failed. The rest are published.
        UserError: An argument or the input is invalid, or `output` holds other data.
        HopperError: The job failed, `min_rows` or `max_drift` is violated, or the lock timed out.
    """
    from hopper_spark.scoring.job import score_input

    job_options = {
        name: settings.pop(name) for name in ScoreSettings.model_fields if name in settings
    }
    score_settings = parse_settings(ScoreSettings, job_options, "The job")
    models = _load_named_models(model, trust_pipeline=trust_pipeline)
    first_model, *other_models = models.values()
    source = parse_source(first_model.bundle, input, text, settings)
    for other_model in other_models:
        text_columns = other_model.bundle.resolve_text_columns(source.text)
        if not text and other_model.fields not in (text_columns, first_model.fields):
            raise UserError(
                f"The models were trained on different text columns, {first_model.fields} and "
                f"{other_model.fields}. Name the input's columns with --text."
            )
    options = create_execution_options(executor=executor, master=master, quiet=quiet)
    bundles = {name: named_model.bundle for name, named_model in models.items()}
    output_directory = resolve_path(output, options.storage)
    result = score_input(bundles, source, output_directory, score_settings, options)
    if result.failed_files:
        raise FilesFailed(to_dict(result))
    return to_dict(result)


def _load_named_models(model_argument: ScoringModels, *, trust_pipeline: bool) -> dict[str, Model]:
    """Load the models by the name that prefixes their columns. The first has the empty name."""
    entries = model_argument if isinstance(model_argument, list | tuple) else [model_argument]
    if not entries:
        raise UserError("`model` is empty. Name at least one model.")
    models: dict[str, Model] = {}
    for index, entry in enumerate(entries):
        explicit_name, model = entry if isinstance(entry, tuple) else (None, entry)
        name = "" if index == 0 else re.sub(r"\W", "_", explicit_name or _get_default_name(model))
        if name in models:
            raise UserError(f"Two models are named '{name}'. Name each, as in --model NAME=M.")
        models[name] = ensure_loaded(model, trust_pipeline=trust_pipeline)
    return models


def _get_default_name(model: Location | Model) -> str:
    if isinstance(model, Model):
        return model.bundle.manifest.type_name
    return os.path.basename(os.path.normpath(model))


def watch(
    config: ConfigInput,
    *,
    input: Location | None = None,
    follow: bool = False,
    dry_run: bool = False,
    set: Overrides = (),
    master: str | None = None,
    executor: ExecutorChoice = "auto",
    quiet: bool = False,
    trust_pipeline: bool = False,
) -> dict[str, Any]:
    """Score the new posts that contain a watched name, store the alerts as Parquet, and email them.

    Args:
        config: The path of a YAML file, or a config as a mapping. It must have a `watch` section.
        input: A directory or glob to poll, or `-` for JSON lines on standard input. It overrides
            `watch.input`.
        follow: Keep running, and poll every `watch.interval`.
        dry_run: Print the email instead of sending it.
        set: Overrides by dotted name: a mapping, or a list of `KEY=VALUE` strings.
        master: The URL of the Spark master.
        executor: Where tasks run: `in_process`, `spark` or `auto`. See `run`.
        quiet: Show no progress.
        trust_pipeline: Accept a bundle that has a Spark NLP pipeline. See `load`.

    Returns:
        A dictionary with these keys. Counts are totals over all polls.

        - `output`: The location of the directory of alerts.
        - `rows_in`, `rejected`: The numbers of new rows, and of rejected rows among them.
        - `matched`: The number of rows that contain a watched name.
        - `alerts`: The number of those rows that the detector flagged.
        - `mails`: The number of messages sent.
        - `waiting`: The number of alerts that remain to be sent, or None without `watch.mail`.
        - `undelivered`: The number of alerts in the messages in `_mail/failed/`, which are not
          retried, or None without `watch.mail`.

    Raises:
        UserError: The config or the input is invalid, or the model is not a detector.
        HopperError: Scoring or sending failed.
    """
    watch_config = load_watch_config(config, set, input)
    from hopper_spark.alerting.watcher import run_watcher

    options = create_execution_options(
        executor=executor, spark_properties=watch_config.spark, master=master, quiet=quiet
    )
    result = run_watcher(
        watch_config.watch, options, follow=follow, dry_run=dry_run, trust_pipeline=trust_pipeline
    )
    return to_dict(result)

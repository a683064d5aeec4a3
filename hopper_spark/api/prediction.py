"""The functions that load a saved model and apply it in this process."""

import os
from typing import Any

import pyarrow as pa

from hopper_spark.api.arguments import Location, parse_source, require_file_source
from hopper_spark.api.model import Model
from hopper_spark.execution.options import resolve_storage_settings
from hopper_spark.inference.bundle import ColumnNames
from hopper_spark.inference.bundle_store import (
    read_trusted_bundle,
    resolve_bundle_directory,
)
from hopper_spark.records import to_dict
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.s3 import StorageSettings


def load(model: Location, *, trust_pipeline: bool = False) -> Model:
    """Load a saved model. This needs neither Spark nor Java.

    Args:
        model: A run directory, for its best model; `RUN/models/NAME`; or the directory of a
            promoted model.
        trust_pipeline: Accept a bundle that has a Spark NLP pipeline, whose Java objects can
            execute code when they are deserialized. This also covers the later uses of the model,
            such as `Model.transform`.

    Returns:
        The model.

    Raises:
        UserError: There is no model at `model`, its bundle is corrupt or of a newer format, or it
            has a Spark NLP pipeline and `trust_pipeline` is not True.
    """
    # Only a remote location needs the properties of the caller's Spark session.
    is_remote = "://" in os.fspath(model)
    storage = resolve_storage_settings() if is_remote else StorageSettings()
    directory = resolve_bundle_directory(resolve_path(model, storage))
    return Model(read_trusted_bundle(directory, trust_pipeline=trust_pipeline))


def ensure_loaded(model: Location | Model, *, trust_pipeline: bool) -> Model:
    """Return `model` if it is a `Model`, or else load it."""
    return model if isinstance(model, Model) else load(model, trust_pipeline=trust_pipeline)


def predict(
    model: Location | Model,
    texts: Any,
    min_confidence: float | None = None,
    top: int | None = None,
    *,
    trust_pipeline: bool = False,
) -> pa.Table:
    """Classify texts in this process. This is `load(model).predict(texts)`.

    Args:
        model: A `Model`, or a location that `load` accepts.
        texts: The texts, in any form that `Model.predict` accepts.
        min_confidence: From 0 to 1. `prediction` is null if the confidence is lower, or for a
            multi-label model omits such labels. The default is the model's own threshold, and 0
            disables that.
        top: Also return this many labels for each text, with their probabilities.
        trust_pipeline: Accept a bundle that has a Spark NLP pipeline. See `load`.

    Returns:
        An Arrow table with `prediction`, `confidence` and, for a detector, `risk`. See
        `Model.predict`.

    Raises:
        UserError: The model cannot be loaded, or an argument is invalid.
    """
    return ensure_loaded(model, trust_pipeline=trust_pipeline).predict(
        texts, min_confidence=min_confidence, top=top
    )


def explain(
    model: Location | Model, texts: Any, top: int | None = None, *, trust_pipeline: bool = False
) -> pa.Table:
    """Attribute each prediction to the tokens of its text. This is `load(model).explain(texts)`.

    Args:
        model: A `Model`, or a location that `load` accepts.
        texts: The texts, in any form that `Model.predict` accepts.
        top: The maximum number of tokens to return for each text. The default is all.
        trust_pipeline: Accept a bundle that has a Spark NLP pipeline. See `load`.

    Returns:
        An Arrow table with `prediction`, `confidence`, `runner_up`, `lead`, `tokens`, `base` and
        `exact`. See `Model.explain`.

    Raises:
        UserError: The model cannot be loaded, or an argument is invalid.
    """
    return ensure_loaded(model, trust_pipeline=trust_pipeline).explain(texts, top=top)


def submission(
    model: Location | Model,
    input: Any,
    output: Location,
    *,
    ids: bool = False,
    overwrite: bool = False,
    text: ColumnNames = None,
    trust_pipeline: bool = False,
    **reader_options: Any,
) -> dict[str, Any]:
    """Write one label for each input row, in input order, as shared tasks require.

    A multi-label model's labels are joined by `label_separator`. Its default is that of the
    training data, or else a comma. The line is empty if no label applies.

    Args:
        model: A `Model`, or a location that `load` accepts.
        input: A file, directory or glob; a list of them; or a mapping of a source's settings.
        output: The file to write.
        ids: Write `id,label` lines instead of labels alone.
        overwrite: Replace `output` if it exists.
        text: The names of the text columns. The default is those of the training data.
        trust_pipeline: Accept a bundle that has a Spark NLP pipeline. See `load`.
        **reader_options: Settings of the source: `format`, `encoding`, `columns`, `delimiter`,
            `quoting`, `sheet`, `id`, `where` and `max_rejected`; `label_separator`; and
            `label_names`, which maps the model's labels back to those of the task.

    Returns:
        A dictionary with these keys.

        - `path`: The location of the file.
        - `rows`: The number of lines.
        - `model`: The model's checksum.

    Raises:
        UserError: `output` exists or overlaps the input, or an input row is malformed.
    """
    from hopper_spark.commands.write_submission import write_submission

    bundle = ensure_loaded(model, trust_pipeline=trust_pipeline).bundle
    source = require_file_source(parse_source(bundle, input, text, reader_options))
    output_path = resolve_path(output, resolve_storage_settings())
    return to_dict(write_submission(bundle, source, output_path, with_ids=ids, overwrite=overwrite))

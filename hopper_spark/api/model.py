"""A loaded model."""

from collections.abc import Mapping
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.errors import UserError
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.inference.bundle import Bundle, ColumnNames
from hopper_spark.inference.manifest import MetricsBySplit
from hopper_spark.inference.predictor import Predictor
from hopper_spark.kernels.jit import Array
from hopper_spark.models.scorer import Reconstructor
from hopper_spark.storage.readers.column_names import suggest_column
from hopper_spark.text.columns import TextColumns, convert_values_to_text, is_too_long

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Model:
    """A trained model. `load` returns one, and it can be pickled.

    Attributes:
        task: `multiclass`, `multilabel` or `detection`.
        labels: The class labels, as they were written in the training data.
        fields: The names of the text columns that the model reads.
        metrics: The main metrics of its training run, under `validation` and, if there were test
            rows, `test`.
        checksum: A digest of everything that its predictions depend on.
        min_confidence: The confidence below which it abstains by default. It is None unless its
            config set `target_precision` and the model reached that.
        target_precision: The precision that `min_confidence` was fitted for, or None.
        bundle: The stored form of the model.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.checksum: str = bundle.checksum
        self.task: str = bundle.task_class.name
        self.labels: list[str] = list(bundle.manifest.labels)
        self.fields: list[str] = list(bundle.manifest.fields)
        self.metrics: MetricsBySplit = bundle.manifest.metrics
        self.min_confidence: float | None = bundle.manifest.min_confidence
        self.target_precision: float | None = None
        if (abstention := bundle.manifest.abstention) and abstention.is_reached:
            self.target_precision = abstention.target_precision

    def __repr__(self) -> str:
        type_name = self.bundle.manifest.type_name
        return f"<Model {self.checksum}: {type_name}, {len(self.labels)} classes>"

    def __reduce__(self) -> tuple[type[Model], tuple[Bundle]]:
        """Pickle only the bundle. The predictor is rebuilt on first use."""
        return Model, (self.bundle,)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.bundle)

    @cached_property
    def _reconstructor(self) -> Reconstructor | None:
        for scorer in self._predictor.scorer.get_leaves():
            if isinstance(scorer, Reconstructor):
                return scorer
        return None

    def predict(
        self,
        texts: Any,
        text: ColumnNames = None,
        min_confidence: float | None = None,
        top: int | None = None,
    ) -> pa.Table:
        """Classify texts in this process.

        Args:
            texts: A string; a list, pandas Series, NumPy array or Arrow array of strings; or a
                pandas DataFrame, Arrow table or dictionary of columns.
            text: The names of the text columns in `texts`. The default is `fields`.
            min_confidence: From 0 to 1. `prediction` is null if the confidence is lower, or for a
                multi-label model omits such labels. The default is the model's own threshold, and
                0 disables that. Any threshold also rejects a text with too few known words.
            top: Also return this many labels for each text: the predicted one, then the most
                probable others. A multi-label model ranks all its labels by probability.

        Returns:
            An Arrow table with one row for each text, in order. All columns are null for a text
            that is null, blank or over the size limit.

            - `prediction`: The label. For a multi-label model, a list of labels with the likeliest
              first, which is empty if none applies.
            - `confidence`: The estimated probability that the label is correct. For a multi-label
              model, a list with one for each predicted label.
            - `risk`: For a detector only, a score from 0 to 1 that is 0.5 at the alert threshold.
            - `top_labels`, `top_confidences`: With `top`, the labels and their probabilities. The
              first need not be the most probable, because a model may favour rare classes.

        Raises:
            UserError: A column is missing or is not text, `min_confidence` or `top` is out of
                range, or the model tokenizes with Spark NLP.
        """
        batch = TextBatch(self._get_text_columns(texts, text))
        _check_min_confidence(min_confidence)
        _check_top(top)
        return self._predictor.predict(batch, min_confidence, top)

    def predict_proba(self, texts: Any, text: ColumnNames = None) -> Array:
        """Return the probability of every label, for each text.

        Args:
            texts: The texts, in any form that `predict` accepts.
            text: The names of the text columns in `texts`. The default is `fields`.

        Returns:
            A NumPy array of float64, with a row for each text and a column for each of `labels`.
            The entry of a predicted label is its `confidence`. A row sums to 1, unless the model is
            multi-label, and is NaN for a text that is null, blank or over the size limit. A
            detector's columns are `risk` and `1 - risk`, which are not calibrated.

        Raises:
            UserError: A column is missing or is not text, or the model tokenizes with Spark NLP.
        """
        return self._predictor.compute_probabilities(TextBatch(self._get_text_columns(texts, text)))

    def explain(self, texts: Any, text: ColumnNames = None, top: int | None = None) -> pa.Table:
        """Attribute each prediction to the tokens of its text.

        Args:
            texts: The texts, in any form that `predict` accepts.
            text: The names of the text columns in `texts`. The default is `fields`.
            top: The maximum number of tokens to return for each text. The default is all.

        Returns:
            An Arrow table with one row for each text, in order. All columns are null for a text
            that is null, blank or over the size limit.

            - `prediction`, `confidence`: As in `predict`.
            - `runner_up`: The label with the second highest score.
            - `lead`: The score of `prediction` minus that of `runner_up`.
            - `tokens`: A list of `field`, `token` and `weight`, by descending absolute weight.
            - `base`: `lead` minus the sum of the weights of all tokens.
            - `exact`: False if the weights are estimated by leaving each token out.

            A multi-label model has the columns `prediction`, `confidence`, `exact` and `labels`.
            `labels` lists each predicted label, or the likeliest if none is predicted, with its
            `label`, `confidence`, `threshold`, `score`, `tokens` and `base`. Its `score` is `base`
            plus the weights of all tokens.

        Raises:
            UserError: A column is missing or is not text, `top` is less than 1, or the model
                tokenizes with Spark NLP.
        """
        from hopper_spark.inference.explanation import explain_predictions

        if top is not None and top < 1:
            raise UserError(f"`top` is a number of tokens, and must be at least 1; got {top}.")
        batch = TextBatch(self._get_text_columns(texts, text))
        return explain_predictions(self._predictor, batch, self.fields, top)

    @property
    def reconstructs(self) -> bool:
        """Whether the model contains an autoencoder, so that `reconstruct` is available."""
        return self._reconstructor is not None

    def reconstruct(self, texts: Any, text: ColumnNames = None) -> pa.Table:
        """Return an autoencoder's reconstruction of each text.

        Args:
            texts: At least one text, in any form that `predict` accepts.
            text: The names of the text columns in `texts`. The default is `fields`.

        Returns:
            An Arrow table with one row for each text, in order.

            - `tokens`: The tokens of the text.
            - `reconstruction`: The most probable token at each position.
            - `total_loss`, `mean_loss`: The sum and the mean of the cross-entropy of the tokens.
            - `relative_loss`: The loss that the alert threshold applies to. It is null if too
              few of the text's words are in the vocabulary.

        Raises:
            UserError: The model contains no autoencoder, or `texts` is empty.
        """
        columns = self._get_text_columns(texts, text)
        if self._reconstructor is None or len(columns[0]) == 0:
            raise UserError(
                "`reconstruct` takes a model with an autoencoder, and at least one text."
            )
        oversized_mask = is_too_long(columns)
        columns = [pc.if_else(oversized_mask, None, column) for column in columns]
        return self._reconstructor.reconstruct_texts(TextBatch(columns))

    def transform(
        self,
        # Quoted, so that `inspect.signature` does not need PySpark.
        df: "DataFrame",  # noqa: UP037
        text: ColumnNames = None,
        prefix: str = "",
        min_confidence: float | None = None,
        top: int | None = None,
    ) -> "DataFrame":  # noqa: UP037
        """Add the predictions to a Spark DataFrame.

        Args:
            df: The DataFrame to score.
            text: The names of the text columns in `df`. The default is `fields`.
            prefix: A prefix for the names of the added columns.
            min_confidence: As in `predict`.
            top: As in `predict`.

        Returns:
            A DataFrame with all rows and columns of `df`, and the columns that `predict` returns.

        Raises:
            UserError: `df` is not a Spark DataFrame, lacks a text column or already has an output
                column, or `min_confidence` or `top` is out of range.
        """
        if not hasattr(df, "sparkSession"):
            raise UserError(
                f"`transform` takes a Spark DataFrame; got {type(df).__name__}. "
                "Use `predict` for local data."
            )
        from hopper_spark.scoring.dataframe import transform_dataframe

        text_columns = self.bundle.resolve_text_columns(text)
        _check_min_confidence(min_confidence)
        _check_top(top)
        return transform_dataframe(
            df,
            self.bundle,
            text_columns=text_columns,
            prefix=prefix,
            min_confidence=min_confidence,
            top=top,
        )

    def _get_text_columns(self, texts: Any, text: ColumnNames) -> TextColumns:
        """Convert the `texts` argument to one Arrow column for each of the model's fields."""
        if hasattr(texts, "sparkSession"):
            raise UserError("`texts` must be local data. Use `transform` for a Spark DataFrame.")
        names = self.bundle.resolve_text_columns(text)
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):
            _require_columns(texts, names)
            columns = [convert_values_to_text(texts[name], name) for name in names]
        elif len(names) == 1:
            columns = [convert_values_to_text(texts, names[0])]
        else:
            raise UserError(f"This model reads {names}: give a table or dict with those columns.")
        lengths = [len(column) for column in columns]
        if len(set(lengths)) > 1:
            raise UserError(f"The columns {names} differ in length: {lengths}.")
        return columns


def _require_columns(table: Any, names: list[str]) -> None:
    """Raise `UserError` if an Arrow table, a pandas DataFrame or a mapping lacks a column."""
    if isinstance(table, Mapping):
        available_names = list(table)
    else:
        # The `columns` of an Arrow table are arrays, not names.
        available_names = getattr(table, "column_names", None) or list(table.columns)
    for name in names:
        if name not in available_names:
            suggestion = suggest_column(name, map(str, available_names))
            raise UserError(f"There is no column '{name}'. {suggestion} Name it with `text=`.")


def _check_top(top: object) -> None:
    if top is not None and (not isinstance(top, Integral) or top < 1):
        raise UserError(f"`top` is a number of labels, and must be at least 1; got {top!r}.")


def _check_min_confidence(min_confidence: float | None) -> None:
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise UserError(f"`min_confidence` is from 0 to 1, as in 0.8; got {min_confidence}.")

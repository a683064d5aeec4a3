"""The one path from text to prediction, which local prediction and Spark tasks share."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa

from hopper_spark.featurization.drift import WordRankHistogram
from hopper_spark.featurization.known_words import KnownWords
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.inference.bundle import Bundle
from hopper_spark.kernels.jit import Array
from hopper_spark.models.artifact import WORDS_TABLE
from hopper_spark.models.registry import load_scorer
from hopper_spark.tasks.calibration import ScoredRows
from hopper_spark.tasks.decision import EVIDENCE_FIELD
from hopper_spark.text.columns import BATCH_BYTES, is_usable

DEFAULT_CACHE_CAPACITY = 2


class Predictor:
    """A bundle that is loaded for prediction. Several threads may use one predictor.

    Attributes:
        scorer: Computes the model's class scores. `scorer.text` is the manifest's text settings.
        decision_rule: Turns those scores into predictions.
        text_settings: The distinct text settings under which the scorer reads tokens.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.scorer = load_scorer(bundle.artifact)
        self.decision_rule = bundle.task_class.decision_rule_class(
            bundle.decision_parameters, bundle.manifest.labels
        )
        self.text_settings = bundle.text_settings
        self._uses_known_words = bundle.decision_parameters.uses_known_words
        self._stored_min_confidence = bundle.manifest.min_confidence
        self._words_file = bundle.files.get(WORDS_TABLE)

    @cached_property
    def word_histogram(self) -> WordRankHistogram | None:
        """Counts tokens under `scorer.text` for drift. None for a bundle of format 1."""
        if self._words_file is None:
            return None
        return WordRankHistogram(self._words_file.read_table()["key"].to_numpy())

    @cached_property
    def known_words(self) -> KnownWords:
        """The training words under `scorer.text`. A bundle of format 1 has none."""
        assert self._words_file is not None
        return KnownWords(self._words_file.read_table()["key"].to_numpy())

    def score_rows(self, batch: TextBatch) -> ScoredRows:
        """Return the input of `decision_rule`."""
        scores = self.decision_rule.adjust_scores(self.scorer.compute_scores(batch))
        if not self._uses_known_words:
            return ScoredRows(scores)
        tokens = batch.get_hashed_tokens(self.scorer.text)
        return ScoredRows(scores, self.known_words.compute_statistics(tokens))

    def predict_batch(
        self, batch: TextBatch, top: int | None = None, *, with_evidence: bool = False
    ) -> pa.RecordBatch:
        """Predict a non-empty batch of usable rows at once.

        Args:
            batch: The rows.
            top: Adds a ranking of this many classes.
            with_evidence: Adds `EVIDENCE_FIELD`, which `DecisionRule.apply_min_confidence` needs.
        """
        rows = self.score_rows(batch)
        predictions = self.decision_rule.predict_columns(rows, top)
        if not with_evidence:
            return predictions
        has_evidence = self.decision_rule.calibrator.has_evidence(rows)
        return predictions.append_column(EVIDENCE_FIELD, pa.array(has_evidence))

    def predict_usable_rows(
        self, batch: TextBatch, top: int | None = None, *, with_evidence: bool = False
    ) -> pa.Table:
        """Apply `predict_batch` to any number of usable rows, in slices that bound memory use."""
        predictions = [
            self.predict_batch(part, top, with_evidence=with_evidence)
            for part in batch.slice_by_bytes(BATCH_BYTES)
        ]
        if predictions:
            return pa.Table.from_batches(predictions)
        schema = self.decision_rule.get_output_schema(top)
        return pa.Table.from_batches([], schema.append(EVIDENCE_FIELD) if with_evidence else schema)

    def predict(
        self, batch: TextBatch, min_confidence: float | None = None, top: int | None = None
    ) -> pa.Table:
        """Return one row for each input row. It is null if the text is blank or too long.

        The decision rule drops the labels below `min_confidence`. The default is the bundle's.
        """
        if min_confidence is None:
            min_confidence = self._stored_min_confidence
        usable_mask = is_usable(batch.texts)
        is_all_usable = usable_mask.all()
        usable_rows = batch if is_all_usable else batch.filter_rows(usable_mask)
        predictions = self.predict_usable_rows(usable_rows, top, with_evidence=bool(min_confidence))
        predictions = self.decision_rule.apply_min_confidence(predictions, min_confidence)
        if is_all_usable:
            return predictions
        return predictions.take(pa.array(np.cumsum(usable_mask) - 1, mask=~usable_mask))

    def compute_probabilities(self, batch: TextBatch) -> Array:
        """Return probabilities by row and label. They are NaN if the text is blank or too long."""
        usable_mask = is_usable(batch.texts)
        row_indices = np.flatnonzero(usable_mask)
        probabilities = np.full((len(usable_mask), len(self.decision_rule.labels)), np.nan)
        start = 0
        for part in batch.filter_rows(usable_mask).slice_by_bytes(BATCH_BYTES):
            part_probabilities = self.decision_rule.compute_probabilities(self.score_rows(part))
            probabilities[row_indices[start : start + len(part)]] = part_probabilities
            start += len(part)
        return probabilities


def get_output_schema(bundle: Bundle, top: int | None = None) -> pa.Schema:
    """Return the columns of the bundle's predictions. With `top`, they include the ranking."""
    return bundle.task_class.decision_rule_class.get_output_schema(top)


_cached_predictors: OrderedDict[str, Predictor] = OrderedDict()  # Least recently used first.
_cache_lock = threading.Lock()


def get_cached_predictor(
    checksum: str, load_bundle: Callable[[], Bundle], min_capacity: int = 1
) -> Predictor:
    """Return this process's predictor for a bundle, so that a worker loads each model only once.

    Args:
        checksum: The bundle's checksum.
        load_bundle: Called if the predictor is not cached.
        min_capacity: The number of models that the caller uses at the same time.
    """
    with _cache_lock:
        if checksum not in _cached_predictors:
            _cached_predictors[checksum] = Predictor(load_bundle())
        _cached_predictors.move_to_end(checksum)
        while len(_cached_predictors) > max(DEFAULT_CACHE_CAPACITY, min_capacity):
            _cached_predictors.popitem(last=False)
        return _cached_predictors[checksum]

"""Attributes a prediction to tokens.

A token's weight is what it adds to the predicted class's lead over the runner-up, or for a
multi-label model to the score of one label.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.inference.predictor import Predictor
from hopper_spark.kernels.jit import Array
from hopper_spark.models.scorer import BlendingScorer, Scorer, TokenAttributor
from hopper_spark.records import to_dict
from hopper_spark.tasks.label_calibration import LabelCalibrator
from hopper_spark.tasks.label_decision import MultilabelRule
from hopper_spark.text.columns import is_usable

MAX_OMITTED_TOKENS = 300  # Leave-one-out covers this many distinct tokens of a row.
TOKEN_TYPE = pa.struct({"field": pa.string(), "token": pa.string(), "weight": pa.float64()})
EXPLANATION_SCHEMA = pa.schema(
    {
        "prediction": pa.string(),
        "confidence": pa.float64(),
        "runner_up": pa.string(),
        "lead": pa.float64(),
        "base": pa.float64(),
        "exact": pa.bool_(),
        "tokens": pa.list_(TOKEN_TYPE),
    }
)
LABEL_TYPE = pa.struct(
    {
        "label": pa.string(),
        "confidence": pa.float64(),
        "threshold": pa.float64(),
        "score": pa.float64(),
        "base": pa.float64(),
        "tokens": pa.list_(TOKEN_TYPE),
    }
)
LABEL_SET_SCHEMA = pa.schema(
    [*MultilabelRule.prediction_fields, ("exact", pa.bool_()), ("labels", pa.list_(LABEL_TYPE))]
)


class ExplainedToken(msgspec.Struct, frozen=True, kw_only=True):
    """The total weight of all occurrences of a token in one text field."""

    field: str
    token: str
    weight: float


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    """One row of `EXPLANATION_SCHEMA`.

    Attributes:
        lead: The score of `prediction` minus the score of `runner_up`.
        base: The part of `lead` that is not attributed to any token.
        is_exact: Whether the weights decompose the score, instead of being leave-one-out effects.
    """

    prediction: str
    confidence: float
    runner_up: str
    lead: float
    base: float
    is_exact: bool = msgspec.field(name="exact")
    tokens: list[ExplainedToken]


class ExplainedLabel(msgspec.Struct, frozen=True, kw_only=True):
    """One label of a multi-label model. `score` is `base` plus the weights of all tokens."""

    label: str
    confidence: float
    threshold: float
    score: float
    base: float
    tokens: list[ExplainedToken]


class LabelSetExplanation(msgspec.Struct, frozen=True, kw_only=True):
    """One row of `LABEL_SET_SCHEMA`. If `prediction` is empty, `labels` has the likeliest label."""

    prediction: list[str]
    confidence: list[float]
    is_exact: bool = msgspec.field(name="exact")
    labels: list[ExplainedLabel]


class _FieldToken(NamedTuple):
    field_index: int
    token: str


class _ScoreDecomposition(NamedTuple):
    """A value that equals `base` plus the weights of all tokens, of which `tokens` are the top."""

    value: float
    base: float
    is_exact: bool
    tokens: list[ExplainedToken]


def explain_predictions(
    predictor: Predictor, batch: TextBatch, field_names: Sequence[str], top: int | None
) -> pa.Table:
    """Return an explanation for each row, or a null row if the text is blank or too long.

    It is an `Explanation`, or for a multi-label model a `LabelSetExplanation`.

    Args:
        predictor: The model.
        batch: The raw text.
        field_names: The name of each text field, for the output.
        top: The number of tokens to list, by descending absolute weight. None lists all.
    """
    has_label_sets = isinstance(predictor.decision_rule.calibrator, LabelCalibrator)
    rows: list[dict[str, object]] = []
    for index, is_row_usable in enumerate(is_usable(batch.texts)):
        if not is_row_usable:
            rows.append({})
            continue
        explainer = _RowExplainer(predictor, batch.slice_rows(index, index + 1), field_names, top)
        rows.append(
            to_dict(explainer.explain_labels() if has_label_sets else explainer.explain_class())
        )
    return pa.Table.from_pylist(rows, LABEL_SET_SCHEMA if has_label_sets else EXPLANATION_SCHEMA)


class _RowExplainer:
    """Explains the prediction for a batch of one row."""

    def __init__(
        self, predictor: Predictor, row: TextBatch, field_names: Sequence[str], top: int | None
    ) -> None:
        self._scorer = predictor.scorer
        self._rule = predictor.decision_rule
        self._row = row
        self._field_names = field_names
        self._top = top
        self._scored_rows = predictor.score_rows(row)
        self._scores = self._scored_rows.scores[0]

    def explain_class(self) -> Explanation:
        """Decompose the lead of the highest-scoring class over the runner-up."""
        predicted_class, runner_up_class = np.argsort(-self._scores, kind="stable")[:2]
        lead = self._decompose_score(predicted_class, runner_up_class)
        _, confidences = self._rule.calibrator.predict_classes(self._scored_rows)
        return Explanation(
            prediction=self._rule.labels[predicted_class].as_py(),
            confidence=float(confidences[0]),
            runner_up=self._rule.labels[runner_up_class].as_py(),
            lead=lead.value,
            base=lead.base,
            is_exact=lead.is_exact,
            tokens=lead.tokens,
        )

    def explain_labels(self) -> LabelSetExplanation:
        """Decompose the score of each predicted label, or of the likeliest if none is predicted."""
        calibrator = self._rule.calibrator
        assert isinstance(calibrator, LabelCalibrator)
        [y_pred], [probabilities] = calibrator.predict_classes(self._scored_rows)
        ranking = np.argsort(-probabilities, kind="stable")
        predicted_indices = ranking[y_pred[ranking]].tolist()
        scores = {index: self._decompose_score(index) for index in predicted_indices or ranking[:1]}
        return LabelSetExplanation(
            prediction=[self._rule.labels[index].as_py() for index in predicted_indices],
            confidence=probabilities[predicted_indices].tolist(),
            is_exact=all(score.is_exact for score in scores.values()),
            labels=[
                ExplainedLabel(
                    label=self._rule.labels[index].as_py(),
                    confidence=float(probabilities[index]),
                    threshold=float(calibrator.thresholds[index]),
                    score=score.value,
                    base=score.base,
                    tokens=score.tokens,
                )
                for index, score in scores.items()
            ],
        )

    def _decompose_score(
        self, class_index: int, subtracted_class_index: int | None = None
    ) -> _ScoreDecomposition:
        """Decompose the score of one class, or its difference from that of another."""
        direction = np.zeros(len(self._scores))
        direction[class_index] = 1
        value = self._scores[class_index]
        if subtracted_class_index is not None:
            direction[subtracted_class_index] = -1
            value -= self._scores[subtracted_class_index]

        accumulator = _AttributionAccumulator(self._row)
        accumulator.add_scorer(self._scorer, direction)
        if accumulator.is_exact:
            base = accumulator.base + float(self._rule.offsets @ direction)
        else:  # Leave-one-out effects are not additive, so the base is the remainder.
            base = float(value) - sum(accumulator.weights.values())

        ranked_weights = sorted(accumulator.weights.items(), key=lambda item: -abs(item[1]))
        tokens = [
            ExplainedToken(field=self._field_names[key.field_index], token=key.token, weight=weight)
            for key, weight in ranked_weights[: self._top]
        ]
        return _ScoreDecomposition(
            value=float(value), base=base, is_exact=accumulator.is_exact, tokens=tokens
        )


class _AttributionAccumulator:
    """Decomposes one row's `scores @ direction` into a base and a weight for each token."""

    def __init__(self, row: TextBatch) -> None:
        self._row = row
        self.base = 0.0
        self.is_exact = True
        self.weights: defaultdict[_FieldToken, float] = defaultdict(float)

    def add_scorer(self, scorer: Scorer, direction: Array) -> None:
        """Add the attributions of `scorer`, or of each member if it is an ensemble."""
        if isinstance(scorer, BlendingScorer):
            self.base += float(scorer.blend.offsets @ direction)
            for member, weight in zip(scorer.members, scorer.blend.weights, strict=True):
                self.add_scorer(member, np.dot(weight, direction))
        elif isinstance(scorer, TokenAttributor):
            attribution = scorer.attribute_tokens(self._row, direction)
            self.base += float(attribution.base)
            for field_index, token, weight in attribution.tokens:
                self.weights[_FieldToken(field_index, token)] += float(weight)
        else:
            self._add_leave_one_out_effects(scorer, direction)

    def _add_leave_one_out_effects(self, scorer: Scorer, direction: Array) -> None:
        """Weight each token by how much the score falls when all its occurrences are removed.

        A scorer that reads raw text gets the remaining tokens, joined by spaces, as its text.
        """
        tokens_by_field = [
            column[0].as_py().split(" ") for column in self._row.get_tokens(scorer.text)
        ]
        distinct_tokens = dict.fromkeys(
            _FieldToken(field_index, token)
            for field_index, tokens in enumerate(tokens_by_field)
            for token in tokens
            if token
        )
        omitted_tokens = list(distinct_tokens)[:MAX_OMITTED_TOKENS]
        columns = [
            _create_variants(field_index, tokens, omitted_tokens)
            for field_index, tokens in enumerate(tokens_by_field)
        ]
        variants = TextBatch.from_tokens(scorer.text, columns, texts=columns)
        full_score, *variant_scores = scorer.compute_scores(variants) @ direction
        for omitted_token, variant_score in zip(omitted_tokens, variant_scores, strict=True):
            self.weights[omitted_token] += float(full_score - variant_score)
        self.is_exact = False


def _create_variants(
    field_index: int, tokens: list[str], omitted_tokens: list[_FieldToken]
) -> pa.LargeStringArray:
    """Return a field with all its tokens, followed by one variant for each omitted token."""
    complete_text = " ".join(tokens)
    variants = [complete_text]
    for omitted in omitted_tokens:
        if omitted.field_index == field_index:
            variants.append(" ".join(token for token in tokens if token != omitted.token))
        else:
            variants.append(complete_text)
    return pa.array(variants, pa.large_string())

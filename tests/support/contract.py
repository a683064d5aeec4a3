"""The checks that every model must pass.

A tier subclasses `ClassifierContract`, `MultilabelContract` and `DetectorContract`, and sets
`tier`. Each check then runs on each model that `contract_models` has for that tier and task.
"""

import json
import pickle
import shutil
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support, roc_auc_score

import hopper_spark
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.inference.predictor import Predictor
from hopper_spark.models.registry import get_model_type
from hopper_spark.models.scorer import TokenAttributor
from tests.support import contract_models
from tests.support.contract_models import (
    CLASSIFIER_TEST_ROWS,
    DETECTOR_TEST_ROWS,
    MULTILABEL_TEST_ROWS,
    Tier,
)
from tests.support.corpus import LABELS, WORDS, get_column
from tests.support.multilabel import TAGS, to_indicator_matrix

# Words of several classes, one of them repeated. Tokenization leaves them unchanged.
PLAIN_WORDS = [WORDS[index] for index in (0, 16, 20, 1, 16, 31, 100, 2)]


def assert_same_predictions(actual, expected):
    assert actual["prediction"].to_pylist() == expected["prediction"].to_pylist()
    confidences = [table["confidence"] for table in (actual, expected)]
    if pa.types.is_list(expected["confidence"].type):
        confidences = map(pc.list_flatten, confidences)
    np.testing.assert_allclose(*confidences, atol=1e-5)


def assert_transform_matches_predict(spark, model):
    texts = get_column(CLASSIFIER_TEST_ROWS[:200], "text")
    frame = spark.createDataFrame(list(enumerate([*texts, None])), "index int, text string")
    actual = model.transform(frame.coalesce(2)).toArrow().sort_by("index")
    expected = model.predict(texts)
    assert_same_predictions(actual[:200], expected)
    null_row = {"index": 200, "text": None, **dict.fromkeys(expected.column_names)}
    assert actual[200:].to_pylist() == [null_row]


def count_exact_leaves(model):
    """Return how many scorers in `model` attribute tokens exactly, and how many there are."""
    leaves = Predictor(model.bundle).scorer.get_leaves()
    return sum(isinstance(leaf, TokenAttributor) for leaf in leaves), len(leaves)


def compute_leave_one_out_weights(model, words, label, runner_up=None):
    """Score the raw text without each word in turn, independently of `explain`.

    A weight is the word's effect on the score of `label`, minus that on the score of `runner_up`.
    """
    predictor = Predictor(model.bundle)

    def compute_lead(remaining_words):
        column = pa.array([" ".join(remaining_words)], pa.large_string())
        [scores] = predictor.score_rows(TextBatch([column])).scores
        runner_up_score = scores[model.labels.index(runner_up)] if runner_up else 0
        return float(scores[model.labels.index(label)] - runner_up_score)

    return {
        omitted: compute_lead(words) - compute_lead([word for word in words if word != omitted])
        for omitted in set(words)
    }


class ModelContract:
    """The checks that apply to every task."""

    tier: Tier
    texts: list[str]
    output_columns: tuple[str, ...]
    headline_metric: str
    get_configs: Callable
    train_models: Callable

    def pytest_generate_tests(self, metafunc):
        metafunc.parametrize("name", self.get_configs(self.tier))

    @pytest.fixture(scope="class")
    @classmethod
    def run(cls, request, tmp_path_factory):
        if cls.tier != Tier.INTEGRATION:
            request.getfixturevalue("spark")
        return cls.train_models(cls.tier, tmp_path_factory)

    def get_explained_labels(self, explanation):
        """Return the `label`, `runner_up`, `lead`, `base` and `tokens` of each explained label."""
        return [explanation | {"label": explanation["prediction"]}]

    @pytest.fixture
    def model(self, run, name):
        return hopper_spark.load(f"{run['run']}/models/{name}")

    def test_predict_is_independent_of_row_order_and_batch(self, model):
        row_count = len(self.texts)
        expected = model.predict([*self.texts, "long " * 500])[:row_count]
        reversed_expected = expected.take(np.arange(row_count)[::-1])
        assert_same_predictions(model.predict(self.texts[::-1]), reversed_expected)
        single_rows = pa.concat_tables(model.predict([text]) for text in self.texts[:30])
        assert_same_predictions(single_rows, expected[:30])

    def test_copied_bundle_holds_only_data_and_predicts_identically(
        self, run, name, model, tmp_path
    ):
        copy = shutil.copytree(f"{run['run']}/models/{name}", tmp_path / "a copy")
        assert {path.suffix for path in copy.iterdir()} <= {".json", ".parquet"}
        manifest = json.loads((copy / "manifest.json").read_text("utf-8"))
        assert self.headline_metric in manifest["metrics"]["test"]
        assert_same_predictions(
            hopper_spark.load(copy).predict(self.texts), model.predict(self.texts)
        )

    def test_pickled_model_predicts_identically(self, model):
        restored_model = pickle.loads(pickle.dumps(model))
        texts = self.texts[:5]
        assert_same_predictions(restored_model.predict(texts), model.predict(texts))

    def test_predict_returns_null_only_for_blank_or_oversized_text(self, model):
        unusable_texts = [None, "", " \n", "x" * 1_000_001]
        unusual_texts = ["@someone", "\u200b", "NA", "half \ud83d", 123]
        is_null = model.predict(unusable_texts + unusual_texts)["prediction"].is_null()
        assert is_null.to_pylist() == [True] * 4 + [False] * 5
        assert model.predict([]).column_names == list(self.output_columns)
        assert model.predict([None]).to_pylist() == [dict.fromkeys(self.output_columns)]

    def test_explain_agrees_with_predict_and_sums_to_lead(self, model):
        texts = [*self.texts[:4], "\u200b", None]
        explanations = model.explain(texts)
        assert_same_predictions(explanations, model.predict(texts))
        exact_count, leaf_count = count_exact_leaves(model)
        for row in explanations[:-1].to_pylist():
            for entry in self.get_explained_labels(row):
                total = entry["base"] + sum(get_column(entry["tokens"], "weight"))
                assert total == pytest.approx(entry["lead"], abs=1e-3)
            assert row["exact"] == (exact_count == leaf_count)

    def test_explain_weights_match_leave_one_out_oracle(self, model):
        """An inexact `base` is a remainder, so the sum of the weights does not verify them."""
        [row] = model.explain(" ".join(PLAIN_WORDS)).to_pylist()
        exact_count, _ = count_exact_leaves(model)
        for entry in self.get_explained_labels(row):
            weights = {token["token"]: token["weight"] for token in entry["tokens"]}
            if exact_count:  # Exact attributions are not leave-one-out effects.
                assert any(weights.values())
                continue
            expected = compute_leave_one_out_weights(
                model, PLAIN_WORDS, entry["label"], entry["runner_up"]
            )
            assert weights == pytest.approx(expected, rel=1e-3, abs=1e-3)


class ClassifierContract(ModelContract):
    texts = get_column(CLASSIFIER_TEST_ROWS, "text")
    output_columns = ("prediction", "confidence")
    headline_metric = "macro_f1"
    get_configs = staticmethod(contract_models.get_classifier_configs)
    train_models = staticmethod(contract_models.train_classifiers)

    def test_saved_model_reproduces_reported_f1(self, run, name, model):
        y_pred = model.predict(self.texts)["prediction"].to_pylist()
        f1 = f1_score(get_column(CLASSIFIER_TEST_ROWS, "label"), y_pred, average="macro")
        assert f1 == pytest.approx(run["models"][name]["test"]["macro_f1"])
        assert (f1 > 0.55) != get_model_type(model.bundle.manifest.type_name).is_baseline
        assert sorted(model.labels) == sorted(LABELS)

    def test_mean_confidence_is_close_to_accuracy(self, run, name, model):
        confidence = model.predict(self.texts)["confidence"].to_numpy()
        assert 0 < confidence.min() <= confidence.max() <= 1
        accuracy = run["models"][name]["test"]["accuracy"]
        assert confidence.mean() == pytest.approx(accuracy, abs=0.08)

    def test_mean_probabilities_are_close_to_class_frequencies(self, model):
        probabilities = model.predict_proba(self.texts)
        labels = get_column(CLASSIFIER_TEST_ROWS, "label")
        frequencies = [labels.count(label) / len(labels) for label in model.labels]
        assert probabilities.mean(axis=0) == pytest.approx(frequencies, abs=0.08)


class MultilabelContract(ModelContract):
    texts = get_column(MULTILABEL_TEST_ROWS, "text")
    label_lists = get_column(MULTILABEL_TEST_ROWS, "label")
    output_columns = ("prediction", "confidence")
    headline_metric = "macro_f1"
    get_configs = staticmethod(contract_models.get_multilabel_configs)
    train_models = staticmethod(contract_models.train_multilabel_classifiers)

    def get_explained_labels(self, explanation):
        """A label has no runner-up, so its weights sum to its own score."""
        entries = explanation["labels"]
        assert entries
        if explanation["prediction"]:
            assert get_column(entries, "label") == explanation["prediction"]
        return [entry | {"runner_up": None, "lead": entry["score"]} for entry in entries]

    def test_saved_model_reproduces_reported_metrics(self, run, name, model):
        assert (model.task, sorted(model.labels)) == ("multilabel", sorted(TAGS))
        y_true = to_indicator_matrix(self.label_lists, model.labels)
        predictions = model.predict(self.texts)["prediction"].to_pylist()
        y_pred = to_indicator_matrix(predictions, model.labels)
        top_indices = model.predict_proba(self.texts).argmax(axis=1)
        expected = {
            "macro_f1": f1_score(y_true, y_pred, average="macro", zero_division=0),
            "micro_f1": f1_score(y_true, y_pred, average="micro", zero_division=0),
            "accuracy": accuracy_score(y_true, y_pred),
            "precision_at_1": y_true[np.arange(len(y_true)), top_indices].mean(),
        }
        reported = run["models"][name]["test"]
        assert {metric: reported[metric] for metric in expected} == pytest.approx(expected)
        is_baseline = get_model_type(model.bundle.manifest.type_name).is_baseline
        assert (expected["macro_f1"] > 0.5) != is_baseline

        per_label = [reported["per_class"][label] for label in model.labels]
        np.testing.assert_allclose(
            [get_column(per_label, key) for key in ("precision", "recall", "f1", "support")],
            precision_recall_fscore_support(y_true, y_pred, average=None, zero_division=0),
        )

    def test_prediction_lists_labels_above_their_thresholds_likeliest_first(self, model):
        probabilities = model.predict_proba(self.texts)
        predictions = model.predict(self.texts)
        for row, row_probabilities in zip(predictions.to_pylist(), probabilities, strict=True):
            indices = [model.labels.index(label) for label in row["prediction"]]
            assert len(set(indices)) == len(indices)
            assert row["confidence"] == pytest.approx(row_probabilities[indices].tolist())
            assert row["confidence"] == sorted(row["confidence"], reverse=True)

        y_pred = to_indicator_matrix(predictions["prediction"].to_pylist(), model.labels)
        min_predicted = probabilities.min(axis=0, where=y_pred, initial=np.inf)
        max_omitted = probabilities.max(axis=0, where=~y_pred, initial=-np.inf)
        assert (max_omitted <= min_predicted).all()

    def test_probabilities_are_calibrated(self, model):
        probabilities = model.predict_proba(self.texts)
        y_true = to_indicator_matrix(self.label_lists, model.labels)
        assert 0 <= probabilities.min() <= probabilities.max() <= 1
        assert probabilities.mean(axis=0) == pytest.approx(y_true.mean(axis=0), abs=0.08)
        is_likely = probabilities > np.median(probabilities)
        assert probabilities[is_likely].mean() == pytest.approx(y_true[is_likely].mean(), abs=0.08)

    def test_min_confidence_drops_single_labels(self, model):
        texts = self.texts[:100]
        expected = [
            [label for label, confidence in zip(*row.values(), strict=True) if confidence >= 0.8]
            for row in model.predict(texts).to_pylist()
        ]
        assert model.predict(texts, min_confidence=0.8)["prediction"].to_pylist() == expected


class DetectorContract(ModelContract):
    texts = get_column(DETECTOR_TEST_ROWS, "text")
    output_columns = ("prediction", "confidence", "risk")
    headline_metric = "roc_auc"
    get_configs = staticmethod(contract_models.get_detector_configs)
    train_models = staticmethod(contract_models.train_detectors)

    def test_saved_model_reproduces_reported_roc_auc(self, run, name, model):
        y_true = [row["label"] == "on-topic" for row in DETECTOR_TEST_ROWS]
        roc_auc = roc_auc_score(y_true, model.predict(self.texts)["risk"].to_numpy())
        assert roc_auc == pytest.approx(run["models"][name]["test"]["roc_auc"], abs=1e-3)
        assert model.labels == ["alert", "safe"]

    def test_risk_is_at_least_one_half_exactly_for_alerts(self, model):
        predictions = model.predict(self.texts)
        risk = predictions["risk"].to_numpy()
        assert 0 <= risk.min() <= risk.max() <= 1
        is_alert = [label == "alert" for label in predictions["prediction"].to_pylist()]
        assert (risk >= 0.5).tolist() == is_alert

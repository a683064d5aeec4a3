import random
import time

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import hopper_spark
from hopper_spark.errors import ModelsFailed
from hopper_spark.models.naive_bayes import NaiveBayesType
from tests.support.corpus import WORDS, generate_tweets, get_column, write_csv
from tests.support.runs import IN_PROCESS, train_on_rows

NAIVE_BAYES = {"nb": {"type": "naive_bayes"}}
FIRST_THAI_LETTER = 0x0E01


def generate_class_rows(class_sizes):
    """Return rows that each have the word of their class, and three words of their own."""
    class_indices = [index for index, size in enumerate(class_sizes) for _ in range(size)]
    return [
        {"text": f"class{class_index} a{index} b{index} c{index}", "label": str(class_index)}
        for index, class_index in enumerate(class_indices)
    ]


def run_default_models(directory, rows):
    config = {"data": {"train": write_csv(directory / "train.csv", rows)}}
    return hopper_spark.run(config, out=directory / "run", **IN_PROCESS)


@pytest.mark.parametrize("class_sizes", [[10] * 10, [3] * 4])
def test_small_data_is_cross_validated_with_every_class_in_training(tmp_path, class_sizes):
    record = train_on_rows(tmp_path, generate_class_rows(class_sizes), NAIVE_BAYES)
    validation = record["models"]["nb"]["validation"]
    assert record["folds"] == 5
    assert validation["rows"] == sum(class_sizes)
    assert validation["accuracy"] == 1
    assert validation["interval"][0] < 0.99 < validation["interval"][1]


@pytest.mark.parametrize(
    ("class_sizes", "expected_fold_count"), [([6, 6, 1], 5), ([2, 2], 4), ([11, 1], None)]
)
def test_folds_need_two_classes_with_two_rows(tmp_path, class_sizes, expected_fold_count):
    record = train_on_rows(tmp_path, generate_class_rows(class_sizes), NAIVE_BAYES)
    assert record["folds"] == expected_fold_count


def test_folds_keep_holdout_groups_whole(tmp_path):
    # Only the author's name predicts the label, so a divided group would be classified correctly.
    rows = [
        {
            "text": f"author{index % 20} a{index} b{index} c{index}",
            "label": str(index % 2),
            "author": str(index % 20),
        }
        for index in range(100)
    ]
    record = train_on_rows(tmp_path, rows, NAIVE_BAYES, holdout={"group": "author"})
    assert record["folds"] == 5
    assert record["models"]["nb"]["validation"]["accuracy"] <= 0.6


def test_default_run_succeeds_if_no_word_repeats(tmp_path):
    rows = [{"text": f"word{index}x", "label": str(index % 2)} for index in range(12)]
    record = run_default_models(tmp_path, rows)
    assert not record["failed"]
    assert record["folds"] == 5


def test_default_models_learn_text_without_spaces(tmp_path):
    rows = []
    for row in generate_tweets(400, labels=["a", "b"]):
        letters = [chr(FIRST_THAI_LETTER + ord(letter) % 45) for letter in row["text"]]
        rows.append(row | {"text": "".join(letters)})
    record = run_default_models(tmp_path, rows)
    assert not record["failed"]
    assert record["models"]["svm"]["validation"]["rows"] == len(rows)
    for name in ("nb", "svm", "nbsvm", "mix"):
        assert record["models"][name]["validation"]["macro_f1"] > 0.7, name


def generate_imbalanced_rows(common_count, rare_count, seed):
    """Return rows of which the rare ones have two of 12 words, which few common rows have."""
    rng = random.Random(seed)
    rows = []
    for label in ["common"] * common_count + ["rare"] * rare_count:
        words = rng.sample(WORDS[12:], 8)
        if label == "rare" or rng.random() < 0.01:
            words += rng.sample(WORDS[:12], 2 if label == "rare" else 1)
        rows.append({"text": " ".join(words), "label": label})
    return rows


def test_svm_beats_balanced_scikit_learn_at_1000_to_1(tmp_path):
    rows = generate_imbalanced_rows(8_000, 8, seed=0)
    test_rows = generate_imbalanced_rows(30_000, 30, seed=1)
    texts, y_true = get_column(test_rows, "text"), get_column(test_rows, "label")
    reference = make_pipeline(TfidfVectorizer(), LinearSVC(class_weight="balanced"))
    reference.fit(get_column(rows, "text"), get_column(rows, "label"))
    reference_f1 = f1_score(y_true, reference.predict(texts), average="macro")

    models = {"most_frequent": {"type": "most_frequent"}, "svm": {"type": "fast_svm"}}
    assert train_on_rows(tmp_path, rows, models)["best"] == "svm"
    y_pred = hopper_spark.load(tmp_path / "run").predict(texts)["prediction"].to_pylist()
    assert f1_score(y_true, y_pred, average="macro") > reference_f1 + 0.02


def test_training_seconds_exclude_the_other_models(tmp_path, monkeypatch):
    def fit_slowly(self, context, settings, fit_model=NaiveBayesType.fit_model):
        context.executor.map(None, time.sleep, [0.25])
        return fit_model(self, context, settings)

    monkeypatch.setattr(NaiveBayesType, "fit_model", fit_slowly)
    models = {
        "most_frequent": {"type": "most_frequent"},
        **NAIVE_BAYES,
        "mix": {"type": "ensemble"},
    }
    results = train_on_rows(tmp_path, generate_class_rows([10, 10]), models)["models"]
    assert 0 < results["most_frequent"]["training_seconds"] < 0.25
    assert results["nb"]["training_seconds"] >= 0.5
    assert results["mix"]["training_seconds"] > 0


def test_unexpected_error_in_shared_trials_fails_only_its_model(tmp_path, monkeypatch):
    monkeypatch.setattr(NaiveBayesType, "fit_model", lambda *_: 1 / 0)
    models = NAIVE_BAYES | {"svm": {"type": "fast_svm", "features": {"weighting": "counts"}}}
    with pytest.raises(ModelsFailed) as error:
        train_on_rows(tmp_path, generate_class_rows([10, 10]), models)
    assert list(error.value.record["failed"]) == ["nb"]

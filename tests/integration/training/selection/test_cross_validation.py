import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import hopper_spark
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.training.data.folds import assign_folds, sketch_classes
from hopper_spark.training.data.sampling import FoldSelector
from tests.support.corpus import generate_tweets
from tests.support.random_labels import generate_duplicated_random_rows
from tests.support.runs import SKLEARN_TOKENS, separate_exclamation_marks, train_on_rows

SVM = {"type": "fast_svm"}


def test_cross_validation_matches_a_scikit_learn_pipeline(tmp_path):
    converged_svm = SVM | {"c": 0.5, "tolerance": 1e-6, "epochs": 200, "class_weights": "none"}
    record = train_on_rows(tmp_path, generate_tweets(600), {"svm": converged_svm}, folds=3)

    shard_paths = list(tmp_path.glob("run/prepared/*/*/*.parquet"))
    rows = pq.read_table(shard_paths)
    texts = np.array(separate_exclamation_marks(rows["text_0"].to_pylist()))
    y_true = rows["class"].to_numpy()
    y_pred = np.zeros(600, int)
    sketches = sketch_classes([resolve_path(path, StorageSettings()) for path in shard_paths])
    folds = assign_folds(sketches, fold_count=3)
    for fold_index in range(3):
        masks = FoldSelector(fold_index=fold_index, folds=folds).compute_masks(rows)
        vectorizer = TfidfVectorizer(min_df=2, sublinear_tf=True, **SKLEARN_TOKENS)
        pipeline = make_pipeline(vectorizer, LinearSVC(C=0.5))
        pipeline.fit(texts[masks["train"]], y_true[masks["train"]])
        y_pred[masks["validation"]] = pipeline.predict(texts[masks["validation"]])

    model = record["models"]["svm"]
    assert record["folds"] == 3
    assert model["validation"]["rows"] == 600
    assert model["refitted"]
    expected_f1 = f1_score(y_true, y_pred, average="macro")
    assert model["validation"]["macro_f1"] == pytest.approx(expected_f1, abs=0.004)


def test_duplicates_and_chi2_do_not_leak_across_folds(tmp_path):
    models = {"svm": SVM | {"features": {"chi2": 100, "words": [1, 2]}}}
    record = train_on_rows(tmp_path, generate_duplicated_random_rows(), models, folds=2)
    validation = record["models"]["svm"]["validation"]
    assert validation["rows"] == 300
    assert validation["accuracy"] < 0.6


def test_sweep_selects_the_best_candidate_and_reports_invalid_ones(tmp_path):
    sweep = {"features.max_terms": ["3", 500], "class_weights": ["none", {"typo": 2}]}
    record = train_on_rows(
        tmp_path, generate_tweets(600), {"svm": SVM | {"sweep": sweep}}, folds=None
    )
    model = record["models"]["svm"]
    assert ["error" in result for result in model["sweep"]] == [False, True, False, True]
    assert model["sweep"][0]["score"] < 0.5 < model["sweep"][2]["score"]
    assert model["chosen"]["features.max_terms"] == 500
    details = hopper_spark.load(tmp_path / "run").bundle.manifest.details
    assert details["features"]["max_terms"] == 500

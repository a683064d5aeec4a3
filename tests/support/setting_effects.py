"""Checks that a setting reaches the trained model."""

import numpy as np
import pyarrow as pa

import hopper_spark
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.inference.predictor import Predictor
from tests.support.corpus import generate_incident_tweets, generate_tweets, get_column, write_csv

CLASSIFIER_OVERRIDES = {"data.refit": False, "features.weighting": "tfidf"}


def find_ineffective_changes(settings, changes, directory, *, overrides, executor):
    """Train `settings` with and without each change. Return the changes that leave the scores."""
    models = {"unchanged": settings}
    for index, change in enumerate(changes):
        models[f"changed{index}"] = settings | change
    train_path = write_csv(directory / "train.csv", generate_incident_tweets(400))
    config = {"data": {"train": train_path}, "models": models}
    record = hopper_spark.train(
        config, set=overrides, out=directory / "run", executor=executor, quiet=True
    )
    baseline_scores = _compute_scores(record, "unchanged")
    return [
        change
        for index, change in enumerate(changes)
        if np.allclose(baseline_scores, _compute_scores(record, f"changed{index}"))
    ]


def _compute_scores(record, model_name):
    texts = pa.array(get_column(generate_tweets(50, seed=1), "text"), pa.large_string())
    bundle = hopper_spark.load(f"{record['run']}/models/{model_name}").bundle
    return Predictor(bundle).score_rows(TextBatch([texts])).scores

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.inference.predictor import Predictor
from hopper_spark.models.blend import get_leaf_artifacts
from tests.support.contract_models import Tier, train_classifiers
from tests.support.corpus import generate_tweets, get_column, write_csv
from tests.support.runs import train_on_rows

SVM = {"type": "fast_svm", "c": 0.1}


def compute_scores(bundle, texts):
    return Predictor(bundle).score_rows(TextBatch([pa.array(texts, pa.large_string())])).scores


def test_ensemble_scores_are_the_weighted_sum_of_its_members(tmp_path_factory):
    run = train_classifiers(Tier.INTEGRATION, tmp_path_factory)
    texts = get_column(generate_tweets(20, seed=4), "text")
    bundle = hopper_spark.load(f"{run['run']}/models/mix").bundle
    expected = np.array(bundle.manifest.details["offsets"])
    for name, weight in run["models"]["mix"]["members"].items():
        member = hopper_spark.load(f"{run['run']}/models/{name}").bundle
        expected = expected + weight * compute_scores(member, texts)
    assert len(bundle.text_settings) == 2
    np.testing.assert_allclose(compute_scores(bundle, texts), expected, atol=1e-3)


@pytest.mark.parametrize("method", ["mix", "stack"])
def test_members_with_equal_features_are_merged(tmp_path, method):
    members = {
        "a": SVM,
        "stemmed": SVM | {"text": {"stem": "porter"}},
        "b": SVM | {"nb_weights": 1},
    }
    ensemble = {"type": "ensemble", "of": list(members), "weights": [1, 2, 3], "method": method}
    test_path = write_csv(tmp_path / "test.csv", generate_tweets(200, seed=1))
    models = members | {"mix": ensemble}
    train_on_rows(tmp_path, generate_tweets(500), models, folds=None, test=test_path)
    bundle = hopper_spark.load(tmp_path / "run/models/mix").bundle
    assert len(get_leaf_artifacts(bundle.artifact)) == 2

    # The run computed the ensemble's test scores from those of the three unmerged members.
    manifests = [path.read_text() for path in tmp_path.glob("run/tested/*/_stage.json")]
    [manifest] = [manifest for manifest in manifests if bundle.checksum in manifest]
    [score_file] = json.loads(manifest)["facts"]["scores"]
    expected = pq.read_table(tmp_path / "run" / score_file)["scores"].to_pylist()
    texts = pq.read_table(list(tmp_path.glob("run/prepared/*/test/*.parquet")))["text_0"]
    np.testing.assert_allclose(compute_scores(bundle, texts.to_pylist()), expected, atol=1e-4)

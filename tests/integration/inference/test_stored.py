"""Bundles of each released format must give the predictions that they gave when they were saved."""

import json

import numpy as np
import pyarrow as pa
import pytest

import hopper_spark
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.inference.predictor import Predictor
from hopper_spark.training.data.row_hashes import compute_text_hashes, remix_hashes
from tests.support.corpus import ROOT

STORED_DIRECTORY = ROOT / "tests/stored"
# Listed explicitly, so that a missing fixture fails a test instead of removing it.
CHECKSUMS = {
    "format-1/linear": "1fcce854304dd4e2",
    "format-1/net": "c188d2525626cf88",
    "format-2/linear": "e8b2255d88f31876",
    "format-2/net": "d197fb430295a13e",
    "format-3/detector": "5ffde0384f24518e",
    "format-3/ensemble": "8dc9e529544f97b6",
}


def read_expected_outputs(format_directory):
    return json.loads((format_directory / "answers.json").read_text("utf-8"))


def test_every_stored_bundle_is_listed():
    manifests = STORED_DIRECTORY.glob("*/*/manifest.json")
    assert {str(path.parent.relative_to(STORED_DIRECTORY)) for path in manifests} == set(CHECKSUMS)


@pytest.mark.parametrize("bundle_name", CHECKSUMS)
def test_stored_bundle_has_saved_checksum_and_predictions(bundle_name):
    directory = STORED_DIRECTORY / bundle_name
    expected_by_text = read_expected_outputs(directory.parent)[directory.name]
    assert hopper_spark.load(directory).checksum == CHECKSUMS[bundle_name]
    predictions = hopper_spark.predict(directory, list(expected_by_text)).to_pylist()
    assert predictions == [pytest.approx(row, abs=1e-5) for row in expected_by_text.values()]


@pytest.mark.parametrize("format_name", ["format-1", "format-2"])
def test_stored_network_has_saved_scores(format_name):
    """The confidence of so small a network can be uniform, which would hide a change."""
    expected_outputs = read_expected_outputs(STORED_DIRECTORY / format_name)
    predictor = Predictor(hopper_spark.load(STORED_DIRECTORY / format_name / "net").bundle)
    batch = TextBatch([pa.array(expected_outputs["net"], pa.large_string())])
    np.testing.assert_allclose(
        predictor.scorer.compute_scores(batch), expected_outputs["net scores"], rtol=1e-4, atol=2e-6
    )


def test_split_hash_is_stable():
    text_hashes = compute_text_hashes([pa.array(["Hello, world"], pa.large_string())])
    assert remix_hashes(text_hashes).tolist() == [12411459261979283328]

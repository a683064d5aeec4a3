"""The model contract, for every type that trains in process."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hopper_spark
from hopper_spark import UserError
from hopper_spark.models import registry
from hopper_spark.tasks.multilabel import MultilabelTask
from tests.support import contract
from tests.support.contract import assert_same_predictions
from tests.support.contract_models import (
    CLASSIFIER_TEST_ROWS,
    Tier,
    get_classifier_configs,
    get_detector_configs,
    get_multilabel_configs,
    get_type_tier,
    train_classifiers,
)
from tests.support.corpus import HAS_NETS, get_column, requires_nets
from tests.support.multilabel import generate_tagged_tweets, write_tagged_jsonl

ALL_TEXTS = get_column(CLASSIFIER_TEST_ROWS, "text")
TEXTS = ALL_TEXTS[:3]
MULTILABEL_TYPE_NAMES = {
    type_name
    for type_name in registry.get_type_names()
    if MultilabelTask in registry.get_model_type(type_name).supported_tasks
}
INPUT_FACTORIES = {
    "tuple": lambda: tuple(TEXTS),
    "iterator": lambda: iter(TEXTS),
    "numpy": lambda: np.array(TEXTS),
    "series": lambda: pd.Series(TEXTS),
    "chunked_array": lambda: pa.chunked_array([TEXTS[:1], TEXTS[1:]]),
    "array_slice": lambda: pa.array(ALL_TEXTS)[:3],
    "dict": lambda: {"text": TEXTS},
    "dataframe": lambda: pd.DataFrame(CLASSIFIER_TEST_ROWS[:3]),
    "table": lambda: pa.table({"text": TEXTS}),
}


@pytest.fixture(scope="module")
def classification_run(tmp_path_factory):
    return train_classifiers(Tier.INTEGRATION, tmp_path_factory)


class TestClassifiers(contract.ClassifierContract):
    tier = Tier.INTEGRATION


class TestMultilabelClassifiers(contract.MultilabelContract):
    tier = Tier.INTEGRATION


class TestDetectors(contract.DetectorContract):
    tier = Tier.INTEGRATION


@pytest.mark.parametrize("type_name", registry.get_type_names())
def test_contract_covers_registered_type(type_name):
    tier = get_type_tier(type_name)
    if tier == Tier.NEURAL and not HAS_NETS:
        pytest.skip("needs the nets extra")
    configs = [*get_classifier_configs(tier).values(), *get_detector_configs(tier).values()]
    assert type_name in get_column(configs, "type")


@requires_nets
def test_contract_covers_exactly_the_multilabel_types():
    configs = [settings for tier in Tier for settings in get_multilabel_configs(tier).values()]
    assert set(get_column(configs, "type")) == MULTILABEL_TYPE_NAMES


@pytest.mark.parametrize("task_settings", [{"task": "multilabel"}, {}], ids=["explicit", "implied"])
@pytest.mark.parametrize("type_name", sorted({*registry.get_type_names()} - MULTILABEL_TYPE_NAMES))
def test_type_without_multilabel_support_is_refused_before_any_work(
    type_name, task_settings, tmp_path
):
    config = {
        "data": {"train": write_tagged_jsonl(tmp_path / "train.jsonl", generate_tagged_tweets(50))},
        "models": {"svm": {"type": "fast_svm"}, "other": {"type": type_name}},
    }
    with pytest.raises(UserError, match=f"models.other: the type '{type_name}' does not support"):
        hopper_spark.run(config | task_settings, out=tmp_path / "run", executor="in_process")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "is_exact"), [("svm", True), ("mix", True), ("gaussian", False), ("stack", False)]
)
def test_explain_is_exact_only_for_linear_models(name, is_exact, classification_run):
    model = hopper_spark.load(f"{classification_run['run']}/models/{name}")
    assert model.explain(TEXTS)["exact"].to_pylist() == [is_exact] * len(TEXTS)


@pytest.mark.parametrize("input_type", INPUT_FACTORIES)
def test_predict_accepts_input_type(input_type, svm_path):
    model = hopper_spark.load(svm_path)
    assert_same_predictions(model.predict(INPUT_FACTORIES[input_type]()), model.predict(TEXTS))

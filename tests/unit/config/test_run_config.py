import pickle

import pytest

from hopper_spark import UserError
from hopper_spark.config.loader import load_run_config
from hopper_spark.config.run_config import RunConfig
from hopper_spark.tasks.detection import DetectionTask
from hopper_spark.tasks.multiclass import MulticlassTask

DATA = {"data": {"train": "a.csv"}}


def test_model_settings_override_shared_settings_which_override_type_defaults(load_yaml):
    config = load_yaml(
        """
        data: {train: a.csv}
        features: {min_df: 5, words: [1, 2]}
        models: {nb: {type: naive_bayes, features: {min_df: 7}}}
        """
    )
    features = config.get_model_settings("nb").features
    assert (features.min_df, features.words, features.weighting) == (7, (1, 2), "counts")


def test_lexicon_selects_the_task_and_its_default_models():
    assert load_run_config(DATA).task_class is MulticlassTask
    config = load_run_config(DATA | {"lexicon": "starter"})
    assert config.task_class is DetectionTask
    assert list(config.with_small_data_defaults().models) == ["lexicon", "weak"]


def test_detection_adds_the_lexicon_model_to_listed_models():
    config = load_run_config(DATA | {"lexicon": ["down"], "models": {"a": {"type": "weak_linear"}}})
    assert list(config.models) == ["lexicon", "a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("data: {train: a, folds: 3}\nlexicon: starter", "`folds` is for models with labels"),
        ("data: {train: a}\nalerts: {rate: 0.1}", "`alerts` is for detectors"),
    ],
)
def test_settings_of_another_task_are_rejected(load_yaml, content, message):
    with pytest.raises(UserError, match=message):
        load_yaml(content)


def test_small_data_models_use_the_shared_features():
    config = load_run_config(DATA | {"features": {"words": 1}}).with_small_data_defaults()
    assert list(config.models) == ["most_frequent", "nb", "svm", "svm_nb", "nbsvm", "mix"]
    features = config.get_model_settings("nbsvm").features
    assert (features.words, features.weighting) == ((1, 1), "binary")


def test_small_data_models_are_not_added_to_listed_models():
    config = load_run_config(DATA | {"models": {"svm": {"type": "fast_svm"}}})
    assert list(config.with_small_data_defaults().models) == ["svm"]


def test_candidates_are_the_product_of_the_sweep_with_normalized_values():
    model = {"type": "fast_svm", "sweep": {"c": ["0.1", "1"], "features.words": [1, [1, 2]]}}
    candidates = load_run_config(DATA | {"models": {"svm": model}}).get_candidates("svm")
    assert [candidate.overrides for candidate in candidates] == [
        {"c": c, "features.words": words} for c in (0.1, 1.0) for words in ([1, 1], [1, 2])
    ]
    assert candidates[2].settings.c == 1.0


def test_oversized_sweep_is_rejected():
    sweep = {"c": list(range(1, 30)), "epochs": list(range(1, 30))}
    with pytest.raises(UserError, match="over 500 combinations"):
        load_run_config(DATA | {"models": {"svm": {"type": "fast_svm", "sweep": sweep}}})


def test_model_dump_includes_the_settings_of_each_type():
    models = {"svm": {"type": "fast_svm", "c": 0.2}, "mix": {"type": "ensemble", "of": ["svm"]}}
    config = load_run_config(DATA | {"models": models})
    assert config.model_dump()["models"]["svm"]["epochs"] == config.models["svm"].epochs
    explicit_settings = config.model_dump(mode="json", exclude_unset=True)
    assert explicit_settings["models"] == models
    assert RunConfig.model_validate(explicit_settings).models == config.models


def test_without_driver_state_drops_credentials_and_can_be_pickled():
    config = load_run_config(DATA | {"spark": {"hadoop.fs.s3a.secret.key": "dummy-secret"}})
    pickled_config = pickle.dumps(config.without_driver_state())
    assert b"dummy-secret" not in pickled_config
    assert pickle.loads(pickled_config).models == config.models


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("target_precision: 95", "target_precision: should be less than 1"),
        ("target_precision: 0.9\nlexicon: [fire]", "`target_precision` is for models with labels"),
    ],
)
def test_unusable_target_precision_is_refused(load_yaml, settings, expected):
    with pytest.raises(UserError, match=expected):
        load_yaml(f"data: {{train: a.csv}}\n{settings}")


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "lexicon: [fire]",
        "features: {vectors: glove.txt}",
        "features: {vectors: word2vec}\nmodels: {a: {type: word_lstm}}",
        "features: {vectors: word2vec}\nmodels: {a: {type: fast_svm, features: {vectors: off}}}",
        "features: {vectors: word2vec}\nmodels:\n"
        "  a: {type: fast_svm, features: {vectors: off}}\n  b: {type: ensemble}",
    ],
)
def test_unlabelled_data_that_no_model_uses_is_refused(load_yaml, settings):
    with pytest.raises(UserError, match=r"data\.unlabelled: no model uses it"):
        load_yaml(f"data: {{train: a.csv, unlabelled: b.txt}}\n{settings}")


@pytest.mark.parametrize(
    "settings",
    [
        "features: {vectors: word2vec}",
        "models: {a: {type: fast_svm, features: {vectors: {size: 8}}}}",
        "models: {a: {type: fast_svm, sweep: {features.vectors: [off, word2vec]}}}",
    ],
)
def test_unlabelled_data_is_accepted_if_a_candidate_trains_word_vectors(load_yaml, settings):
    assert load_yaml(f"data: {{train: a.csv, unlabelled: b.txt}}\n{settings}").data.unlabelled

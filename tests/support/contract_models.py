"""The models that the contract tests check, and the runs that train them.

Every type in the registry is included. A type that is missing from the tables below is trained with
its default settings, in the tier that its attributes imply. Add an entry only to make a model
smaller, or to cover another variant of a type.
"""

from enum import StrEnum
from functools import cache

import hopper_spark
from hopper_spark.models.registry import MODEL_ENTRIES, get_model_type, get_type_names
from hopper_spark.tasks.detection import DetectionTask
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MultilabelTask
from tests.support.corpus import (
    HAS_NETS,
    LEXICON,
    SMALL_NET,
    generate_incident_tweets,
    generate_tweets,
    get_column,
    write_csv,
)
from tests.support.multilabel import generate_tagged_tweets, write_tagged_jsonl


class Tier(StrEnum):
    """The directory under tests/ in which a model is trained."""

    INTEGRATION = "integration"
    SPARK = "spark"
    NEURAL = "neural"
    PLATFORM = "platform"  # Variants for which `make test` has no time.


CLASSIFIER_TEST_ROWS = generate_tweets(1000, seed=1)  # The test split of `data_settings`.
MULTILABEL_TEST_ROWS = generate_tagged_tweets(500, seed=1)
DETECTOR_TEST_ROWS = generate_incident_tweets(600, seed=1)

# Folds and the refit repeat every fit, which costs most on Spark. Other tests cover them.
DATA_OVERRIDES = {
    Tier.INTEGRATION: {"folds": None},
    Tier.SPARK: {"folds": None, "refit": False},
    Tier.NEURAL: {},
    Tier.PLATFORM: {},
}

UNIGRAMS = {"words": 1, "chars": None}
TEXT_STEPS = {
    "stem": "porter",
    "emoticons": "families",
    "punctuation": "remove",
    "handles": "replace",
}
FAST_TRAINING = {"epochs": 4, "batch_size": 32, "learning_rate": 0.02, "units": 16}
SLOW_CONVERGENCE = {"epochs": 16, "patience": 8}  # Character nets start with a plateau.
MULTINOMIAL = {"type": "naive_bayes"}
BERNOULLI = {
    "type": "naive_bayes",
    "variant": "bernoulli",
    "text": {"tokenizer": "nltk"},
    "features": {"weighting": "tfidf", "chi2": 100},
}
PLAIN_PERCEPTRON = {"type": "perceptron", "averaged": False, "workers": 2, "epochs": 3}
NBSVM = {
    "type": "fast_svm",
    "nb_weights": True,
    "workers": 2,
    "features": UNIGRAMS,
    "tolerance": 0.3,
}

CLASSIFIERS = {
    Tier.INTEGRATION: {
        "multinomial": MULTINOMIAL,
        "bernoulli": BERNOULLI,
        "gaussian": {"type": "naive_bayes", "variant": "gaussian", "smoothing": 0.1},
        "plain": PLAIN_PERCEPTRON,
        "averaged": {"type": "perceptron", "sweep": {"features.min_df": [1, 2]}},
        "svm": {"type": "fast_svm"},
        "nbsvm": NBSVM,
        "means": {
            "type": "fast_svm",
            "c": 0.2,
            "text": TEXT_STEPS,
            "features": UNIGRAMS | {"chi2": 200, "vectors": {"size": 10, "epochs": 3}},
        },
        "under": {"type": "fast_svm", "c": 0.2, "features": UNIGRAMS, "undersample": 1},
        "split": {"type": "fast_svm", "c": 0.2, "features": UNIGRAMS, "split_largest": "auto"},
        "mix": {"type": "ensemble", "of": ["means", "split"], "weights": [1, 1]},
        "stack": {"type": "ensemble", "of": ["mix", "averaged", "gaussian"], "method": "stack"},
    },
    Tier.SPARK: {
        # On Spark, MLlib trains naive Bayes, and the two workers of a model are separate tasks.
        "multinomial": MULTINOMIAL,
        "bernoulli": BERNOULLI,
        "plain": PLAIN_PERCEPTRON,
        "nbsvm": NBSVM,
        "svc": {"type": "linear_svc", "iterations": 20, "features": {"words": 1, "chi2": 300}},
        "xgboost": {"type": "xgboost", "workers": 2, "trees": 20, "class_weights": "none"},
        "stack": {"type": "ensemble", "of": ["nbsvm", "xgboost"], "method": "stack"},
    },
    Tier.NEURAL: {
        "lstm": SMALL_NET | {"workers": 2, "epochs": 8, "batch_size": 16, "learning_rate": 0.01},
        "mlp": FAST_TRAINING | {"type": "mlp", "features": {"chi2": 2000}},
        "char_lstm": FAST_TRAINING
        | {"type": "char_lstm", "embedding": 16, "units": 48, "epochs": 8},
        "char_bilstm": FAST_TRAINING
        | {"type": "char_bilstm", "embedding": 16, "units": 32, "epochs": 8},
        "word_lstm": FAST_TRAINING
        | {"type": "word_lstm", "embedding": 16, "dense": [16], "keep": "last"},
        "word_cnn_bilstm": FAST_TRAINING
        | {"type": "word_cnn_bilstm", "embedding": 16, "filters": 16},
        "nets": {"type": "ensemble", "of": ["mlp", "word_lstm"], "weights": [1, 1]},
    },
}
MULTILABEL_CLASSIFIERS = {
    Tier.INTEGRATION: {
        "multinomial": MULTINOMIAL,
        "bernoulli": BERNOULLI,
        "gaussian": CLASSIFIERS[Tier.INTEGRATION]["gaussian"],
        "svm": {"type": "fast_svm"},
        "nbsvm": NBSVM,
        "mix": {"type": "ensemble", "of": ["svm", "multinomial"]},
        "unigrams": {"type": "fast_svm", "c": 0.2, "features": UNIGRAMS},
        "merged": {"type": "ensemble", "of": ["nbsvm", "unigrams"], "weights": [1, 1]},
        "stack": {"type": "ensemble", "of": ["nbsvm", "gaussian"], "method": "stack"},
    },
    Tier.SPARK: {
        "multinomial": MULTINOMIAL | {"features": UNIGRAMS},
        "nbsvm": NBSVM,
        "svc": {"type": "linear_svc", "iterations": 5, "features": UNIGRAMS},
        "mix": {"type": "ensemble", "of": ["nbsvm", "svc"]},
    },
    Tier.NEURAL: {
        "mlp": FAST_TRAINING | {"type": "mlp", "features": UNIGRAMS, "epochs": 50, "patience": 1},
        "word_lstm": FAST_TRAINING | {"type": "word_lstm", "embedding": 16, "workers": 2},
        "nets": {"type": "ensemble", "of": ["mlp", "word_lstm"]},
    },
    Tier.PLATFORM: {
        "char_lstm": CLASSIFIERS[Tier.NEURAL]["char_lstm"] | SLOW_CONVERGENCE,
        "char_bilstm": CLASSIFIERS[Tier.NEURAL]["char_bilstm"] | SLOW_CONVERGENCE,
        "char_cnn_bilstm": CLASSIFIERS[Tier.NEURAL]["lstm"] | SLOW_CONVERGENCE,
        "word_cnn_bilstm": CLASSIFIERS[Tier.NEURAL]["word_cnn_bilstm"],
    },
}
DETECTORS = {
    Tier.INTEGRATION: {
        "weak": {"type": "weak_linear"},
        "mix": {"type": "ensemble", "of": ["weak", "lexicon"]},
    },
    Tier.SPARK: {},
    Tier.NEURAL: {
        "weak": {"type": "weak_linear"},
        "ae": {
            "type": "autoencoder",
            "workers": 2,
            "learning_rate": 0.01,
            "units": 24,
            "embedding": 16,
            "length": 8,
            "epochs": 2,
            "batch_size": 16,
        },
        "mix": {"type": "ensemble"},
    },
}


def get_type_tier(type_name):
    """Return the cheapest tier that can train a type."""
    model_type = get_model_type(type_name)
    if model_type.extra == "nets":
        return Tier.NEURAL
    return Tier.INTEGRATION if model_type.can_train_in_process else Tier.SPARK


def get_classifier_configs(tier):
    """Return the settings of a tier's classifiers, by model name."""
    return _add_default_models(CLASSIFIERS, tier, MulticlassTask)


def get_multilabel_configs(tier):
    """Return the settings of a tier's multi-label classifiers, by model name."""
    return _add_default_models(MULTILABEL_CLASSIFIERS, tier, MultilabelTask)


def get_detector_configs(tier):
    """Return the settings of a tier's detectors, by model name."""
    return _add_default_models(DETECTORS, tier, DetectionTask)


def get_family_names(*, neural):
    """Return the scorer families that only the neural tier trains, or all the others."""
    family_names = []
    for entry in MODEL_ENTRIES:
        is_neural = {get_type_tier(type_name) for type_name in entry.types} == {Tier.NEURAL}
        if is_neural == neural:
            family_names.extend(entry.families)
    return family_names


def find_model_of_family(family, runs):
    """Load the first model of `runs` whose bundle has this scorer family."""
    for run in runs:
        for name in run["models"]:
            model = hopper_spark.load(f"{run['run']}/models/{name}")
            if model.bundle.manifest.family == family:
                return model
    raise AssertionError(f"No contract model has the family '{family}'. Add a variant that does.")


def train_classifiers(tier, tmp_path_factory):
    """Return the record of the tier's one classification run. Spark tiers need a session."""
    return _run_classifiers(tier, tmp_path_factory.getbasetemp() / f"{tier}-classifiers")


def train_multilabel_classifiers(tier, tmp_path_factory):
    """Return the record of the tier's one multi-label run. Spark tiers need a session."""
    return _run_multilabel_classifiers(tier, tmp_path_factory.getbasetemp() / f"{tier}-multilabel")


def train_detectors(tier, tmp_path_factory):
    """Return the record of the tier's one detection run. Spark tiers need a session."""
    return _run_detectors(tier, tmp_path_factory.getbasetemp() / f"{tier}-detectors")


@cache
def _run_classifiers(tier, directory):
    data = {
        "train": write_csv(directory / "train.csv", generate_tweets(3000)),
        "test": write_csv(directory / "test.csv", CLASSIFIER_TEST_ROWS),
    }
    data |= DATA_OVERRIDES[tier]
    return _run_config({"data": data, "models": get_classifier_configs(tier)}, tier, directory)


@cache
def _run_multilabel_classifiers(tier, directory):
    """The config has no `task`, which the lists of labels imply."""
    data = {
        "train": write_tagged_jsonl(directory / "train.jsonl", generate_tagged_tweets(2000)),
        "test": write_tagged_jsonl(directory / "test.jsonl", MULTILABEL_TEST_ROWS),
    }
    data |= DATA_OVERRIDES[tier]
    return _run_config({"data": data, "models": get_multilabel_configs(tier)}, tier, directory)


@cache
def _run_detectors(tier, directory):
    unlabelled_rows = [{"text": row["text"]} for row in generate_incident_tweets(6000)]
    data = {
        "train": write_csv(directory / "train.csv", unlabelled_rows),
        "test": write_csv(directory / "test.csv", DETECTOR_TEST_ROWS),
    }
    config = {"data": data, "lexicon": LEXICON, "models": get_detector_configs(tier)}
    return _run_config(config, tier, directory)


def _add_default_models(configs_by_tier, tier, task_class):
    if tier in (Tier.NEURAL, Tier.PLATFORM) and not HAS_NETS:
        return {}
    configs = configs_by_tier[tier]
    platform_configs = configs_by_tier.get(Tier.PLATFORM, {})
    covered_types = get_column([*configs.values(), *platform_configs.values()], "type")
    default_configs = {
        type_name: {"type": type_name}
        for type_name in get_type_names()
        if type_name not in covered_types
        and task_class in get_model_type(type_name).supported_tasks
        and get_type_tier(type_name) == tier
    }
    return default_configs | configs


def _run_config(config, tier, directory):
    executor = "in_process" if tier == Tier.INTEGRATION else "spark"
    return hopper_spark.run(config, out=directory / "run", executor=executor, quiet=True)

"""The keys and value types of every stored file and every returned record.

Users' programs and later releases read these. `golden/NAME.txt` lists one `path: type` per line.
A line may be added when a release adds a key, but never changed or removed.
"""

import json
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import hopper_spark
from tests.support.corpus import WORDS
from tests.support.multilabel import generate_tagged_tweets, write_tagged_jsonl

GOLDEN_DIRECTORY = Path(__file__).with_name("golden")
SAMPLE_DIRECTORY = Path(__file__).parents[2] / "sample"
OPTIONS = {"executor": "in_process", "quiet": True}
# The keys of these mappings are data, such as labels or library names.
DATA_KEYED_MAPPINGS = {"per_class", "labels", "label_shares", "classes", "scripts", "versions"}
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null"}

CLASSIFIERS = {
    "random": {"type": "random"},
    "gaussian": {"type": "naive_bayes", "variant": "gaussian"},
    "svm": {"type": "fast_svm", "sweep": {"features.min_df": [1, 1_000_000]}},
    "perceptron": {"type": "perceptron", "features": {"vectors": {"size": 4, "min_count": 1}}},
    "split": {"type": "naive_bayes", "split_largest": 2},
    "stack": {
        "type": "ensemble",
        "of": ["svm", "perceptron"],
        "method": "stack",
        "weights": [1, 1],
    },
}
DETECTORS = {"weak": {"type": "weak_linear"}, "mix": {"type": "ensemble"}}
LEXICON = ["app", "down", "late", "broken"]


def list_key_paths(value, path="", parent_key=""):
    if isinstance(value, dict):
        lines = {f"{path}: object"}
        for key, item in value.items():
            name = "*" if parent_key in DATA_KEYED_MAPPINGS else key
            lines |= list_key_paths(item, f"{path}.{name}", name)
        return lines
    if isinstance(value, list | tuple):
        lines = {f"{path}: array"}
        for item in value:
            lines |= list_key_paths(item, f"{path}[]")
        return lines
    return {f"{path}: {JSON_TYPES[type(value)]}"}


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def describe_parquet_file(path):
    """Return the columns' names and types as keys, and the JSON metadata `notes` if it has any."""
    schema = pq.read_schema(path)
    description = {f"{field.name} {field.type}": True for field in schema}
    if notes := (schema.metadata or {}).get(b"notes"):
        description["notes"] = json.loads(notes)
    return description


def describe_bundles(run_directory):
    bundles = {}
    for directory in Path(run_directory, "models").iterdir():
        tables = {
            path.name.rsplit("-", 1)[0]: describe_parquet_file(path)
            for path in directory.glob("*.parquet")
        }
        bundles[directory.name] = {"manifest": read_json(directory / "manifest.json"), **tables}
    return bundles


def write_leaking_data(directory):
    """Return data settings for a copy of the sample in which a hashtag leaks one label."""
    sample = (SAMPLE_DIRECTORY / "tweets.csv").read_text("utf-8")
    path = directory / "leaking.csv"
    path.write_text(re.sub(r'("?,outage)$', r" #outage\1", sample, flags=re.MULTILINE), "utf-8")
    return {"train": path, "test": path}


def collect_training_records(directory):
    data = {"train": SAMPLE_DIRECTORY / "tweets.csv", "test": SAMPLE_DIRECTORY / "tweets.csv"}
    config = {"data": data, "models": CLASSIFIERS, "out": directory / "run"}
    small_config = {"data": data, "models": {"nb": {"type": "naive_bayes"}}}
    run = hopper_spark.run(config, **OPTIONS)
    assert run == read_json(directory / "run/metrics.json")
    target_config = small_config | {"target_precision": 0.2}
    tuned = hopper_spark.tune(target_config, "1s", out=directory / "small", **OPTIONS)
    holdout = hopper_spark.train(
        {"data": data | {"folds": None}, "models": {"svm": {"type": "fast_svm"}}},
        out=directory / "holdout",
        **OPTIONS,
    )
    return {
        "run": run,
        "bundles": describe_bundles(run["run"]),
        "tune": tuned,
        "train": holdout,
        "prepare": hopper_spark.prepare(small_config, out=directory / "small", **OPTIONS),
        "features": hopper_spark.features(small_config, out=directory / "small", **OPTIONS),
        "check": hopper_spark.check({"data": write_leaking_data(directory)}, **OPTIONS),
        "clean": hopper_spark.clean(directory / "small"),
        "init": hopper_spark.init(data["train"], out=directory / "starter.yaml"),
    }


def collect_scoring_records(directory):
    model_path = directory / "run/models/svm"
    feed = directory / "feed"
    feed.mkdir()
    (feed / "a.jsonl").write_text('{"id": 1, "text": "the app is down"}\n{"id": 2, "text": ""}\n')
    output = directory / "scored"
    models = [model_path, ("other", directory / "run/models/split")]
    score = hopper_spark.score(
        models, feed, output, incremental=True, keep=["text"], top=2, **OPTIONS
    )
    assert score == read_json(score["record"])
    [rejected_path] = (output / "_rejected").iterdir()
    scored_directory = {
        "marker": read_json(output / "_hopper.json"),
        "part": describe_parquet_file(next(output.glob("part-*.parquet"))),
        "rejected": read_json(rejected_path),
        "inputs": describe_parquet_file(output / "_state/inputs"),
        "holdings": describe_parquet_file(output / "_state/holdings"),
        "keys": describe_parquet_file(next((output / "_state/keys").iterdir())),
    }
    model = hopper_spark.load(model_path)
    return {
        "score": score,
        "scored_directory": scored_directory,
        "promote": hopper_spark.promote(model_path, directory / "live"),
        "promoted_directory": read_json(directory / "live/current.json"),
        "evaluate": hopper_spark.evaluate(model=model_path, input=SAMPLE_DIRECTORY / "tweets.csv"),
        "submission": hopper_spark.submission(model_path, feed, directory / "labels.txt"),
        "model": {
            "attributes": {
                name: getattr(model, name) for name in ("checksum", "fields", "metrics")
            },
            "predict": model.predict(["the app is down"]).to_pylist(),
            "explain": model.explain(["the app is down"]).to_pylist(),
        },
    }


def collect_detection_records(directory):
    labelled_path = directory / "labelled.csv"
    labelled_path.write_text("text,label\nthe app is down,1\nwhat a nice day,0\n")
    data = {"train": SAMPLE_DIRECTORY / "tweets.csv", "test": labelled_path}
    config = {"data": data, "lexicon": LEXICON, "models": DETECTORS}
    run = hopper_spark.run(config, out=directory / "detectors", **OPTIONS)
    watch_settings = {
        "model": f"{run['run']}/models/lexicon",
        "names": ["app"],
        "input": str(directory / "feed"),
        "output": str(directory / "alerts"),
    }
    watch = hopper_spark.watch({"watch": watch_settings}, **OPTIONS)
    return {
        "detection_run": run,
        "detection_bundles": describe_bundles(run["run"]),
        "detection_evaluate": hopper_spark.evaluate(model=run["run"], input=labelled_path),
        "watch": watch,
        "alerts": describe_parquet_file(next((directory / "alerts").glob("part-*.parquet"))),
    }


def collect_multilabel_records(directory):
    path = write_tagged_jsonl(directory / "tagged.jsonl", generate_tagged_tweets(400))
    config = {
        "data": {"train": path, "test": path, "folds": 2},
        "models": {"nb": {"type": "naive_bayes"}, "svm": {"type": "fast_svm", "c": 0.3}},
        "target_precision": 0.5,
    }
    run = hopper_spark.run(config, out=directory / "multilabel", **OPTIONS)
    model_path = directory / "multilabel/models/svm"
    model = hopper_spark.load(model_path)
    texts = [" ".join(WORDS[:30])]
    return {
        "multilabel_run": run,
        "multilabel_bundles": describe_bundles(run["run"]),
        "multilabel_evaluate": hopper_spark.evaluate(model=model_path, input=path),
        "multilabel_model": {
            "predict": model.predict(texts).to_pylist(),
            "explain": model.explain(texts).to_pylist(),
        },
    }


def collect_records(directory):
    records = collect_training_records(directory)
    records |= collect_scoring_records(directory)
    records |= collect_multilabel_records(directory)
    return records | collect_detection_records(directory)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return collect_records(tmp_path_factory.mktemp("golden"))


def test_every_record_has_a_golden_file(records):
    assert set(records) == {path.stem for path in GOLDEN_DIRECTORY.glob("*.txt")}


@pytest.mark.parametrize("path", sorted(GOLDEN_DIRECTORY.glob("*.txt")), ids=lambda path: path.stem)
def test_record_has_the_golden_keys(records, path):
    assert sorted(list_key_paths(records[path.stem])) == path.read_text("utf-8").splitlines()

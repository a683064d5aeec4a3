"""Multi-label data, from each form of source to shards, and the resolution of the task."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.feature_selection import chi2

import hopper_spark
from hopper_spark.config.loader import apply_multilabel_task, load_run_config
from hopper_spark.errors import UserError
from hopper_spark.featurization.vectorizer import Vectorizer
from hopper_spark.settings.text import FeatureSettings, TextSettings
from hopper_spark.training.data.preparation import prepare_data
from hopper_spark.training.features.feature_set import VOCABULARY_FILE
from hopper_spark.training.features.tokenization import tokenize_dataset
from hopper_spark.training.features.vectorization import build_vectors
from tests.support.corpus import write_csv
from tests.support.multilabel import (
    TAGS,
    generate_tagged_tweets,
    to_delimited_rows,
    to_indicator_matrix,
    to_indicator_rows,
    write_tagged_fasttext,
    write_tagged_jsonl,
)
from tests.support.prepared_data import open_run_context, read_column
from tests.support.text import vectorize_to_scipy
from tests.support.workbooks import write_workbook

ROWS = generate_tagged_tweets(200)
SINGLE_LABEL_ROWS = [row for row in ROWS if len(row["label"]) == 1]
SVM = {"svm": {"type": "fast_svm"}}


def write_parquet(path, rows):
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def write_delimited_workbook(path, rows):
    cells = [[row["text"], row["label"] or None] for row in to_delimited_rows(rows)]
    write_workbook(path, data=[["text", "label"], *cells])
    return path


def prepare_label_sets(directory, data, **settings):
    """Return the labels of each text in the prepared shards, and the data summary."""
    config = {"data": data, "models": SVM, **settings}
    record = hopper_spark.prepare(config, out=directory / "run", executor="in_process", quiet=True)
    labels_by_text = {
        row["text_0"]: row["label"]
        for split_name in record["data"]["shards"]
        for row in pq.read_table(f"{record['models']['svm']['prepared']}/{split_name}").to_pylist()
    }
    return labels_by_text, record["data"]


def get_expected_labels(rows):
    return {row["text"]: sorted(row["label"]) for row in rows}


@pytest.mark.parametrize(
    ("write_source", "data_settings", "settings"),
    [
        (lambda path: write_tagged_jsonl(path / "a.jsonl", ROWS), {}, {}),
        (lambda path: write_parquet(path / "a.parquet", ROWS), {}, {}),
        (lambda path: write_csv(path / "a.csv", ROWS), {}, {}),
        (lambda path: write_csv(path / "a.csv", to_indicator_rows(ROWS)), {"label": TAGS}, {}),
        (
            lambda path: write_csv(path / "a.csv", to_delimited_rows(ROWS, "::")),
            {"label_separator": "::"},
            {},
        ),
        (
            lambda path: write_delimited_workbook(path / "a.xlsx", ROWS),
            {"label_separator": ","},
            {},
        ),
        (
            lambda path: write_csv(path / "a.csv", to_delimited_rows(ROWS, "; ")),
            {},
            {"task": "multilabel"},
        ),
    ],
    ids=[
        "jsonl",
        "parquet",
        "printed_lists",
        "columns",
        "separator",
        "workbook",
        "detected_separator",
    ],
)
def test_each_form_gives_the_same_shards(tmp_path, write_source, data_settings, settings):
    data = {"train": write_source(tmp_path), **data_settings}
    labels_by_text, summary = prepare_label_sets(tmp_path, data, **settings)
    assert labels_by_text == get_expected_labels(ROWS)
    assert summary["labels"] == sorted(TAGS)
    assert sum(map(sum, summary["shards"].values())) == len(ROWS)
    expected_counts = to_indicator_matrix([row["label"] for row in ROWS], sorted(TAGS)).sum(axis=0)
    np.testing.assert_array_equal(
        sum(map(np.array, summary["class_counts"].values())), expected_counts
    )


def test_fasttext_line_without_label_is_unlabelled(tmp_path):
    path = write_tagged_fasttext(tmp_path / "a.txt", ROWS)
    labels_by_text, summary = prepare_label_sets(tmp_path, {"train": path, "format": "fasttext"})
    labelled_rows = [row for row in ROWS if row["label"]]
    assert labels_by_text == get_expected_labels(labelled_rows)
    assert summary["read"]["train"]["unlabelled"] == len(ROWS) - len(labelled_rows)


def test_several_labels_in_a_later_file_imply_the_task(tmp_path):
    later_rows = [row for row in ROWS if len(row["label"]) != 1]
    write_tagged_jsonl(tmp_path / "data/a.jsonl", SINGLE_LABEL_ROWS)
    data = {"train": tmp_path / "data"}
    labels_by_text, _ = prepare_label_sets(tmp_path, data)
    assert labels_by_text == {row["text"]: row["label"][0] for row in SINGLE_LABEL_ROWS}

    write_tagged_jsonl(tmp_path / "data/b.jsonl", later_rows)
    assert prepare_label_sets(tmp_path, data)[0] == get_expected_labels(ROWS)
    train = hopper_spark.check({"data": data}, quiet=True)["splits"]["train"]
    assert train["labelled"] == len(ROWS)
    assert train["classes"] == Counter(label for row in ROWS for label in row["label"])
    expected_counts = np.bincount([len(row["label"]) for row in ROWS])
    assert train["rows_by_label_count"] == expected_counts.tolist()
    with pytest.raises(UserError, match=r"b\.jsonl: The column 'label' has a row with several"):
        prepare_label_sets(tmp_path, data, task="multiclass")


def test_delimited_text_is_refused_until_the_task_is_set(tmp_path):
    rows = to_delimited_rows([row for row in ROWS if len(row["label"]) > 1], "|")
    write_csv(tmp_path / "data/a.csv", to_delimited_rows(SINGLE_LABEL_ROWS))
    write_csv(tmp_path / "data/b.csv", rows)
    data = {"train": tmp_path / "data"}
    _, summary = prepare_label_sets(tmp_path, data, task="multiclass")
    assert rows[0]["label"] in summary["labels"]
    for read_data in (
        lambda: prepare_label_sets(tmp_path, data),
        lambda: hopper_spark.check({"data": data}, quiet=True),
    ):
        with pytest.raises(UserError, match=r'task: multilabel.*label_separator: "\|".*multiclass'):
            read_data()


def test_other_splits_use_the_training_separator(tmp_path):
    test_rows = [{"text": "a new text", "label": f"{TAGS[0]}~unseen"}]
    data = {
        "train": {
            "path": write_csv(tmp_path / "a.csv", to_delimited_rows(ROWS, "~")),
            "label_separator": "~",
        },
        "test": write_csv(tmp_path / "b.csv", test_rows),
    }
    labels_by_text, summary = prepare_label_sets(tmp_path, data)
    assert labels_by_text["a new text"] == [TAGS[0], "unseen"]
    assert summary["unseen_labels"] == ["unseen"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"type": "xgboost"}, "'xgboost' does not support the multilabel task.*fast_svm"),
        ({"type": "fast_svm", "undersample": 2}, "does not support `undersample`"),
        ({"type": "fast_svm", "sweep": {"split_largest": [2]}}, "not support `split_largest`"),
    ],
)
def test_unsupported_model_is_refused_before_any_work(tmp_path, model, message):
    config = {"data": {"train": write_tagged_jsonl(tmp_path / "a.jsonl", ROWS)}}
    with pytest.raises(UserError, match=f"(?s)row has several labels.*{message}"):
        hopper_spark.run(config | {"models": {"a": model}}, out=tmp_path / "run", quiet=True)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("data_settings", [{"label": ["a", "b"]}, {"label_separator": ","}])
def test_multiclass_task_refuses_settings_of_label_sets(data_settings):
    with pytest.raises(UserError, match="which the multiclass task does not allow"):
        load_run_config({"task": "multiclass", "data": {"train": "a.csv", **data_settings}})


def test_overrides_of_default_models_survive_an_implied_task():
    config = {"data": {"train": "a.csv"}}
    overrides = {"models.svm.c": 3, "models.most_frequent": None}
    implied = apply_multilabel_task(load_run_config(config, overrides))
    declared = load_run_config(config, overrides | {"task": "multilabel"})
    assert implied.models == declared.models
    assert implied.models["svm"].c == 3
    assert "most_frequent" not in implied.models


def test_label_names_from_zero_refuse_labels_from_one(tmp_path):
    (tmp_path / "names.txt").write_text("joy\nfear\n")
    rows = [{"text": f"text {index}", "label": label} for index, label in enumerate("1212")]
    data = {"train": write_csv(tmp_path / "a.csv", rows), "label_names": tmp_path / "names.txt"}
    with pytest.raises(UserError, match=r"labels 0 to 1, but data\.train has the label 2"):
        hopper_spark.check({"data": data}, quiet=True)


def test_label_sets_of_one_label_are_refused(tmp_path):
    path = write_tagged_jsonl(tmp_path / "a.jsonl", generate_tagged_tweets(20, labels=["x"]))
    with pytest.raises(UserError, match=r"has only the label 'x'.*task: multiclass"):
        prepare_label_sets(tmp_path, {"train": path}, task="multilabel")


def test_check_finds_the_leak_of_a_label_that_implies_another(tmp_path):
    rows = [
        row | {"text": f"{row['text']} #marker", "label": ["rare", "common"]}
        if index % 5 == 0
        else row | {"label": ["common"] if index % 10 != 1 else []}
        for index, row in enumerate(ROWS)
    ]
    config = {"data": {"train": write_tagged_jsonl(tmp_path / "a.jsonl", rows)}}
    leaks = hopper_spark.check(config, quiet=True)["splits"]["train"]["giveaways"]
    assert {"token": "#marker", "class": "rare", "precision": 1, "recall": 1} in leaks


def test_chi2_of_label_sets_matches_scikit_learn(tmp_path):
    config = {
        "task": "multilabel",
        "data": {"train": write_tagged_jsonl(tmp_path / "a.jsonl", ROWS)},
    }
    features = FeatureSettings(chars=None, chi2=20)
    with open_run_context(config, tmp_path / "run") as run:
        prepared = prepare_data(run)
        tokens = tokenize_dataset(run, prepared, TextSettings())
        vectors = build_vectors(run, tokens, features, ("train",))
    vocabulary = pq.read_table((vectors.directory / VOCABULARY_FILE).uri)
    vectorizer = Vectorizer(vocabulary.drop_columns(["chi2", "selected"]), features, None)
    matrix = vectorize_to_scipy(vectorizer, read_column(tokens, "tokens_0", "train"))
    y_true = to_indicator_matrix(read_column(prepared, "label", "train"))
    expected, _ = chi2(matrix.astype(float), y_true)
    np.testing.assert_allclose(vocabulary["chi2"], expected, rtol=1e-4)
    [shard] = vectors.vector_shards
    actual_labels = pq.read_table(shard.path.uri)["label"].to_pylist()
    assert actual_labels == read_column(prepared, "class", "train")

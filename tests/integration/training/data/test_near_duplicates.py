import random
from collections import Counter

import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark.settings.text import FeatureSettings, TextSettings
from hopper_spark.training.data import preparation
from hopper_spark.training.data.preparation import prepare_data
from hopper_spark.training.features.feature_set import VOCABULARY_FILE
from hopper_spark.training.features.term_vocabulary import build_vocabulary
from hopper_spark.training.features.tokenization import tokenize_dataset
from tests.support.corpus import generate_tweets, get_column, write_csv
from tests.support.near_duplicates import EDITS, generate_text
from tests.support.prepared_data import open_run_context, prepare_rows, read_column


def copy_rows(rows, copy_count, edit_names=("retweet",)):
    rng = random.Random(0)
    return [
        row | {"text": EDITS[rng.choice(edit_names)](rng, row["text"])}
        for _ in range(copy_count)
        for row in rows
    ]


def train_svm(directory, rows):
    """Return the record of a model that is trained on `rows` and tested on new tweets."""
    data = {
        "train": write_csv(directory / "train.csv", rows),
        "test": write_csv(directory / "test.csv", generate_tweets(500, seed=1)),
    }
    config = {"data": data, "models": {"svm": {"type": "fast_svm"}}}
    record = hopper_spark.run(config, out=directory / "run", executor="in_process", quiet=True)
    return record["models"]["svm"]


def predict_new_tweets(directory):
    texts = get_column(generate_tweets(500, seed=1), "text")
    return hopper_spark.predict(directory / "run", texts)


@pytest.fixture(scope="module")
def original_run(tmp_path_factory):
    """The directory and the model's record of a run on 400 tweets without copies."""
    directory = tmp_path_factory.mktemp("original")
    return directory, train_svm(directory, generate_tweets(400))


def test_retweets_do_not_inflate_validation(tmp_path, original_run):
    rows = generate_tweets(400)
    actual = train_svm(tmp_path, rows + copy_rows(rows, 4))["validation"]
    expected = original_run[1]["validation"]
    assert actual["rows"] == expected["rows"] == 400
    assert actual["accuracy"] == pytest.approx(expected["accuracy"], abs=0.04)


def test_random_labels_on_near_duplicates_validate_at_chance(tmp_path):
    rng = random.Random(0)
    rows = [{"text": generate_text(rng, 12), "label": rng.choice("ab")} for _ in range(300)]
    validation = train_svm(tmp_path, rows + copy_rows(rows, 4, list(EDITS)))["validation"]
    assert validation["accuracy"] < 0.58


@pytest.mark.parametrize("edit_name", [None, "retweet", "quote"])
def test_many_copies_of_one_row_do_not_change_the_model(tmp_path, original_run, edit_name):
    rows = generate_tweets(400)
    row = max(rows, key=lambda row: len(row["text"]))
    copies = copy_rows([row], 5_000, [edit_name]) if edit_name else [row] * 5_000
    actual = train_svm(tmp_path, rows + copies)
    original_directory, expected = original_run
    for split_name in ("validation", "test"):
        expected_accuracy = pytest.approx(expected[split_name]["accuracy"], abs=0.03)
        assert actual[split_name]["accuracy"] == expected_accuracy
    expected_confidence = predict_new_tweets(original_directory)["confidence"].to_numpy().mean()
    actual_confidence = predict_new_tweets(tmp_path)["confidence"].to_numpy().mean()
    assert actual_confidence == pytest.approx(expected_confidence, abs=0.03)
    evaluation = hopper_spark.evaluate(model=tmp_path / "run", input=tmp_path / "train.csv")
    assert evaluation["seen_in_training"] == 5_400


def test_excess_copies_are_stored_and_counted(tmp_path):
    rows = generate_tweets(200)
    prepared = prepare_rows(tmp_path, rows + copy_rows(rows[:1], 99))
    row_counts = {name: len(split_rows) for name, split_rows in prepared.splits.items()}
    assert row_counts["copies"] == 90
    assert sum(row_counts.values()) == prepared.summary["read"]["train"]["labelled"] == 299


@pytest.mark.parametrize(
    "template", ["I just scored {} in the {} league today", "order {} was {}", "{} {}"]
)
def test_classes_that_consist_of_one_template_are_validated_on_all_rows(tmp_path, template):
    rows = [
        {"text": template.format(index, label), "label": label}
        for index in range(60)
        for label in ("winter", "summer")
    ]
    validation = train_svm(tmp_path, rows)["validation"]
    assert (validation["rows"], validation["accuracy"]) == (120, 1)


@pytest.mark.parametrize("holdout", [{"group": "author"}, {"time": "author"}])
def test_holdout_column_takes_precedence_over_groups(tmp_path, holdout):
    rows = generate_tweets(100)
    rows = [
        row | {"id": index // 20, "author": index // 20}
        for index, row in enumerate(rows + copy_rows(rows, 3))
    ]
    splits = prepare_rows(tmp_path, rows, holdout=holdout).splits
    assert set(Counter(get_column(splits["validation"], "id")).values()) == {20}


def test_groups_do_not_depend_on_the_partition_count(tmp_path, monkeypatch):
    rows = generate_tweets(200)
    config = {
        "data": {"train": write_csv(tmp_path / "a.csv", rows + copy_rows(rows, 2, ["quote"]))}
    }
    with open_run_context(config, tmp_path / "first") as run:
        expected = prepare_data(run)
    monkeypatch.setattr(preparation, "PARTITION_BYTES", 15_000)
    with open_run_context(config, tmp_path / "second", thread_count=2) as run:
        actual = prepare_data(run)
    for split_name in ("train", "validation"):
        for name in ("text_0", "group", "split_hash"):
            assert read_column(actual, name, split_name) == read_column(expected, name, split_name)


def test_document_frequency_counts_a_group_once(tmp_path):
    def build_terms(name, rows):
        config = {"data": {"train": write_csv(tmp_path / f"{name}.csv", rows)}}
        with open_run_context(config, tmp_path / name) as run:
            tokens = tokenize_dataset(run, prepare_data(run), TextSettings(handles="remove"))
            stage = build_vocabulary(run, tokens, FeatureSettings(), ("train", "validation"))
        return pq.read_table((stage.directory / VOCABULARY_FILE).uri, columns=["term", "df", "idf"])

    rows = generate_tweets(200)
    copies = [row | {"text": f"@user{index} {row['text']}"} for index in range(3) for row in rows]
    assert build_terms("copies", rows + copies) == build_terms("originals", rows)


def test_check_reports_near_duplicates_within_and_between_splits(tmp_path):
    rows = generate_tweets(300)
    test_rows = rows[200:] + rows[:3] + copy_rows(rows[100:120], 1)
    data = {
        "train": write_csv(tmp_path / "a.csv", rows[:200] + copy_rows(rows[:50], 2) + rows[:5]),
        "test": write_csv(tmp_path / "b.csv", test_rows),
    }
    record = hopper_spark.check({"data": data}, quiet=True)
    train = record["splits"]["train"]
    assert (train["repeats"], train["near_duplicates"]) == (5, 100)
    assert record["overlap"] == [
        {"split": "test", "with": "train", "rows": 3, "near_duplicates": 20}
    ]
    warnings = "\n".join(record["warnings"])
    assert "20 rows of test (16.3%) have a near-duplicate in train" in warnings
    assert "In train, 105 rows (34.4%) are duplicates or near-duplicates" in warnings


@pytest.mark.parametrize(
    "template",
    ["{comment} RT @a: {text}", '{comment} "@a: {text}"', "\u201c@a: {text}\u201d {comment}"],
)
def test_quotes_with_long_comments_join_the_quoted_post(tmp_path, template):
    rng = random.Random(0)
    rows = [{"text": generate_text(rng, 6), "label": rng.choice("ab")} for _ in range(100)]
    quotes = [
        row | {"text": template.format(comment=generate_text(rng, 20), text=row["text"])}
        for row in rows
    ]
    train_path = write_csv(tmp_path / "train.csv", rows + quotes)
    record = hopper_spark.check({"data": {"train": train_path}}, quiet=True)
    assert record["splits"]["train"]["near_duplicates"] == 100

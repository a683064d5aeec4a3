import random
import resource

import pytest

import hopper_spark
from hopper_spark import UserError
from hopper_spark.commands import split_statistics
from hopper_spark.records import to_dict
from hopper_spark.settings.text import TextSettings
from hopper_spark.training.data.preparation import prepare_data
from hopper_spark.training.data.validation import check_prepared_data
from tests.support.commands import run_cli_process
from tests.support.corpus import generate_tweets, write_csv
from tests.support.near_duplicates import generate_text
from tests.support.prepared_data import open_run_context

ROWS = generate_tweets(1000)
# No token of a text predicts its label.
UNPREDICTABLE_ROWS = [
    row | {"label": "abc"[index % 3], "lang": "en" if index % 10 else "es"}
    for index, row in enumerate(ROWS)
]
INVISIBLE_TOKEN = "\ufe0f"


@pytest.fixture
def faulty_data(tmp_path):
    """Data with a leaking token, duplicates, omitted rows, an overlap and faulty labels."""
    rows = [
        row | {"text": f"{row['text']} {INVISIBLE_TOKEN}"} if row["label"] == "b" else row
        for row in UNPREDICTABLE_ROWS
    ]
    faulty_rows = [
        rows[0],
        rows[3] | {"label": "c"},
        rows[6] | {"label": ""},
        rows[9] | {"text": ""},
    ]
    test_rows = [
        *rows[:7],
        rows[0] | {"text": "new", "label": "neutral"},
        rows[0] | {"text": "x", "label": "A"},
    ]
    return {
        "train": write_csv(tmp_path / "a.csv", rows + faulty_rows),
        "test": write_csv(tmp_path / "b.csv", test_rows),
    }


def test_clean_data_has_no_warnings(tmp_path):
    train_path = write_csv(tmp_path / "a.csv", UNPREDICTABLE_ROWS)
    record = hopper_spark.check({"data": {"train": train_path}})
    train = record["splits"]["train"]
    lengths = [len(row["text"]) for row in ROWS]
    assert record["warnings"] == []
    assert train["classes"] == {"a": 334, "b": 333, "c": 333}
    assert train["languages"] == {"en": 900, "es": 100}
    assert train["scripts"] == {"latin": 1}
    assert train["lengths"]["shortest"] == min(lengths)
    assert train["lengths"]["longest"] == max(lengths)


def test_injected_faults_are_reported(faulty_data, monkeypatch):
    monkeypatch.setattr(split_statistics, "MAX_SAMPLE_BYTES", 50_000)
    record = hopper_spark.check({"data": faulty_data})
    train = record["splits"]["train"]
    expected_counts = {
        "labelled": 1002,
        "unlabelled": 1,
        "rejected": 1,
        "repeats": 2,
        "conflicting_texts": 1,
        "conflicting_rows": 2,
    }
    assert {name: train[name] for name in expected_counts} == expected_counts
    assert record["overlap"] == [{"split": "test", "with": "train", "rows": 7}]
    assert record["unseen_labels"] == ["neutral"]
    assert record["merged_labels"] == [["a", "A"]]
    assert train["giveaways"] == [
        {"token": INVISIBLE_TOKEN, "class": "b", "precision": 1, "recall": 1}
    ]
    assert len(record["warnings"]) == 6
    assert "U+FE0F" in record["warnings"][0]


def test_check_of_prepared_shards_agrees_with_check_of_the_sources(faulty_data, tmp_path):
    expected = hopper_spark.check({"data": faulty_data})
    with open_run_context({"data": faulty_data}, tmp_path / "run") as run:
        actual = to_dict(check_prepared_data(prepare_data(run), TextSettings()))
    for key in ("labels", "unseen_labels", "merged_labels", "overlap"):
        assert actual[key] == expected[key]
    for key in ("labelled", "classes", "giveaways", "repeats", "conflicting_rows"):
        assert actual["splits"]["train"][key] == expected["splits"]["train"][key]


def test_check_rejects_the_times_that_a_run_rejects(tmp_path):
    train_path = write_csv(tmp_path / "a.csv", [row | {"time": "3/4/2024"} for row in ROWS])
    with pytest.raises(UserError, match="not an unambiguous time"):
        hopper_spark.check({"data": {"train": train_path, "holdout": {"time": "time"}}})


def test_filter_does_not_inflate_the_proportion_of_malformed_rows(tmp_path):
    train_path = write_csv(tmp_path / "a.csv", ROWS)
    train_path.write_bytes(train_path.read_bytes() + b"broken\n" * 2)
    record = hopper_spark.check({"data": {"train": train_path, "where": {"id": list(range(20))}}})
    train = record["splits"]["train"]
    assert (train["labelled"], train["rejected"], train["filtered"]) == (20, 2, 980)


@pytest.mark.parametrize("config_name", ["job.yaml", "a.csv"])
def test_oversized_line_is_rejected_under_a_memory_limit(tmp_path, config_name):
    with open(tmp_path / "a.csv", "wb") as file:
        file.truncate(20_000_000_000)  # The file is sparse, so it needs no disk space.
    (tmp_path / "job.yaml").write_text("data: {train: a.csv}")

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2_000_000_000, 2_000_000_000))

    process = run_cli_process("check", config_name, cwd=tmp_path, preexec_fn=limit_memory)
    assert process.returncode == 2, process.stderr
    assert "over the limit" in process.stderr


def test_prepared_shards_and_sources_have_equal_near_duplicate_counts(tmp_path):
    rng = random.Random(0)
    rows = [{"text": generate_text(rng, 10), "label": rng.choice("ab")} for _ in range(100)]
    retweets = [row | {"text": f"RT @a: {row['text']}"} for row in rows]
    templated_rows = [
        {"text": f"my order {number} is still very late", "label": "c"} for number in range(50)
    ]
    data = {
        "train": write_csv(tmp_path / "train.csv", rows + retweets[:10] + templated_rows),
        "validation": write_csv(tmp_path / "validation.csv", retweets[10:40]),
    }
    with open_run_context({"data": data}, tmp_path / "run") as run:
        prepared_record = to_dict(check_prepared_data(prepare_data(run), TextSettings()))
    for record in (hopper_spark.check({"data": data}), prepared_record):
        assert record["overlap"] == [
            {"split": "validation", "with": "train", "rows": 0, "near_duplicates": 30}
        ]
        assert [split["near_duplicates"] for split in record["splits"].values()] == [10, 0]

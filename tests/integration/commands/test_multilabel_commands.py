"""`evaluate`, `promote --check` and `submission` with a multi-label model."""

import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

import hopper_spark
from hopper_spark import HopperError, UserError
from hopper_spark.tasks import multilabel
from tests.support.commands import run_cli
from tests.support.corpus import get_column, write_csv
from tests.support.multilabel import (
    TAGS,
    generate_tagged_tweets,
    to_delimited_rows,
    to_indicator_matrix,
    to_indicator_rows,
    write_tagged_fasttext,
    write_tagged_jsonl,
)
from tests.support.runs import train_on_rows

ROWS = generate_tagged_tweets(300, seed=1)
TEXTS = get_column(ROWS, "text")


@pytest.fixture(scope="module")
def expected_labels(multilabel_path):
    return hopper_spark.predict(multilabel_path, TEXTS)["prediction"].to_pylist()


@pytest.fixture(scope="module")
def baseline_path(tmp_path_factory):
    """A model that ignores the text, trained on 0/1 columns."""
    rows = to_indicator_rows(generate_tagged_tweets(200, seed=2))
    models = {"baseline": {"type": "most_frequent"}}
    return train_on_rows(tmp_path_factory.mktemp("baseline"), rows, models, label=TAGS)["run"]


@pytest.fixture
def lists_path(tmp_path):
    return write_tagged_jsonl(tmp_path / "lists.jsonl", ROWS)


def test_metrics_equal_scikit_learns_and_count_unknown_labels(
    multilabel_path, expected_labels, tmp_path, monkeypatch
):
    monkeypatch.setattr(multilabel, "MAX_EVALUATION_CELLS", 400)
    labels = [*TAGS, "pride"]
    rows = [
        row | {"label": [*row["label"], "pride"]} if index % 10 == 9 else row
        for index, row in enumerate(ROWS)
    ]
    path = write_tagged_jsonl(tmp_path / "a.jsonl", [{"text": "unlabelled", "label": None}, *rows])
    result = hopper_spark.evaluate(model=multilabel_path, input=path)
    assert (result["rows"], result["unlabelled"], result["unseen_labels"]) == (300, 1, ["pride"])
    assert "confusion" not in result

    y_true = to_indicator_matrix(get_column(rows, "label"), labels)
    y_pred = to_indicator_matrix(expected_labels, labels)
    assert result["accuracy"] == pytest.approx(accuracy_score(y_true, y_pred))
    for average in ("macro", "micro"):
        expected_f1 = f1_score(y_true, y_pred, average=average, zero_division=0)
        assert result[f"{average}_f1"] == pytest.approx(expected_f1)
    metrics = precision_recall_fscore_support(y_true, y_pred, average=None, zero_division=0)
    for name, values in zip(("precision", "recall", "f1", "support"), metrics, strict=True):
        assert [result["per_class"][label][name] for label in labels] == pytest.approx(values)
    model = hopper_spark.load(multilabel_path)
    top_labels = [model.labels[index] for index in model.predict_proba(TEXTS).argmax(axis=1)]
    correct_count = sum(label in row["label"] for label, row in zip(top_labels, rows, strict=True))
    assert result["precision_at_1"] == pytest.approx(correct_count / 300)


def test_every_label_form_gives_the_same_metrics(multilabel_path, lists_path, tmp_path):
    expected = hopper_spark.evaluate(model=multilabel_path, input=lists_path)
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    training_form = [{"text": row["text"], "tags": " | ".join(row["label"])} for row in ROWS]
    repeated_variants = [
        row | {"label": [*row["label"], *map(str.upper, row["label"])]} for row in ROWS
    ]
    for path, options in [
        (tmp_path / "a.parquet", {}),
        (write_csv(tmp_path / "a.csv", training_form), {}),
        (write_csv(tmp_path / "b.csv", to_delimited_rows(ROWS, "::")), {"label_separator": "::"}),
        (write_csv(tmp_path / "c.csv", to_delimited_rows(ROWS, ";")), {}),
        (write_csv(tmp_path / "d.csv", to_indicator_rows(ROWS)), {}),
        (write_tagged_jsonl(tmp_path / "a.jsonl", repeated_variants), {}),
    ]:
        assert hopper_spark.evaluate(model=multilabel_path, input=path, **options) == expected

    labelled_rows = [row for row in ROWS if row["label"]]
    fasttext_path = write_tagged_fasttext(tmp_path / "a.txt", labelled_rows)
    assert hopper_spark.evaluate(
        model=multilabel_path, input=fasttext_path, format="fasttext"
    ) == hopper_spark.evaluate(
        model=multilabel_path, input=write_tagged_jsonl(tmp_path / "b.jsonl", labelled_rows)
    )


def test_the_bundle_remembers_its_indicator_columns(baseline_path, lists_path, tmp_path):
    columns_path = write_csv(tmp_path / "a.csv", to_indicator_rows(ROWS))
    result = hopper_spark.evaluate(model=baseline_path, input=columns_path)
    assert result["rows"] == 300
    assert result == hopper_spark.evaluate(model=baseline_path, input=lists_path)


def test_the_separator_of_training_splits_unknown_labels(multilabel_path, tmp_path):
    path = write_csv(tmp_path / "a.csv", [{"text": TEXTS[0], "tags": "joy|health, beauty"}])
    result = hopper_spark.evaluate(model=multilabel_path, input=path)
    assert result["unseen_labels"] == ["health, beauty"]


def test_the_evaluate_command_takes_indicator_columns(multilabel_path, tmp_path):
    path = write_csv(tmp_path / "a.csv", to_indicator_rows(ROWS))
    options = ["--input", path, "--label", *TAGS, "--min-confidence", 0.8]
    result = run_cli("evaluate", "--model", multilabel_path, *options)
    assert "300 rows: macro F1" in result.stdout
    assert "precision at 1" in result.stdout


def test_evaluate_reports_rows_without_any_prediction(multilabel_path, expected_labels, tmp_path):
    rows = [row for row, labels in zip(ROWS, expected_labels, strict=True) if not labels]
    options = ["--input", write_tagged_jsonl(tmp_path / "a.jsonl", rows), "--min-confidence", 0.8]
    result = run_cli("evaluate", "--model", multilabel_path, *options)
    assert f"{len(rows)} rows: macro F1 0.00" in result.stdout
    assert "nan" not in result.stdout


def test_evaluate_needs_a_known_label_unless_no_row_has_a_label(multilabel_path, tmp_path):
    path = write_tagged_jsonl(tmp_path / "a.jsonl", [row | {"label": []} for row in ROWS])
    assert hopper_spark.evaluate(model=multilabel_path, input=path)["micro_f1"] == 0
    write_tagged_jsonl(path, [row | {"label": ["pride"]} for row in ROWS])
    with pytest.raises(UserError, match="knows none of the input's labels"):
        hopper_spark.evaluate(model=multilabel_path, input=path)


def test_a_multiclass_model_refuses_rows_with_several_labels(svm_path, lists_path):
    with pytest.raises(UserError, match="several labels"):
        hopper_spark.evaluate(model=svm_path, input=lists_path)


def test_promotion_compares_multilabel_models(multilabel_path, baseline_path, lists_path, tmp_path):
    gate = {"check": lists_path, "metric": "micro_f1"}
    hopper_spark.promote(baseline_path, tmp_path / "live", **gate)
    comparison = hopper_spark.promote(multilabel_path, tmp_path / "live", **gate)["check"]
    for key, path in [("new", multilabel_path), ("current", baseline_path)]:
        assert comparison[key] == hopper_spark.evaluate(model=path, input=lists_path)["micro_f1"]
    with pytest.raises(HopperError, match="Not promoted: the new model's micro_f1"):
        hopper_spark.promote(baseline_path, tmp_path / "live", **gate)


def test_promotion_refuses_to_compare_tasks(multilabel_path, svm_path, lists_path, tmp_path):
    hopper_spark.promote(svm_path, tmp_path / "live")
    with pytest.raises(UserError, match="multilabel instead of multiclass"):
        hopper_spark.promote(multilabel_path, tmp_path / "live")
    with pytest.raises(UserError, match="not comparable"):
        hopper_spark.promote(multilabel_path, tmp_path / "live", force=True, check=lists_path)


def test_submission_joins_the_labels_of_each_row(
    multilabel_path, expected_labels, lists_path, tmp_path
):
    hopper_spark.submission(multilabel_path, lists_path, tmp_path / "lines")
    assert (tmp_path / "lines").read_text().splitlines() == list(map("|".join, expected_labels))

    command = ["submission", "--model", multilabel_path, "--input", lists_path, "--ids"]
    assert run_cli(*command, "--output", tmp_path / "a", "--label-separator", ",").returncode == 0
    assert list(csv.reader((tmp_path / "a").read_text().splitlines())) == [
        [row["id"], ",".join(labels)] for row, labels in zip(ROWS, expected_labels, strict=True)
    ]
    result = run_cli(*command, "--output", tmp_path / "b", "--label-separator", "/")
    assert "contains the separator '/'" in result.stderr

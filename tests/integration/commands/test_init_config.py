import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark import UserError
from tests.support.commands import run_cli
from tests.support.corpus import generate_tweets, write_csv
from tests.support.multilabel import (
    TAGS,
    generate_tagged_tweets,
    to_delimited_rows,
    to_indicator_rows,
    write_tagged_fasttext,
    write_tagged_jsonl,
)
from tests.support.workbooks import write_workbook

TAGGED_ROWS = generate_tagged_tweets(80)
ROWS = generate_tweets(1000)
EXAMPLES = [(row["text"], row["label"].strip("</b>")) for row in ROWS[:60]]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_examples_in_all_formats(directory):
    lines_by_file = {
        "titled.csv": ["My export;;;;", "", "Tweet ID;Message body;Mood;;"],
        "headless.csv": [],
        "nested.jsonl": [],
        "fast.txt": [],
        "a_text.txt": [],
        "a_labels.txt": [],
    }
    for index, (text, label) in enumerate(EXAMPLES):
        lines_by_file["titled.csv"].append(f"{index};{text};{label};;")
        lines_by_file["headless.csv"].append(f"{label}\t{index}\t{text}")
        lines_by_file["nested.jsonl"].append(json.dumps({"post": {"words": text}, "no": label}))
        lines_by_file["fast.txt"].append(f"__label__{label} {text}")
        lines_by_file["a_text.txt"].append(text)
        lines_by_file["a_labels.txt"].append(label)
        class_directory = directory / "classes" / label
        class_directory.mkdir(parents=True, exist_ok=True)
        (class_directory / f"{index}.txt").write_text(text, "utf-8")
    for name, lines in lines_by_file.items():
        (directory / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    table = pa.Table.from_pylist([{"on": label, "x: y": text} for text, label in EXAMPLES])
    pq.write_table(table, directory / "a.parquet")


@pytest.mark.parametrize(
    "name",
    [
        "titled.csv",
        "headless.csv",
        "nested.jsonl",
        "fast.txt",
        "a_text.txt",
        "classes",
        "a.parquet",
    ],
)
def test_init_writes_a_config_that_reads_the_file(tmp_path, name):
    write_examples_in_all_formats(tmp_path)
    train = hopper_spark.check(hopper_spark.init(name)["path"])["splits"]["train"]
    assert train["labelled"] == 60
    assert set(train["classes"]) == {label for _, label in EXAMPLES}
    assert train["lengths"]["longest"] == max(len(text) for text, _ in EXAMPLES)
    with pytest.raises(UserError, match="File exists"):
        hopper_spark.init(name)


def test_init_lists_label_candidates_and_accepts_an_explicit_label(tmp_path):
    rows = [
        {"Note": row["text"], "Open": index % 2, "Queue": row["label"]}
        for index, row in enumerate(ROWS)
    ]
    write_csv(tmp_path / "a.csv", rows)
    assert "values: 'Open' (2), 'Queue' (" in hopper_spark.init("a.csv")["yaml"]
    assert run_cli("init", "a.csv", "--label", "Queue", "--out", "b.yaml").returncode == 0
    class_counts = hopper_spark.check("b.yaml")["splits"]["train"]["classes"]
    assert set(class_counts) == {row["label"] for row in ROWS}


def test_cli_init_prints_the_check_command_for_its_config(tmp_path):
    write_csv(tmp_path / "my tweets.csv", ROWS)
    assert "hopper check 'my tweets.yaml'" in run_cli("init", "my tweets.csv").stdout
    assert "train: 1,000 labelled rows" in run_cli("check", "my tweets.yaml").stdout


def check_inferred_config(name, **reader_options):
    """Return the config that `init` writes for `name`, and the result of checking its rows."""
    record = hopper_spark.init(name, **reader_options)
    return record["config"], hopper_spark.check(record["path"], quiet=True)


def write_tagged_rows_in_all_forms(directory):
    renamed_rows = [{"post": row["text"], "about": row["label"]} for row in TAGGED_ROWS]
    write_tagged_jsonl(directory / "lists.jsonl", TAGGED_ROWS)
    write_tagged_jsonl(directory / "unnamed.jsonl", renamed_rows)
    pq.write_table(pa.Table.from_pylist(renamed_rows), directory / "lists.parquet")
    write_csv(directory / "printed.csv", renamed_rows)
    write_csv(directory / "commas.csv", to_delimited_rows(TAGGED_ROWS, ", "))
    write_csv(
        directory / "bars.csv", [row | {"about": "|".join(row["about"])} for row in renamed_rows]
    )
    write_tagged_fasttext(directory / "fast.txt", TAGGED_ROWS)
    indicator_rows = [
        row | {"verified": index % 3 == 0, "lang": ["en", "es"][index % 2]}
        for index, row in enumerate(to_indicator_rows(TAGGED_ROWS))
    ]
    write_csv(directory / "indicators.csv", indicator_rows)
    marked_rows = [
        [row["text"], *("x" if tag in row["label"] else None for tag in TAGS)]
        for row in TAGGED_ROWS
    ]
    write_workbook(directory / "marks.xlsx", data=[["Post", *TAGS], *marked_rows])


@pytest.mark.parametrize(
    ("name", "expected_settings"),
    [
        ("lists.jsonl", {"label": "label"}),
        ("unnamed.jsonl", {"label": "about"}),
        ("lists.parquet", {"label": "about"}),
        ("printed.csv", {"label": "about"}),
        ("commas.csv", {"label": "label", "label_separator": ","}),
        ("bars.csv", {"label": "about", "label_separator": "|"}),
        ("fast.txt", {}),
        ("indicators.csv", {"label": list(TAGS)}),
        ("marks.xlsx", {"label": list(TAGS)}),
    ],
)
def test_init_recognizes_each_form_of_multilabel_data(tmp_path, name, expected_settings):
    write_tagged_rows_in_all_forms(tmp_path)
    config, result = check_inferred_config(name)
    assert config["task"] == "multilabel"
    label_settings = {key: value for key, value in config["data"].items() if "label" in key}
    assert label_settings == expected_settings
    expected_counts = Counter(tag for row in TAGGED_ROWS for tag in row["label"])
    assert result["splits"]["train"]["classes"] == expected_counts


def test_init_keeps_classes_with_commas_beside_two_flags(tmp_path):
    class_names = ["Health, beauty", "Sport", "Home, garden"]
    rows = [
        {
            "text": text,
            "is_reply": index % 2,
            "is_read": index // 30,
            "aisle": class_names[index % 3],
        }
        for index, (text, _) in enumerate(EXAMPLES)
    ]
    config, result = check_inferred_config(write_csv(tmp_path / "a.csv", rows))
    assert "task" not in config
    assert result["splits"]["train"]["classes"] == dict.fromkeys(class_names, 20)


def test_init_finds_indicator_columns_above_a_row_of_totals(tmp_path):
    rows = to_indicator_rows(TAGGED_ROWS)
    totals = {tag: sum(row[tag] for row in rows) for tag in TAGS}
    path = write_csv(tmp_path / "a.csv", [*rows, rows[0] | totals | {"text": ""}])
    _, result = check_inferred_config(path)
    assert result["splits"]["train"]["classes"] == totals


def test_init_finds_texts_without_spaces(tmp_path):
    rows = [
        {"番号": i, "分類": "請求" if i % 2 else "障害", "本文": f"請求書{i}が違う"}
        for i in range(9)
    ]
    data_section = hopper_spark.init(write_csv(tmp_path / "a.csv", rows))["config"]["data"]
    assert (data_section["text"], data_section["label"]) == ("本文", "分類")


def test_init_does_not_take_ids_or_labels_for_texts(tmp_path):
    rows = [{"id": f"t{index}", "label": label} for index, (_, label) in enumerate(EXAMPLES)]
    with pytest.raises(UserError, match="None of the columns 'id', 'label' holds texts"):
        hopper_spark.init(write_csv(tmp_path / "a.csv", rows))


def test_cli_init_accepts_several_label_columns(tmp_path):
    write_csv(tmp_path / "a.csv", to_indicator_rows(TAGGED_ROWS))
    assert run_cli("init", "--label", TAGS[0], "--label", TAGS[1], "a.csv").returncode == 0
    assert set(hopper_spark.check("a.yaml")["labels"]) == set(TAGS[:2])


@pytest.mark.parametrize("template", ["Hi team,\n{}\nThanks,\nA customer", "{}\n\nplease help"])
@pytest.mark.parametrize("has_header", [True, False])
def test_init_counts_records_of_several_lines(tmp_path, template, has_header):
    lines = ["id;text;label"] * has_header
    lines += [f'{i};"{template.format(text)}";{label}' for i, (text, label) in enumerate(EXAMPLES)]
    (tmp_path / "a.csv").write_text("\n".join(lines), "utf-8")
    config, result = check_inferred_config("a.csv")
    expected_names = ["text", "label"] if has_header else ["column_2", "column_3"]
    assert [config["data"]["text"], config["data"]["label"]] == expected_names
    assert result["splits"]["train"]["labelled"] == len(EXAMPLES)


def test_init_finds_the_sheet_and_the_header_of_a_workbook(tmp_path):
    titles = [["Support export"], ["Created by", "Helpdesk"], []]
    rows = [[index, text, label] for index, (text, label) in enumerate(EXAMPLES)]
    write_workbook(
        tmp_path / "a.xlsx",
        Notes=[["Read me"], ["One row for each ticket"]],
        Tickets=[*titles, ["ID", "Note", "Queue"], *rows],
    )
    config, result = check_inferred_config("a.xlsx")
    expected_settings = {"sheet": "Tickets", "text": "Note", "label": "Queue", "id": "ID"}
    assert config == {"data": {"train": "a.xlsx", **expected_settings}}
    assert result["splits"]["train"]["labelled"] == len(EXAMPLES)


def test_init_names_the_line_that_is_not_json(tmp_path):
    (tmp_path / "a.json").write_text("// exported\n" + json.dumps(ROWS[:3], indent=1), "utf-8")
    with pytest.raises(UserError, match="Line 1 is not valid JSON"):
        hopper_spark.init("a.json")


@pytest.mark.parametrize("is_literal", [True, False])
def test_check_warns_about_bytes_literals(tmp_path, is_literal):
    rows = [
        {"text": str(f"it’s {text}".encode()) if is_literal else f"b'day {text}", "label": label}
        for text, label in EXAMPLES
    ]
    _, result = check_inferred_config(write_csv(tmp_path / "a.csv", rows))
    warnings = [text for text in result["warnings"] if "100% of the texts look like Python" in text]
    assert len(warnings) == is_literal

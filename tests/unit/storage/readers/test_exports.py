import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hopper_spark.errors import UserError
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers import line_ranges
from hopper_spark.storage.readers.dispatch import read_batches
from hopper_spark.storage.readers.input_planning import plan_input_splits
from hopper_spark.storage.readers.schema_inference import sample_columns
from hopper_spark.storage.readers.tools.voting import find_majority
from tests.support.input_files import LOCAL_STORAGE, read_input, write_file

CLASS_LABEL = {"names": ["billing", "outage"], "_type": "ClassLabel"}


def write_rows(path, rows):
    """Write `rows` in the format of the extension. CSV encodes lists and objects as JSON."""
    if path.suffix == ".json":
        return write_file(path, json.dumps(rows))
    if path.suffix == ".jsonl":
        return write_file(path, "".join(json.dumps(row) + "\n" for row in rows))
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    for row in rows:
        nested = {key: value for key, value in row.items() if isinstance(value, list | dict)}
        writer.writerow(row | {key: json.dumps(value) for key, value in nested.items()})
    return write_file(path, stream.getvalue())


def read_labels(path, label="label", **settings):
    return read_input(path, (label,), label=label, **settings).extra_columns[label]


def create_annotation(*labels, control="topic", kind="choices", **fields):
    result = {"from_name": control, "to_name": "text", "type": kind, "value": {kind: list(labels)}}
    return {"result": [result] if labels else [], "was_cancelled": False, **fields}


def create_task(task_id, *annotations, key="text", **fields):
    data = {"id": "imported", "lang": "en", key: f"post number {task_id}"}
    return {"id": task_id, "data": data, "annotations": list(annotations), **fields}


def create_answer(text, label, answer="accept", annotator=None):
    row = {"text": text, "answer": answer, "_input_hash": ord(text), "_annotator_id": annotator}
    return row | {"accept" if isinstance(label, list) else "label": label}


@pytest.mark.parametrize(
    ("votes", "expected"),
    [
        ([], None),
        ([None, "a"], "a"),
        (["a", "b"], None),
        (["a", "b", "c"], None),
        (["b", "a", "a", "c"], "a"),
        (["", "", "a"], ""),
        (["ab", "ba"], "ab"),
        (["ab", "a", "ac"], "a"),
        (["ab", "a"], None),
        (["ab", "c", "d"], None),
        (["ab", "", ""], ""),
    ],
)
def test_majority_of_votes(votes, expected):
    assert find_majority(votes) == (None if expected is None else list(expected))


@pytest.mark.parametrize("text_key", ["text", "review", "$undefined$"])
def test_label_studio_tasks_have_the_majority_of_their_annotations(tmp_path, text_key):
    a, b = create_annotation("a"), create_annotation("b")
    span = {"result": [{"from_name": "span", "value": {"start": 0, "choices": ["b"]}}]}
    annotation_lists = [
        [a, b, b],
        [a, b],
        [a, create_annotation("b", was_cancelled=True)],
        [create_annotation("b", was_cancelled=True)],
        [],
        [create_annotation("a", "b")],
        [create_annotation(["a", "x"], ["b"], kind="taxonomy")],
        [span],
    ]
    tasks = [
        create_task(index, *annotations, key=text_key, predictions=[b], drafts=[b])
        for index, annotations in enumerate(annotation_lists)
    ]
    result = read_input(write_rows(tmp_path / "a.json", tasks))
    expected_labels = [["b"], None, ["a"], None, None, ["a", "b"], ["a / x", "b"], []]
    assert result.extra_columns["label"] == expected_labels
    assert result.texts == [f"post number {index}" for index in range(8)]
    assert result.ids == list("01234567")


def test_label_studio_project_with_several_controls_needs_a_label_setting(tmp_path):
    results = create_annotation("a")["result"] + create_annotation("x", control="mood")["result"]
    path = write_rows(tmp_path / "a.json", [create_task(1, {"result": results}, project=7)])
    with pytest.raises(UserError, match="several controls: mood, topic"):
        read_input(path)
    assert read_labels(path, "mood", where={"project": "7", "lang": "en"}) == [["x"]]
    assert read_input(path, (), text="data.text").texts == ["post number 1"]


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
@pytest.mark.parametrize("label", ["label", "topic"])
def test_label_studio_rows_of_one_task_are_merged(tmp_path, name, label):
    cells = [(1, "a"), (1, "b"), (1, "b"), (2, "a"), (2, "b"), (3, {"choices": ["a", "b"]})]
    cells += [(4, [{"taxonomy": [["a", "x"]]}]), (5, None)]
    rows = [
        {"text": "post", "id": task_id, "topic": cell, "annotator": 1, "annotation_id": index}
        | {"lead_time": 1.5}
        for index, (task_id, cell) in enumerate(cells)
    ]
    path = write_rows(tmp_path / name, [*rows, {"text": "not annotated", "id": 6}])
    assert read_labels(path, label) == [["b"], None, ["a", "b"], ["a / x"], [], None]
    assert len(read_input(path, ()).texts) == 9


@pytest.mark.parametrize(
    ("questions", "expected"),
    [
        ([("x", "a"), ("y", "b", "reject"), ("z", "b", "ignore")], [["a"], None, None]),
        (
            [
                ("x", "a"),
                ("y", "a", "reject"),
                ("z", "a", "ignore"),
                ("w", "a"),
                ("w", "a", "reject"),
            ],
            [["a"], ["not a"], None, None],
        ),
        ([("x", "a"), ("y", "a", "reject"), ("x", "b"), ("y", "b", "reject")], [["a", "b"], []]),
        (
            [("x", "a", "accept", "p"), ("x", "b", "accept", "q"), ("x", "b", "accept", "r")],
            [["b"]],
        ),
        ([("x", "a", "accept", "p"), ("x", "a", "reject", "q"), ("y", "b")], [None, ["b"]]),
        ([("x", "a", "accept", "p"), ("x", "b", "reject", "q")], [["a"]]),
        ([("x", ["a", "b"]), ("y", []), ("z", ["a"], "reject")], [["a", "b"], [], None]),
        ([("x", ["a"]), ("y", ["a"]), ("x", ["b"]), ("x", ["b"]), ("y", ["b"])], [["b"], None]),
    ],
)
def test_prodigy_questions_give_one_row_for_each_input(tmp_path, questions, expected):
    path = write_rows(tmp_path / "a.jsonl", [create_answer(*answer) for answer in questions])
    assert read_labels(path) == expected
    assert len(read_input(path, ()).texts) == len(questions)


def test_prodigy_export_with_an_unknown_answer_is_recognized(tmp_path):
    answers = [("a", "accept"), ("b", "accept"), ("b", "reject"), ("a", "maybe")]
    rows = [
        {"text": f"post {index}", "label": label, "answer": answer}
        for index, (label, answer) in enumerate(answers)
    ]
    assert read_labels(write_rows(tmp_path / "a.jsonl", rows)) == [["a"], ["b"], None, None]


def test_prodigy_options_with_numeric_ids_are_named_by_their_text(tmp_path):
    options = [{"id": 0, "text": "billing"}, {"id": "OUTAGE", "text": "It is down"}]
    row = create_answer("x", [0, "OUTAGE"]) | {"options": options}
    assert read_labels(write_rows(tmp_path / "a.jsonl", [row])) == [["billing", "OUTAGE"]]


def test_where_selects_annotators_before_the_vote(tmp_path):
    rows = [create_answer("x", [label], annotator=name) for label, name in ("ap", "aq", "br")]
    result = read_input(write_rows(tmp_path / "a.jsonl", rows), where={"_annotator_id": "r"})
    assert (result.labelled_texts, result.filtered_count) == ([("x", ["b"])], 2)


def test_export_that_is_divided_into_byte_ranges_is_read_once(tmp_path, monkeypatch):
    monkeypatch.setattr(line_ranges, "RANGE_BYTES", 200)
    rows = [create_answer(text, [label]) for label in "abb" for text in "xyz"]
    source = Source(path=write_rows(tmp_path / "a.jsonl", rows))
    (whole_file,) = plan_input_splits(source, LOCAL_STORAGE)
    line_counts = map(line_ranges.count_lines, line_ranges.create_line_count_tasks(whole_file))
    input_splits = list(line_ranges.split_by_line_counts(whole_file, line_counts))
    batches = [batch for part in input_splits for batch in read_batches(part, source, ["label"])]
    assert len(input_splits) > 2
    assert [batch.extra_columns["label"].to_pylist() for batch in batches] == [[["b"]] * 3]


@pytest.mark.parametrize(
    ("suffix", "key"), [("jsonl", "label"), ("json", "cats"), ("csv", "label")]
)
def test_doccano_files_of_several_annotators_are_merged(tmp_path, suffix, key):
    label_lists_by_annotator = {
        "p": [["a"], ["a"], [], [], ["C#", "issue #1"]],
        "q": [["b"], ["b"], ["b"], [], []],
        "r": [["b"], [], [], [], [], ["a"]],
    }
    encode_labels = "#".join if suffix == "csv" else list
    for annotator, label_lists in label_lists_by_annotator.items():
        rows = [
            {"id": index, "text": "post", key: encode_labels(labels), "Comments": encode_labels([])}
            for index, labels in enumerate(label_lists)
        ]
        write_rows(tmp_path / f"{annotator}.{suffix}", rows)
    write_rows(tmp_path / "other.jsonl", [{"id": 0, "text": "post", "label": ["c"]}])
    expected = [["c"], ["b"], None, ["b"], [], ["C#", "issue #1"], ["a"]]
    assert read_labels(tmp_path) == expected


def test_doccano_spans_are_not_labels(tmp_path):
    rows = [{"id": 1, "text": "post", "label": [[0, 4, "NOUN"]], "Comments": []}]
    assert read_labels(write_rows(tmp_path / "a.jsonl", rows)) == [[]]


def test_doccano_annotations_of_early_versions_are_merged(tmp_path):
    annotations = [{"label": 4, "user": 1}, {"label": 5, "user": 2}, {"label": 5, "user": 3}]
    rows = [
        {"id": 1, "text": "post", "annotations": items, "meta": {}, "annotation_approver": None}
        for items in (annotations, annotations[:2], [])
    ]
    assert read_labels(write_rows(tmp_path / "a.jsonl", rows)) == [["5"], None, None]


@pytest.mark.parametrize(
    "fields",
    [
        {"data": {"text": "other"}, "annotations": []},
        {"data": {"text": "other"}, "annotations": [{"result": []}]},
        {"answer": "yes"},
        {"answer": {"answer": "reject"}},
        {"annotation_id": 1, "annotator": "p"},
        {"Comments": "none"},
    ],
)
def test_rows_that_only_share_field_names_with_a_tool_are_unchanged(tmp_path, fields):
    rows = [{"id": 1, "text": "post", "label": "a#b", **fields}] * 2
    assert (
        read_input(write_rows(tmp_path / "a.jsonl", rows)).labelled_texts == [("post", "a#b")] * 2
    )


def test_answer_is_an_ordinary_label_column_if_it_is_named(tmp_path):
    rows = [create_answer("x", "a", answer) for answer in ("accept", "reject")]
    assert read_labels(write_rows(tmp_path / "a.jsonl", rows), "answer") == ["accept", "reject"]


def test_sample_of_an_export_has_labels_and_no_metadata(tmp_path):
    source = Source(path=write_rows(tmp_path / "a.jsonl", [create_answer("x", ["a"])]))
    sample = sample_columns(plan_input_splits(source, LOCAL_STORAGE)[0], source)
    assert pa.table(sample.columns).to_pylist() == [{"text": "x", "label": ["a"]}]


def write_class_labels(path, labels, feature):
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    pq.write_table(
        pa.table({"text": ["post"] * len(labels), "label": labels}, metadata=metadata), path
    )
    return path


def test_class_label_has_names_and_minus_one_is_unlabelled(tmp_path):
    path = write_class_labels(tmp_path / "a.parquet", [1, 0, -1, None, 2], CLASS_LABEL)
    assert read_labels(path) == ["outage", "billing", None, None, "2"]
    assert read_labels(path, label_names={"1": "down"})[:3] == ["1", "billing", None]
    assert read_labels(path, where={"label": "1"}) == ["1"]
    assert read_input(path, (), where={"label": "outage"}).filtered_count == 4
    path = write_class_labels(tmp_path / "b.parquet", [1, -1], {"_type": "Value", "dtype": "int64"})
    assert read_labels(path) == [1, -1]


@pytest.mark.parametrize("kind", ["Sequence", "List", "LargeList", None])
def test_list_of_class_labels_has_names(tmp_path, kind):
    feature = {"_type": kind, "feature": CLASS_LABEL} if kind else [CLASS_LABEL]
    path = write_class_labels(tmp_path / "a.parquet", [[1, 0], [], [-1], None, [-1, 0]], feature)
    assert read_labels(path) == [["outage", "billing"], [], None, None, ["billing"]]


def test_passthrough_label_column_keeps_its_rows_and_values(tmp_path):
    write_class_labels(tmp_path / "a.parquet", [1, -1], CLASS_LABEL)
    write_rows(tmp_path / "b.jsonl", [create_answer("x", "a"), create_answer("x", "a", "reject")])
    write_rows(tmp_path / "c.jsonl", [{"text": "post", "label": ["a"]}])
    source = Source(path=tmp_path)
    values = [
        batch.extra_columns["label"].to_pylist()
        for input_split in plan_input_splits(source, LOCAL_STORAGE)
        for batch in read_batches(input_split, source, ["label"], is_passthrough=True)
    ]
    assert values == [[1, -1], ["a", "a"], ['["a"]']]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_where_matches_any_item_of_a_list(tmp_path, suffix):
    language_lists = [["es", "EN"], ["es"], [], None, [None, "en"], ["en-GB"]]
    rows = [{"text": str(index), "langs": items} for index, items in enumerate(language_lists)]
    path = tmp_path / f"a.{suffix}"
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        write_rows(path, rows)
    result = read_input(path, (), where={"langs": "en"})
    assert (result.texts, result.filtered_count) == (["0", "4"], 4)


def test_where_matches_any_item_of_a_printed_list(tmp_path):
    path = tmp_path / "a.tsv"
    path.write_text("text\tlangs\n0\t['es', 'en']\n1\t['es']\n2\t{es,en}\n3\t[]\n4\t[en, es]\n")
    result = read_input(path, (), where={"langs": "en"})
    assert (result.texts, result.filtered_count) == (["0", "2", "4"], 2)

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopper_spark.errors import UserError
from hopper_spark.storage.readers import decoding
from hopper_spark.storage.readers.json import document, parsing
from tests.support.input_files import LABELLED_ROWS, read_input, read_labelled_texts, write_file

ORIGINAL_TWEET = {"id": "9", "text": "who…", "extended_tweet": {"full_text": "whole c"}}
V2_RETWEET = {
    "id": "6",
    "text": "RT @a: w…",
    "referenced_tweets": [{"type": "retweeted", "id": "9"}],
}
V2_PAGE = {
    "data": [{"id": "4", "text": "d"}, {"id": "5", "text": "…", "note_tweet": {"text": "e"}}]
}


def test_null_or_absent_fields_are_not_missing_columns(tmp_path):
    write_file(
        tmp_path / "a.jsonl", '{"text": "a", "user": {"at": null}, "xs": [1.5]}\n{"text": null}'
    )
    write_file(
        tmp_path / "b.jsonl",
        '{"delete": {"id": 1}}\n{"text": null, "data": [], "user": null, "xs": 1}',
    )
    write_file(tmp_path / "c.jsonl", '{"delete": {"id": 1}}')
    result = read_input(tmp_path, ("user.at", "xs"))
    assert result.extra_columns == {"user.at": [None], "xs": ["[1.5]"]}
    assert len(result.rejected_rows) == 4


def test_keys_that_differ_only_in_case_do_not_fail_the_file(tmp_path):
    path = write_file(tmp_path / "a.jsonl", '{"Text": "a", "TEXT": "b"}\n{"text": "c"}')
    assert read_input(path, ()).texts == ["a", "c"]


def test_malformed_lines_have_position_and_reason(tmp_path):
    content = '{"text": "a", "label": 1}\n{"text": "cut\n7\n{"label": 1}\n'
    result = read_input(write_file(tmp_path / "a.jsonl", content))
    assert [(row.position, row.reason) for row in result.rejected_rows] == [
        (2, "not valid JSON"),
        (3, "not a JSON object"),
        (4, "no text field"),
    ]


def test_twitter_responses_yield_one_row_per_tweet_with_full_text(tmp_path):
    responses = [
        {"id": 1, "text": "who…", "extended_tweet": {"full_text": "whole a"}},
        {"id": 2, "full_text": "whole b"},
        {"id": 3, "text": "RT @a: w…", "retweeted_status": ORIGINAL_TWEET},
        V2_PAGE,
        {"data": V2_RETWEET, "includes": {"tweets": [ORIGINAL_TWEET]}},
        {"meta": {"result_count": 0}},
        {"statuses": [{"id": 7, "text": "f", "referenced_tweets": ["5"]}]},
    ]
    result = read_input(write_file(tmp_path / "a.json", "\n".join(map(json.dumps, responses))), ())
    assert result.texts == ["whole a", "whole b", "RT @a: whole c", "d", "e", "RT @a: whole c", "f"]
    assert result.ids == list("1234567")
    assert result.rejected_rows == []


def test_pretty_printed_page_is_read_as_document(tmp_path):
    path = write_file(tmp_path / "page.json", json.dumps(V2_PAGE, indent=2))
    assert read_input(path, ()).texts == ["d", "e"]


def test_lone_surrogate_and_nan_are_accepted(tmp_path):
    path = write_file(tmp_path / "a.jsonl", '{"text": "hi \\ud83d", "label": NaN}')
    assert read_input(path).labelled_texts == [("hi ", None)]


def test_absent_text_field_is_distinguished_from_blank_text(tmp_path):
    rows = [
        {"text": "a"},
        {"text": None},
        {"text": " "},
        {"delete": {}},
        {"body": "b"},
        {"text": {}},
    ]
    result = read_input(write_file(tmp_path / "a.json", json.dumps(rows)), ())
    reasons = {row.position: row.reason for row in result.rejected_rows}
    assert reasons == dict.fromkeys([2, 3, 4], "no text") | dict.fromkeys([5, 6], "no text field")


@pytest.mark.parametrize("depth", [200, 900, 100_000])
@pytest.mark.parametrize("template", ['{"text": %s}', '{"text": "b", "id": %s}', "%s"])
@pytest.mark.parametrize("layout", ["%s\n%s\n%s", "[%s, %s, %s]"])
def test_deeply_nested_row_is_rejected(tmp_path, depth, template, layout):
    deep_row = template % ("[" * depth + '"b"' + "]" * depth)
    shallow_row = json.dumps({"text": "[" * 300, "spans": [[1]] * 300})
    content = layout % ('{"text": "a"}', deep_row, shallow_row)
    result = read_input(write_file(tmp_path / "a.json", content), ())
    assert result.texts == ["a", "[" * 300]
    assert [(row.position, row.reason) for row in result.rejected_rows] == [
        (2, "JSON is nested over the limit of 128 levels")
    ]


@pytest.mark.parametrize("content", ["[{},]", "[,{}]", "[{} {}]", "[{}}", "[{}] {}", '[{"a": "]'])
def test_invalid_document_fails_the_file(tmp_path, content):
    with pytest.raises(UserError, match="not valid JSON"):
        read_input(write_file(tmp_path / "a.json", content), ())


def test_array_on_the_first_line_rejects_only_that_line(tmp_path):
    result = read_input(write_file(tmp_path / "a.jsonl", '[1, 2]\n{"text": "a"}\n'), ())
    assert result.texts == ["a"]
    assert [row.reason for row in result.rejected_rows] == ["not a JSON object"]


def test_only_items_of_a_document_are_limited_in_size(tmp_path, monkeypatch):
    monkeypatch.setattr(document, "MAX_RECORD_BYTES", 1000)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 300)
    rows = [{"text": f"row {index}"} for index in range(200)]
    expected_texts = [row["text"] for row in rows]
    assert read_input(write_file(tmp_path / "a.json", json.dumps(rows)), ()).texts == expected_texts
    page = {
        "meta": {"data": []},
        "data": [V2_RETWEET, *rows],
        "includes": {"tweets": [ORIGINAL_TWEET]},
    }
    result = read_input(write_file(tmp_path / "b.json", json.dumps(page, indent=1)), ())
    assert result.texts == ["RT @a: whole c", *expected_texts]
    assert result.ids[-1].endswith(":201")
    with pytest.raises(UserError, match="over the limit of 1,000 bytes"):
        read_input(write_file(tmp_path / "c.json", json.dumps([{"text": "a" * 1000}])), ())


@given(rows=LABELLED_ROWS, ensure_ascii=st.booleans(), block_bytes=st.integers(1, 200))
def test_json_encoder_output_round_trips(rows, ensure_ascii, block_bytes):
    objects = [{"text": text, "label": label} for text, label in rows]
    json_lines = "\n".join(json.dumps(row, ensure_ascii=ensure_ascii) for row in objects)
    array = json.dumps(objects, ensure_ascii=ensure_ascii)
    assert read_labelled_texts("a.jsonl", json_lines, block_bytes) == rows
    assert read_labelled_texts("a.json", array, block_bytes) == rows


def test_lists_in_the_label_column_stay_lists(tmp_path):
    labels = [["a", 2], [], None, "b", ["c\ud83d", None], {"d": 1.0, "e": 0.0, "f": True}]
    content = json.dumps([{"text": "post", "label": label} for label in labels])
    result = read_input(write_file(tmp_path / "a.json", content))
    assert result.extra_columns["label"] == [["a", "2"], [], None, ["b"], ["c"], ["d", "f"]]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("text_column", ["text", "review"])
@pytest.mark.parametrize(
    "layout", ["columns", "index", "split", "table", "lists", "rows", "nested"]
)
def test_file_of_one_object_has_a_row_for_each_text(tmp_path, layout, text_column, indent):
    frame = pd.DataFrame({text_column: ["one", "two", "three"], "label": ["a", None, "b"]})
    rows = json.loads(frame.to_json(orient="records"))
    root = {
        "lists": {name: [row[name] for row in rows] for name in rows[0]},
        "rows": {"users": [{"name": "p"}] * 5, "rows": rows},
        "nested": {"result": {"items": rows}, "status": {"code": 200}},
    }.get(layout) or json.loads(frame.to_json(orient=layout))
    path = write_file(tmp_path / "a.json", json.dumps(root, indent=indent))
    result = read_input(path, text=text_column)
    assert result.labelled_texts == [("one", "a"), ("two", None), ("three", "b")]
    assert [row_id.rpartition(":")[2] for row_id in result.ids] == ["1", "2", "3"]


def test_path_through_lists_gives_a_row_for_each_item(tmp_path):
    channels = [
        {"id": "c0", "label": "a", "posts": [{"id": "p0", "body": {"content": "one"}}, {}]},
        {"id": "c1", "label": "b", "posts": [{"body": {"content": "two"}}]},
    ]
    content = json.dumps({"id": "root", "channels": channels})
    path = write_file(tmp_path / "a.json", content)
    result = read_input(path, ("label", "channels.posts.id"), text="channels.posts.body.content")
    assert result.labelled_texts == [("one", "a"), ("two", "b")]
    assert result.ids == ["p0", f"{path}:3"]
    assert result.extra_columns["channels.posts.id"] == ["p0", None]
    assert [row.reason for row in result.rejected_rows] == ["no text field"]


def test_list_of_texts_in_a_row_is_concatenated(tmp_path):
    line = json.dumps({"text": ["one", "two"], "reply": "three"})
    assert read_input(write_file(tmp_path / "a.jsonl", line), ()).texts == ["one\ntwo"]
    assert read_input(write_file(tmp_path / "b.json", f"{line}\n{line}"), ()).texts[1] == "one\ntwo"
    result = read_input(write_file(tmp_path / "c.json", line), (), text=["text", "reply"])
    assert result.text_columns == [["one\ntwo"], ["three"]]


@pytest.mark.parametrize("text_column", ["text", "items.text"])
def test_object_on_one_line_is_not_limited_in_size(tmp_path, monkeypatch, text_column):
    for module in (document, parsing, decoding):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 10_000)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 3000)
    texts = [f"row {index}" for index in range(1000)]
    root = {"tags": [{"name": "a"}], "items": [{"text": text} for text in texts], "total": 1000}
    path = write_file(tmp_path / "a.json", json.dumps(root))
    assert read_input(path, (), text=text_column).texts == texts


@pytest.mark.parametrize("text_column", ["text", "full_text", "tweet.full_text"])
@pytest.mark.parametrize("template", ["window.YTD.tweets.part0 = %s", "\ufeffvar rows=\n%s;\n"])
def test_twitter_archive_has_a_row_for_each_tweet(tmp_path, template, text_column):
    records = [{"tweet": {"id": str(index), "full_text": f"post {index}"}} for index in range(2)]
    path = write_file(tmp_path / "tweets.js", template % json.dumps(records, indent=2))
    result = read_input(path, (), text=text_column)
    assert (result.ids, result.texts) == (["0", "1"], ["post 0", "post 1"])

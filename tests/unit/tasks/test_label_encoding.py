import pyarrow as pa
import pytest

from hopper_spark.errors import UserError
from hopper_spark.execution.options import resolve_storage_settings
from hopper_spark.settings.data import Source
from hopper_spark.tasks.label_encoding import (
    SeveralLabelsError,
    encode_label_column,
    encode_label_sets,
    read_label_names,
)
from hopper_spark.tasks.label_separators import detect_label_separator, find_delimited_label


def read_label_sets(columns, label_names=None, **settings):
    source = Source(path="-", label=list(columns), **settings)
    arrays = {name: pa.array(values) for name, values in columns.items()}
    rows = encode_label_sets(arrays, source, label_names or {}).to_name_column().to_pylist()
    return [row and sorted(row) for row in rows]


@pytest.mark.parametrize(
    "values",
    [
        [["b", "a"], [], None, ["a", None, "", "A "]],
        pa.array([["x"], ["b", "a"], [], None, ["a"]], pa.large_list(pa.string()))[1:],
        [["b, a"], [], None, ["a"]],
        ["b, a", " ", None, "a,,A,"],
        ["b,a", "", "NaN", "a"],
        ["['b', 'a']", "[]", "\\N", '["\\u0061"]'],
        ["['b' 'a']", "[ ]", None, "a"],
        ["('b', 'a')", "()", None, "('a',)"],
        ["{'b', 'a'}", "set()", None, "{'a'}"],
        ["[b, a]", "[]", None, "[a]"],
        ['{b,"a"}', "{}", None, "{a}"],
        ["[b],[a]", "", None, "[a]"],
    ],
)
def test_forms_of_one_column_give_equal_label_sets(values):
    actual = read_label_sets({"tags": values}, label_separator=",")
    assert actual == [["a", "b"], [], None, ["a"]]


@pytest.mark.parametrize(
    "values",
    [
        ["2,0", "", None, "0.0"],
        ["[2, 0]", "[]", None, "[0]"],
        [[2, 0], [], None, [0]],
        [[1.0, 0.0, 1.0], [0.0, 0.0, 0.0], None, [1.0, 0.0, 0.0]],
        [["1.0", "0.0", "1.0"], ["0.0", "0.0", "0.0"], None, ["1.0", "0.0", "0.0"]],
        ["[True, False, True]", "[False, False, False]", None, "[True, False, False]"],
        ["[1 0 1]", "[0 0 0]", None, "[1 0 0]"],
    ],
)
def test_label_names_apply_to_each_index(values):
    actual = read_label_sets({"tags": values}, {"0": "a", "2": "c"}, label_separator=",")
    assert actual == [["a", "c"], [], None, ["a"]]


def test_pairs_of_zeros_and_ones_are_vectors_unless_they_are_all_equal():
    assert read_label_sets({"tags": [[0, 1], [1, 0], None]}) == [["1"], ["0"], None]
    assert read_label_sets({"tags": [[0, 0]]}) == [[]]
    assert read_label_sets({"tags": [[0, 1], [0, 1]]}) == [["0", "1"], ["0", "1"]]


def test_printed_decimal_labels_stay_whole():
    assert read_label_sets({"tags": ["[1.5, 2.05]"]}) == [["1.5", "2.05"]]


def test_class_names_keep_their_brackets():
    names = ["[deleted]", "(other)", "{}", "[0, 10]"]
    assert encode_label_column(pa.array(names), "tags", {}).to_name_column().to_pylist() == names


@pytest.mark.parametrize("template", ["[{}]", "{{{}}}"])
def test_unquoted_lists_are_delimited(template):
    assert find_delimited_label(list(map(template.format, ["a", "b", "a, b"])))[0] == ","


def test_indicator_columns_accept_common_spellings():
    columns = {
        "a": [1.0, 0.0, float("nan"), None],
        "b": [True, False, None, None],
        "c": ["Yes ", "no", "", "x"],
        "d": ["0,0", "FALSE", None, "1.0"],
    }
    assert read_label_sets(columns) == [["a", "b", "c"], [], None, ["c", "d"]]


@pytest.mark.parametrize("value", ["-1", "0.4", "maybe"])
def test_indicator_column_with_another_value_is_refused(value):
    with pytest.raises(UserError, match=f"'b' has the value '{value}'"):
        read_label_sets({"a": ["1"], "b": [value]})


@pytest.mark.parametrize(
    "values", [[["a"], [], None, ["b", "b"]], ["['a']", "[]", None, "b"], ["a", "", None, "b"]]
)
def test_list_of_one_label_is_a_class(values):
    labels = encode_label_column(pa.array(values), "tags", {})
    assert labels.to_name_column().to_pylist() == ["a", None, None, "b"]
    assert labels.is_labelled.tolist() == [True, False, False, True]


def test_class_column_refuses_several_labels():
    with pytest.raises(SeveralLabelsError, match="task: multilabel"):
        encode_label_column(pa.array([["a"], ["a", "b"]]), "tags", {})


def test_class_column_of_label_sets_is_sorted_and_nullable():
    source = Source(path="-")
    labels = encode_label_sets({"label": pa.array([["b", "a"], None, []])}, source, {})
    class_indices = [{"a": 0, "b": 1, None: -1}[label] for label in labels.labels]
    assert labels.to_class_column(class_indices).to_pylist() == [[0, 1], None, []]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("joy\r\nmild anger\r\n\r\n", {"0": "joy", "1": "mild anger"}),
        ("0 joy\n1 mild anger\n", {"0": "joy", "1": "mild anger"}),
        ("pos\tgood\nneg\tbad", {"pos": "good", "neg": "bad"}),
    ],
)
def test_label_name_file(tmp_path, content, expected):
    (tmp_path / "names.txt").write_bytes(content.encode())
    source = Source(path="-", label_names=tmp_path / "names.txt")
    assert read_label_names(source, resolve_storage_settings()) == expected


@pytest.mark.parametrize("separator", [",", ", ", ";", "|", " | ", "\t", " ", "+", "/"])
def test_labels_whose_parts_occur_alone_are_delimited(separator):
    labels = ["joy", "Fear", "anger", f"joy{separator}fear", f"anger{separator}joy"]
    assert find_delimited_label(labels)[0] == (separator.strip() or separator)


def test_labels_whose_parts_change_position_are_delimited():
    assert find_delimited_label(["a,b", "b,c", "c,d", "a,d"]) == (",", "b,c")


@pytest.mark.parametrize(
    "labels",
    [
        ["Health, beauty", "Sport", "Health"],
        ["Leeds, UK", "London, UK", "London, Canada"],
        ["positive", "very positive", "negative", "very negative"],
        ["credit", "card", "credit card", "lost card", "card arrival"],
        ["Sci/Tech", "World", "Sports"],
        ["1", "1,5", "2", "2,5"],
    ],
)
def test_class_names_with_punctuation_are_not_delimited(labels):
    assert find_delimited_label(labels) is None


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Health, beauty|Sport", "Sport"], "|"),
        (["lost card,fees", "top up"], ","),
        (["python", "java", "python java", "rust wasm", "go grpc"], " "),
        (["lost card", "top up"], None),
        (["['a', 'b']", "[1, 2]"], None),
    ],
)
def test_separator_detection(labels, expected):
    assert detect_label_separator(labels) == expected

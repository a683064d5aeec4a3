import pytest

from hopper_spark.errors import UserError
from hopper_spark.settings.data import Source
from tests.support.input_files import read_input, read_source_batches, write_file

FOUR_LINES = '"open\n\nb\u2028c\u0085d\re\n\n'


def test_label_file_is_paired_by_line(tmp_path):
    text_path = write_file(tmp_path / "text.txt", FOUR_LINES)
    result = read_input(text_path, labels=write_file(tmp_path / "labels.txt", "x\r\ny\r\nz"))
    assert result.labelled_texts == [('"open', "x"), ("b\u2028c\u0085d\re", "z")]
    assert [(row.position, row.reason) for row in result.rejected_rows] == [(2, "no text")]


@pytest.mark.parametrize(
    ("labels", "label_count"), [("x\ny\n", 2), ("x\ny\n\n", 2), ("x\n" * 9, 9)]
)
def test_label_count_mismatch_is_an_error(tmp_path, labels, label_count):
    text_path = write_file(tmp_path / "text.txt", FOUR_LINES)
    with pytest.raises(UserError, match=f"has 4 rows, but its label file .* has {label_count}"):
        read_input(text_path, labels=write_file(tmp_path / "labels.txt", labels))


@pytest.mark.parametrize(
    ("labels", "separator"),
    [("x,y\n\nx\n\n", None), ("x,y\n\nx\n\n\n", None), ("x,y\nx\n\n\n", ",")],
)
def test_last_rows_of_a_label_file_may_have_no_label(tmp_path, labels, separator):
    text_path = write_file(tmp_path / "text.txt", "a\nb\nc\nd\n")
    label_path = write_file(tmp_path / "labels.txt", labels)
    result = read_input(text_path, labels=label_path, label_separator=separator)
    assert result.labelled_texts == list(zip("abcd", labels.splitlines(), strict=False))


def test_malformed_row_consumes_its_label(tmp_path):
    path = write_file(tmp_path / "a.csv", "dummy\tone\nbroken\ndummy\tthree\n")
    label_path = write_file(tmp_path / "b.txt", "1\n2\n3\n")
    result = read_input(path, columns=["label", "text"], labels=label_path)
    assert result.labelled_texts == [("one", "1"), ("three", "3")]


def test_fasttext_labels_are_lists(tmp_path):
    path = write_file(tmp_path / "a.txt", "__label__a __label__b one\n__label__a two\nthree\n")
    assert read_input(path).labelled_texts == [("one", ["a", "b"]), ("two", ["a"]), ("three", None)]


def test_blank_fasttext_lines_are_rejected_rows(tmp_path):
    result = read_input(write_file(tmp_path / "a.txt", "__label__a one\n\n \n__label__b two\n"))
    assert result.labelled_texts == [("one", ["a"]), ("two", ["b"])]
    rejections = [(row.position, row.reason) for row in result.rejected_rows]
    assert rejections == [(2, "no text"), (3, "no text")]


def test_directory_names_are_labels(tmp_path):
    for name in ("pos/1.txt", "neg/1.txt", "README"):
        write_file(tmp_path / name, f"first\n{name}")
    result = read_input(tmp_path, format="folders")
    assert result.labelled_texts == [("first\nneg/1.txt", "neg"), ("first\npos/1.txt", "pos")]


def test_class_directory_is_read_in_bounded_batches(tmp_path):
    for name in ("1.txt", "2.txt"):
        write_file(tmp_path / "pos" / name, "€" * 1_800_000 + "x" * 4_000_000)
    write_file(tmp_path / "pos/0.txt", "x" * 4_000_000)
    write_file(tmp_path / "pos/README", "a text")
    batches = read_source_batches(Source(path=tmp_path, format="folders"))
    assert [len(batch.rejected_rows) for batch in batches] == [1, 2]
    assert batches[-1].texts[0].to_pylist() == ["a text"]


def test_class_directories_must_have_equal_depth(tmp_path):
    for name in ("pos/1.txt", "neg/1.txt", "README", "pos/old/2.txt"):
        write_file(tmp_path / name, "a text")
    with pytest.raises(UserError, match=r"one depth, but see .*pos/old"):
        read_input(tmp_path, format="folders")

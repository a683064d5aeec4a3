import pytest

from hopper_spark.errors import UserError
from tests.support.input_files import read_input, write_file

LONG_TEXT = "one " * 30 + "end"


@pytest.mark.parametrize(
    "content",
    [
        f'{{"text": "{LONG_TEXT}"}}\n{{"text": "two"}}\n{{"delete": {{}}}}\n',
        f'[{{"text": "{LONG_TEXT}"}}, {{"text": "two"}}]',
        f'{{\n "rows": [{{"text": "{LONG_TEXT}"}}, {{"text": "two"}}]\n}}',
        f"\ufeffid\tText\r\n1\t{LONG_TEXT}\r\n2\ttwo\r\n",
        f'id,text\n1,"{LONG_TEXT}"\n2,two\n',
        f"{LONG_TEXT}\t__label__a\ntwo\t__label__b\n",
    ],
)
def test_text_file_with_a_structure_is_read_as_rows(tmp_path, content):
    assert read_input(write_file(tmp_path / "a.txt", content), ()).texts == [LONG_TEXT, "two"]


@pytest.mark.parametrize(
    "lines",
    [
        ["one\ttab", "two", "three"],
        ["trailing\t", "tabs\t"],
        ["text, please", "yes, later"],
        ["text", "two"],
        ["{hugs}", "[sic] two", '{"a": 1} is an object'],
        ["one", "two", "three " * 20 + "__label__a"],
    ],
)
def test_texts_that_resemble_a_structure_are_read_as_lines(tmp_path, lines):
    assert read_input(write_file(tmp_path / "a.txt", "\n".join(lines)), ()).texts == lines


def test_table_without_a_header_is_refused_until_the_format_is_set(tmp_path):
    path = write_file(tmp_path / "a.txt", "1\tone\n2\ttwo\n")
    with pytest.raises(UserError, match=r"2 fields .*--format"):
        read_input(path, ())
    assert read_input(path, (), columns=["id", "text"]).texts == ["one", "two"]
    assert read_input(path, (), format="lines").texts == ["1\tone", "2\ttwo"]
    label_path = write_file(tmp_path / "b.txt", "a\nb\n")
    assert read_input(path, labels=label_path).texts == ["1\tone", "2\ttwo"]

"""Behaviour that the readers of all formats have in common."""

import bz2
import gzip
import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hopper_spark.errors import InputFileError, UserError
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.dispatch import read_batches
from hopper_spark.storage.readers.input_planning import plan_input_splits
from tests.support.input_files import LOCAL_STORAGE, read_input, write_file

CLEAN_CSV = 'text,label\n"café, ok",pos\nbad,neg\n'
FILE_VARIANTS = {
    "bom.csv": "\ufeff" + CLEAN_CSV,
    "crlf.csv": CLEAN_CSV.replace("\n", "\r\n"),
    "mac.csv": CLEAN_CSV.replace("\n", "\r"),
    "no-last-newline.csv": CLEAN_CSV.rstrip(),
    "semicolons.csv": "text;label\ncafé, ok;pos\nbad;neg\n",
    "excel-hint.csv": "sep=;\ntext;label\ncafé, ok;pos\nbad;neg\n",
    "pipes.csv": "label|text\npos|café, ok\nneg|bad\n",
    "tabs.csv": "text\tlabel\ncafé, ok\tpos\nbad\tneg\n",
    "commas.tsv": CLEAN_CSV,
    "header-case.csv": CLEAN_CSV.replace("text,label", " Text , LABEL"),
    "all-quoted.csv": '"text","label"\n"café, ok","pos"\n"bad","neg"\n',
    "spaced.csv": 'label, text\npos, "café, ok"\nneg, "bad"\n',
    "title.csv": "Export of March,\n\n" + CLEAN_CSV,
    "empty-rows.csv": 'text,label\n\n"café, ok",pos\n,\n  \n"",""\nbad,neg\n\n\n',
    "pandas-index.csv": ',text,label\n0,"café, ok",pos\n1,bad,neg\n',
    "empty-columns.csv": CLEAN_CSV.replace("\n", ",,\n"),
    "concatenated.csv": CLEAN_CSV.replace("bad", "text,label\nbad"),
    "concatenated-bom.csv": "\ufeff" + CLEAN_CSV.replace("bad", "\ufefftext,label\nbad"),
    "two-returns.csv": CLEAN_CSV.replace("\n", "\r\r\n"),
    "comma-in-a-name.csv": "text;label;Betrag, EUR, netto\ncafé, ok;pos;1\nbad;neg;2\n",
    "UPPER.CSV": CLEAN_CSV,
    "a.csv.gz": gzip.compress(CLEAN_CSV.encode()),
    "a.csv.bz2": bz2.compress(CLEAN_CSV.encode()),
    "a.jsonl": '\ufeff{"text": "caf\\u00e9, ok", "label": "pos"}\r\n\r\n'
    '{"Label": "neg", "Text": "bad"}',
    "array.json": json.dumps(
        [{"text": "café, ok", "label": "pos"}, {"text": "bad", "label": "neg"}], indent=1
    ),
    "fasttext.txt": "__label__pos café, ok\nbad __label__neg\n",
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_file_variant_reads_like_clean_csv(tmp_path, name):
    result = read_input(write_file(tmp_path / name, FILE_VARIANTS[name]))
    assert result.texts == ["café, ok", "bad"]
    expected_labels = [["pos"], ["neg"]] if name == "fasttext.txt" else ["pos", "neg"]
    assert result.extra_columns["label"] == expected_labels
    assert result.rejected_rows == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text\ncafé\n"),
        ("a.jsonl", '{"text": "café"}'),
        ("a.json", '[{"text": "café"}]'),
        ("a.txt", "café"),
    ],
)
@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_non_utf8_file_requires_encoding_setting(tmp_path, name, content, encoding):
    path = write_file(tmp_path / name, content.encode(encoding))
    with pytest.raises(UserError, match=f"{name}.*`encoding`"):
        read_input(path, ())
    assert read_input(path, (), encoding=encoding).texts == ["café"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b'text,by\none,a\n"secret\ncaf\xe9",b\ntwo,c\n'),
        ("a.csv", b"text,by\none,a\nsecret,Ren\xe9\ntwo,c\n"),
        ("a.jsonl", b'{"text": "one"}\n{"text": "secret", "by": "Ren\xe9"}\n{"text": "two"}'),
        ("a.json", b'[{"text": "one"}, {"text": "secret \xe9"}, {"text": "two"}]'),
        ("a.txt", b"one\ntwo\nsecret \xe9"),
        ("a.txt", b"__label__a one\n__label__a secret \xe9\n__label__a two"),
        ("a.parquet", None),
    ],
)
def test_undecodable_byte_fails_the_file_or_only_its_row(tmp_path, name, content):
    path = tmp_path / name
    if content:
        write_file(path, content)
    else:
        texts = pa.array([b"one", b"secret \xe9", b"two"]).view(pa.string())
        pq.write_table(pa.table({"text": texts}), path)
    with pytest.raises(InputFileError) as error_info:
        read_input(path, ())
    assert error_info.value.path == str(path)
    assert "secret" not in str(error_info.value)
    source = Source(path=path)
    [input_split] = plan_input_splits(source, LOCAL_STORAGE)
    batches = list(read_batches(input_split, source, reject_undecodable=True))
    assert [text for batch in batches for text in batch.texts[0].to_pylist()] == ["one", "two"]
    reasons = [row.reason for batch in batches for row in batch.rejected_rows]
    assert reasons == ["a byte cannot be decoded"]


def test_csv_ids_are_preserved_exactly(tmp_path):
    path = write_file(tmp_path / "a.csv", "id,text\n1542657904481796104,a\n007,b\n,c\n")
    assert read_input(path, ()).ids == ["1542657904481796104", "007", ""]


def test_json_ids_are_preserved_exactly(tmp_path):
    literals = ("1542657904481796104", '"007"', '""', "1.50")
    lines = [f'{{"id": {literal}, "text": "a"}}' for literal in literals]
    path = write_file(tmp_path / "a.jsonl", "\n".join(lines))
    assert read_input(path, ()).ids == ["1542657904481796104", "007", "", "1.50"]


def test_inexact_float_ids_are_rejected(tmp_path):
    pq.write_table(pa.table({"id": [1.5e18], "text": ["a"]}), tmp_path / "a.parquet")
    with pytest.raises(UserError, match="too large to be exact ids"):
        read_input(tmp_path / "a.parquet", ())


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_dotted_names_select_nested_fields_and_lists(tmp_path, name):
    row = {
        "post": {"body": "a"},
        "context": ["b", None, "c"],
        "replies": [{"text": "d"}],
        "Raw.Text": "e",
        "label": "x",
    }
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "a.parquet")
    write_file(tmp_path / "a.jsonl", json.dumps(row))
    result = read_input(tmp_path / name, text=["post.body", "context", "replies.text", "raw.text"])
    assert [texts[0].split() for texts in result.text_columns] == [["a"], ["b", "c"], ["d"], ["e"]]
    with pytest.raises(UserError, match=r"'post\.text'"):
        read_input(tmp_path / name, text="post")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "txt,label\na,b\n", "no column 'text'. Did you mean 'txt'"),
        ("a.csv", "some words,pos\n", "If the file has no header"),
        ("a.csv", "text,text,label\na,b,c\n", "More than one column"),
        ("a.jsonl", '{"body": "a", "label": 1}', "no column 'text'. Choose from: body, label"),
        ("a.json", '[{"text": "a"},', "not valid JSON"),
        ("a.txt", "a text\n", "name its label file"),
        ("a.ods", "PK", "Save it as an Excel workbook"),
        ("a.dat", "x", "Set `format`"),
        ("a.csv.gz", gzip.compress(CLEAN_CSV.encode() * 99)[:-20], "cannot be read"),
        ("a.csv", "x" * 30_000_000, "over the limit of 16,000,000 bytes"),
        ("a.txt", "x" * 16_000_001 + "\n", "over the limit of 16,000,000 bytes"),
        ("a.csv", 'text,label\n"' + ("x" * 999 + "\n") * 17_000 + '",a\n', "over the limit"),
        ("a.csv.gz", gzip.compress(CLEAN_CSV.encode())[:-8] + bytes(8), "cannot be read"),
        ("a.json.bz2", bz2.compress(b'[{"text": "a"}]')[:-5], "cannot be read"),
        ("a.txt.gz", b"not compressed", "cannot be read"),
        ("a.parquet", b"PAR1 corrupt PAR1", "cannot be read"),
    ],
    ids=range(16),
)
def test_read_error_names_file_and_fix(tmp_path, name, content, message):
    path = write_file(tmp_path / name, content)
    with pytest.raises(InputFileError, match=f"{name}.*{message}") as error_info:
        read_input(path)
    assert pickle.loads(pickle.dumps(error_info.value)).path == str(path)


def test_text_over_size_limit_is_rejected(tmp_path):
    result = read_input(write_file(tmp_path / "a.csv", f"text,label\n{'x' * 1_000_001},a\nok,b\n"))
    assert result.texts == ["ok"]
    assert "over the limit" in result.rejected_rows[0].reason


def test_where_ignores_case_and_surrounding_whitespace(tmp_path):
    path = write_file(tmp_path / "a.csv", "text,lang\none,EN \ntwo,es\n,es\n")
    result = read_input(path, (), where={"Lang": " en"})
    assert result.texts == ["one"]
    assert result.filtered_count == 2
    assert result.rejected_rows == []

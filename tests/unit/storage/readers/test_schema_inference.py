import pytest

from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.input_planning import plan_input_splits
from hopper_spark.storage.readers.schema_inference import sample_columns
from tests.support.input_files import LOCAL_STORAGE, write_file


@pytest.mark.parametrize(
    ("name", "content", "expected_columns", "has_generated_names"),
    [
        ("a.csv", "Export\npost;mood\na, b;x\n", {"post": ["a, b"], "mood": ["x"]}, False),
        ("a.tsv", "1\ta\n2\tb\n", {"column_1": ["1", "2"], "column_2": ["a", "b"]}, True),
        ("a.jsonl", '{"a": {"b": "x"}, "c": [{}], "d": 2}', {"a.b": ["x"], "d": ["2"]}, False),
        (
            "a.csv",
            "By,Ann,\nid,post,mood\n1,a,x\n",
            {"id": ["1"], "post": ["a"], "mood": ["x"]},
            False,
        ),
        ("a.csv", 'post,"my\nmood"\na,x\n', {"post": ["a"], "my\nmood": ["x"]}, False),
        ("a.csv", "", {}, False),
    ],
)
def test_sample_columns(tmp_path, name, content, expected_columns, has_generated_names):
    source = Source(path=write_file(tmp_path / name, content))
    [input_split] = plan_input_splits(source, LOCAL_STORAGE)
    sample = sample_columns(input_split, source)
    assert {name: column.to_pylist() for name, column in sample.columns.items()} == expected_columns
    assert sample.has_generated_names == has_generated_names

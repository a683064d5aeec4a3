import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hopper_spark.execution.local import LocalExecutor
from hopper_spark.execution.options import resolve_storage_settings
from hopper_spark.execution.table_snapshot import snapshot_table
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import resolve_path


@pytest.fixture
def take_snapshot(tmp_path):
    directory = resolve_path(tmp_path / "snapshot", resolve_storage_settings())
    with LocalExecutor() as executor:
        yield lambda source: snapshot_table(source, ["label"], executor, directory)


def test_snapshot_returns_file_source_unchanged(take_snapshot):
    source = Source(path="a.csv")
    assert take_snapshot(source) is source


def test_snapshot_copies_only_referenced_columns(take_snapshot):
    table = pa.table({"Post": [{"body": "a"}], "Label": ["x"], "id": [1], "unused": [2]})
    snapshot = take_snapshot(Source(frame=table, text="post.body"))
    assert (snapshot.table, snapshot.format, snapshot.frame) == ("DataFrame", "parquet", None)
    assert pq.read_table(snapshot.path[0]) == table.drop_columns("unused")


def test_snapshot_copies_all_columns_if_text_column_is_missing(take_snapshot):
    table = pa.table({"body": ["a"], "unused": [2]})
    assert pq.read_table(take_snapshot(Source(frame=table)).path[0]) == table


def test_snapshot_converts_mixed_pandas_column_to_text(take_snapshot):
    snapshot = take_snapshot(Source(frame=pd.DataFrame({"text": ["a", 123]})))
    assert pq.read_table(snapshot.path[0])["text"].to_pylist() == ["a", "123"]


def test_label_lists_of_mixed_types_stay_lists(take_snapshot):
    labels = [np.array(["a", "b"]), np.array([]), np.nan, "a", ["b", 1]]
    frame = pd.DataFrame({"text": list("vwxyz"), "label": labels})
    [path] = take_snapshot(Source(frame=frame)).path
    assert pq.read_table(path)["label"].to_pylist() == [["a", "b"], [], None, ["a"], ["b", "1"]]

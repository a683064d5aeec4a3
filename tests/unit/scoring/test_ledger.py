import json

import pyarrow.parquet as pq
import pytest

from hopper_spark.scoring.incremental.ledger import read_ledger, write_ledger
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.s3 import StorageSettings
from tests.support.corpus import ROOT

STORAGE = StorageSettings.from_spark_properties({})


@pytest.mark.parametrize("directory_name", ["format-2/scored", "format-3/alerts"])
def test_stored_ledger_round_trips_through_records(directory_name, tmp_path):
    stored_directory = ROOT / "tests/stored" / directory_name
    ledger = read_ledger(resolve_path(stored_directory, STORAGE))
    entries = ledger.get_entries(ledger.input_ids)
    assert entries

    file_names = write_ledger(ledger.with_entries(entries), resolve_path(tmp_path, STORAGE))

    assert file_names == ["_state/holdings", "_state/inputs"]
    for name in file_names:
        stored_table = pq.read_table(stored_directory / name)
        assert pq.read_table(tmp_path / name, columns=stored_table.column_names) == stored_table
    written_metadata, stored_metadata = (
        json.loads(pq.read_schema(directory / "_state/inputs").metadata[b"notes"])
        for directory in (tmp_path, stored_directory)
    )
    stored_metadata["layout"] |= {
        "min_confidence": None,
        "disables_abstention": False,
        "label_list_columns": [],
    }
    assert written_metadata == {"id": None} | stored_metadata

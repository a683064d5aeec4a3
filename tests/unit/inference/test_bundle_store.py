import json
import pickle
import shutil

import pyarrow as pa
import pytest

from hopper_spark.errors import UserError
from hopper_spark.execution.options import resolve_storage_settings
from hopper_spark.inference import bundle_files
from hopper_spark.inference.bundle import create_bundle
from hopper_spark.inference.bundle_store import (
    is_bundle_intact,
    read_bundle,
    read_manifest,
    resolve_bundle_directory,
    write_bundle,
)
from hopper_spark.inference.manifest import compute_checksum
from hopper_spark.inference.promotion_store import promote_bundle, read_promotion_history
from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.settings.text import TextSettings
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.tasks.decision import DecisionParameters

SMALL_TABLE = pa.table({"value": [1, 2, 3]})
LARGE_TABLE = pa.table({"value": range(5000)})
DAMAGED_LARGE_FILE = r"is damaged: large-\w{12}\.parquet is missing or altered"


def to_storage_path(path):
    return resolve_path(path, resolve_storage_settings())


def create_test_bundle(**table_sources):
    artifact = ModelArtifact(
        family="baseline", details={}, text=TextSettings(), table_sources=table_sources
    )
    return create_bundle(artifact, labels=["a", "b"], fields=["text"])


def find_file(directory, table_name):
    [path] = directory.glob(f"{table_name}-*")
    return path


def corrupt_file(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def get_file_identity(path):
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """A bundle with one table below the limit for eager reading, and one above it."""
    monkeypatch.setattr(bundle_files, "MAX_EAGER_FILE_BYTES", 10_000)
    bundle = create_test_bundle(small=SMALL_TABLE, large=LARGE_TABLE)
    write_bundle(bundle, to_storage_path(tmp_path / "bundle"))
    return tmp_path / "bundle"


def test_large_file_is_not_read_until_used(directory):
    bundle = read_bundle(to_storage_path(directory))
    assert bundle.files["small"].is_loaded
    assert bundle.size_bytes == sum(path.stat().st_size for path in directory.glob("*.parquet"))
    assert "large" in bundle.artifact.tables
    assert not bundle.files["large"].is_loaded
    assert bundle.artifact.tables["large"] == LARGE_TABLE
    assert bundle.files["large"].is_loaded


def test_damaged_small_file_is_refused_at_load(directory):
    corrupt_file(find_file(directory, "small"))
    with pytest.raises(UserError, match=r"is damaged: small-\w{12}\.parquet"):
        read_bundle(to_storage_path(directory))


def test_damaged_large_file_is_refused_at_each_use(directory):
    corrupt_file(find_file(directory, "large"))
    bundle = read_bundle(to_storage_path(directory))
    for _ in range(2):
        with pytest.raises(UserError, match=DAMAGED_LARGE_FILE):
            bundle.artifact.tables["large"]
    assert not is_bundle_intact(to_storage_path(directory))


def test_missing_large_file_is_refused_at_load(directory):
    find_file(directory, "large").unlink()
    with pytest.raises(UserError, match=DAMAGED_LARGE_FILE):
        read_bundle(to_storage_path(directory))


def test_loaded_bundle_survives_replacement_of_its_directory(directory):
    bundle = read_bundle(to_storage_path(directory))
    old_path = find_file(directory, "large")
    write_bundle(create_test_bundle(large=LARGE_TABLE[1:]), to_storage_path(directory))
    assert not old_path.exists()
    assert bundle.artifact.tables["large"] == LARGE_TABLE


def test_pickled_bundle_is_self_contained(directory):
    pickled_bundle = pickle.dumps(read_bundle(to_storage_path(directory)))
    shutil.rmtree(directory)
    assert pickle.loads(pickled_bundle).artifact.tables["large"] == LARGE_TABLE


def test_rewrite_leaves_intact_table_files_untouched(directory):
    identities = {path: get_file_identity(path) for path in directory.glob("*.parquet")}
    bundle = read_bundle(to_storage_path(directory))
    calibrated_bundle = bundle.with_decision(DecisionParameters(inverse_temperature=2.0))
    write_bundle(calibrated_bundle, to_storage_path(directory))
    assert {path: get_file_identity(path) for path in directory.glob("*.parquet")} == identities
    assert not bundle.files["large"].is_loaded
    assert read_manifest(to_storage_path(directory)).inverse_temperature == 2


def test_rewrite_replaces_damaged_table_file(directory):
    corrupt_file(find_file(directory, "large"))
    write_bundle(create_test_bundle(large=LARGE_TABLE), to_storage_path(directory))
    assert is_bundle_intact(to_storage_path(directory))


def test_link_files_shares_storage_without_loading(directory, tmp_path):
    bundle = read_bundle(to_storage_path(directory))
    combined_bundle = create_test_bundle(member=bundle.files["large"])
    write_bundle(combined_bundle, to_storage_path(tmp_path / "linked"), link_files=True)
    assert find_file(tmp_path / "linked", "member").samefile(find_file(directory, "large"))
    assert not bundle.files["large"].is_loaded


def test_link_files_refuses_damaged_source(directory, tmp_path):
    corrupt_file(find_file(directory, "large"))
    bundle = read_bundle(to_storage_path(directory))
    with pytest.raises(UserError, match=DAMAGED_LARGE_FILE):
        write_bundle(bundle, to_storage_path(tmp_path / "linked"), link_files=True)


def test_promotion_refuses_damaged_large_file(directory, tmp_path):
    corrupt_file(find_file(directory, "large"))
    source_directory = to_storage_path(directory)
    promotion_directory = to_storage_path(tmp_path / "live")
    with pytest.raises(UserError, match=DAMAGED_LARGE_FILE):
        promote_bundle(promotion_directory, read_bundle(source_directory), source_directory)
    assert read_promotion_history(promotion_directory) == []


def test_checksum_depends_on_decision_but_not_on_metadata():
    bundle = create_test_bundle(small=SMALL_TABLE)
    annotated_bundle = bundle.with_metadata(type_name="random", metrics={"test": {"rows": 3}})
    assert annotated_bundle.checksum == bundle.checksum
    assert annotated_bundle.manifest.type_name == "random"
    assert bundle.with_decision(DecisionParameters(threshold=0.5)).checksum != bundle.checksum


def test_rewrite_preserves_raw_manifest(directory, tmp_path):
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest |= {"threshold": 0, "calibration": None, "added_by_later_version": [1]}
    manifest["checksum"] = compute_checksum(manifest)
    (directory / "manifest.json").write_text(json.dumps(manifest))
    write_bundle(read_bundle(to_storage_path(directory)), to_storage_path(tmp_path / "copy"))
    assert json.loads((tmp_path / "copy/manifest.json").read_text()) == manifest
    assert read_bundle(to_storage_path(tmp_path / "copy")).checksum == manifest["checksum"]


@pytest.mark.parametrize(
    ("changed_entries", "message"),
    [
        ({"labels": ["b", "a"]}, r"is damaged: manifest\.json"),
        ({"metrics": "none"}, r"is damaged: manifest\.json"),
        ({"format": 5}, "has format 5, and this Hopper reads up to 4"),
    ],
)
def test_altered_manifest_is_refused(directory, changed_entries, message):
    manifest = json.loads((directory / "manifest.json").read_text())
    (directory / "manifest.json").write_text(json.dumps(manifest | changed_entries))
    with pytest.raises(UserError, match=message):
        read_bundle(to_storage_path(directory))


def test_resolve_suggests_similar_model_name(tmp_path):
    (tmp_path / "models/svm").mkdir(parents=True)
    with pytest.raises(UserError, match=r"There is no model at .* Did you mean 'svm'\?"):
        resolve_bundle_directory(to_storage_path(tmp_path / "models/svn"))

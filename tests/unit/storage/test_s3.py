"""S3 settings. No test here opens a connection: Arrow's filesystem class is replaced."""

import os
import pickle

import msgspec
import pytest

from hopper_spark.errors import UserError
from hopper_spark.storage import s3
from hopper_spark.storage.filesystem import FileInfo, resolve_path
from hopper_spark.storage.readers.base import InputSplit
from hopper_spark.storage.s3 import PROPERTY_PREFIX, StorageSettings

SECRET = "dummy-secret-value"


@pytest.fixture(autouse=True)
def clear_aws_environment(monkeypatch):
    for variables in s3.ENVIRONMENT_VARIABLES.values():
        for variable in variables:
            monkeypatch.delenv(variable, raising=False)


def create_settings(properties):
    return StorageSettings.from_spark_properties(
        {PROPERTY_PREFIX + name: value for name, value in properties.items()}
    )


def test_properties_override_environment_and_drop_its_session_token(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "environment-key")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "environment-token")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "fallback-region")
    monkeypatch.setenv("AWS_REGION", "region")
    assert create_settings({"access.key": "key"}).to_spark_properties() == {
        f"{PROPERTY_PREFIX}access.key": "key",
        f"{PROPERTY_PREFIX}endpoint.region": "region",
    }
    assert f"{PROPERTY_PREFIX}session.token" in create_settings({}).to_spark_properties()


def test_unrelated_spark_properties_are_ignored():
    storage = StorageSettings.from_spark_properties({"spark.master": "local"})
    assert storage == StorageSettings()
    assert hash(storage) == hash(StorageSettings())


def test_bucket_properties_override_general_properties(monkeypatch):
    monkeypatch.setattr(s3.fs, "S3FileSystem", dict)
    storage = create_settings(
        {
            "access.key": "general-key",
            "session.token": "general-token",
            "endpoint": "127.0.0.1:1",
            "connection.ssl.enabled": "false",
            "bucket.private.access.key": "bucket-key",
        }
    )
    expected_options = {
        "scheme": "http",
        "access_key": "bucket-key",
        "endpoint_override": "127.0.0.1:1",
        "region": "us-east-1",
    }
    assert s3.create_s3_filesystem("private", storage).items() >= expected_options.items()
    assert s3.create_s3_filesystem("other", storage)["session_token"] == "general-token"


def test_secrets_are_absent_from_repr_and_str():
    storage = create_settings({"secret.key": SECRET, "bucket.b.session.token": SECRET})
    path = resolve_path("s3a://bucket/a.csv", storage)
    input_split = InputSplit(path=path, name="a.csv", format="csv", size=1)
    for value in (storage, path, FileInfo(path, 1, 1, "", path.uri), input_split):
        assert SECRET not in f"{value} {value!r}"


def test_path_cannot_be_encoded_as_json(tmp_path):
    class PathRecord(msgspec.Struct):
        path: object

    path = resolve_path(tmp_path / "a.json", create_settings({"secret.key": SECRET}))
    for value in (path, PathRecord(path)):
        with pytest.raises(TypeError):
            path.write_json(value)
    assert os.listdir(tmp_path) == []


def test_pickled_path_carries_settings():
    storage = create_settings({"secret.key": SECRET})
    path = resolve_path("s3a://bucket", storage) / "a.csv"
    assert pickle.loads(pickle.dumps(path)).storage == storage


@pytest.mark.parametrize("location", [f"s3://key:{SECRET}@bucket/a", f"gs://bucket?key={SECRET}"])
def test_location_with_credentials_is_rejected_without_echoing_them(location):
    with pytest.raises(UserError, match="cannot contain keys or options") as error_info:
        resolve_path(location, StorageSettings())
    assert SECRET not in str(error_info.value)


@pytest.mark.parametrize(
    ("endpoint", "expected_region"),
    [
        ("s3.eu-west-1.amazonaws.com", "eu-west-1"),
        ("https://s3-eu-west-1.amazonaws.com", "eu-west-1"),
        ("s3-fips.dualstack.us-gov-west-1.amazonaws.com", "us-gov-west-1"),
        ("s3.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("https://bucket.vpce-1a2b-3c.s3.ap-south-1.vpce.amazonaws.com", "ap-south-1"),
        ("s3.example.com", "environment-region"),
        ("s3.amazonaws.com", "environment-region"),
    ],
)
@pytest.mark.parametrize("prefix", ["", "bucket.b."])
def test_region_is_derived_from_endpoint(monkeypatch, prefix, endpoint, expected_region):
    monkeypatch.setattr(s3.fs, "S3FileSystem", dict)
    monkeypatch.setenv("AWS_REGION", "environment-region")
    properties = {f"{prefix}endpoint": endpoint}
    assert s3.create_s3_filesystem("b", create_settings(properties))["region"] == expected_region
    properties[f"{prefix}endpoint.region"] = "explicit"
    assert s3.create_s3_filesystem("b", create_settings(properties))["region"] == "explicit"


def test_global_endpoint_uses_the_region_of_the_bucket(monkeypatch):
    monkeypatch.setattr(s3.fs, "S3FileSystem", dict)
    monkeypatch.setattr(s3.fs, "resolve_s3_region", {"b": "eu-north-1"}.get)
    options = s3.create_s3_filesystem("b", create_settings({"endpoint": "s3.amazonaws.com"}))
    assert options["region"] == "eu-north-1"
    assert "endpoint_override" not in options

import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import yaml

import hopper_spark
from hopper_spark import HopperError, UserError
from hopper_spark.commands import fetch_dataset
from tests.support.commands import run_cli
from tests.support.corpus import ROOT


@pytest.fixture
def mirror_url(tmp_path):
    """A loopback server on which each file's content is its relative path."""
    served_directory = tmp_path / "served"
    for dataset_file in fetch_dataset.list_dataset_files():
        path = served_directory / dataset_file.url_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dataset_file.relative_path)
    handler = partial(SimpleHTTPRequestHandler, directory=served_directory)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        serve_requests = partial(server.serve_forever, poll_interval=0.01)
        threading.Thread(target=serve_requests, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def trusted_mirror_url(mirror_url, tmp_path, monkeypatch):
    """`mirror_url`, with the expected checksums replaced by those of its files."""
    dataset_files = [
        replace(file, sha256=hashlib.sha256(file.relative_path.encode()).hexdigest())
        for file in fetch_dataset.list_dataset_files()
    ]
    monkeypatch.setattr(fetch_dataset, "list_dataset_files", lambda: dataset_files)
    monkeypatch.chdir(tmp_path)
    return mirror_url


@pytest.mark.parametrize("name", ["emoji", "sarcasm", "goemotions"])
def test_files_are_written_where_the_recipe_reads_them(trusted_mirror_url, tmp_path, name):
    record = hopper_spark.fetch(name, mirror=trusted_mirror_url)
    data = yaml.safe_load((ROOT / f"conf/{name}.yaml").read_text())["data"]
    file_name = data["test"]["labels"] if name == "emoji" else data["test"]
    assert (tmp_path / data["root"] / file_name).read_text().endswith(file_name)
    assert "2020" in record["credit"]


@pytest.mark.parametrize(
    ("name", "file_names", "author", "terms"),
    [
        ("goemotions", ["dev.tsv", "labels.txt", "test.tsv", "train.tsv"], "Demszky", "Apache 2.0"),
        ("banking77", ["test.csv", "train.csv"], "Casanueva", "CC BY 4.0"),
        ("sarcasm", ["test.jsonl", "train.jsonl"], "Ghosh", "for research"),
    ],
)
def test_data_set_has_its_own_files_and_credit(
    trusted_mirror_url, tmp_path, name, file_names, author, terms
):
    record = hopper_spark.fetch(name, mirror=trusted_mirror_url)
    assert sorted(path.name for path in (tmp_path / "data" / name).iterdir()) == file_names
    assert record["downloaded"] == len(file_names)
    assert author in record["credit"]
    assert terms in record["credit"]


def test_existing_files_are_not_downloaded_again(trusted_mirror_url):
    hopper_spark.fetch("emoji", mirror=trusted_mirror_url)
    assert hopper_spark.fetch("tweeteval", mirror=trusted_mirror_url)["downloaded"] == 14


def test_modified_file_is_not_overwritten(trusted_mirror_url, tmp_path):
    hopper_spark.fetch("sarcasm", mirror=trusted_mirror_url)
    path = tmp_path / "data/sarcasm/test.jsonl"
    path.write_text("my edit")
    with pytest.raises(UserError, match="was not overwritten"):
        hopper_spark.fetch("sarcasm", mirror=trusted_mirror_url)
    assert path.read_text() == "my edit"


def test_file_with_wrong_checksum_is_not_saved(mirror_url, tmp_path):
    result = run_cli("fetch", "irony", "--mirror", mirror_url, "--to", tmp_path / "data")
    assert result.returncode == 1
    assert "wrong checksum" in result.stderr
    assert not (tmp_path / "data").exists()


def test_http_error_is_reported(mirror_url, tmp_path):
    with pytest.raises(HopperError, match="404"):
        hopper_spark.fetch("irony", tmp_path / "data", mirror=f"{mirror_url}/elsewhere")
    assert not (tmp_path / "data").exists()


def test_unknown_name_suggests_a_data_set(mirror_url, tmp_path):
    with pytest.raises(UserError, match="Did you mean 'emoji'"):
        hopper_spark.fetch("emojis", tmp_path / "data", mirror=mirror_url)
    assert not (tmp_path / "data").exists()

import json
from functools import partial

import pytest

import hopper_spark
from tests.support.posts import WATCHED_NAMES
from tests.support.smtp_server import HOST


@pytest.fixture
def input_directory(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "alerts"


@pytest.fixture
def watch_settings(detector_run, smtp_server, input_directory, output_directory):
    """The config's `watch` section. A test may modify it before it calls `poll_once`."""
    return {
        "model": f"{detector_run['run']}/models/weak",
        "names": WATCHED_NAMES,
        "input": str(input_directory),
        "output": str(output_directory),
        "mail": {
            "to": "a@example.com",
            "from": "Hopper <h@example.com>",
            "host": HOST,
            "port": smtp_server.port,
            "user": "h",
            "ca_file": str(smtp_server.ca_path),
        },
    }


@pytest.fixture
def config_path(watch_settings, tmp_path):
    path = tmp_path / "watch.yaml"
    path.write_text(json.dumps({"watch": watch_settings}, ensure_ascii=False))
    return path


@pytest.fixture
def poll_once(watch_settings):
    return partial(hopper_spark.watch, {"watch": watch_settings}, executor="in_process")


@pytest.fixture
def write_posts(input_directory):
    """A function that appends posts to the input file with a name, which it creates if needed."""

    def append_to_file(name, *posts):
        with open(input_directory / f"{name}.jsonl", "a") as file:
            file.writelines(json.dumps(post) + "\n" for post in posts)

    return append_to_file

"""Writing and incremental scoring on S3, in process, through a proxy that injects faults."""

import itertools
import random
import shutil
import time
import uuid

import pytest
from pyarrow import fs

import hopper_spark
from hopper_spark.storage import filesystem, listing
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.s3 import ENVIRONMENT_VARIABLES, StorageSettings
from tests.support.commands import run_cli
from tests.support.corpus import generate_tweets, write_csv
from tests.support.platforms import requires_path
from tests.support.s3_proxy import Fault, start_s3_proxy
from tests.support.s3_server import ACCESS_KEY, BUCKET, SECRET_KEY, WEED_EXECUTABLE, start_s3_server
from tests.support.scored_output import count_ids, count_output_values, score_in_process

pytestmark = requires_path(WEED_EXECUTABLE)

ROWS = generate_tweets(300, seed=5)
MULTIPART_CONTENT = b"0123456789" * 2_500_000  # Three of Arrow's parts of 10 MiB.


class Workspace:
    """A key prefix in the bucket. The methods other than `score_feed` bypass the proxy."""

    def __init__(self, client, local_directory, model_path):
        self.client = client
        self.prefix = f"{BUCKET}/{uuid.uuid4().hex}"
        self.root = resolve_path(f"s3a://{self.prefix}", StorageSettings())
        self._local_directory = local_directory
        self._model_path = model_path

    def write_input(self, name, rows):
        local_path = write_csv(self._local_directory / "input.csv", rows)
        with self.client.open_output_stream(f"{self.prefix}/in/{name}") as sink:
            sink.write(local_path.read_bytes())

    def score_feed(self, output_name="out", **options):
        locations = (f"{self.root}/in", f"{self.root}/{output_name}")
        return score_in_process(self._model_path, *locations, incremental=True, **options)

    def list_keys(self, name):
        selector = fs.FileSelector(f"{self.prefix}/{name}", recursive=True, allow_not_found=True)
        return [info.path for info in self.client.get_file_info(selector) if info.is_file]

    def count_output_ids(self, output_name="out"):
        directory = self._local_directory / "download"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        keys = [key for key in self.list_keys(output_name) if key.endswith(".parquet")]
        for index, key in enumerate(keys):
            with self.client.open_input_file(key) as file:
                (directory / f"{index}.parquet").write_bytes(file.read())
        return count_output_values(directory) if keys else {}

    def copy_directory(self, source_name, target_name):
        for key in self.list_keys(source_name):
            self.client.copy_file(key, key.replace(f"/{source_name}/", f"/{target_name}/", 1))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with start_s3_server(tmp_path_factory.mktemp("s3")) as s3_server:
        yield s3_server


@pytest.fixture
def proxy(server, monkeypatch):
    for variable in itertools.chain(*ENVIRONMENT_VARIABLES.values()):
        monkeypatch.delenv(variable, raising=False)
    with start_s3_proxy(server.endpoint) as s3_proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", s3_proxy.endpoint)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
        yield s3_proxy


@pytest.fixture
def workspace(server, proxy, tmp_path, svm_path):
    return Workspace(server.client, tmp_path, svm_path)


@pytest.mark.parametrize("content", [b"", b"content"])
def test_small_write_is_one_request(workspace, proxy, content):
    (workspace.root / "a").write_bytes(content)
    [request] = proxy.requests
    assert request.method == "PUT"
    assert "x-amz-copy-source" not in request.headers
    assert (workspace.root / "a").read_buffer() == content


def test_denied_write_raises(workspace, proxy):
    proxy.choose_fault = lambda request: Fault(status=403)
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        (workspace.root / "a").write_bytes(b"content")


def test_abandoned_write_keeps_previous_object(workspace):
    path = workspace.root / "a"
    path.write_bytes(b"first")
    with pytest.raises(KeyError), path.create_file() as sink:
        sink.write(MULTIPART_CONTENT)
        raise KeyError
    assert path.read_buffer() == b"first"


@pytest.mark.parametrize("part_number", [1, 2, 3])
def test_failed_part_upload_keeps_previous_object(workspace, proxy, part_number):
    path = workspace.root / "a"
    path.write_bytes(b"first")
    proxy.choose_fault = lambda request: (
        f"partNumber={part_number}" in request.path and Fault(status=403)
    )
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        path.write_bytes(MULTIPART_CONTENT)
    assert path.read_buffer() == b"first"


def test_object_above_copy_limit_is_moved_without_copy_request(workspace, proxy, monkeypatch):
    monkeypatch.setattr(filesystem, "MAX_COPY_BYTES", 1000)
    (workspace.root / "a").write_bytes(MULTIPART_CONTENT)
    (workspace.root / "a").move_to(workspace.root / "b")
    assert workspace.root.list_names() == ["b"]
    assert (workspace.root / "b").read_buffer() == MULTIPART_CONTENT
    assert not any("x-amz-copy-source" in request.headers for request in proxy.requests)


def test_feed_that_grows_and_is_compacted_is_scored_once(workspace):
    workspace.write_input("a.csv", ROWS[:100])
    assert workspace.score_feed()["scored"] == 100
    workspace.write_input("a.csv", ROWS[:150])
    workspace.write_input("b.csv", ROWS[150:200])
    workspace.score_feed()
    assert workspace.score_feed()["scored"] == 0
    workspace.client.delete_dir(f"{workspace.prefix}/in")
    workspace.write_input("compacted.csv", ROWS)
    assert workspace.score_feed()["scored"] == 100
    assert workspace.count_output_ids() == count_ids(ROWS)


def test_object_rewritten_with_equal_size_and_time_is_scored(workspace, monkeypatch):
    list_entries = listing.list_entries
    modified_ns = time.time_ns()

    def list_with_constant_time(*arguments, **options):
        return [
            (name, fs.FileInfo(info.path, info.type, size=info.size, mtime_ns=modified_ns))
            for name, info in list_entries(*arguments, **options)
        ]

    monkeypatch.setattr(listing, "list_entries", list_with_constant_time)
    monkeypatch.setattr(listing, "RACY_WINDOW_NS", 600 * 10**9)
    for content in (b"first text", b"other text"):
        (workspace.root / "in/a.txt").write_bytes(content)
        assert workspace.score_feed()["scored"] == 1
    assert workspace.score_feed()["scored"] == 0


def test_slow_response_is_awaited_without_retry(workspace, proxy):
    workspace.write_input("a.csv", ROWS)
    faults = [Fault(delay_seconds=6)]

    def delay_journal(request):
        is_journal_write = request.method == "PUT" and request.path.endswith("out/_publishing.json")
        return is_journal_write and (faults.pop() if faults else Fault(status=403))

    proxy.choose_fault = delay_journal
    workspace.score_feed()
    assert not faults
    assert workspace.count_output_ids() == count_ids(ROWS)


def test_outage_during_publishing_is_survived(workspace, proxy):
    workspace.write_input("a.csv", ROWS)
    outage_end_times = []

    def fail_for_eight_seconds(request):
        if "x-amz-copy-source" in request.headers and not outage_end_times:
            outage_end_times.append(time.monotonic() + 8)
        return outage_end_times and time.monotonic() < outage_end_times[0] and Fault(status=503)

    proxy.choose_fault = fail_for_eight_seconds
    workspace.score_feed()
    assert outage_end_times
    assert workspace.count_output_ids() == count_ids(ROWS)


def test_random_errors_and_lost_responses_are_retried(workspace, proxy):
    generator = random.Random(0)
    faults = [Fault(status=500), Fault(status=503), Fault(drops_response=True), *[None] * 12]
    proxy.choose_fault = lambda request: generator.choice(faults)
    for row_count in (100, 300):
        workspace.write_input("a.csv", ROWS[:row_count])
        workspace.score_feed()
        assert workspace.count_output_ids() == count_ids(ROWS[:row_count])


def create_crash(write_index):
    """Deny every request from the given write of publishing on, as if the job had been killed."""
    publishing_writes = []

    def choose_fault(request):
        if request.is_write and (publishing_writes or "_publishing.json" in request.path):
            publishing_writes.append(request)
        return len(publishing_writes) > write_index and Fault(status=403)

    return choose_fault


def test_crash_at_any_publishing_request_neither_repeats_nor_loses_rows(workspace, proxy):
    workspace.write_input("unchanged.csv", ROWS[:100])
    workspace.write_input("grown.csv", ROWS[100:150])
    workspace.score_feed("snapshot")
    workspace.write_input("grown.csv", ROWS[100:200])
    workspace.write_input("new.csv", ROWS[200:])
    for write_index in itertools.count():
        output_name = f"out-{write_index}"
        workspace.copy_directory("snapshot", output_name)
        proxy.choose_fault = create_crash(write_index)
        try:
            workspace.score_feed(output_name)
            break
        except OSError, hopper_spark.HopperError:
            proxy.clear_faults()
        assert max(workspace.count_output_ids(output_name).values(), default=1) == 1
        # The holder is this process, which is alive.
        (workspace.root / output_name / "_locks").delete()
        workspace.score_feed(output_name)
        assert workspace.count_output_ids(output_name) == count_ids(ROWS)
        assert not workspace.list_keys(f"{output_name}/_staging")
    assert write_index > 10


def test_rollback_repairs_truncated_pointer(workspace, svm_path, in_process_run):
    live_directory = workspace.root / "live"
    first_checksum = hopper_spark.promote(svm_path, live_directory.uri)["model"]
    hopper_spark.promote(f"{in_process_run['run']}/models/nb", live_directory.uri)
    (live_directory / "current.json").write_bytes(b"{")
    assert run_cli("promote", "--rollback", "--to", live_directory).returncode == 0
    assert hopper_spark.load(live_directory.uri).checksum == first_checksum

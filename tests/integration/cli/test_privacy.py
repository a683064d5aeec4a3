"""No command records a post, prints a control character, or loads an untrusted pipeline."""

import io
import json
import os
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark.cli.main import main
from hopper_spark.inference.bundle import create_bundle, get_pipeline_table_name
from hopper_spark.inference.bundle_store import write_bundle
from hopper_spark.models.naive_bayes import MODEL_TYPES as NAIVE_BAYES_TYPES
from hopper_spark.settings.text import TextSettings
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.storage.temporary_directories import DIRECTORY_PREFIX
from hopper_spark.text.quoting import redact_stray_posts
from tests.support.commands import run_cli
from tests.support.corpus import WORDS, generate_tweets, write_csv

SECRET = "zyxxjqv"
POST = f"my {SECRET} is caf\u00e9 number one"
CONTROL_LABEL = "a\x1b[2J\x9b\u202eb"
NAIVE_BAYES = {"nb": {"type": "naive_bayes"}}


def encode_parquet(columns):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue()


INVALID_FILES = {
    "headerless.csv": f"{POST},joy\nanother post,anger\n".encode(),
    "short.csv": f"hi {SECRET},joy\nbye now,anger\n".encode(),
    "commas.csv": f"well,{SECRET},see you,joy\n".encode(),
    "one-word.tsv": f"joy\t{SECRET}\njoy\tbye\n".encode(),
    "cp1252.csv": f"text,label\n{POST},joy\n".encode("cp1252"),
    "utf-16.csv": f"{POST},joy\n".encode("utf-16-le"),
    "ragged.csv": ("text,label\n" + f'"{POST}"x,"a",b,c\n' * 20).encode(),
    "lines.csv": f"{json.dumps({'body': POST})}\n".encode(),
    "broken.jsonl": f'{{"text": "{POST}\n'.encode() * 20,
    "broken.json": f'[{{"text": "{POST}" {SECRET}}}]'.encode(),
    "keys.jsonl": json.dumps({POST: "joy"}).encode(),
    "headerless.parquet": encode_parquet({POST: ["bye"], "joy": ["anger"]}),
    "binary.parquet": encode_parquet({"text": [POST.encode("cp1252")], "label": ["joy"]}),
    "text.parquet": POST.encode(),
}


class TerminalOutput(io.StringIO):
    def isatty(self):
        return True


def run_on_terminal(*arguments):
    with redirect_stdout(TerminalOutput()) as output:
        assert main(list(map(str, arguments))) == 0
    return output.getvalue()


def write_config(directory, config):
    path = directory / "config.yaml"
    path.write_text(json.dumps(config | {"out": str(directory / "run")}, default=str))
    return path


def assert_no_secret(results, directory):
    """Check the commands' output, and their logs and records below `directory`."""
    records = [*directory.rglob("*.log"), *directory.rglob("_runs/*"), *directory.rglob("metrics*")]
    outputs = [result.stdout + result.stderr for result in results]
    for output in [*outputs, *(path.read_text() for path in records)]:
        assert SECRET not in output.replace("\\u0000", "").replace("\0", "")


@pytest.mark.parametrize("name", INVALID_FILES)
def test_errors_of_invalid_files_quote_no_post(name, svm_path, tmp_path):
    path = tmp_path / "input" / name
    path.parent.mkdir()
    path.write_bytes(INVALID_FILES[name])
    config_path = write_config(tmp_path, {"data": {"train": path}, "models": NAIVE_BAYES})
    inputs = ["--model", svm_path, "--input", path]
    in_process = ["--executor", "in_process"]
    results = [
        run_cli("score", *inputs, "--output", tmp_path / "scored", *in_process),
        run_cli("score", *inputs, "--output", tmp_path / "added", "--incremental", *in_process),
        run_cli("submission", *inputs, "--output", tmp_path / "labels.txt"),
        run_cli("evaluate", *inputs),
        run_cli("check", config_path, *in_process),
        run_cli("run", config_path, *in_process),
    ]
    assert results[-1].returncode == 2
    assert_no_secret(results, tmp_path)


@pytest.mark.parametrize("row_count", [1, 40])
def test_a_column_of_posts_is_not_accepted_as_labels(row_count, svm_path, tmp_path):
    rows = [{"text": "joy", "label": f"{POST} {index}"} for index in range(row_count)]
    path = write_csv(tmp_path / "swapped.csv", rows)
    config_path = write_config(tmp_path, {"data": {"train": path}, "models": NAIVE_BAYES})
    results = [
        run_cli("run", config_path, "--executor", "in_process"),
        run_cli("evaluate", "--model", svm_path, "--input", path),
    ]
    assert [result.returncode for result in results] == [2, 2]
    assert_no_secret(results, tmp_path)


def test_an_unexpected_error_is_recorded_without_its_value(data_settings, tmp_path, monkeypatch):
    model_class = type(NAIVE_BAYES_TYPES[0])
    monkeypatch.setattr(model_class, "fit_model", lambda *_: pa.array([POST]).cast(pa.int64()))
    models = NAIVE_BAYES | {"baseline": {"type": "most_frequent"}}
    config = {"data": data_settings | {"folds": "none"}, "models": models}
    result = run_cli("run", write_config(tmp_path, config), "--executor", "in_process")
    assert "ArrowInvalid" in result.stderr
    assert "Traceback" in (tmp_path / "run/hopper.log").read_text()
    assert_no_secret([result], tmp_path)


def test_control_characters_are_escaped_unless_predict_is_piped(tmp_path):
    path = write_csv(tmp_path / "train.csv", generate_tweets(200, labels=[CONTROL_LABEL, "c"]))
    config = {"data": {"train": path, "folds": "none"}, "models": NAIVE_BAYES}
    config_path = write_config(tmp_path, config)
    model = ["--model", tmp_path / "run"]
    text = " ".join(WORDS[:10])
    run_on_terminal("run", config_path, "--executor", "in_process")
    for output in [
        run_on_terminal("predict", *model, text),
        run_on_terminal("explain", *model, f"{text} \x9b"),
        run_on_terminal("evaluate", *model, "--input", path),
        run_on_terminal("check", config_path, "--executor", "in_process"),
        run_cli("predict", "--model", tmp_path / CONTROL_LABEL, text).stderr,
    ]:
        assert not any(code in output for code in ("\x1b[2J", "\x9b", "\u202e"))
        assert "[2J" in output
    assert run_cli("predict", *model, text).stdout.startswith(f"{CONTROL_LABEL}\t")


def test_run_and_clean_delete_orphaned_temporary_directories(tmp_path, monkeypatch):
    orphan = tmp_path / "tmp" / f"{DIRECTORY_PREFIX}orphan"
    monkeypatch.setattr(tempfile, "tempdir", str(orphan.parent))
    path = write_csv(tmp_path / "train.csv", generate_tweets(100))
    config_path = write_config(tmp_path, {"data": {"train": path}, "models": NAIVE_BAYES})
    for arguments in [
        ("run", config_path, "--executor", "in_process"),
        ("clean", tmp_path / "run"),
    ]:
        (orphan / "content").mkdir(parents=True)
        assert run_cli(*arguments).returncode == 0
        assert os.listdir(orphan.parent) == []


def add_pipeline(artifact, prefix=""):
    text = TextSettings.model_validate({"spark_nlp": {"pipeline": "0" * 16}})
    table = pa.table({"name": ["metadata"], "content": [b""]})
    artifact = artifact.with_tables({prefix + get_pipeline_table_name(text): table})
    if not prefix:
        return replace(artifact, text=text)
    details = json.loads(json.dumps(artifact.details))
    details["members"][0]["text"] = text.model_dump(mode="json")
    return replace(artifact, details=details)


@pytest.fixture(params=[("nb", ""), ("mix", "0.")], ids=["model", "ensemble"])
def pipeline_path(request, in_process_run, tmp_path):
    name, prefix = request.param
    model = hopper_spark.load(f"{in_process_run['run']}/models/{name}")
    artifact = add_pipeline(model.bundle.artifact, prefix)
    bundle = create_bundle(artifact, labels=model.labels, fields=model.fields)
    write_bundle(bundle, resolve_path(tmp_path / "model", StorageSettings()))
    return tmp_path / "model"


def test_every_command_requires_trust_for_a_pipeline(pipeline_path, data_settings, tmp_path):
    model = ["--model", pipeline_path]
    inputs = [*model, "--input", data_settings["test"]]
    watch = {"names": ["Acme"], "model": pipeline_path, "input": data_settings["test"]}
    in_process = ["--executor", "in_process"]
    for arguments in [
        ("predict", *model, "text"),
        ("explain", *model, "text"),
        ("evaluate", *inputs),
        ("submission", *inputs, "--output", tmp_path / "labels.txt"),
        ("score", *inputs, "--output", tmp_path / "scored", *in_process),
        ("promote", *model, "--to", tmp_path / "live"),
        ("watch", write_config(tmp_path, {"watch": watch}), *in_process),
    ]:
        refusal = run_cli(*arguments)
        assert refusal.returncode == 2
        assert "--trust-pipeline" in refusal.stderr
        assert "--trust-pipeline" not in run_cli(*arguments, "--trust-pipeline").stderr
    assert hopper_spark.load(tmp_path / "live", trust_pipeline=True).labels
    with pytest.raises(hopper_spark.UserError, match="trust_pipeline=True"):
        hopper_spark.load(tmp_path / "live")


@pytest.mark.parametrize(
    "post", [f"I told {SECRET} about all of it yesterday", f"{SECRET}@example.org"]
)
def test_single_post_in_the_label_column_is_not_stored(post, tmp_path):
    rows = generate_tweets(100)
    data = {
        "train": write_csv(tmp_path / "train.csv", [*rows, rows[0] | {"label": post}]),
        "test": write_csv(tmp_path / "test.csv", [*rows, rows[1] | {"label": f"{post} again"}]),
    }
    config = {"data": data, "models": NAIVE_BAYES}
    run_directory = tmp_path / "run"
    records = [
        hopper_spark.check(config, quiet=True),
        hopper_spark.run(config, out=run_directory, executor="in_process", quiet=True),
        hopper_spark.evaluate(model=run_directory, input=data["test"]),
    ]
    hopper_spark.clean(run_directory)
    assert all("[text " in json.dumps(record) for record in records)
    assert SECRET not in json.dumps(records)
    files = [path for path in run_directory.rglob("*") if path.is_file()]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "labels",
    [
        ["billing", "Account access and login problems"],
        ["4100012", "4100013"],
        ["card was declined abroad", "I was charged twice for the same payment"],
    ],
)
def test_rare_label_that_resembles_the_others_keeps_its_name(labels):
    assert redact_stray_posts(labels, [100, 1]) == labels

from tests.support.commands import run_cli
from tests.support.posts import create_alert_post


def test_invalid_files_leave_no_post_in_messages_or_records(
    config_path, input_directory, output_directory
):
    (input_directory / "headerless.csv").write_text("1,Jane Doe told me zyxxjqv today\n")
    (input_directory / "latin-1.jsonl").write_bytes(b'{"id": 2, "text": "zyxxjqv caf\xe9"}\n')
    (input_directory / "broken.json").write_text('[{"id": 3, "text": zyxxjqv}]')
    result = run_cli("watch", config_path, "--executor", "in_process")
    records = [path.read_text() for path in output_directory.rglob("_runs/*")]
    assert "headerless.csv" in result.stderr
    assert records
    assert "zyxxjqv" not in "".join([result.stdout, result.stderr, *records])


def test_dry_run_prints_no_control_character(config_path, write_posts):
    post = create_alert_post(1)
    write_posts("posts", post | {"text": f"{post['text']} \x1b[2J \u202e"})
    output = run_cli("watch", config_path, "--dry-run", "--executor", "in_process").stdout
    assert "[2J" in output
    assert not {"\x1b", "\u202e"} & set(output)

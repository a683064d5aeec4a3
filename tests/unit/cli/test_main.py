import os
import subprocess
import sys

import pytest

from hopper_spark.cli.main import COMMAND_NAMES, create_parser
from hopper_spark.config.scoring import ScoreSettings
from hopper_spark.execution.options import EXECUTOR_CHOICES
from tests.support.commands import run_cli
from tests.support.corpus import ROOT

EXECUTION = "--master --executor --quiet"
STAGE = f"config --set --out {EXECUTION}"
LABELS = "--label --label-separator --labels --label-names"
READER = "--text --format --encoding --columns --delimiter --quoting --sheet --where --max-rejected"
EXPECTED_ARGUMENTS = {
    "init": "file --out --text --id --label --label-separator --format --encoding --sheet",
    "check": f"config --set {EXECUTION}",
    "run": STAGE,
    "prepare": STAGE,
    "features": STAGE,
    "train": STAGE,
    "evaluate": f"{STAGE} --model --input --trust-pipeline {LABELS} --min-confidence {READER}",
    "tune": f"{STAGE} --budget",
    "score": "--model --input --table --output --id --keep --top --min-confidence --partition-by "
    "--overwrite --incremental --rescore --min-age --min-rows --max-drift --wait "
    f"{READER} --trust-pipeline {EXECUTION}",
    "predict": "--model --trust-pipeline texts --min-confidence --top",
    "explain": "--model --trust-pipeline texts --top",
    "submission": "--model --input --output --ids --id --label-names --label-separator "
    f"--overwrite --trust-pipeline {READER}",
    "watch": f"config --set --input --follow --dry-run --trust-pipeline {EXECUTION}",
    "promote": f"--model --rollback --to --force --check {LABELS} --metric --tolerance "
    f"--trust-pipeline {READER}",
    "clean": "run",
    "fetch": "name --to --mirror --quiet",
    "pack": "archive --extra",
    "doctor": "",
}


def get_actions(command_name):
    """Return the command's arguments, without `--help`, by option string or positional name."""
    [subparsers] = create_parser()._subparsers._group_actions
    return {
        action.option_strings[-1] if action.option_strings else action.dest: action
        for action in subparsers.choices[command_name]._actions
        if action.dest != "help"
    }


def test_commands_are_the_documented_ones():
    assert list(COMMAND_NAMES) == list(EXPECTED_ARGUMENTS)


@pytest.mark.parametrize("command_name", EXPECTED_ARGUMENTS)
def test_command_has_the_documented_arguments_with_help(command_name):
    actions = get_actions(command_name)
    assert list(actions) == EXPECTED_ARGUMENTS[command_name].split()
    assert all(action.help for action in actions.values())
    assert run_cli(command_name, "--help").returncode == 0


def test_score_has_an_option_for_every_score_setting():
    destinations = {action.dest for action in get_actions("score").values()}
    assert ScoreSettings.model_fields.keys() <= destinations


def test_executor_option_has_the_choices_of_the_api():
    assert get_actions("run")["--executor"].choices == EXECUTOR_CHOICES


def test_building_the_parser_imports_no_third_party_library():
    program = """
import sys
initial_modules = set(sys.modules)
from hopper_spark.cli.main import create_parser
create_parser()
print(*{name.partition(".")[0] for name in set(sys.modules) - initial_modules})
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert set(process.stdout.split()) - sys.stdlib_module_names == {"hopper_spark"}


def test_job_scripts_run_their_commands():
    scripts = sorted((ROOT / "jobs").glob("*.py"))
    assert len(scripts) == 8
    for script in scripts:
        process = subprocess.run([sys.executable, script, "--help"], capture_output=True, text=True)
        assert process.stdout.startswith(f"usage: hopper {script.stem} "), process.stderr


def test_setup_script_names_a_missing_prerequisite():
    environment = os.environ | {"JAVA_HOME": "/nowhere"}
    process = subprocess.run(
        ["sh", ROOT / "scripts/setup.sh"], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 2
    assert process.stderr.startswith("Hopper needs Java 25")
    assert process.stderr.count("\n") == 1

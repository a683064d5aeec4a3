"""The parameters and the documentation of the public API."""

import inspect
import re
import subprocess
import sys

import pytest

import hopper_spark
from hopper_spark.alerting.results import WatchResult
from hopper_spark.commands.check_environment import EnvironmentCheckResult
from hopper_spark.commands.clean_run import CleanResult
from hopper_spark.commands.fetch_dataset import FetchResult
from hopper_spark.commands.pack_environment import PackResult
from hopper_spark.config.scoring import ScoreSettings
from hopper_spark.results.data import DataCheckResult
from hopper_spark.results.run import PreprocessingResult, RunResult
from hopper_spark.scoring.results import ScoringResult
from scripts import reference

EXECUTION = 'master=None, executor="auto", quiet=False'
STAGE = f"*, out=None, set=(), {EXECUTION}"
EXPECTED_PARAMETERS = {
    "init": "file, *, out=None, **reader_options",
    "check": f"config, *, set=(), {EXECUTION}",
    "fetch": 'name, to="data", *, mirror=None, quiet=False',
    "clean": "run",
    "run": f"config, {STAGE}",
    "prepare": f"config, {STAGE}",
    "features": f"config, {STAGE}",
    "train": f"config, {STAGE}",
    "tune": f'config, budget="5m", {STAGE}',
    "evaluate": "config=None, *, model=None, input=None, text=None, min_confidence=None, "
    "trust_pipeline=False, **options",
    "load": "model, *, trust_pipeline=False",
    "predict": "model, texts, min_confidence=None, top=None, *, trust_pipeline=False",
    "explain": "model, texts, top=None, *, trust_pipeline=False",
    "submission": "model, input, output, *, ids=False, overwrite=False, text=None, "
    "trust_pipeline=False, **reader_options",
    "score": f"model, input, output, *, text=None, {EXECUTION}, trust_pipeline=False, **settings",
    "promote": 'model, to, *, rollback=False, force=False, check=None, metric="macro_f1", '
    "tolerance=0, text=None, trust_pipeline=False, **reader_options",
    "watch": f"config, *, input=None, follow=False, dry_run=False, set=(), {EXECUTION}, "
    "trust_pipeline=False",
    "doctor": "",
    "pack": 'archive="hopper.tar.gz", *, extras=()',
    "Model.predict": "texts, text=None, min_confidence=None, top=None",
    "Model.predict_proba": "texts, text=None",
    "Model.explain": "texts, text=None, top=None",
    "Model.reconstruct": "texts, text=None",
    "Model.transform": 'df, text=None, prefix="", min_confidence=None, top=None',
}
RESULT_TYPES = {
    "check": DataCheckResult,
    "fetch": FetchResult,
    "clean": CleanResult,
    "prepare": PreprocessingResult,
    "features": PreprocessingResult,
    "score": ScoringResult,
    "watch": WatchResult,
    "doctor": EnvironmentCheckResult,
    "pack": PackResult,
}


def get_function(dotted_name):
    class_name, _, name = dotted_name.rpartition(".")
    return getattr(hopper_spark.Model if class_name else hopper_spark, name)


def get_documented_keys(function_name):
    """Return the names that start the list items of the function's `Returns` section."""
    returns = reference.parse_docstring(get_function(function_name))["Returns"]
    item_heads = re.findall(r"^- ([^:]+):", returns, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(item_heads)))


def test_every_public_name_is_in_the_api_reference_and_in_these_tests():
    public_names = set(hopper_spark.__all__) - {"__version__"}
    assert {name for names in reference.API_GROUPS.values() for name in names} == public_names
    assert public_names <= set(dir(hopper_spark))
    functions = {name for name in public_names if inspect.isfunction(getattr(hopper_spark, name))}
    methods = inspect.getmembers(hopper_spark.Model, inspect.isfunction)
    functions |= {f"Model.{name}" for name, _ in methods if not name.startswith("_")}
    assert functions == EXPECTED_PARAMETERS.keys()


@pytest.mark.parametrize("name", EXPECTED_PARAMETERS)
def test_function_has_its_name_and_parameters(name):
    function = get_function(name)
    assert function.__qualname__ == name
    signature = " ".join(reference.format_signature(name, function).split())
    assert signature == f"{name}({EXPECTED_PARAMETERS[name]})"


@pytest.mark.parametrize("name", EXPECTED_PARAMETERS)
def test_docstring_describes_every_parameter_and_the_result(name):
    function = get_function(name)
    sections = reference.parse_docstring(function)
    descriptions = reference.parse_entries(sections["Args"]) if "Args" in sections else {}
    parameter_names = [key for key in inspect.signature(function).parameters if key != "self"]
    assert [key.lstrip("*") for key in descriptions] == parameter_names
    assert all(descriptions.values())
    assert sections["Returns"]
    assert "Raises" in sections or not parameter_names


def test_score_docstring_describes_every_score_setting():
    keyword_section = reference.parse_docstring(hopper_spark.score)["Keyword Args"]
    assert reference.parse_entries(keyword_section).keys() == ScoreSettings.model_fields.keys()


@pytest.mark.parametrize("name", RESULT_TYPES)
def test_docstring_lists_the_keys_of_the_result(name):
    assert get_documented_keys(name) == set(RESULT_TYPES[name].__struct_encode_fields__)


def test_run_docstring_lists_the_keys_of_the_result():
    # Only `tune` returns `tuning`.
    assert get_documented_keys("run") == set(RunResult.__struct_encode_fields__) - {"tuning"}


def test_help_and_signatures_do_not_import_pyspark():
    program = """
import inspect, pydoc, sys
import hopper_spark
for name in hopper_spark.__all__:
    member = getattr(hopper_spark, name)
    if callable(member):
        pydoc.render_doc(member)
    if inspect.isfunction(member):
        inspect.signature(member)
inspect.signature(hopper_spark.Model.transform)
assert "pyspark" not in sys.modules
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_unknown_attribute_raises_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'fit'"):
        hopper_spark.fit  # noqa: B018

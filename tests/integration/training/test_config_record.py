import os
import shutil
from pathlib import Path

import pytest
import yaml

import hopper_spark
from hopper_spark import UserError
from hopper_spark.training import config_record
from tests.support.corpus import ROOT, generate_tweets, write_csv
from tests.support.runs import IN_PROCESS, UNIGRAMS, get_stage_times

CONFIG = {
    "data": {"train": "train.csv", "folds": None},
    "features": UNIGRAMS,
    "models": {"nb": {"type": "naive_bayes"}},
}
RUN_DIRECTORY = Path("runs/tweets")


def write_config(path, **settings):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(CONFIG | settings))
    return path


def require_accepted(path):
    """`prepare` checks the config as `run` does, and takes less time."""
    hopper_spark.prepare(path, out=RUN_DIRECTORY, **IN_PROCESS)


def require_refused(path):
    with pytest.raises(UserError, match="holds the models of the config"):
        require_accepted(path)


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    write_csv(directory / "train.csv", generate_tweets(200))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        hopper_spark.run(write_config("tweets.yaml"), **IN_PROCESS)
    return directory


@pytest.fixture(autouse=True)
def project(trained_project, tmp_path, monkeypatch):
    """A copy of the project as the working directory, in which the config was run again."""
    monkeypatch.chdir(shutil.copytree(trained_project, tmp_path / "project"))
    hopper_spark.run("tweets.yaml", **IN_PROCESS)
    return tmp_path / "project"


@pytest.mark.parametrize("function", [hopper_spark.run, hopper_spark.tune])
def test_other_config_of_the_same_name_is_refused_before_any_work(function):
    other_data = {"train": str(write_csv(Path("other.csv"), generate_tweets(200, seed=1)))}
    other_path = write_config("other/tweets.yaml", data=other_data)
    stage_times = get_stage_times(RUN_DIRECTORY)
    with pytest.raises(UserError, match=r"project/tweets\.yaml.*other/tweets\.yaml.*--out"):
        function(other_path, **IN_PROCESS)
    assert get_stage_times(RUN_DIRECTORY) == stage_times


def test_deleting_the_record_assigns_the_directory_to_the_next_config_that_trains():
    other_path = write_config("other/tweets.yaml")
    require_refused(other_path)
    (RUN_DIRECTORY / "_config.json").write_text("{")
    with pytest.raises(UserError, match=r"damaged.*delete .*_config\.json"):
        require_accepted(other_path)
    (RUN_DIRECTORY / "_config.json").unlink()
    with pytest.raises(UserError, match="missing"):
        hopper_spark.run("tweets.yaml", set={"data.train": "missing.csv"}, **IN_PROCESS)
    hopper_spark.run(other_path, **IN_PROCESS)
    require_refused("tweets.yaml")


def test_changed_data_overrides_and_mappings_proceed():
    write_csv(Path("train.csv"), generate_tweets(200, seed=1))
    hopper_spark.run(write_config("tweets.yaml", seed=1), set=["features.min_df=3"], **IN_PROCESS)
    hopper_spark.run(CONFIG, out=RUN_DIRECTORY, **IN_PROCESS)
    require_accepted("tweets.yaml")
    require_refused(write_config("other/tweets.yaml"))


def test_other_paths_of_the_config_proceed(project, tmp_path):
    write_config("tweets.yaml", seed=1)
    (tmp_path / "link").symlink_to(project)
    Path("alias.yaml").symlink_to("tweets.yaml")
    for path in ("../project/tweets.yaml", tmp_path / "link/tweets.yaml", "alias.yaml"):
        require_accepted(path)


def test_symlink_may_point_to_a_new_version():
    Path("current.yaml").symlink_to("tweets.yaml")
    hopper_spark.run("current.yaml", out=RUN_DIRECTORY, **IN_PROCESS)
    Path("current.yaml").unlink()
    Path("current.yaml").symlink_to(write_config("v2/tweets.yaml", seed=1))
    require_accepted("current.yaml")


def test_moved_project_proceeds(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project.rename(tmp_path / "moved"))
    require_accepted(write_config("tweets.yaml", seed=1))


def test_moved_config_proceeds_only_if_it_is_unchanged():
    os.renames("tweets.yaml", "conf/tweets.yaml")
    require_accepted("conf/tweets.yaml")
    require_refused(write_config("conf/tweets.yaml", seed=1))


def test_tuned_config_may_run_in_its_own_directory():
    tuned_path = hopper_spark.tune("tweets.yaml", "0.1s", **IN_PROCESS)["tuning"]["config"]
    hopper_spark.run(tuned_path, out=RUN_DIRECTORY, **IN_PROCESS)
    require_accepted("tweets.yaml")
    require_refused(write_config("other/tweets.yaml"))


def test_shipped_config_is_identified_by_its_name(project, tmp_path, monkeypatch):
    monkeypatch.setattr(config_record, "is_yarn_cluster_mode", lambda: True)
    options = {"out": project / RUN_DIRECTORY, "set": {"data.root": project}, **IN_PROCESS}
    for index in range(2):
        cached_path = write_config(tmp_path / f"filecache/{index}/tweets.yaml", seed=index)
        (tmp_path / f"container_{index}").mkdir()
        monkeypatch.chdir(tmp_path / f"container_{index}")
        Path("tweets.yaml").symlink_to(cached_path)
        hopper_spark.run("tweets.yaml", **options)
    with pytest.raises(UserError, match="holds the models of the config"):
        hopper_spark.run(write_config("reviews.yaml"), **options)


def test_released_run_proceeds_and_loses_its_unlisted_models():
    directory = shutil.copytree(ROOT / "tests/stored/format-3/run", Path("released"))
    path = write_config("other/tweets.yaml", models={"new": {"type": "naive_bayes"}})
    hopper_spark.run(path, out=directory, **IN_PROCESS)
    assert os.listdir(directory / "models") == ["new"]

"""The files in deploy/ that no test can run where they belong."""

import os
import re
import subprocess

import psutil
import pytest
import yaml

from tests.project import MODEL_FLAGS, ROOT
from tests.stories import MILL

STEPS = yaml.safe_load((ROOT / "deploy/github/reindex.yml").read_text())["jobs"]["reindex"]["steps"]


def start_step(name, folder, program, script, **variables):
    """The workflow's step, as the runner's shell runs it, with a script in place of one program."""
    (folder / program).write_text(f"#!/bin/sh\n{script}\n")
    (folder / program).chmod(0o755)
    (folder / "step.sh").write_text(next(step["run"] for step in STEPS if step.get("name") == name))
    variables |= {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "RUNNER_TEMP": str(folder)}
    return psutil.Popen(["bash", "-e", "step.sh"], cwd=folder, env=variables)


def test_the_indexer_is_the_process_that_the_runner_signals(tmp_path):
    step = start_step("Reindex", tmp_path, "graphrag-assets", "echo $$", GRAPHRAG_STORE="s3://bucket/x")
    assert step.wait() == 0 and int((tmp_path / "result.json").read_text()) == step.pid


def test_the_workflow_pays_for_nothing_without_a_bucket_to_keep_it_in(tmp_path):
    assert start_step("Reindex", tmp_path, "graphrag-assets", "true", GRAPHRAG_STORE="").wait() == 2


def test_the_workflow_installs_the_named_commit_with_its_own_constraints(tmp_path):
    origin = tmp_path / "origin"
    git = ["git", "-C", str(origin), "-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    subprocess.run(["git", "init", "-q", origin], check=True)
    for version in (1, 2):
        (origin / "constraints.txt").write_text(f"library=={version}")
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", "Pin", "--no-gpg-sign"], check=True)
    first = subprocess.check_output([*git, "rev-parse", "HEAD~"], text=True).strip()
    pip = '[ "$2" = --constraint ] && cat "$3" > installed'
    assert start_step("Install", tmp_path, "pip", pip, PACKAGE=f"git+file://{origin}@{first}").wait() == 0
    assert (tmp_path / "installed").read_text() == "library==1"


def test_every_action_is_pinned_to_a_commit():
    actions = [step["uses"] for step in STEPS if "uses" in step]
    assert actions and all(re.fullmatch(r"\S+@[0-9a-f]{40}", action) for action in actions)


def image_variables():
    return dict(re.findall(r"^ENV (\w+)=(.*)$", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE))


def test_only_the_services_that_have_the_database_use_its_dagster_instance():
    assert "DAGSTER_HOME" not in image_variables()
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    with_home = {name for name, service in services.items() if "DAGSTER_HOME" in service["environment"]}
    assert with_home == {"code", "webserver", "daemon"}


@pytest.mark.parametrize("home", [None, "missing", "app/dagster-home"])
def test_index_works_in_the_images_environment_whatever_dagster_home_names(
    project, server, monkeypatch, home
):
    # The image has the instance for PostgreSQL, and Dagster's Helm chart names a folder that it lacks.
    (project.folder / "app/dagster-home").mkdir(parents=True)
    (project.folder / "app/dagster-home/dagster.yaml").write_bytes(
        (ROOT / "deploy/dagster.yaml").read_bytes()
    )
    monkeypatch.delenv("POSTGRES_PASSWORD", raising=False)
    for name, value in (image_variables() | ({"DAGSTER_HOME": f"/{home}"} if home else {})).items():
        monkeypatch.setenv(name, f"{project.folder}{value}" if value.startswith("/") else value)
    done = project.write(MILL).cli("index", project.source, *MODEL_FLAGS, "--json")
    assert done.returncode == 0 and done.json["published"]
    assert ("This run is not in Dagster's UI" in done.stderr) == bool(home)


def test_one_service_builds_the_image_and_none_pulls_it():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"].values()
    [builder] = [service for service in services if "build" in service]
    users = [service for service in services if service["image"] == builder["image"]]
    assert [service["pull_policy"] for service in users] == ["never"] * 6

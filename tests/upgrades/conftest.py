import zipfile
from pathlib import Path

import pytest

from tests.fake_openai import Reply


def unpacked(name, project, server):
    with zipfile.ZipFile(Path(__file__).with_name(name)) as archive:
        archive.extractall(project.folder)
    server.intercept = lambda call: Reply(None, refusal="No.") if "sealed letter" in call.prompt else None
    return project


def moved_here(project, server):
    """The variables for what the second release's store remembers of the place where it was built."""
    return {"GRAPHRAG_BASE_URL": server.url, "GRAPHRAG_OVERRIDES": str(project.folder / "names.toml")}


@pytest.fixture
def second_release(project, server, monkeypatch):
    """A store of format 2 with its documents, as commit 4253ba3 built it. No release may change the archive.

    The stand-in wrote it, with claims, the glossary names.toml, `--exclude hr` and a budget, in two
    snapshots. It refused sealed.txt. One question was asked.
    """
    for name, value in moved_here(project, server).items():
        monkeypatch.setenv(name, value)
    return unpacked("second-release.zip", project, server)


@pytest.fixture
def released(project, server):
    """A store of format 1 with its documents, as commit bedd488 built it. No release may change the archive.

    The stand-in wrote it, with claims, in two snapshots. It refused sealed.txt, and merged two names.
    """
    return unpacked("first-release.zip", project, server)

import zipfile
from pathlib import Path

import pytest

from tests.fake_openai import Reply


@pytest.fixture
def released(project, server):
    """A store of format 1 with its documents, as commit bedd488 built it. No release may change the archive.

    The stand-in wrote it, with claims, in two snapshots. It refused sealed.txt, and merged two names.
    """
    with zipfile.ZipFile(Path(__file__).with_name("first-release.zip")) as archive:
        archive.extractall(project.folder)
    server.intercept = lambda call: Reply(None, refusal="No.") if "sealed letter" in call.prompt else None
    return project

"""One browser, and the stores whose pages it opens."""

import os
import shutil
from contextlib import ExitStack
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

from tests.analysis import conftest
from tests.analysis.explorer.browsing import (
    OFFICE,
    SETTINGS,
    TALES,
    Tab,
    tell_tales,
)
from tests.fake_openai import StandIn
from tests.project import Project
from tests.server.running import serving


@pytest.fixture(scope="module")
def model(known, examples, written):
    with conftest.serving(stand_in := StandIn()):
        yield stand_in


@pytest.fixture(scope="module")
def tales(model, tmp_path_factory):
    model.intercept = tell_tales
    project = Project(tmp_path_factory.mktemp("tales")).write(TALES)
    project.ask_model(**SETTINGS)
    source = Project(tmp_path_factory.mktemp("office")).write(OFFICE).source
    fields = {"fare": {"type": "number", "description": "In euros"}}
    project.ask_model(collection="office", source=source, fields=fields, **SETTINGS)
    return project


@pytest.fixture(scope="module")
def browser(tales):
    """The stores come first, since none can be built while Playwright's event loop runs."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def url_of(tmp_path_factory):
    """Each page is written once, and each store is served once."""
    with ExitStack() as servers:
        served = cache(lambda project: servers.enter_context(serving(project.store)).url)

        @cache
        def url(kind, project, collection="default", *flags):
            if kind == "served":
                return f"{served(project)}/?collection={collection}"
            file = tmp_path_factory.mktemp("page") / "page.html"
            result = project.cli("explore", "--out", file, "--collection", collection, *flags)
            assert result.returncode == 0, result.stderr
            return file.as_uri()

        yield url


@pytest.fixture(scope="module")
def tabs(browser):
    """A new tab costs more than most tests do."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    return [Tab(context.new_page()) for _ in range(2)]


@pytest.fixture
def visit(tabs, model):
    """Opens a page. Any error, dialog, breach of the policy or request to elsewhere fails the test."""
    free = iter(tabs)
    yield lambda url, **device: next(free).open(url, **device)
    model.intercept = tell_tales
    assert [fault for tab in tabs for fault in tab.clear()] == []

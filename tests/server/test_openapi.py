import os
import shutil

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from playwright.sync_api import sync_playwright
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance


def test_requests_made_from_the_description_meet_no_server_error(served):
    schema = schemathesis.openapi.from_url(f"{served.url}/openapi.json")
    statuses = set()
    for operation in (found.ok() for found in schema.get_all_operations()):
        for mode in schemathesis.GenerationMode:

            @settings(max_examples=10, phases=[Phase.generate])
            @given(operation.as_strategy(generation_mode=mode))
            def check(case):
                # Or nearly every request would end at an unknown collection.
                for fields in (case.path_parameters, case.body):
                    if isinstance(fields, dict):
                        fields.update(
                            dict.fromkeys(fields.keys() & {"collection", "name", "model"}, "default")
                        )
                response = case.call_and_validate(checks=[not_a_server_error, response_schema_conformance])
                statuses.add(response.status_code)

            if mode.is_positive or operation.body or operation.query:
                check()
    assert {200, 400} <= statuses


def test_the_reference_page_shows_the_routes_and_loads_nothing_from_outside(served):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Chromium on PATH.")
    fetched, errors = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page()
        page.on("request", lambda request: fetched.append(request.url))
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.goto(f"{served.url}/docs")
        page.get_by_text("/v1/chat/completions").first.wait_for()
    assert all(url.startswith((served.url, "data:")) for url in fetched) and not errors

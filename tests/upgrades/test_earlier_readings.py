"""A file that this release reads better than the first did stays as it was read, until it is edited."""

import os

import pytest

from tests.ingest.reading import read
from tests.upgrades.test_upgrades import index

TEXT = "SELECT text FROM documents WHERE id = 'tolls.html'"


@pytest.mark.parametrize("modified", [0, 2**32], ids=["old file", "fresh checkout"])
def test_an_unchanged_page_stays_as_the_first_release_read_it(released, server, modified):
    released.cli("status")
    page = released.source / "tolls.html"
    os.utime(page, (modified, modified))
    [then], [now] = released.column(TEXT), read(page).documents["text"]
    assert then != now
    for _ in range(2):
        warnings = index(released)["warnings"]
        assert released.column(TEXT) == [then] and server.calls == []
        assert any("reads 1 unchanged file differently, such as tolls.html" in line for line in warnings)
    index(released.write({"tolls.html": page.read_text() + "\n"}))
    assert released.column(TEXT) == [now]

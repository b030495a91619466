"""What `make docs` does not check. It checks the links to pages, headings and pictures."""

import re

from docs import reference
from tests.project import ROOT

PAGES = sorted(ROOT.glob("docs/*.md"))


def test_the_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "Run: python -m docs.reference"


def test_the_readme_and_the_site_list_every_page():
    for listing in ("README.md", "zensical.toml"):
        text = (ROOT / listing).read_text("utf-8")
        assert [page.name for page in PAGES if f"docs/{page.name}" not in text] == []


def test_no_page_links_to_a_source_file_which_the_site_lacks():
    text = "".join(page.read_text("utf-8") for page in [*ROOT.glob("*.md"), *PAGES])
    files = set(re.findall(r"\]\((?!https?:)([^#)\s]+)", text))
    assert {file for file in files if not file.endswith((".md", ".png"))} == set()

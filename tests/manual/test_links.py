import re
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.project import ROOT

README, DOCS = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    """The file and anchor of each link or image that stays in the repository."""
    for token in (child for block in parsed(page) for child in block.children or ()):
        if (target := token.attrGet("href") or token.attrGet("src")) and not (url := urlsplit(target)).scheme:
            yield (page.parent / url.path).resolve() if url.path else page, url.fragment


def anchors(page):
    """As GitHub derives them from the headings."""
    tokens = parsed(page)
    headings = (tokens[n + 1].content for n, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [README, ROOT / "CHANGELOG.md", *DOCS, ROOT / "examples/README.md"], ids=lambda page: page.stem
)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in DOCS} - {file for file, _ in links(README)} == set()

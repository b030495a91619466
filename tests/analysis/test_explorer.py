import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from graphrag_assets.analysis.explorer import page as explorer
from tests.analysis.graphs import AWKWARD, MARKUP

expect.set_options(timeout=30_000)
WHERE = """title => {
    const { link } = entities.find((entity) => entity.title === title);
    return network.canvasToDOM(network.getPosition(link));
}"""


@pytest.fixture(scope="module")
def browser(known, examples):
    """The stores come first, since none can be built while Playwright's event loop runs."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def explore(browser, tmp_path):
    """Opens a project's page offline. Any error, dialog or request of the page fails the test."""
    page, file, events = browser.new_page(offline=True), tmp_path / "page.html", []
    page.on("pageerror", lambda error: events.append(error))
    page.on("dialog", lambda dialog: (events.append(dialog), dialog.dismiss()))
    page.on("console", lambda message: message.type == "error" and events.append(message.text))
    page.on("request", lambda sent: sent.url.startswith((file.as_uri(), "data:")) or events.append(sent.url))

    def opened(project, *flags):
        result = project.cli("explore", "--out", file, *flags)
        assert result.returncode == 0, result.stderr
        page.goto(file.as_uri())
        return page

    yield opened
    page.close()
    assert events == []


def click_node(page, title):
    expect(page.locator("#graph")).to_have_attribute("aria-busy", "false")
    page.locator("#graph canvas").click(position=page.evaluate(WHERE, title))


def test_clicking_from_the_hierarchy_down_to_a_passage(explore, examples):
    [(title, summary, size), (child, _, _)] = examples.rows(
        "SELECT r.title, summary, size FROM community_members m "
        "JOIN community_reports r USING (community_id) JOIN communities ON id = community_id "
        "WHERE m.title = 'Ernest Shackleton' AND m.level < 2 ORDER BY m.level"
    )
    page = explore(examples)
    details = page.locator("#details")
    page.locator("#hierarchy").get_by_title(title, exact=True).click()
    expect(details).to_contain_text(summary)
    expect(page.locator("#notice")).to_contain_text(f"all {size} entities")
    details.locator(".evidence > summary").first.click()
    expect(details.locator(".evidence .passage").first).to_be_visible()

    page.locator("#hierarchy .twigs").get_by_title(child, exact=True).first.click()
    expect(page.locator("#trail a")).to_have_text(["Whole graph", title, child])
    click_node(page, "Ernest Shackleton")
    expect(details.locator("h2")).to_have_text("Ernest Shackleton")
    details.locator(".passage summary").first.click()
    assert details.locator(".passage[open] .text").text_content() in examples.column(
        "SELECT text FROM passages('Ernest Shackleton') WHERE document_id = 'ernest-shackleton.md'"
    )
    page.go_back()
    expect(details.locator("h2")).to_have_text(child)

    page.fill("#search", "nowhere at all")
    expect(page.locator("#results")).to_have_text("Nothing found")
    page.fill("#search", "amundsen ROALD")
    page.press("#search", "Enter")
    expect(details.locator("h2")).to_have_text("Roald Amundsen")
    details.locator(".tie > a + a").first.click()
    expect(details.locator("h2")).to_contain_text("→")

    page.get_by_role("link", name="Statistics").click()
    expect(page.get_by_alt_text("Entities by degree")).to_have_js_property("naturalWidth", 560)
    expect(page.locator("#explorer")).to_be_hidden()


def test_users_text_stays_text(explore, known):
    page = explore(known, "--collection", "awkward")
    for name in AWKWARD:
        click_node(page, name)
        expect(page.locator("#details h2")).to_have_text(name)
        assert name in page.locator("#details .text mark").all_text_contents()
    page.locator("#hierarchy .row").first.click()
    expect(page.locator("#details")).to_contain_text("Findings")
    page.fill("#search", MARKUP)
    expect(page.locator("#results .name").first).to_have_text(MARKUP)
    assert page.locator("#explorer img, #explorer script").count() == 0


def test_a_page_with_only_the_top_of_the_graph_says_so(explore, known):
    page = explore(known, "--max-entities", 2)
    expect(page.locator("#notice")).to_contain_text("the 2 best-connected of 9 entities")
    assert sorted(page.locator("#details .name").all_text_contents()) == ["Cyd", "Dee"]


def test_an_index_without_entities_has_a_page(explore, known):
    expect(explore(known, "--collection", "empty").locator("#notice")).to_have_text(
        "This index has no entities."
    )


def test_a_page_shrinks_to_its_size_limit_unless_a_number_is_given(examples, monkeypatch):
    snapshot = examples.store.snapshot("default")
    whole, total = explorer.explorer_page(snapshot, None)
    monkeypatch.setattr(explorer, "_MOST_ENTITIES", total)
    monkeypatch.setattr(explorer, "_MOST_BYTES", limit := len(whole.encode()) - 20_000)
    page, held = explorer.explorer_page(snapshot, None)
    assert len(page.encode()) <= limit
    assert 0 < held < total
    assert explorer.explorer_page(snapshot, total)[1] == total

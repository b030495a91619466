"""Both pages, in one browser. A test that takes `explore` runs on the offline page and on the served one."""

import csv
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

from graphrag_assets.analysis.explorer import page as explorer
from graphrag_assets.server.access import Access, Policy
from graphrag_assets.server.limits import Limits
from graphrag_assets.store.history import rollback
from tests.analysis import conftest
from tests.analysis.browsing import (
    FARES,
    FORMULAS,
    KEEPER,
    MISPLACED_MARKS,
    OFFICE,
    SAGA,
    SAMPLE_ANSWERS,
    SPOKES,
    TALES,
    TYPED,
    Tab,
    add_filter,
    ask,
    click_node,
    drawn,
    search,
    settle,
)
from tests.analysis.graphs import AWKWARD, KNOWS, MARKUP, extract_lines
from tests.fake_answers import records
from tests.fake_openai import Reply, StandIn, error
from tests.fake_replies import tagged
from tests.project import Project
from tests.server.running import serving, stall_answers, until

SETTINGS = {"gleanings": 0, "chunk_size": 1500, "max_relationships": 500, "max_community_size": 3}


def tell_tales(call):
    """Only lines that relate two names are extracted, and every report gets the same title."""
    if call.task == "report":
        finding = {"summary": "They meet", "explanation": "They know each other.", "records": [1]}
        return Reply({"title": "Friends", "summary": MARKUP, "rating": 5, "findings": [finding]})
    if call.task == "extract":
        told = (line.lstrip("🐧 ") for line in tagged(call.prompt, "text").split("\n") if KNOWS in line)
        text = "\n".join(told)
        call.prompt = f"<text>\n{text}\n</text>"
        return extract_lines(call) if text else Reply({"entities": [], "relationships": []})
    return None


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


@pytest.fixture(params=["offline", "served"])
def explore(request, visit, url_of):
    def opened(project, at="#graph", collection="default"):
        return visit(url_of(request.param, project, collection) + at)

    return opened


def entity(project, title):
    return "#entity/" + project.column("SELECT id FROM entities WHERE title = ?", title)[0]


def test_going_from_the_hierarchy_down_to_a_passage_and_back(url_of, examples, visit):
    [(title, summary, size), (child, _, _)] = examples.rows(
        "SELECT r.title, summary, size FROM community_members m "
        "JOIN community_reports r USING (community_id) JOIN communities ON id = community_id "
        "WHERE m.title = 'Ernest Shackleton' AND m.level < 2 ORDER BY m.level"
    )
    # A small drawing to start from, since the whole graph takes a second to lay out.
    page = visit(url_of("served", examples) + entity(examples, "Yelcho"))
    details = page.locator("#details")
    page.locator("#hierarchy").get_by_title(title, exact=True).click()
    expect(details).to_contain_text(summary)
    expect(page.locator("#notice")).to_contain_text(f"all {size} entities")

    page.locator("#hierarchy .twigs").get_by_title(child, exact=True).first.click()
    expect(page.locator("#trail a")).to_have_text(["Whole graph", title, child])
    community = drawn(page)
    click_node(page, "Ernest Shackleton", on_label=True)
    expect(details.locator("h2")).to_have_text("Ernest Shackleton")
    details.locator(".passage summary").first.click()
    assert details.locator(".passage[open] .text").text_content() in examples.column(
        "SELECT text FROM passages('Ernest Shackleton') WHERE document_id = 'ernest-shackleton.md'"
    )
    details.locator(".statement").first.click()
    expect(details.locator("h2")).to_contain_text("→")
    page.go_back()
    expect(details.locator(".passage[open]")).to_have_count(1)
    sent = visit(page.url)
    assert drawn(sent) == drawn(page) == community
    expect(sent).to_have_title("Ernest Shackleton · antarctica")

    page.get_by_role("link", name="Statistics").click()
    expect(page.get_by_alt_text("Entities by degree")).to_have_js_property("naturalWidth", 560)
    expect(page.locator("#explorer")).to_be_hidden()
    expect(page).to_have_title(re.compile("^antarctica: .*Ernest Shackleton"))
    new = sum(map(int, page.locator("#statistics td:nth-child(2)").all_text_contents()))
    expect(page.locator("#totals")).to_contain_text(f"{new} communities")
    expect(page.locator("#statistics")).to_contain_text(f"add up to the {new} communities")


def test_the_place_in_a_report_survives_back_a_reload_and_a_link(visit, url_of, examples):
    [key] = examples.column("SELECT id FROM communities ORDER BY size DESC LIMIT 1")
    page = visit(url_of("served", examples) + f"#community/{key}")
    details, last = page.locator("#details"), ".finding:last-of-type .passage >> nth=0"
    details.locator(".evidence > summary").last.click()
    expect(page.locator(last)).to_be_visible()
    details.locator("section .row").last.scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")
    scrolled, link = details.evaluate("panel => panel.scrollTop"), page.url
    assert scrolled > 500
    details.locator("section .row").last.click()
    expect(details.locator(".finding")).to_have_count(0)
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator(last)).to_be_visible()
        expect(details).to_have_js_property("scrollTop", scrolled)
    expect(visit(link).locator(last)).to_be_in_viewport()


def test_names_findings_timelines_hubs_and_dead_links(explore, tales):
    """In one visit, since loading the page costs more than any of them."""
    page = explore(tales, entity(tales, "Atlas"))
    names_are_found_as_people_type_them(page)
    a_finding_counts_its_passages_and_marks_its_sentence(page, tales)
    a_timeline_has_each_date_once(page)
    communities_of_one_title_are_told_apart_and_a_hub_comes_in_pages(page, tales)
    for address in ("#entity/gone", "#community/%zz", "#constructor"):
        search(page, "Vic")
        page.evaluate("go", address)
        expect(page.locator("#details h2")).to_have_text("This link leads nowhere")


def names_are_found_as_people_type_them(page):
    tie = page.locator(".tie", has_text="Łódź")
    expect(tie).to_have_text("→Łódź×1Atlas knows Łódź")
    for typed, name in TYPED.items():
        search(page, typed, name)
        expect(page.locator(".tie")).to_have_text(f"←Atlas×1Atlas knows {name}")
    assert page.locator("#details h2").evaluate("h2 => getComputedStyle(h2).direction") == "rtl"
    assert page.evaluate("['knows', 'בנה את'].map(directionOf)") == ["ltr", "rtl"]
    page.fill("#search", "nowhere at all")
    expect(page.locator("#results")).to_have_text("Nothing found")
    page.keyboard.press("Escape")
    expect(page.locator("#search")).to_have_value("")
    expect(page.locator("#hierarchy")).to_be_visible()


def a_finding_counts_its_passages_and_marks_its_sentence(page, tales):
    [key] = tales.column("SELECT community_id FROM community_members WHERE title = 'Una'")
    page.evaluate("go", f"#community/{key}")
    page.get_by_text("From 8 of 11 passages").click()
    expect(page.locator(".excerpt mark.quote")).to_have_text(["Una knows Vic"] * 8)
    expect(page.locator(".excerpt mark.mention")).to_have_text(["Una", "Vic"] * 8)
    page.get_by_role("link", name="See all 11 passages").click()
    expect(page.locator("#details")).to_contain_text("Passages (11)")


def a_timeline_has_each_date_once(page):
    search(page, "Una")
    expect(page.locator(".moment time")).to_have_text(["2020-01-05", "2021-01-05"])
    page.get_by_role("button", name="4 more passages").click()
    expect(page.locator(".moment").last.locator(".passage")).to_have_count(5)
    page.press("#search", "Escape")


def communities_of_one_title_are_told_apart_and_a_hub_comes_in_pages(page, tales):
    [(key, size)] = tales.rows(
        "SELECT id, size FROM communities WHERE level = 1 ORDER BY size DESC, id LIMIT 1"
    )
    page.evaluate("go", f"#community/{key}")
    expect(page.locator("#details h2")).to_have_text(f"Friends (level 1, {size} entities)")
    expect(page.locator('#hierarchy .twigs [aria-current="true"]')).to_be_visible()
    titles = page.locator("#hierarchy .name").all_text_contents()
    assert len(set(titles)) == len(titles) > 5

    search(page, "Hub")
    for shown in (8, 58):
        expect(page.locator(".tie")).to_have_count(shown)
        page.get_by_role("button", name=f"Show more ({SPOKES - shown} left)").click()
    expect(page.locator(".tie")).to_have_count(SPOKES)
    assert len(set(page.locator(".tie .name").all_text_contents())) == SPOKES


def test_users_text_stays_text(visit, url_of, tales):
    page = visit(url_of("offline", tales) + entity(tales, MARKUP))
    for name in AWKWARD:
        click_node(page, name)
        expect(page.locator("#details h2")).to_have_text(name)
        assert name in page.locator("#details .text mark").all_text_contents()
    page.locator("#trail a").nth(1).click()
    expect(page.locator("#details")).to_contain_text("Findings")
    page.fill("#search", MARKUP)
    expect(page.locator("#results .name").first).to_have_text(MARKUP)
    assert page.locator("#explorer img, #explorer script").count() == 0


def test_a_dark_phone_shows_the_drawing_and_the_details_together(visit, url_of, known):
    page = visit(url_of("served", known) + "#graph", phone=True, scheme="dark")
    page.get_by_role("button", name="Communities", exact=True).click()
    page.locator("#hierarchy .row").first.click()
    expect(page.locator("#hierarchy")).to_be_hidden()
    expect(page.locator("#details")).to_contain_text("Findings")
    name = drawn(page)[0]
    click_node(page, name)
    expect(page.locator("#details h2")).to_have_text(name)
    for part in ("#details h2", "#graph", "#tabs"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 50


def test_a_report_is_a_few_keys_away(visit, url_of, known):
    page = visit(url_of("offline", known))
    settle(page)
    second = page.locator("#hierarchy .name").nth(1).text_content()
    for key in ("/", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#details h2")).to_have_text(second)
    expect(page.locator("#details h2")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator(".evidence > summary").first).to_be_focused()
    # However many communities there are, the list is one stop.
    for key in ("/", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("#trail a").first).to_be_focused()


def test_an_index_without_entities_has_a_page(explore, known):
    expect(explore(known, collection="empty").locator("#notice")).to_have_text("This index has no entities.")


def test_both_sources_give_the_same_answers(visit, url_of, written):
    pages = [visit(url_of(kind, written) + "#statistics") for kind in ("offline", "served")]
    for page in pages:
        expect(page.locator("#statistics table")).to_be_visible()
    offline, served = (page.evaluate(SAMPLE_ANSWERS) for page in pages)
    assert offline == served

    [(key, quote)] = written.rows("SELECT subject_id, source_text FROM claims ORDER BY id LIMIT 1")
    page.evaluate("go", f"#entity/{key}")
    page.locator(".claim", has_text=quote).first.get_by_role("link").click()
    expect(page.locator("#details .document mark")).to_have_text(quote)


def test_a_page_with_only_the_top_of_the_graph_explains_its_gaps(visit, url_of, known):
    page = visit(url_of("offline", known, "default", "--max-entities", 2))
    expect(page.locator("#notice")).to_contain_text("the 2 best-connected of 9 entities")
    assert sorted(page.locator("#details .name").all_text_contents()) == ["Cyd", "Dee"]
    search(page, "Cyd")
    expect(page.locator("#details section", has_text="Relationships (1 of 3)")).to_contain_text(
        "2 more are in the index, but not in this page. Write it again with a higher --max-entities"
    )
    page.evaluate("go", entity(known, "Ivy"))
    expect(page.locator("#details")).to_contain_text("holds only the 2 best-connected of 9 entities")


def test_a_page_shrinks_to_its_size_limit_unless_a_number_is_given(examples, monkeypatch):
    snapshot = examples.store.snapshot("default")
    whole, total = explorer.explorer_page(snapshot, None)
    monkeypatch.setattr(explorer, "_MOST_ENTITIES", total)
    monkeypatch.setattr(explorer, "_MOST_BYTES", limit := len(whole.encode()) - 20_000)
    page, held = explorer.explorer_page(snapshot, None)
    assert len(page.encode()) <= limit
    assert 0 < held < total
    assert explorer.explorer_page(snapshot, total)[1] == total


def answering(text, **options):
    """For the stand-in. `[cite]` becomes the mark of the record on the lighthouse."""

    def reply(call):
        if call.task != "answer":
            return tell_tales(call)
        number = next((number for number, told in records(call.prompt) if KEEPER in told), 1)
        return Reply(text.replace("[cite]", f"[cite:{number}]"), **options)

    return reply


def test_a_citation_leads_to_its_words_and_the_readers_place_lasts(visit, url_of, tales, model):
    model.intercept, question = answering(f"{KEEPER} [cite]"), "Who keeps the lighthouse lamp burning?"
    page = visit(url_of("served", tales))
    page.select_option("#method", "basic")
    ask(page, question).get_by_role("link", name="Source 1").click()
    expect(page.locator(".turn")).to_contain_text("Basic search")
    expect(page.locator("#reader mark")).to_have_text(KEEPER)
    expect(page.locator("#reader mark")).to_be_in_viewport()
    for side in ("earlier", "later"):
        page.get_by_role("button", name=f"Show {side} text").click()
    whole = SAGA.format(KEEPER).split("\n\n")
    expect(page.locator("#reader .document > p")).to_have_text(whole)

    for later in ("And in summer?", "And in spring?"):
        expect(ask(page, later).locator(".source")).to_be_visible()
    assert f"user: {question}" in model.asked("answer")[-1].prompt
    page.fill("#question", "And in au")
    page.locator("#turns").evaluate(
        "log => new Promise((done) => { log.onscrollend = done; log.scrollTop = 30 })"
    )
    page.reload()
    expect(page.locator("#reader mark")).to_have_text(KEEPER)
    expect(page.locator("#turns")).to_have_js_property("scrollTop", 30)
    expect(page.locator("#method")).to_have_value("basic")
    expect(page.locator("#question")).to_have_value("And in au")
    page.locator(".chips").get_by_title("Odd").click()
    expect(page.locator("#details h2")).to_have_text("Odd")
    assert sorted(drawn(page)) == ["Odd", "Pia"]
    page.go_back()
    expect(page.locator("#reader")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#reader .document > p")).to_have_text(whole)

    calls, sent = len(model.asked("answer")), visit(page.url)
    expect(sent.locator("#reader mark")).to_have_text(KEEPER)
    expect(sent.locator("#question")).to_have_value(question)
    assert len(model.asked("answer")) == calls
    page.keyboard.press("Escape")
    expect(page.locator("#reader")).to_be_hidden()
    page.get_by_role("button", name="New conversation").click()
    expect(page.locator(".turn")).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".turn")).to_have_count(3)


def test_a_filtered_question_shows_its_steps_and_is_copied_with_its_sources(visit, url_of, tales, model):
    page = visit(url_of("served", tales, "office"))
    add_filter(page, "date", "from", "soon")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("cannot be compared with 'soon'")
    page.keyboard.press("Escape")
    for condition in (("speaker", "is", "ANN LEE"), ("folder", "is", "new/*"), ("date", "from", "2022")):
        add_filter(page, *condition)
    page.get_by_label("Remove the filter speaker is ANN LEE").click()

    release, steps = stall_answers(model), [Reply('[step] documents {"contains": "euros"}')]
    stall = model.intercept
    model.intercept = lambda call: steps.pop() if call.task == "answer" and steps else stall(call)
    page.fill("#question", "What is the fare in euros?")
    for composing in ({"isComposing": True}, {"keyCode": 229}):
        page.dispatch_event("#question", "keydown", {"key": "Enter", **composing})
    expect(page.locator(".turn")).to_have_count(0)
    page.dblclick("#send")
    turn, count = page.locator(".turn"), "Counted 1 of the 1 document that the filter allows"
    expect(turn.locator(".steps li")).to_contain_text(count)
    expect(turn.locator(".answer")).to_be_empty()
    release.set()
    turn.get_by_role("button", name="Copy with sources").click()
    expect(turn.locator(".answer")).to_contain_text(count)
    expect(turn.locator(".chip")).to_have_text(["folder is new/*", "date from 2022"])
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("What is the fare in euros?\n\nFilters: folder is new/*; date from 2022\n\n")
    assert re.search(r"\n\[\d] Ferry prices, 2024-03-01, .*new/fares-2024.md\n> .*is 15 euros.", copied)
    assert "12 euros" not in copied


def test_documents_are_sorted_grouped_downloaded_and_compared(visit, url_of, tales):
    page = visit(url_of("served", tales, "office") + "#documents")
    rows, panel = page.locator("#rows tbody tr"), page.locator("#document")
    page.get_by_role("button", name="Next").click()
    expect(rows).to_have_count(4)
    page.get_by_role("button", name="Columns").click()
    page.get_by_label("team").uncheck()
    page.keyboard.press("Escape")
    expect(page.locator("#rows th")).to_have_text(["Document", "date", "fare"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        saved = {row["id"]: (row["fare"], row["team"]) for row in csv.DictReader(file)}
    assert len(saved) == 54 and saved["old/fares-2021.md"] == ("12", "sea")
    assert [saved[f"row0{row}"][1] for row in range(3)] == [f"'{FORMULAS[0]}", f"'{FORMULAS[1]}", MARKUP]

    page.select_option("#group", "team")
    expect(rows.filter(has_text=MARKUP)).to_contain_text("16")
    page.select_option("#sum", "fare")
    expect(rows.filter(has_text="sea").locator("td")).to_have_text(["sea", "2", "27", "13.5", "12", "15"])
    rows.get_by_role("link", name="sea").click()
    expect(page.locator("#count")).to_contain_text("2 of 54 documents")
    for order in (["12", "15"], ["15", "12"]):
        page.get_by_role("button", name="fare").click()
        expect(rows.locator(".number")).to_have_text(order)

    rows.get_by_role("link", name="15", exact=True).click()
    expect(panel.locator("li[value='7'] mark")).to_have_text(["The", "fare", "is 15 euros."])
    expect(panel.locator(".document :is(h3, td)")).to_have_text(
        ["Ferry prices 🐧", "Dogs | cats", "Need a lead"]
    )
    assert panel.locator(".document a").count() == 0
    assert page.evaluate(MISPLACED_MARKS, FARES + "\n| a |\n|---|\n| kept | surplus |\n") == []
    panel.get_by_text("Versions (2): this is the latest").click()
    panel.get_by_role("link", name="What differs").click()
    expect(panel.locator(".change").last.locator("del, ins")).to_have_text(["12", "15"])
    page.evaluate("go", "#documents/new%2Fcall.txt")
    expect(panel).to_contain_text("It is 2 * 4 * 1.")


def test_an_answer_is_markdown_that_loads_and_links_nothing(visit, url_of, tales, model):
    inert = f"![x](picture.png) [here](elsewhere) <tel:1> {MARKUP} MAX_SIZE_2 2 * 3 * 4"
    model.intercept = answering(
        f"## Lamps\n\n**Bold *and* plain** *so **very** much* `a[1]*b*` \\*kept\\*\n\n{inert}\n\n"
        "3. one\n   - inner\n4. two\n\n"
        "| A | B |\n|---|---|\n| x \\| y | z |\n\n```py\nif a:\n    b[1]\n```\n\n> quoted\n\n"
        "שלום עולם. [cite:99]"
    )
    turn = ask(visit(url_of("served", tales), phone=True), "Who keeps the lighthouse?")
    expect(turn).to_have_attribute("aria-busy", "false")
    expected = {
        "h3": ["Lamps"],
        "strong > em": ["and"],
        "em > strong": ["very"],
        "> p": ["Bold and plain so very much a[1]*b* *kept*", inert, "שלום עולם."],
        "ol[start='3'] > li li": ["inner"],
        "td": ["x | y", "z"],
        "pre": ["if a:\n    b[1]"],
        "blockquote": ["quoted"],
        "p:dir(rtl)": ["שלום עולם."],
        ":is(a, img, script)": [],
    }
    assert {part: turn.locator(f".answer {part}").all_text_contents() for part in expected} == expected
    for control in ("#send", "#clear", "#statistics-tab"):
        expect(turn.page.locator(control)).to_be_in_viewport(ratio=1)
    assert turn.page.locator("#method").bounding_box()["width"] > 100


def test_an_answer_streams_and_can_be_stopped_and_failures_can_be_tried_again(visit, tales, model):
    with serving(tales.store, limits=Limits(questions=1)) as running:
        page, other = visit(running.url), visit(running.url)
        model.intercept = answering("It begins, " + "and goes on " * 2000, pause=0.1)
        turn = ask(page, "Who keeps the lighthouse?")
        expect(turn).to_contain_text("It begins, and")
        refused = ask(other, "Who keeps the lighthouse?")
        expect(refused.get_by_role("alert")).to_contain_text("at its limit of 1 questions")
        page.get_by_role("button", name="Stop").click()
        expect(turn).to_contain_text("Stopped before the end.")
        until(lambda: running.service.questions.taken == 0)

        # The embedder is down too.
        model.intercept = lambda call: error(404, "No such model.")
        refused.get_by_role("button", name="Try again").click()
        expect(refused.get_by_role("alert")).to_contain_text("The model is not answering.")
        refused.get_by_role("button", name="Quote without a model").click()
        expect(other.locator(".answer")).to_contain_text([KEEPER])
        model.intercept = answering("Rolf does [cite:99].")
        expect(ask(other, "Who keeps it?").locator(".answer")).to_have_text("Rolf does.")
    expect(ask(other, "Still there?").get_by_role("alert")).to_contain_text("The server does not answer.")
    other.get_by_role("link", name="Graph").click()
    expect(other.locator("#details").get_by_role("alert")).to_contain_text("The server does not answer.")


def test_a_token_gets_its_collections_and_leaves_nothing_behind(visit, tabs, known, model):
    def sign_in(token, told="needs a token"):
        expect(page.get_by_role("dialog")).to_contain_text(told)
        page.get_by_label("Access token").fill(token)
        page.keyboard.press("Enter")

    tokens = {"s3cret": Access(frozenset({"dense", "other"})), "next": Access(frozenset({"other"}))}
    with serving(known.store, Policy(tokens), Limits(daily_tokens=1), base_url=model.url) as running:
        page = visit(running.url)
        sign_in("wrong")
        sign_in("s3cret", "refused that token")
        expect(page.locator("#collection option")).to_have_text(["dense", "other"])
        expect(page.locator("#question")).to_be_focused()
        page.press("#collection", "ArrowDown")
        expect(page.locator("#collection")).to_have_value("other")
        assert "collection=dense" in page.url
        page.keyboard.press("Enter")
        expect(page.locator(".welcome h2")).to_have_text("Ask about other")
        expect(page.locator("#collection")).to_be_focused()

        turn = ask(page, "Whom does Ann know?")
        expect(turn.get_by_role("alert")).to_contain_text("has used up today's budget")
        turn.get_by_role("button", name="Quote without a model").click()
        expect(turn.locator(".answer")).to_contain_text("Ann knows")
        page.fill("#question", "Half a secret")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("dialog")).to_be_visible()
        assert (page.evaluate("sessionStorage.length"), page.url) == (0, f"{running.url}/")
        sign_in("next")
        expect(page.locator(".welcome")).to_be_visible()
        # A token that stops working takes its answers with it too.
        expect(ask(page, "Whom does Bob know?").get_by_role("alert")).to_be_visible()
        page.evaluate("token.value = 'revoked'; go('#documents')")
        expect(page.get_by_role("dialog")).to_be_visible()
        assert page.evaluate("[sessionStorage.length, turns.length]") == [0, 0]
        assert not any("s3cret" in url for url in tabs[0].requests)


def test_the_page_follows_a_reindex_and_a_rollback_and_an_old_citation_still_finds_its_words(
    visit, project, model
):
    def publish(text):
        """In a thread, where Playwright's event loop is not running."""
        with ThreadPoolExecutor() as thread:
            return thread.submit(project.write({"lamp.txt": text}).ask_model, **SETTINGS).result().id

    def served(snapshot):
        until(lambda: running.service.registry.entries["default"].index.snapshot == snapshot)

    model.intercept = answering(f"{KEEPER} [cite]")
    publish(f"Odd knows Pia\n\n{KEEPER}")
    with serving(project.store) as running:
        page = visit(running.url)
        source = ask(page, "Who keeps the lighthouse lamp burning?").locator(".source")
        expect(source).to_be_visible()
        served(publish(f"🐧🐧 Odd knows Pia\nPia knows Rolf\n\n{KEEPER}"))
        source.click()
        expect(page.locator("#banner")).to_contain_text("The index was updated")
        expect(page.locator("#totals")).to_contain_text("3 entities")
        expect(page.locator("#reader mark")).to_have_text(KEEPER)

        page.get_by_role("button", name="Dismiss").click()
        served(rollback(project.store, "default").id)
        page.get_by_role("link", name="Documents").click()
        expect(page.locator("#banner")).to_contain_text("The index was updated")
        expect(page.locator("#totals")).to_contain_text("2 entities")

        served(
            publish("Odd knows Pia\n\nThe lamp was put out for good, and nobody has been back since then.")
        )
        page.go_back()
        expect(page.locator("#reader .note")).to_contain_text(f"no longer says here:{KEEPER}")
        expect(page.locator("#reader mark")).to_have_count(0)

"""Asking questions on the served page."""

import re
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from graphrag_assets.server.access import Access, Policy
from graphrag_assets.server.limits import Limits
from graphrag_assets.store.history import rollback
from tests.analysis.explorer.browsing import (
    KEEPER,
    SAGA,
    SETTINGS,
    add_filter,
    ask,
    drawn,
    tell_tales,
)
from tests.analysis.graphs import MARKUP
from tests.fake_answers import records
from tests.fake_openai import Reply, error
from tests.server.running import serving, stall_answers, until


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

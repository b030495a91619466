"""Browsing the graph and the documents. A test that takes `explore` runs on both pages."""

import csv
import re

import pytest
from playwright.sync_api import expect

from graphrag_assets.analysis.explorer import page as explorer
from tests.analysis.explorer.browsing import (
    FARES,
    FORMULAS,
    MISPLACED_MARKS,
    SAMPLE_ANSWERS,
    SPOKES,
    TYPED,
    click_node,
    drawn,
    search,
    settle,
)
from tests.analysis.graphs import AWKWARD, MARKUP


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

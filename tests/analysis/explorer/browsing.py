"""A corpus for the explorer's tests, and the ways in which they use its pages."""

import json
import re
from itertools import combinations

from playwright.sync_api import expect

from tests.analysis.graphs import AWKWARD, KNOWS, MARKUP, extract_lines, lines
from tests.fake_openai import Reply
from tests.fake_replies import tagged

expect.set_options(timeout=30_000)
SETTINGS = {"gleanings": 0, "chunk_size": 1500, "max_relationships": 500, "max_community_size": 3}
TYPED = {
    "lodz": "Łódź",
    "the hatter": "Hatter",
    "tromso": "Tromsø",
    "strasse": "Hauptstraße",
    "o'connor": "O’Connor",
    "austria-hungary": "Austria–Hungary",
    "οδοσ": "Οδός",
    "京都": "東京都",
    "محمد": "مُحَمَّد",
}
SPOKES = 70
# Each of these takes two of JavaScript's units, and one code point.
SAGA = "🐧" * 20_500 + " Odd knows Pia\n{}\n\n" + "lull " * 4200 + "The end."
KEEPER = "Rolf keeps the lighthouse lamp burning 🔥 through winter."
DIARY = "---\ndate: {}-01-05\n---\nday {} was {}\nUna knows Vic"
_RING = [[f"Ring{group}{letter}" for letter in "abc"] for group in range(14)]
TALES = {
    "names.txt": lines(("Atlas", name) for name in TYPED.values()),
    "hub.txt": lines(("Hub", f"Spoke{number}") for number in range(SPOKES)),
    # Triangles in a ring, which Leiden joins in pairs and then splits again.
    "ring.txt": lines(
        pair for at, own in enumerate(_RING) for pair in (*combinations(own, 2), (own[0], _RING[at - 1][1]))
    ),
    "=cmd.txt": lines(combinations(AWKWARD, 2)),
    **{f"diary{day}.md": DIARY.format(2020 + day % 2, day, "long, " * 60) for day in range(11)},
    "saga #1?.txt": SAGA.format(KEEPER),
}
FARES = """---
title: Ferry prices
date: {year}-03-01
team: sea
---
# Ferry prices 🐧

The ferry leaves the quay at nine on every working day. Passengers board through the north gate.

4. Bikes go *free* on [all routes](routes/all.html "Routes"), all year &amp; all day.
7. Tickets are sold on board. The **fare** is {fare} euros.

| Animal | Rule |
|---|---|
| Dogs \\| cats | Need a `lead` |
"""
FORMULAS = ["=1+1", ' @a;"b"\n-c', MARKUP]
OFFICE = {
    "old/fares-2021.md": FARES.format(year=2021, fare=12),
    "new/fares-2024.md": FARES.format(year=2024, fare=15),
    "new/call.txt": "ANN LEE: Is the fare 9 euros?\n\nBO RAY: It is 2 * 4 * 1.\n\n" * 2,
    "staff.txt": lines([("Ann", "Bo")]),
    "rows.jsonl": "\n".join(
        json.dumps({"id": f"row{row:02}", "text": f"Note {row}.", "team": FORMULAS[row % 3]})
        for row in range(50)
    ),
}
# The ranges of a text whose marks hold other letters and digits than those that the range shows.
MISPLACED_MARKS = r"""(text) => {
    const letters = (own) => own.replace(/[^\p{L}\p{N}]/gu, "");
    const shown = text.replace(/\]\(.*?\)|&amp;|^\d\./gm, (markup) => " ".repeat(markup.length));
    const marked = (span) => el("div", {}, documentBlocks(text, span, true)).querySelectorAll("mark");
    return [...text.matchAll(/./gu)].map(({ index }) => [index, index + 9]).filter((span) =>
        letters([...marked(span)].map((mark) => mark.textContent).join("")) !==
        letters(shown.slice(...span)));
}"""
SAMPLE_ANSWERS = """async () => {
    const told = [];
    const get = (name, given) => source.get(name, { offset: 0, limit: 100, ...given });
    const tell = async (name, given, part) => told.push(part(await get(name, given)));
    const ids = ({ items }) => items.map((row) => row.id);
    const ends = ({ items }) => items.map((tie) => [tie.source.id, tie.target.id]);
    const spans = ({ items }) => items.map((row) => `${row.document_id} ${row.start_char}`);
    const drawing = (own) => [own.entities, own.relationships, own.among, own.total];
    await tell("drawing", {}, drawing);
    for (const search of ["sea", "ISLAND ross", "ton", "the sea"]) await tell("entities", { search }, ids);
    for (const id of ids(await get("entities", { limit: 4 }))) {
        await tell("drawing", { around: id }, drawing);
        await tell("claims", { entity: id }, spans);
        await tell("passages", { entity: id }, (page) => spans(page).sort());
        await tell("relationships", { entity: id }, ends);
    }
    for (const id of ids(await get("communities", { offset: 2, limit: 4 }))) {
        await tell("drawing", { community: id }, drawing);
        await tell("communities", { parent: id }, ids);
        await tell("evidence", { community: id, finding: 0 }, (page) => [spans(page), page.names]);
    }
    return told;
}"""
_WHERE = """([title, onLabel]) => {
    const { id } = drawn.nodes.find((node) => node.name === title);
    const label = labelBoxes.find((box) => box.id === id);
    if (!onLabel) return network.canvasToDOM(network.getPosition(id));
    return network.canvasToDOM({ x: label.x + label.half / 2, y: label.y + label.height / 2 });
}"""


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


class Tab:
    """A browser's tab that notes whatever a page should never do."""

    def __init__(self, page):
        self._page, self._faults, self._own = page, [], None
        self.requests = []
        page.on("pageerror", lambda error: self._faults.append(error))
        page.on("dialog", lambda dialog: (self._faults.append(dialog), dialog.dismiss()))
        page.on("console", self._logged)
        page.on("request", lambda sent: self.requests.append(sent.url))

    def open(self, url, phone=False, scheme="light"):
        self._own = re.split("[?#]", url)[0]
        self._page.set_viewport_size({"width": 320 if phone else 1000, "height": 640})
        self._page.emulate_media(color_scheme=scheme)
        self._page.goto(url)
        return self._page

    def clear(self):
        """Leaves the page, and gives its faults."""
        if not self._own:
            return []
        # The page saves its draft as it leaves.
        self._page.evaluate("sessionStorage.clear(); Storage.prototype.setItem = () => {}; null")
        self._page.goto("about:blank")
        faults = self._faults + [
            url for url in self.requests if not url.startswith((self._own, "data:", "blob:"))
        ]
        self._faults, self.requests, self._own = [], [], None
        return faults

    def _logged(self, message):
        # The browser also logs each status that is not a success.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self._faults.append(message.text)


def settle(page):
    expect(page.locator("#details")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#graph")).to_have_attribute("aria-busy", "false")
    page.evaluate("new Promise(requestAnimationFrame)")


def click_node(page, title, on_label=False):
    settle(page)
    page.locator("#graph canvas").click(position=page.evaluate(_WHERE, [title, on_label]))


def drawn(page):
    settle(page)
    return page.evaluate("drawn.nodes.map((node) => node.name)")


def search(page, typed, title=None):
    page.fill("#search", typed)
    page.press("#search", "Enter")
    expect(page.locator("#details h2")).to_have_text(title or typed)


def add_filter(page, field, condition, value):
    page.get_by_role("button", name="Add filter").click()
    page.get_by_label("Field", exact=True).select_option(field)
    page.get_by_label("Condition").select_option(condition)
    if field in ("folder", "speaker"):
        page.locator("select[aria-label=Value]").select_option(value)
    else:
        page.get_by_label("Value").fill(value)
    page.get_by_role("button", name="Add", exact=True).click()


def ask(page, question):
    page.fill("#question", question)
    page.press("#question", "Enter")
    return page.locator(".turn").last

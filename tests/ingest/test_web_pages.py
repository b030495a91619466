"""A page's forms, Confluence's macros, and what is left out as a site's boilerplate."""

import pytest

from tests.ingest.reading import read, texts
from tests.ingest.test_markup import shown

MAIN = '<main id="m"><p>Calm.</p></main>'
MENU = '<nav><a href="/">Home</a></nav>'


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<input type=checkbox>Approved<input type=CHECKBOX checked>Rejected", "[ ] Approved [x] Rejected"),
        ("<input type=radio name=a checked style='display:none'>No", "[x] No"),
        ("<span role=checkbox aria-checked=true>Paid</span>", "[x] Paid"),
        ("Risk:<select><option>Low<option selected>High</select>", "Risk: High"),
        ("<select multiple><option selected>a<option>b<option selected>c</select>", "a, c"),
        ("Ship:<input value=Maud><input type=hidden value=x><input type=password value=y>", "Ship: Maud"),
        (
            "<style>.c1{text-decoration:line-through}</style>Pets <span class='c0 c1'>not</span>",
            "Pets ~~not~~",
        ),
        ("<ul><li style='text-decoration: line-through'>a<li>b</ul>", "- ~~a~~\n\n- b"),
        ("<del><p>a<p>b</p></del><p style='text-decoration:line-through'>c", "~~a~~\n\n~~b~~\n\n~~c~~"),
    ],
    ids=range(9),
)
def test_answers_and_struck_text_are_shown(tmp_path, page, text):
    assert shown(tmp_path, page) == text


@pytest.mark.parametrize(
    ("page", "text"),
    [
        (
            '<ac:structured-macro ac:name="code"><ac:parameter ac:name="language">bash</ac:parameter>'
            "<ac:plain-text-body><![CDATA[millctl restart <queue> && ls]]></ac:plain-text-body>"
            "</ac:structured-macro>",
            "```\nmillctl restart <queue> && ls\n```",
        ),
        (
            'Then follow <ac:link><ri:page ri:content-title="Smoke tests"/></ac:link>.',
            "Then follow Smoke tests.",
        ),
        (
            '<ac:link><ri:page ri:content-title="A"/><ac:plain-text-link-body><![CDATA[this]]>'
            "</ac:plain-text-link-body></ac:link>",
            "this",
        ),
        (
            "<ac:task><ac:task-id>1</ac:task-id><ac:task-status>incomplete</ac:task-status>"
            '<ac:task-body>Sign by <time datetime="2025-03-04"/>.</ac:task-body></ac:task>',
            "[ ] Sign by 2025-03-04.",
        ),
        (
            'State:<ac:structured-macro><ac:parameter ac:name="colour">Red</ac:parameter>'
            '<ac:parameter ac:name="title">'
            'BLOCKED</ac:parameter></ac:structured-macro><ac:emoticon ac:name="cross"/>',
            "State: BLOCKED (cross)",
        ),
        ('<ul class="inline-task-list"><li class="checked">a<li>b</ul>', "- [x] a\n\n- [ ] b"),
        ("<script>//<![CDATA[\n</script>Calm.<script>//]]></script>", "Calm."),
    ],
    ids=range(7),
)
def test_confluence_reads_as_it_is_shown(tmp_path, page, text):
    assert shown(tmp_path, page) == text


def test_a_sites_banners_are_left_out_and_listed(tmp_path):
    page = f"""<header><a href="#m">Skip to content</a></header>
        <div role="dialog">We use cookies from Meta Pixel. <button>Accept All</button></div>
        <ul><li><a lang=de hreflang=de href=a>Deutsch</a><li><a lang=fr hreflang=fr href=b>Français</a></ul>
        <div role="navigation">Related</div>{MAIN}<footer>Site by Pixelwright Studio.</footer>"""
    reading = read(tmp_path, {"a.html": page})
    [discard] = reading.discards
    assert texts(reading) == ["Calm."]
    assert "Meta Pixel" in discard.reason and "Pixelwright" in discard.reason


@pytest.mark.parametrize(
    "page",
    [
        f"{MAIN}<footer>Kept: signed by the board.</footer>",
        f"{MENU}<p>Calm.</p><footer>Kept, since no content is marked as the main one.</footer>",
        f"{MENU}<header>Kept: this rule is withdrawn.</header>{MAIN}",
        f"{MENU}<header><h1><a href=/>Kept</a></h1></header>{MAIN}",
        "<header><a href=/a>Kept as a byline</a></header><p>Calm.",
        f"{MENU}<main><article><footer><a href=/a>Kept</a></footer></article></main>",
        f"{MENU}<main>Calm.<a href=#n>1</a></main><footer><p id=n>Kept as a footnote.</footer>",
        f"{MENU}{MAIN}<aside>Kept</aside>",
        f"{MENU}<main></main><footer>Kept</footer>",
        f"{MAIN}<div role=dialog>Kept: the captain's life. <button>Close</button></div>",
        "<p>Calm.<div class=cookie-recipe>Kept: bake the cookies. <a href=/a>More</a></div>",
        "<div class=cookie-notice><h1>Cookies</h1>Kept: our cookie policy. <a href=/a>More</a></div>",
        "<div class=cookie-notice>Kept, as all that the cookie page says. <a href=/a>More</a></div>",
        f"<div role=navigation><main>Kept</main></div>{MENU}",
    ],
    ids=range(14),
)
def test_text_that_may_be_content_stays(tmp_path, page):
    assert "Kept" in shown(tmp_path, page)

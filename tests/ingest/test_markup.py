import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from graphrag_assets.ingest.formats.html import PageText
from tests.ingest.reading import metadata, read, refusal, rows, texts


@pytest.mark.parametrize(
    ("content", "title"),
    [
        ("# The *Fram* and [`Gjøa`](g.md) &amp; C# #\n\nShips.", "The Fram and Gjøa & C#"),
        ("Fram\n====\n\nA ship.", "Fram"),
        ("![badge](b.png)\n\n# Fram", "Fram"),
        ("## Fram\n\nA ship.", "Fram"),
        ("A ship.\n\n## History", "log"),
        ("```sh\n# install\n```\n", "log"),
        ("---\nTitle: 'Fram: a ship'\n---\n# Other", "Fram: a ship"),
        ("---\n# a comment\ndraft: no\n---\n# Fram", "Fram"),
        ("---\ntitle: [broken\n---\n# Fram", "Fram"),
        ("---\na: &a [x, x]\nb: [*a, *a]\n---\n# Fram", "Fram"),
    ],
)
def test_markdown_gives_its_title_and_keeps_its_text(tmp_path, content, title):
    assert rows(read(tmp_path, {"log.md": content})) == [("log.md", title, content)]


def test_front_matter_becomes_metadata_as_typed(tmp_path):
    reading = read(
        tmp_path, {"a.md": "---\r\ntitle: Fram\r\ncode: 007\r\ntags: [no, 1.10]\r\n---\r\nA ship."}
    )
    assert metadata(reading) == [{"code": "007", "tags": ["no", "1.10"]}]


def test_a_page_reads_as_a_browser_shows_it(tmp_path):
    page = """<!doctype html><title> The
        Fram </title><meta name=Author content="C. Archer"><style>p {}</style>
        <nav>Home</nav><h1>Fram</h1><script>let a = "<p>no</p>"</script><!-- no -->
        <p>Built <b>in</b>
        Lar<i>vik</i> &amp; &lt;launched&gt;<br>in 1892.<p hidden>No.</p><p style="display: none">No.</p>
        <div>Crew:<ul><li>Nansen<li>Sverdrup</ul>and more</div>
        <table><tr><th>Year<th>Sea<tr><td>1911<td>Ross</table><pre>  a\n    b</pre>"""
    reading = read(tmp_path, {"a.HTM": page})
    blocks = [
        "# Fram",
        "Built in Larvik & <launched>\nin 1892.",
        "Crew:",
        "- Nansen",
        "- Sverdrup",
        "and more",
    ]
    text = "\n\n".join([*blocks, "| Year | Sea |\n| --- | --- |\n| 1911 | Ross |", "```\n  a\n    b\n```"])
    assert (rows(reading), metadata(reading)) == ([("a.HTM", "The Fram", text)], [{"author": "C. Archer"}])


def test_a_page_without_a_title_takes_its_heading_or_its_name(tmp_path):
    reading = read(
        tmp_path, {"a.html": "<title></title><h1>Fram</h1>", "b.html": "<svg><title>x</title></svg>y"}
    )
    assert reading.documents["title"].to_list() == ["Fram", "b"]


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [("iso-8859-2", "iso-8859-2", "Łódź"), ("ISO-8859-1", "cp1252", "“é”"), ("iso-8859-1", "utf-8", "Łódź")],
)
def test_a_declared_charset_counts_unless_the_page_is_utf8(tmp_path, label, encoding, text):
    reading = read(tmp_path, {"a.html": f'<meta charset="{label}"><p>{text}'.encode(encoding)})
    assert (texts(reading), reading.warnings) == ([text], [])


def test_a_self_closed_script_does_not_swallow_the_page(tmp_path):
    assert texts(read(tmp_path, {"a.xhtml": '<head><script src="a.js"/></head><p>Calm.</p>'})) == ["Calm."]


def test_unclosed_tags_may_nest_deeper_than_python_recurses(tmp_path):
    assert texts(read(tmp_path, {"a.html": "<div>" * 3000 + "Calm."})) == ["Calm."]


def test_a_page_that_only_scripts_fill_is_refused(tmp_path):
    assert "no text" in refusal(read(tmp_path, {"a.html": "<div id=app></div><script>go()</script>"}))


def test_a_page_nested_past_the_limit_is_refused(tmp_path):
    assert "limit" in refusal(read(tmp_path, {"a.html": "<div>" * 500_000 + "Calm."}))


def shown(tmp_path, page):
    (text,) = texts(read(tmp_path, {"a.html": page}))
    return text


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("10<sup>6</sup> m, 2<sup>n+1</sup>, 10<sup>−3</sup>", "10^6 m, 2^(n+1), 10^−3"),
        ("Tom Crean<sup><a href=#n>2</a></sup> and Wild<sup>[3]</sup>", "Tom Crean^2 and Wild[3]"),
        ("5<span style='vertical-align: super'>2 </span>men on the 1<sup>st</sup>", "5^2 men on the 1st"),
        ("CO<sub>2</sub>, 101<sub>2</sub>, x<sub>i</sub>", "CO2, 101_2, x_i"),
        ("<del>20</del> 28 days", "~~20~~ 28 days"),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", "(1/(x^2))"),
        ("<h2>The <b>ship</b><br>Fram</h2><p># of men", "## The ship Fram\n\n\\# of men"),
        (
            "<ol start=4><li>a<ul><li>b</ul><li hidden>x<li>c<li value=9>d</ol>",
            "4. a\n\n   - b\n\n5. c\n\n9. d",
        ),
        ("<ol type=I reversed><li>a<li>b</ol>", "II. a\n\nI. b"),
        ("<pre>a<br>```<span hidden>x</span></pre>", "````\na\n```\n````"),
        ("<table><tr><td>Menu<td><h1>Fram</h1><p>A ship.</table>", "Menu\n\n# Fram\n\nA ship."),
        ("<table><tr><td><td><p>Fram<p>A ship.<td></table>", "Fram\n\nA ship."),
        ("<ul><li>" * 500 + "Calm.", "- " * 39 + "Calm."),
    ],
    ids=range(13),
)
def test_what_a_page_shows_by_layout_is_written_as_markdown(tmp_path, page, text):
    assert shown(tmp_path, page) == text


def test_blank_and_merged_cells_keep_the_others_in_their_columns(tmp_path):
    page = """<table><tr><td colspan=99>Claims
        <tr><th>Person<th>Approved by<th>Rejected by
        <tr><td rowspan=2><p>Dora Lund<td><td>Carl Holm
        <tr><td><img alt=yes><td>a|b<br>c
        <tr><td>Erik Moe<td colspan=2>pending</table>"""
    assert shown(tmp_path, page).split("\n") == [
        *("Claims", "", "| Person | Approved by | Rejected by |", "| --- | --- | --- |"),
        "| Dora Lund |  | Carl Holm |",
        "| Dora Lund | yes | a\\|b; c |",
        "| Erik Moe | pending | pending |",
    ]


@given(st.lists(st.lists(st.sampled_from(["", "a", "b | c", "- d"]), min_size=3, max_size=3), max_size=5))
def test_a_markdown_parser_finds_each_cell_where_the_page_had_it(table):
    table = [["x", "y", "z"], *filter(any, table)]
    page = "<table>" + "".join("<tr><td>" + "<td>".join(row) for row in table)
    [text] = PageText().blocks(LexborHTMLParser(page).body)
    cells = [token.content for token in MarkdownIt().enable("table").parse(text) if token.type == "inline"]
    assert cells == [cell for row in table for cell in row]


def test_merged_cells_cannot_make_a_table_endless(tmp_path):
    page = "<table>" + "<tr><td colspan=1000 rowspan=0>x" * 3000
    assert "more cells than the limit" in refusal(read(tmp_path, {"a.html": page}))


@pytest.mark.parametrize(("after", "title"), [("<p>", "Fram"), ("<br>", "Fram"), (" ", "a")])
def test_an_unclosed_heading_does_not_make_the_page_its_title(tmp_path, after, title):
    [(_, found, text)] = rows(read(tmp_path, {"a.html": f"<h1>Fram{after}" + "She sailed. " * 900}))
    assert (found, text.count("She sailed.")) == (title, 900)


def test_a_title_is_cut_in_every_format_with_a_warning(tmp_path):
    long = "Fram " * 900
    files = {"a.md": f"# {long}", "b.html": f"<title>{long}</title>x", "c.csv": f"title,text\n{long},x"}
    reading = read(tmp_path, files)
    assert [len(title) for title in reading.documents["title"]] == [300] * 3
    assert reading.warnings == ["a.md, b.html, c.csv: a title was cut to 300 characters."]

import pytest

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
    blocks = ["Fram", "Built in Larvik & <launched>\nin 1892.", "Crew:", "Nansen", "Sverdrup", "and more"]
    text = "\n\n".join([*blocks, "Year | Sea", "1911 | Ross", "  a\n    b"])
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

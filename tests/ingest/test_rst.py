import pytest
from docutils.parsers.rst import directives, roles
from hypothesis import given
from hypothesis import strategies as st

from graphrag_assets.ingest.formats import rst
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.settings import Settings
from tests.ingest.reading import metadata, read, refusal, rows, texts

GRID = """\
+------+------+
| Ship | Year |
+======+======+
| Fram | 1892 |
+      +------+
|      | 1910 |
+------+------+
"""


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "Ships\n:::::\n\nThey\n*float*.\n\nFram of Larvik\n.....\n\nx",
            "# Ships\n\nThey float.\n\n## Fram of Larvik\n\nx",
        ),
        ("* rope\n\n  (c) tar\n  (#) salt", "- rope\n\n  (c) tar\n  (d) salt"),
        ("Run::\n\n    a *b\n      c", "Run:\n\n```\na *b\n  c\n```"),
        (
            ".. code-block:: sh\n   :caption: Setup\n   :linenos:\n\n   ls *",
            "caption: Setup\n\n```\nls *\n```",
        ),
        (".. code::\n\n   :a: b\n   c", "```\n:a: b\nc\n```"),
        (".. math:: a \\le b", "```\na \\le b\n```"),
        (GRID, "| Ship | Year |\n| --- | --- |\n| Fram | 1892 |\n| Fram | 1910 |"),
        (
            ".. list-table:: Fleet\n\n   * - a\n     - b\n   * - 1\n     - 2",
            "Fleet\n\n| a | b |\n| --- | --- |\n| 1 | 2 |",
        ),
        (".. warning:: Do not\n   sail.\n\n   It is icy.", "Warning: Do not sail.\n\nIt is icy."),
        (".. deprecated:: 3.1\n   Use ``row``.", "Deprecated: 3.1 Use `row`."),
        (".. py:function:: sail(to)\n\n   :param to: A port.", "Function: sail(to)\n\nparam to: A port."),
        (
            ".. figure:: a.png\n   :alt: A ship\n   :width: 3\n\n   The Fram",
            "Figure: a.png\nalt: A ship\n\nThe Fram",
        ),
        (
            "See :pep:`8`, :rfc:`mail <822#a>` and :ref:`the log <log>`.",
            "See PEP 8, mail (RFC 822) and the log.",
        ),
        (":any:new:`Fram`, 10\\ :sup:`6` and :del:`not`", "Fram, 10^6 and ~~not~~"),
        (
            "A [1]_ b [#]_ c [#x]_\n\n.. [1] One\n.. [#x] Ex\n.. [#] Two",
            "A [^1] b [^#1] c [^x]\n\n[^1]: One\n\n[^x]: Ex\n\n[^#1]: Two",
        ),
        (
            "|Ship| by `Archer <https://a.example>`_ |v|\n\n.. |ship| replace:: Fram\n.. a comment",
            "Fram by Archer |v|",
        ),
        ("On |day|.\n\n.. |day| date::", "On day."),
        ("keel\n   The spine.\n\n-v  Be loud.", "keel\n\nThe spine.\n\n-v\n\nBe loud."),
        ("+---+\n| Fram |\n+--+", "```\n+---+\n| Fram |\n+--+\n```"),
    ],
)
def test_rst_becomes_markdown(tmp_path, source, expected):
    assert texts(read(tmp_path, {"a.rst": source})) == [expected]


@pytest.mark.parametrize(
    "source",
    [
        "Title: Ice\nStatus: Draft\nAuthor: Ana Berg,\n   *Bo* Lund\n\nAbstract\n========\n\nCold.",
        "===\nIce\n===\n\n:Status: Draft\n:Author: Ana Berg,\n   Bo Lund\n\nCold.",
        ".. _ice:\n\nIce\n===\n\nStatus: Draft\nAuthor: Ana Berg, Bo Lund\n\nCold.",
    ],
)
def test_fields_at_the_top_are_metadata_and_text(tmp_path, source):
    reading = read(tmp_path, {"a.rst": source})
    [(_, title, text)] = rows(reading)
    assert (title, metadata(reading)) == ("Ice", [{"status": "Draft", "author": "Ana Berg, Bo Lund"}])
    assert "Status: Draft\nAuthor: Ana Berg, Bo Lund" in text


@pytest.mark.parametrize(
    "form",
    [
        ".. include:: {}",
        ".. literalinclude:: {}",
        ".. raw:: html\n   :file: {}",
        ".. csv-table::\n   :file: {}",
        ".. csv-table::\n   :url: file://{}",
        "|a|\n\n.. |a| raw:: html\n   :file: {}",
    ],
)
def test_no_other_file_is_read(tmp_path, form):
    (secret := tmp_path / "secret").write_text("walrus,tusk")
    reading = read(tmp_path / "source", {"a.rst": f"Ships.\n\n{form.format(secret)}\n"})
    assert "Ships." in texts(reading)[0] and "walrus" not in texts(reading)[0]
    assert ("include" in form) == any("not followed" in warning for warning in reading.warnings)


def test_a_very_long_list_keeps_every_item_and_its_number(tmp_path):
    source = "".join(f"{n}. Ship\n\n   {n} tons\n\n" for n in range(1, 400))
    assert texts(read(tmp_path, {"a.rst": source}))[0].split() == source.split()


def test_docutils_is_left_as_it_was(tmp_path):
    before = directives.directive, roles.role
    read(tmp_path, {"a.rst": ".. note:: x"})
    assert (directives.directive, roles.role) == before


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("x" * 2_000_001, "limit of 2 MB"),
        ("x\n" * 50_001, "limit of 50,000"),
        ("- " * 60 + "x", "limit of 50 levels"),
        ("- " * 5000 + "x", "limit of 50 levels"),
        ("|a0|\n\n" + "".join(f".. |a{n}| replace:: {f'|a{n + 1}| ' * 10}\n" for n in range(12)), "expand"),
    ],
    ids=["size", "lines", "depth", "recursion", "substitutions"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, source, reason):
    assert reason in refusal(read(tmp_path, {"a.rst": source}))


FORMS = ["{}", "- {}", "{}\n=====", "{}\n~~", "   {}", ".. odd:: {}", ".. odd::\n\n   {}", ":odd:`{}`", "*{}",
         ":{}: x", "| {}", ".. table:: {}", ".. list-table::\n\n   {}", "== ==\n{} x", ".. [1] {}", ">>> {}",
         "::\n\n  {}", "#. {}", ".. odd::\n   :key: {}", "`{}`_"]  # fmt: skip


@given(st.lists(st.sampled_from(FORMS), min_size=1, max_size=6))
def test_no_word_is_lost_however_broken_the_markup(tmp_path_factory, forms):
    words = [f"word{n}" for n in range(len(forms))]
    path = tmp_path_factory.getbasetemp() / "any.rst"
    path.write_text("\n\n".join(map(str.format, forms, words)))
    [document] = rst.read(InputFile("any.rst", path, Settings()))
    assert [word for word in words if word not in document.text] == []

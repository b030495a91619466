"""What a model is shown of the documents, and which of their words its statements are given."""

import json
import re

import pytest
from markdown_it import MarkdownIt

from graphrag_assets import Index, UsageError
from graphrag_assets.evidence.rendering import plain, quoted
from tests.fake_answers import parts, records, shown
from tests.fake_openai import Reply
from tests.fake_replies import tagged
from tests.project import Project
from tests.query.answers import METHODS, WRITING, assert_cited, chats, number_of, pointer_at, quotes

CODE = "```python\nif sys.argv[1]:\n    clip(MAX_SIZE, [0, 1])\n```"
TABLE = "| Flag | Default |\n|---|---|\n| depth | [3, 224] |"
VERSIONS = "These versions are supported:\n\n- Alder 4\n- Birch 7"
MANUAL = (
    "---\ntitle: Tool manual\nsummary: The spindle tool trims wool quickly\n---\n\n# Tool manual\n\n"
    f"## Setup\n\nThe spindle trims wool.\n\n{VERSIONS}\n\nOlder ones fail.\n\n"
    f"## Use\n\nRun the clipping script like this:\n\n{CODE}\n\n{TABLE}\n"
)
CALL = (
    "ANA RUIZ: Spending will follow customer demand.\nBO LIND: Margins were flat.\n"
    "ANA RUIZ: Freight rates worry me.\nBO LIND: Freight rates worry me as well.\n"
)
ROWS = [
    {"id": "old", "date": "2019-02-01", "author": "Ida Holt", "text": "Staff get 20 days of leave."},
    {"id": "new", "date": "2025-02-01", "author": "Jon Berg", "text": "Staff get 28 days of leave."},
    {"id": "call", "title": "Spring call", "date": "2024-04-09", "text": CALL},
    {"id": "eva", "text": "At the Orla Guild, Eva Moe wants cheaper looms for the weavers."},
    {"id": "per", "text": "At the Orla Guild, Per Dahl fears rising timber prices."},
    {"id": "liv", "text": "At the Orla Guild, Liv Sand plans a night school. The guild hall burned in 1931."},
    {"id": "fire", "text": "Members of the Orla Guild met Liv Sand. The guild hall burned down in 1931."},
]


@pytest.fixture(scope="module")
def papers(tmp_path_factory, clean_environment):
    project = Project(tmp_path_factory.mktemp("papers"))
    project.write({"manual.md": MANUAL, "rows.jsonl": "\n".join(map(json.dumps, ROWS))})
    project.index(dagster=False)
    return project


@pytest.fixture
def ask(papers, server):
    """Ask basic search, whose model makes a statement and cites the passage with a title."""
    index = Index.open(papers.store.root, model="stand-in")

    def asked(question, statement, title):
        server.intercept = lambda call: Reply(
            f"{statement} [cite:{number_of(call.prompt, f'Passage of {title}')}]."
        )
        return index.ask(question, "basic")

    return asked


def test_a_passage_reaches_the_model_as_written(ask, server):
    ask("How is the script run?", "So", "Tool manual")
    assert f"{CODE}\n\n{TABLE}" in re.sub(r"<\d+>", "", chats(server)[0].prompt)


@pytest.mark.parametrize("method", ["basic", "local"])
def test_dates_and_authors_reach_the_model_the_later_first(papers, server, method):
    Index.open(papers.store.root, model="stand-in").ask("How many days of leave do staff get now?", method)
    prompt = chats(server)[0].prompt
    new, old = (prompt.index(f"(Date: {row['date']}; author: {row['author']}") for row in ROWS[1::-1])
    assert new < old


def test_a_question_on_change_shows_the_model_the_earliest_first(papers, server):
    Index.open(papers.store.root, model="stand-in").ask("How did staff leave change over time?", "basic")
    prompt = chats(server)[0].prompt
    assert prompt.index("20 days") < prompt.index("28 days")


def test_every_period_reaches_the_model_however_long_its_passage(build, project, server):
    filler = "The weather was discussed at length. " * 60
    years = range(2011, 2019)
    build(
        [
            {"id": f"r{y}", "date": f"{y}-06-01", "text": f"{filler}Wool sales were {y - 2000} tons."}
            for y in years
        ]
    )
    index = Index.open(project.store.root, model="stand-in")
    index.ask("How did wool sales change over time?", "basic", context_tokens=1500)
    assert re.findall(r"were (\d+) tons", chats(server)[0].prompt) == [str(year - 2000) for year in years]


def test_a_quote_is_one_speakers_and_says_whose(ask):
    answer = ask(
        "What was said?", "Spending will match customer demand, and margins were flat", "Spring call"
    )
    assert [(c.speaker, c.date, c.quote) for c in answer.citations] == [
        ("ANA RUIZ", "2024-04-09", "ANA RUIZ: Spending will follow customer demand."),
        ("BO LIND", "2024-04-09", "BO LIND: Margins were flat."),
    ]


@pytest.mark.parametrize(
    ("statement", "speakers"),
    [
        ("Bo said that spending will follow demand", []),
        ("Lind is worried by freight rates", ["BO LIND"]),
    ],
)
def test_a_view_is_quoted_only_from_the_speakers_it_is_given_to(ask, statement, speakers):
    answer = ask("What did Bo say about spending and freight?", statement, "Spring call")
    assert sorted(citation.speaker for citation in answer.citations) == speakers


def test_a_speakers_name_alone_is_cited_for_what_was_asked(ask):
    [citation] = ask("Who said that margins were flat?", "Bo Lind", "Spring call").citations
    assert citation.quote == "BO LIND: Margins were flat."


def test_a_statement_gets_the_items_that_say_it_and_not_the_whole_list(ask):
    assert quotes(ask("Which versions work?", "Birch 7 is supported", "Tool manual")) == ["- Birch 7"]


def test_front_matter_is_not_quoted(ask):
    [citation] = ask("What trims wool?", "The spindle tool trims wool quickly", "Tool manual").citations
    assert citation.quote == "The spindle trims wool."


@pytest.mark.parametrize("statement", ["Staff get free meals and a bicycle", "Staff get 35 days of leave"])
def test_a_weak_match_is_no_citation(ask, statement):
    answer = ask("What do staff get?", statement, "new")
    assert (answer.text, answer.citations) == (f"{statement}.", []) and statement in answer.warnings[0]


@pytest.mark.parametrize("statement", ["Yes", "Die Belegschaft hat jetzt 28 Tage bezahlten Urlaub"])
def test_a_bare_yes_and_another_language_keep_their_citation(ask, statement):
    [citation] = ask("Do staff get leave?", statement, "new").citations
    assert citation.document_id == "new"


@pytest.mark.parametrize(
    ("statement", "documents"),
    [
        (
            "Eva Moe wants cheaper looms, Per Dahl fears rising timber prices, and Liv Sand plans a school",
            ["eva", "liv", "per"],
        ),
        ("The guild hall burned in 1931", ["fire", "liv"]),
    ],
)
def test_a_global_statement_cites_each_document_that_it_rests_on(papers, server, statement, documents):
    def reply(call):
        if call.task == "global_map":
            cited = [number for number, _ in records(call.prompt)]
            return Reply({"points": [{"text": statement, "records": cited, "score": 90}]})
        [(_, point)] = shown(call.prompt)
        said = [
            f"1.{n}"
            for n, text in parts(point)
            if any(w in statement and w in text for w in ("looms", "timber", "school", "burned"))
        ]
        return Reply(f"{statement} [cite:{', '.join(said)}].")

    server.intercept = reply
    answer = Index.open(papers.store.root, model="stand-in").ask("What of the Orla Guild?", "global")
    assert_cited(answer, papers)
    assert sorted(citation.document_id for citation in answer.citations) == documents


@pytest.fixture
def pointing(papers, server):
    """Ask basic search, whose model makes a statement and points at the sentences with some words."""

    def asked(statement, *words, more=""):
        server.intercept = lambda call: Reply(
            f"{statement} [cite:{', '.join(pointer_at(call.prompt, each) for each in words)}{more}]."
        )
        return Index.open(papers.store.root, model="stand-in").ask(
            "What of leave, freight and tools?", "basic"
        )

    return asked


@pytest.mark.parametrize(
    "statement", ["Employees are entitled to four weeks off", "Die Belegschaft hat vier Wochen Urlaub"]
)
def test_a_pointer_is_the_citation_even_where_no_word_is_shared(pointing, papers, statement):
    answer = pointing(statement, "28 days")
    assert quotes(answer) == ["Staff get 28 days of leave."] and not answer.warnings
    assert_cited(answer, papers)


def test_neighbouring_sentences_make_one_quote_unless_the_speaker_changes(pointing):
    assert quotes(pointing("Two versions work", "These versions", "Alder", "Birch")) == [VERSIONS]
    assert len(quotes(pointing("Both worry about freight", "ANA RUIZ: Freight", "BO LIND: Freight"))) == 2


def test_a_row_of_a_short_table_is_quoted_with_its_header(pointing):
    assert quotes(pointing("The depth is 3 by 224", "| depth")) == [TABLE]


def test_a_pointer_at_nothing_is_dropped_with_a_warning(pointing):
    answer = pointing("Staff get 28 days of leave", "28 days", more=", 1.77")
    assert quotes(answer) == ["Staff get 28 days of leave."] and "1.77" in answer.warnings[0]


def test_a_pointer_at_another_subject_gives_way_to_the_sentence_that_says_it(pointing):
    answer = pointing("The mayor resigned in disgrace", "Alder")
    assert not answer.citations and "another subject" in answer.warnings[0]
    answer = pointing("The clipping script is run like so", "The spindle trims")
    assert quotes(answer) == ["Run the clipping script like this:"]


def test_a_sentence_may_take_its_subject_from_the_one_before(pointing):
    answer = pointing("Anything below Birch is unsupported", "Older ones fail")
    assert quotes(answer) == ["Older ones fail."] and not answer.warnings


def test_a_pointer_at_another_figure_gives_way_only_to_a_sentence_that_has_the_figure(pointing):
    assert quotes(pointing("Birch 7 is a supported version", "Alder 4"))[0].endswith("- Birch 7")
    assert quotes(pointing("Staff get 4 weeks of leave", "28 days")) == ["Staff get 28 days of leave."]


@pytest.mark.parametrize("method", METHODS)
def test_a_model_that_marks_nothing_still_gets_sources(papers, server, method):
    said = "Eva Moe wants cheaper looms for the weavers."
    server.intercept = lambda call: (
        Reply(f"{said} Cats purr loudly.") if call.task == WRITING[method] else None
    )
    pieces = []
    answer = Index.open(papers.store.root, model="stand-in").ask(
        "Looms of Eva Moe?", method, on_text=pieces.append
    )
    assert [c.document_id for c in answer.citations] == ["eva"] and "".join(pieces) == answer.text
    assert "may not bear this out" in answer.text and "cited nothing" in answer.warnings[0]


MINUTES = """# Council

## 2022-02-07

We discussed these:

- the [budget](https://example.test/moved-tracker-migration) for spring
- new members
- The bug tracker will move to another host.

Der Umsatz betrug 15 Millionen Euro. Der Umsatz betrug immer Millionen.
"""


@pytest.mark.parametrize(
    ("statement", "found"),
    [
        ("On 2022-02-07 the tracker was to be moved", ["- The bug tracker will move to another host."]),
        ("Der Umsatz betrug 15 Millionen", ["Der Umsatz betrug 15 Millionen Euro."]),
        ("Der Umsatz betrug 1,5 Millionen", []),
    ],
)
def test_the_scorer_quotes_no_heading_link_or_other_figure(project, server, statement, found):
    project.write({"minutes.md": MINUTES}).index(dagster=False)
    server.intercept = lambda call: Reply(f"{statement} [cite:1].")
    assert quotes(Index.open(project.store.root, model="stand-in").ask("What happened?", "basic")) == found


@pytest.mark.parametrize("method", [*METHODS, "lazy"])
def test_every_answer_prompt_says_how_much_was_read_and_the_newest_date(papers, server, method):
    Index.open(papers.store.root, model="stand-in").ask(
        "Who leads the Orla Guild?", method, context_tokens=600
    )
    first = tagged(chats(server)[-1].prompt, "records").partition("\n")[0]
    assert re.match(r"Of the collection, the search read \d+ of \d+ (passages|reports)", first)
    assert first.endswith("Its newest document or section is dated 2025-02-01.")


def test_a_filter_keeps_other_documents_out_of_that_line(papers, server):
    Index.open(papers.store.root, model="stand-in").ask("Leave?", where={"author": "Ida Holt"})
    assert "read 1 of 1 passage, in 1 of 1 document" in chats(server)[0].prompt
    assert "2025" not in chats(server)[0].prompt


def test_sources_print_as_people_cite_and_code_can_be_pasted(papers, server):
    def reply(call):
        lead, code, talk = (pointer_at(call.prompt, words) for words in ("Run the", "sys.argv", "Margins"))
        return Reply(f"Run the clipping script [cite:{lead}, {code}]. Margins were flat [cite:{talk}].")

    server.intercept = reply
    printed = papers.cli("query", "Script and margins?", "--method", "basic", "--model", "stand-in").stdout
    assert "[1] Tool manual, Use (manual.md, characters" in printed and f"\n{CODE}\n" in printed
    assert "[2] Spring call, 2024-04-09, BO LIND (call, characters" in printed


def test_markdown_shows_a_quote_as_it_was_written():
    assert plain("Set `A_B[0]` or MAX_SIZE, *not* `") == r"Set `A_B[0]` or MAX_SIZE, \*not\* \`"
    [block] = MarkdownIt().parse(quoted(f"Run:\n\n{CODE}"))
    assert block.content == f"Run:\n\n{CODE}\n"


@pytest.mark.parametrize("method", METHODS)
def test_every_prompt_is_told_the_domain(written, server, method):
    Index.open(written.store.root, domain="Polar history").ask("Who reached the South Pole?", method)
    assert all("Polar history" in call.body["messages"][0]["content"] for call in chats(server))
    assert chats(server)[-1].task == WRITING[method]


def test_the_writer_of_a_global_answer_sees_the_sentences_beside_a_points_own(papers, server):
    def reply(call):
        if call.task == "global_map":
            cited = [number_of(call.prompt, "Liv Sand")]
            return Reply(
                {"points": [{"text": "Liv Sand plans a night school.", "records": cited, "score": 90}]}
            )
        return None

    server.intercept = reply
    Index.open(papers.store.root, model="stand-in").ask("What of the Orla Guild?", "global")
    assert re.search(r"night school\. <\d>The guild hall burned in 1931", server.asked("reduce")[0].prompt)


def test_each_sentence_of_a_lazy_excerpt_can_be_pointed_at(papers, server):
    def reply(call):
        if call.task == "relevance":
            chosen = re.findall(r"(?m)^(\d+)\) (?:These versions|- Alder|- Birch)", call.prompt)
            return Reply({"relevant": list(map(int, chosen))})
        if call.task == "lazy_answer":
            return Reply(f"Birch 7 works [cite:{pointer_at(call.prompt, 'Birch 7')}].")
        return None

    server.intercept = reply
    answer = Index.open(papers.store.root, model="stand-in").ask("Which versions are supported?", "lazy")
    assert quotes(answer) == ["- Birch 7"]


def test_the_map_may_return_more_points_when_there_are_few_batches(papers, index, server):
    Index.open(papers.store.root, model="stand-in").ask("What are the themes?", "global")
    [alone] = server.asked("global_map")
    index.ask("What are the themes?", "global", exhaustive=True, context_tokens=1500)
    assert "up to 24 points" in alone.prompt and "up to 8 points" in server.asked("global_map")[-1].prompt


def test_drift_is_told_what_it_has_found_and_reduces_each_statement_once(index, server):
    said = ["Scott led the party.", "Scott led a party!", "Scott never led the party."]
    statements = [{"text": text, "records": [1]} for text in said]
    step = Reply({"answer": statements, "score": 80, "follow_ups": ["Who was Wild?"]})
    server.intercept = lambda call: step if call.task == "drift_step" else None
    index.ask("Who led the party?", "drift")
    assert said[0] in tagged(server.asked("drift_step")[-1].prompt, "found")
    assert [text for _, text in records(server.asked("reduce")[0].prompt)] == said[::2]


@pytest.mark.parametrize(
    ("conditions", "found"),
    [
        (["date>=2025-02-01"], {"new"}),
        (["date<=2019-02-01"], {"old"}),
        (["date>2019-02-01", "date<2025-02-01"], set()),
        (["author!=Jon Berg", "author!=Nobody"], {"old"}),
    ],
)
def test_where_takes_operators(papers, conditions, found):
    flags = [word for condition in conditions for word in ("--where", condition)]
    cited = papers.cli("query", "How many days of leave do staff get?", *flags, "--json").json["citations"]
    assert {citation["document_id"] for citation in cited} == found


def test_an_earlier_snapshot_can_be_asked(build, project):
    first = build([{"id": "a", "text": "The mill grinds oats."}]).snapshot
    build([{"id": "a", "text": "The mill grinds barley."}])
    assert "oats" in project.cli("query", "What does the mill grind?", "--snapshot", first[:8]).stdout
    assert Index.open(project.store.root, snapshot=first).snapshot == first
    with pytest.raises(UsageError, match="no snapshot"):
        Index.open(project.store.root, snapshot="nonesuch")

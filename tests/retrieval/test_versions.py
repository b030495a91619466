"""Which documents are versions of each other, which one a question gets, and how earlier ones are marked."""

import pytest

from graphrag_assets import Index
from graphrag_assets.ingest import versions
from graphrag_assets.query.results import source_line
from tests.project import Project
from tests.retrieval.corpora import ids, lines


def travel(euros, more=""):
    return f"# Travel Policy\n\nThe meal allowance is {euros} euros a day. Keep each of your receipts. {more}"


def filled(title, subject, name="Orla Finch"):
    return (
        f"# {title}\n\nThis is about the {subject}, as agreed with {name}. All other terms stay as they were."
    )


def proposal(number, subject, **metadata):
    return {"id": f"prop-{number:04}", "text": f"This proposal is about {subject}.", **metadata}


CHAINS = [
    {
        "Travel Policy v1.md": travel(12, "Zeppelins are banned."),
        "Travel Policy v2.md": travel(15),
        "Travel Policy v10.md": travel(22),
    },
    {
        "archive/2017-parking.md": filled("Parking", "parking fee of 3 crowns"),
        "archive/2021-parking.md": filled("Parking", "parking fee of 5 crowns"),
        "site/rules/parking.md": filled("Parking", "parking fee of 8 crowns"),
    },
    {"badges.md": filled("Badges", "badges"), "badges_v2.md": filled("Badges", "badges", "Hugo Prell")},
    {
        "x.md": filled("Expense report policy, March 2020", "taxis"),
        "w.md": filled("Expense report policy, May 2022", "taxis"),
    },
    {
        "差旅制度2022年.md": "每天的餐费补贴是十二元。请保留所有的收据。",
        "差旅制度2024年.md": "每天的餐费补贴是十五元。请保留所有的收据。",
    },
]
OTHERS = {
    **{f"minutes-{year}-05-02.md": filled("Board", "roof") for year in (2019, 2020)},
    **{f"harbour-2024-03-{day}.md": filled("Harbour", "tides") for day in (11, 18, 25)},
    **{f"Invoice {year}.md": filled("Invoice", "herring") for year in (2022, 2023)},
    **{f"Acme Q{quarter} 2023.md": filled("Acme", "revenue") for quarter in (1, 2)},
    **{f"ticket-{number}.md": filled("Ticket", "printer") for number in (1899, 1990, 2023)},
    "nda-2021.md": filled("NDA", "secrets", "Bolt Ltd"),
    "nda-2023.md": filled("NDA", "secrets", "Norvane AG"),
    "uk/leave-2021.md": filled("Leave", "leave"),
    "de/leave-2023.md": filled("Leave", "leave"),
    "Map v1.md": "The river runs east of the old mill.",
    "Map v2.md": "Nothing here resembles that first text.",
}
PROPOSALS = [
    proposal(241, "wheel names", Status="Superseded", **{"Superseded-By": 314}),
    proposal(314, "wheel names and tags"),
    proposal(513, "kernels"),
    proposal(571, "compilers"),
    proposal(600, "platforms", replaces="513, PROP 571, 999"),
    proposal(700, "nothing new", replaces=600, status="Rejected"),
    proposal(801, "hens", superseded_by=802),
    proposal(802, "eggs", superseded_by=801),
]
FILES = (
    {name: text for chain in CHAINS for name, text in chain.items()} | OTHERS | {"p.jsonl": lines(PROPOSALS)}
)
LINKS = "SELECT id, later_version_id FROM documents WHERE later_version_id IS NOT NULL"


@pytest.fixture(scope="module")
def built(tmp_path_factory, clean_environment):
    project = Project(tmp_path_factory.mktemp("versions")).write(FILES)
    project.index(dagster=False)
    return project


@pytest.fixture(scope="module")
def index(built):
    return Index.open(built.store.root)


def test_versions_are_linked_and_series_and_templates_are_not(built):
    named = {a: b for chain in CHAINS for a, b in zip(chain, list(chain)[1:], strict=False)}
    stated = {"prop-0241": "prop-0314", "prop-0513": "prop-0600", "prop-0571": "prop-0600"}
    assert dict(built.rows(LINKS)) == named | stated
    assert built.column("SELECT date FROM documents WHERE id = 'harbour-2024-03-11.md'") == ["2024-03-11"]


@pytest.mark.parametrize(
    ("question", "first"),
    [
        ("What is the meal allowance?", "Travel Policy v10.md"),
        ("What is the meal allowance for 2 days?", "Travel Policy v10.md"),
        ("What is the meal allowance in version 2 of the Travel Policy?", "Travel Policy v2.md"),
        ("meal allowance, v1.0", "Travel Policy v1.md"),
        ("Are zeppelins banned?", "Travel Policy v1.md"),
        ("What is the parking fee now?", "site/rules/parking.md"),
        ("What was the parking fee in 2021?", "archive/2021-parking.md"),
        ("What was the parking fee in 2019?", "archive/2017-parking.md"),
        ("What does proposal 241 say about wheel names?", "prop-0241"),
        ("What are the wheel names?", "prop-0314"),
    ],
)
def test_a_question_gets_the_version_that_it_names_or_else_the_latest(index, question, first):
    assert ids(index.retrieve(question))[0] == index.ask(question).citations[0].document_id == first


def test_an_earlier_version_is_marked_and_not_hidden(index):
    assert set(CHAINS[0]) <= set(ids(index.retrieve("What is the meal allowance?")))
    answer = index.ask("wheel names", where={"id": "prop-0241"})
    [citation] = answer.citations
    assert (citation.later_version_id, citation.status) == ("prop-0314", "Superseded")
    assert source_line(citation) == "prop-0241, earlier version, status: Superseded"
    assert "An earlier version; the next is outside the filter; Status: Super" in answer.context[0]["text"]
    assert index.documents({"title": "Travel Policy", "later_version_id": None}).total == 1


def test_an_update_compares_only_what_changed_and_follows_a_deletion(project, monkeypatch):
    project.write(CHAINS[0] | CHAINS[1]).index(dagster=False)
    compared, compare = [], versions._is_revision
    monkeypatch.setattr(versions, "_is_revision", lambda *texts: compared.append(texts) or compare(*texts))
    project.write({"Travel Policy v2.md": None}).index(dagster=False)
    links = dict(project.rows(LINKS))
    assert (len(compared), len(links), links["Travel Policy v1.md"]) == (1, 3, "Travel Policy v10.md")

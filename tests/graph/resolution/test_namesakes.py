"""Two things of one name."""

import random
from dataclasses import replace

import polars as pl
import pytest

from graphrag_assets.context.kept import Kept
from graphrag_assets.graph.grounding import Ground
from graphrag_assets.settings import Settings
from graphrag_assets.tables import ENTITY_ALIASES, content_id
from tests.contexts import context_for
from tests.fake_openai import Reply
from tests.fake_replies import jobs, tagged
from tests.graph.resolution.resolving import mention, resolve, titles
from tests.project import MODEL

# What two documents say after the name, and the qualifier of the second.
TWO = [
    ("is a planet.", "is a chemical element with one isotope.", "chemical element"),
    ("is a 1994 novel by Edith Marsh.", "is a 1999 drama film based on the novel.", "1999 film"),
    ("is a lost 1927 silent film.", "is a thriller film, released in 2002.", "2002 film"),
    ("is a song by Norwegian rock band Tarn.", "is a song by singer Odo Finn.", "song by Odo Finn"),
    ("(1732–1794) was an architect.", "(born 2 May 1951) is a Canadian poet.", "poet, born 1951"),
    ("(3 May 1801 – 9 June 1870) was born at sea.", "JP (1902–1980) was a beekeeper.", "1902–1980"),
    ("was an Argentine footballer.", "is a German photographer and teacher.", "German teacher"),
    ("is a village in Norway.", "is a town in Ohio, on the coast.", "town in Ohio"),
    ("is a town in Marsh County, Iowa.", "is a town in Finn County, Iowa.", "town in Finn County"),
    ("are an English rock band.", ", a ferry, sank.", "ferry"),
]
ONE = [
    ("is a 2016 film.", "is a 2017 film directed by Odo Finn."),
    ("is a film based on a novel published in 1950.", "is a 1987 film."),
    ("is a film and television actor.", "is an American singer."),
    ("is a city planner.", "is an architect."),
    ("was a German physicist.", "was an American scientist."),
    ("is an actor.", "is a politician."),
    ("(1990–1995) was a mayor.", "(1931–2004) was a lawyer."),
    ("is a company.", "is a search engine."),
    ("is a company.", "is a giant."),
    ("is a town in Ohio.", "is a city in the United States."),
    ("was a town in Germany.", "is a city in Poland."),
    ("is a river in Austria.", "is a river in Hungary."),
    ("is a town in Norway.", "is a village near Sweden."),
    ("is a song written by Edith Marsh.", "is a song by Odo Finn."),
    ("is a village.", "'s founder is a painter."),
    ("is a village.", ", Texas is a 1984 film."),
]


def told(name, rest, document, **more):
    sentence = name + ("" if rest[0] in ",'" else " ") + rest
    return mention(name, document=document, description=sentence, **more)


def cases(table, stem):
    """Each case has a name of its own, and the first account is in two documents."""
    names = [f"{stem}{letter * 2}" for letter in "abcdefghijklmnopqrstuvwxyz"[: len(table)]]
    return [
        told(name, case[document == "c"], f"{name} {document}")
        for name, case in zip(names, table, strict=True)
        for document in "abc"
    ]


MENTIONS = cases(TWO, "Orl") + cases(ONE, "Vel")


@pytest.fixture(scope="module")
def aliases():
    return resolve(MENTIONS)


def rows_of(aliases, stem, at):
    return aliases.filter(name=stem + "abcdefghijklmnopqrstuvwxyz"[at] * 2).rows(named=True)


@pytest.mark.parametrize("at", range(len(TWO)), ids=[case[2] for case in TWO])
def test_the_text_gives_a_namesake_away_and_the_main_sense_keeps_its_id(aliases, at):
    main, again, other = rows_of(aliases, "Orl", at)
    assert main["entity_id"] == again["entity_id"] == content_id(main["name"].lower()) != other["entity_id"]
    assert (main["title"], other["title"]) == (main["name"], f"{main['name']} ({TWO[at][2]})")
    assert other["reason"].startswith("rule: ")


@pytest.mark.parametrize("at", range(len(ONE)), ids=[case[1] for case in ONE])
def test_accounts_that_may_be_of_one_thing_stay_together(aliases, at):
    assert len({row["entity_id"] for row in rows_of(aliases, "Vel", at)}) == 1


def test_the_order_of_rows_changes_no_sense(aliases):
    for seed in range(2):
        assert resolve(random.Random(seed).sample(MENTIONS, len(MENTIONS))).equals(aliases)


FILMS = [
    told("Orla", "is a 1950 film directed by Odo Finn.", "old"),
    told("Orla", "is a 1950 western film.", "old again"),
    told("Orla", "is a 1950 film.", "old once more"),
    told("Orla", "is a 1998 film directed by Edith Marsh.", "new"),
]


def test_a_passing_mention_goes_by_its_sentence_or_its_documents_subject_or_else_to_the_main_sense():
    passing = [
        mention("Orla", document="year", description="In 1998 he acted in Orla."),
        mention("Orla", document="director", description="She is known for Orla."),
        mention("Edith Marsh", document="director", main=True),
        mention("Orla", document="none", description="They saw Orla twice."),
    ]
    found = titles(FILMS + passing)
    assert found["year", "Orla"] == found["director", "Orla"] == "Orla (1998 film)"
    assert found["none", "Orla"] == "Orla"


def test_a_well_known_place_needs_no_definition():
    visits = [mention("Lisbon", "place", document) for document in "ab"]
    found = titles([*visits, told("Lisbon", "is a 1956 crime film.", "c")])
    assert list(found.values()) == ["Lisbon", "Lisbon", "Lisbon (1956 film)"]


def test_a_sense_is_one_with_the_document_that_has_its_title():
    found = resolve([*FILMS, mention("Orla (1998 film)", "work", "titled", main=True)])
    assert found.filter(title="Orla (1998 film)")["entity_id"].n_unique() == 1
    assert found.filter(title="Orla (1998 film)")["document_id"].to_list() == ["new", "titled"]


def test_a_name_that_the_user_merges_is_not_split(tmp_path):
    (path := tmp_path / "names.toml").write_text('merge = [["Orla", "Orla (1998 film)"]]')
    assert set(titles(FILMS, context_for(Settings(overrides=path))).values()) == {"Orla"}


def after_upgrade(context, rows):
    earlier = pl.DataFrame(
        [(document, name, content_id(title.lower()), title, None) for document, name, title in rows],
        schema=ENTITY_ALIASES.schema,
        orient="row",
    )
    return replace(context, kept=Kept(earlier, earlier["name"].unique())), earlier


def test_an_earlier_releases_names_keep_their_entities_and_cause_no_call():
    mentions = [*FILMS, mention("Orla", "place", "town", "Has a harbour.")]
    mentions += [mention(name) for name in ("Game Pass Ultimate", "GPU", "Gaddafi", "Qaddafi")]
    rows = [
        (row["document_id"], row["name"], row["name"].replace("GPU", "Game Pass Ultimate"))
        for row in mentions
    ]
    context, earlier = after_upgrade(context_for(Settings(model="any"), dry=True), rows)
    assert resolve(mentions, context).equals(earlier.sort("document_id", "name"))
    assert not context.cache.unpaid


def test_an_earlier_row_gives_way_to_an_edit_and_to_an_override(tmp_path):
    (path := tmp_path / "names.toml").write_text('apart = [["GPU", "Game Pass Ultimate"]]')
    rows = [("a", "Smith", "Anna Smith"), ("b", "Anna Smith", "Anna Smith")]
    rows += [("b", name, "Game Pass Ultimate") for name in ("GPU", "Game Pass Ultimate")]
    context, _ = after_upgrade(context_for(Settings(overrides=path)), rows)
    found = titles([mention(name, document=at) for at, name, _ in rows] + [mention("Joel Smith")], context)
    assert (found["a", "Smith"], found["b", "GPU"]) == ("Joel Smith", "GPU")


NOTES = {
    "Kessock lies on the coast.": ("Kessock", "place", "Lies on the coast."),
    "Kessock has a harbour.": ("Kessock", "place", "Has a harbour."),
    "Kessock builds engines.": ("Kessock", "organization", "Builds engines."),
    "Velmont hires.": ("Velmont", "organization", "Hires staff."),
    "Velmont is down.": ("Velmont", "product", "Went down."),
    "We read Orla.": ("Orla", "work", "A novel by Edith Marsh."),
    "We read Orla again.": ("Orla", "work", "A long novel."),
    "We saw Orla.": ("Orla", "work", "A 1998 film."),
}


def test_the_model_judges_only_the_doubtful_names_and_only_once(project, server):
    notes = dict(NOTES)

    def reply(call):
        if call.task == "namesakes":
            groups = {at: [[1], [2]] if "Kessock" in job else [] for at, job in jobs(call.prompt)}
            return Reply({"results": [{"id": at, "groups": found} for at, found in groups.items()]})
        if call.task == "extract":
            note = notes[tagged(call.prompt, "text")]
            return Reply({"entities": [dict(zip(("name", "type", "description"), note, strict=True))]})
        return None

    def index():
        server.calls.clear()
        project.write({f"{at}.txt": text for at, text in enumerate(notes)})
        project.index(dagster=False, gleanings=0, **MODEL)
        return project.rows("SELECT title, frequency FROM entities ORDER BY 1")

    server.intercept = reply
    others = [("Kessock (organization)", 1), ("Orla", 2), ("Orla (1998 film)", 1), ("Velmont", 2)]
    assert index() == [("Kessock", 2), *others]
    [call] = server.asked("namesakes")
    assert sorted(job.split()[1] for _, job in jobs(call.prompt)) == ["Kessock", "Velmont"]
    notes["Rain fell on Kessock."] = ("Kessock", "place", "Was rained on.")
    assert index() == [("Kessock", 3), *others]
    assert not server.asked("namesakes")


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        ("It needs glibc, or it asks for GLIBC_2.28.", "glibc"),
        ("Glibc is old. Update glibc, since glibc matters.", "glibc"),
        ("They ship Glibc.", "Glibc"),
    ],
)
def test_a_name_in_lower_case_takes_the_texts_usual_spelling(text, spelling):
    assert Ground(text, "", "").spelling("glibc") == spelling

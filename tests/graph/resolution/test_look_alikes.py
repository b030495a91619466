"""Names that differ only by an accent, a sign or letter case."""

import pytest

from graphrag_assets import Index
from graphrag_assets.nlp.extraction.finder import find_names
from graphrag_assets.tables import content_id
from tests.fake_openai import Reply
from tests.fake_replies import jobs, tagged

PAIRS = [("AA", "AA-"), ("NET", ".NET"), ("Lê Văn Hùng", "Lê Văn Hưng")]
NAMES = [name for pair in PAIRS for name in pair]
FILES = {
    "a.txt": "The bank fell from AA to AA- in spring. The broadcaster NET moved to .NET last year. "
    "In the end, Lê Văn Hùng sued Lê Văn Hưng over Sinn Féin.",
    "b.txt": "Later on, Lê Văn Hưng left Sinn Fein.",
}


def listing(server, names):
    """The model lists those of the names that a text has, and takes all candidates for the same."""

    def reply(call):
        if call.task == "resolve":
            return Reply({"results": [{"id": number, "groups": [[1, 2]]} for number, _ in jobs(call.prompt)]})
        found = [name for name in names if name in tagged(call.prompt, "text")]
        links = [{"source": one, "target": other} for one, other in PAIRS if {one, other} <= set(found)]
        extraction = {"entities": [{"name": name} for name in found], "relationships": links}
        return Reply(extraction) if call.task == "extract" else None

    server.intercept = reply


@pytest.fixture(params=["model", "local"])
def build(request, project, server):
    def index(files, names, overrides=""):
        (path := project.folder / "names.toml").write_text(overrides, "utf-8")
        listing(server, names)
        project.write(files)
        if request.param == "model":
            project.ask_model(gleanings=0, overrides=path)
        else:
            project.index(dagster=False, overrides=path)
        return {
            (d, n): e for d, n, e in project.rows("SELECT document_id, name, entity_id FROM entity_aliases")
        }

    return index


def test_names_that_one_passage_sets_side_by_side_stay_two_and_others_keep_their_ids(project, build):
    ids = build(FILES, [*NAMES, "Sinn Féin", "Sinn Fein"])
    assert len({ids["a.txt", name] for name in NAMES}) == len(NAMES)
    assert ids["b.txt", "Lê Văn Hưng"] == ids["a.txt", "Lê Văn Hưng"]
    assert ids["a.txt", "Sinn Féin"] == ids["b.txt", "Sinn Fein"] == content_id("sinn fein")
    assert ids["a.txt", "AA"] == content_id("aa")
    assert set(PAIRS) <= set(project.rows("SELECT source, target FROM relationships"))
    assert "Lê Văn Hưng" in Index.open(project.store.root).ask("Whom did Lê Văn Hưng leave?").text


def test_every_merge_in_a_passage_is_a_row_and_the_overrides_win(project, build):
    files = {"a.txt": "We heard NORVA sue Norva in Zürich, which the papers call Zurich."}
    names = ["NORVA", "Norva", "Zürich", "Zurich"]
    build(files, names)
    merged = "SELECT name, title FROM entity_aliases WHERE reason IS NOT NULL"
    assert project.rows(merged) == [("NORVA", "Norva")]
    build(files, names, 'apart = [["NORVA", "Norva"]]\nmerge = [["Zürich", "Zurich"]]')
    assert project.column("SELECT title FROM entities ORDER BY 1") == ["NORVA", "Norva", "Zürich"]
    assert project.rows(merged) == [("Zurich", "Zürich")]


def test_dropped_accents_make_no_second_name_in_a_gloss_or_far_away(build):
    text = f"She left Kérval for Montreal (French: Montréal). {'It was a long way. ' * 20}She missed Kerval."
    ids = build({"a.txt": text}, ["Montreal", "Montréal", "Kérval", "Kerval"])
    assert ids["a.txt", "Montreal"] == ids["a.txt", "Montréal"] == content_id("montreal")
    assert ids["a.txt", "Kérval"] == ids["a.txt", "Kerval"] == content_id("kerval")


def test_a_spelling_that_only_the_model_uses_is_no_second_name(project, server):
    listed = [{"name": name} for name in ("Sinn Féin", "Sinn Fein", ".NET", "NET")]
    server.intercept = lambda call: Reply({"entities": listed}) if call.task == "extract" else None
    project.write({"a.txt": "They say that Sinn Féin uses .NET."}).ask_model(gleanings=0)
    assert project.column("SELECT count(*) FROM entities") == [2]
    assert project.column("SELECT count(*) FROM entity_aliases") == [4]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("It rates them AA+, BBB- and BBB.", ["AA+", "BBB-", "BBB"]),
        ("It serves NATO- and OECD-based staff.", ["NATO", "OECD"]),
    ],
)
def test_the_finder_keeps_a_grades_sign_but_no_loose_hyphen(text, names):
    assert [name.text for name in find_names(text)] == names

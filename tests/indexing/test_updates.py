"""An update does little, and ends where a fresh build does."""

import random
import shutil
from unittest.mock import patch

import pytest

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.graph.resolution import judging
from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.indexing.startup import open_build
from graphrag_assets.store.history import prune
from graphrag_assets.store.reply_cache import ReplyCache
from tests.indexing.small_shards import small_shards
from tests.project import Project
from tests.store.erasure import files_with
from tests.stories import names, sentence, villages

CAST = [*names(8), "Joel Brandt", "Brandt", "Velmont Rail Company", "Velmont Rail"]
SETTINGS = {"chunk_size": 90, "max_community_size": 4, "allow_removals": True}
METHODS = {"model": {"claims": True}, "local": {"model": ""}}
RESOLVED = "SELECT DISTINCT name, title FROM entity_aliases WHERE name LIKE 'Tarn Works%'"
PLACED = """SELECT 'relationship', start_char, quote FROM relationship_evidence
    UNION ALL SELECT 'finding', start_char, quote FROM finding_evidence ORDER BY ALL"""
# The second firm keeps the first from being the plain name's, since their laws differ.
PLAIN, FIRM, RIVAL = (
    f"That year the Dunmere Guild paid {name} for a survey."
    for name in ("Tarn Works", "Tarn Works Ltd", "Tarn Works GmbH")
)


def change(files, chance):
    """Write, edit, rename or remove one of six files."""
    name, other = (f"{chance.randrange(6)}.txt" for _ in range(2))
    action = chance.choice(["write", "edit", "edit", "rename", "remove"]) if name in files else "write"
    if action == "write":
        files[name] = [sentence(chance, CAST) for _ in range(chance.randint(8, 24))]
    elif action == "edit":
        files[name][chance.randrange(len(files[name]))] = sentence(chance, CAST)
    elif action == "rename":
        files[other] = files.pop(name)
    else:
        del files[name]


def contents(project):
    """Each shard's files, which include the keys of its replies and its discards, and the warnings."""
    outputs = project.store.snapshot("default").manifest.outputs
    return {
        asset: ([(shard.name, shard.parts) for shard in output.shards], output.warnings)
        for asset, output in outputs.items()
        if asset != "communities"
    }


def built_afresh(project, **settings):
    """With the project's communities, which are the one thing that depends on the past."""
    fresh, communities = (
        Project(project.folder / "fresh"),
        project.store.snapshot("default").read("communities"),
    )
    with patch("graphrag_assets.indexing.pipeline.cluster_stored", return_value=communities):
        fresh.ask_model(source=project.source, **settings)
    return fresh


@pytest.mark.parametrize("method", METHODS)
def test_a_sequence_of_changes_ends_where_a_fresh_build_does(project, server, method, seed=1):
    chance, files, resolved = random.Random(seed), {}, []
    settings = SETTINGS | METHODS[method]
    project.write(villages(4) | {"plain.txt": PLAIN})
    # With so few names, similar ones would not be found by their sketches.
    with small_shards(), patch("graphrag_assets.graph.resolution.neighbours._EXACT_UP_TO", 4):
        for changes, firms in ((8, {"rival.txt": RIVAL}), (3, {"firm.txt": FIRM}), (2, {"rival.txt": None})):
            gone = dict.fromkeys(files)
            for _ in range(changes):
                change(files, chance)
            project.write(firms)
            project.write(gone | {name: " ".join(lines) for name, lines in files.items()})
            project.ask_model(**settings)
            resolved.append(dict(project.rows(RESOLVED)))
        updated, fresh = contents(project), contents(built_afresh(project, **settings))
    assert updated == fresh
    assert all(len(fresh[table][0]) > 1 for table in ("mentions", "entities", "relationships"))
    # The plain name has left one firm and joined the other.
    assert resolved[0]["Tarn Works"] == resolved[0]["Tarn Works GmbH"]
    assert resolved[1]["Tarn Works Ltd"] != resolved[1]["Tarn Works GmbH"]
    assert resolved[2]["Tarn Works"] == resolved[2]["Tarn Works Ltd"]


@small_shards()
@pytest.mark.parametrize("method", METHODS)
def test_evidence_follows_an_edit_above_it_and_no_shard_is_computed_for_that(project, server, method):
    preface = "\n\n".join(f"it rained on day {day}, and nobody went out to the fields." for day in range(20))
    text, settings = "\n\n".join([preface, *villages(8).values()]), SETTINGS | METHODS[method]
    project.write({"long.txt": text}).ask_model(**settings)
    before = project.rows(PLACED)
    assert {table for table, *_ in before} == {"relationship", "finding"}
    for now, shift in ((text.replace("rained", "thundered", 1), 3), (text, 0)):
        outputs = project.write({"long.txt": now}).ask_model(**settings).manifest.outputs
        assert project.rows(PLACED) == [(table, start + shift, quote) for table, start, quote in before]
        assert [
            outputs[name].notes["shards_computed"] for name in ("relationships", "community_reports")
        ] == [0, 0]


@small_shards()
def test_an_edit_looks_up_few_replies_and_lost_memos_only_cost_time(project, server):
    def edit(number):
        looked_up, get_many = [], ReplyCache.get_many

        def counting(cache, keys):
            found = get_many(cache, keys)
            looked_up.extend(key for key, entry in found.items() if entry.kind == "reply")
            return found

        name = f"village-{number:02}.txt"
        with patch.object(ReplyCache, "get_many", counting):
            project.write({name: files[name].replace("In 18", "In 17", 1)}).ask_model()
        assert project.build.warnings == []
        return len(looked_up)

    files = villages(16)
    project.write(files | {"secret.txt": "The spy Edda Ferrow met Hugo Prell."}).ask_model()
    project.write({"secret.txt": None})
    assert edit(3) < 8
    prune(project.store, "default")
    assert files_with(project, "Ferrow") == []
    assert edit(5) < 8
    memos = sorted((project.build.collection.folder / "parts" / "memos").iterdir())
    for position, memo in enumerate(memos):
        memo.unlink() if position % 2 else memo.write_bytes(bytes(memo.stat().st_size))
    assert not project.store.survey(thorough=True).damage
    # A run that needs none of them must not vouch for them.
    project.ask_model()
    server.calls.clear()
    assert edit(9) > 8 and len(server.jobs) < 12
    assert contents(project) == contents(built_afresh(project))


def test_an_edit_renders_only_the_verdicts_that_it_changes_and_prune_keeps_the_others(project, server):
    def rendered(files):
        with patch.object(judging, "_line", wraps=judging._line) as line:
            project.write(files).ask_model()
        return {call.args[1].name for call in line.call_args_list}

    files = {"a.txt": "In May, Edda Ferrow met Hugo Prell.", "b.txt": "In June, Edda Ferow paid Hugo Prel."}
    assert rendered(files) == {"Edda Ferrow", "Edda Ferow", "Hugo Prell", "Hugo Prel"}
    assert rendered({"c.txt": "In July, Ines Marlow met Ines Marlo."}) == {"Ines Marlow", "Ines Marlo"}
    assert contents(project) == contents(built_afresh(project))
    prune(project.store, "default")
    shutil.rmtree(project.build.collection.folder / "parts" / "memos")
    server.calls.clear()
    assert len(rendered({"d.txt": "In August, Joel Brandt sailed."})) == 6 and not server.asked("resolve")


@small_shards()
@patch.multiple("graphrag_assets.indexing.plans", _MOST_MENTIONS=12, _MOST_MEMBERS=4)
def test_reports_get_their_mentions_though_one_of_their_shards_is_empty(project):
    outputs = project.write(villages(8)).index(dagster=False).manifest.outputs
    assert any(not shard.parts for shard in outputs["community_reports"].shards)
    assert project.column("SELECT min(len(findings)) FROM community_reports") > [0]


def test_a_part_that_a_power_cut_tore_is_written_again(project):
    files = villages(3)
    edited = {"village-00.txt": files["village-00.txt"].replace("In 18", "In 17", 1)}
    project.write(files).index(dagster=False)
    parts = project.build.collection.folder / "parts"
    before = set(parts.rglob("*.*"))
    with open_build(project.write(edited).store, "default", {}) as build:
        build.materialize_all()
    for torn in set(parts.rglob("*.*")) - before:
        torn.write_bytes(bytes(torn.stat().st_size))
    project.write(files).index(dagster=False)
    project.write(edited).index(dagster=False)
    assert not project.store.survey(thorough=True).damage


def test_relationships_are_not_placed_by_text_units_that_their_mentions_have_not_seen(project):
    project.write(villages(3)).index(dagster=False)
    with open_build(project.write(villages(4)).store, "default", {"context_tokens": 4000}) as build:
        build.materialize_all(STAGES[name] for name in ("documents", "text_units"))
        with pytest.raises(GraphRAGError, match="relationship_mentions was built from other text_units"):
            build.materialize(STAGES["relationships"])

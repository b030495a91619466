"""What a user sees who has only Dagster's UI: what was left out, what changed, the cost and the settings."""

from types import SimpleNamespace

import dagster as dg
import pytest
from dagster._core.instance.ref import InstanceRef

from graphrag_assets.assets.automation.runs import GRACE_SECONDS
from graphrag_assets.assets.metadata import _changed_ids, settings_in_force
from graphrag_assets.assets.names import JOB, STORE_TAG
from graphrag_assets.assets.run_config import run_config
from graphrag_assets.indexing.outputs import output_of
from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.settings import resolve_settings
from graphrag_assets.store.parts import encode
from graphrag_assets.store.shards import positions_of, split
from graphrag_assets.store.snapshot import Shard
from graphrag_assets.tables import DOCUMENTS
from tests.assets.location import failure_of, metadata_of, rows_of
from tests.project import MODEL
from tests.stories import MILL, villages


def tokens_served(server):
    return sum(stats["prompt_tokens"] + stats["completion_tokens"] for stats in server.stats.values())


def test_a_remembered_model_keeps_its_budget_and_each_run_shows_its_settings_and_cost(site, server):
    site.declare(mill={"seed": 7})
    launched = site.materialize(config=run_config(MODEL | {"max_tokens": 15_000}))
    shown = rows_of(metadata_of(launched, "published_index")["settings"], "setting", "value", "from")
    assert ("max_tokens", "15000", "the command line, keywords or run config") in shown
    assert ("seed", "7", f"[collections.mill] of {site.config}") in shown
    assert ("token_counter", "estimate", "the GRAPHRAG_* variables") in shown
    first = tokens_served(server)

    site.fill("mill", villages(20))
    [request] = site.scheduled()
    stopped = site.materialize(config=request.run_config)
    failure = failure_of(stopped)
    assert failure.metadata["exit_code"].value == 4 and 0 < tokens_served(server) - first <= 15_000
    assert "remembers this budget" in failure.description and "--" not in failure.description
    log = [entry.user_message for entry in site.instance.all_logs(stopped.run_id)]
    assert any("max_tokens = 15000, from the collection's last build" in line for line in log)
    before = tokens_served(server)

    resumed = metadata_of(site.materialize(config=run_config({"max_tokens": 10**7})), "published_index")
    spending = rows_of(resumed["spending"], "spent by", "prompt tokens", "completion tokens")
    assert {who: sum(int(n.replace(",", "")) for n in tokens) for who, *tokens in spending} == {
        "This run": tokens_served(server) - before,
        "The collection, in all its runs": tokens_served(server),
    }
    assert resumed["total_calls"].value == len(server.calls) > resumed["calls"].value


def test_a_damaged_file_and_a_changed_document_are_named(site, server):
    site.ask_model(collection="mill", source=site.source / "mill")
    edited, removed, _ = MILL
    site.fill("mill", {"a.json": '{"text": "cut', "b.docx": "no zip", "new.txt": "Ivo Brandt rowed."})
    site.fill("mill", {edited: MILL[edited] + " It still stands.", removed: None})
    result = site.materialize(config=run_config({"previews": True}))
    [warning] = [check for check in result.get_asset_check_evaluations() if not check.passed]
    assert result.success and warning.severity == dg.AssetCheckSeverity.WARN
    failures = site.rows("SELECT item, reason FROM failures ORDER BY item")
    assert [item for item, _ in failures] == ["a.json", "b.docx"]
    assert rows_of(warning.metadata["failed_items"], "item", "reason") == failures
    for asset in ("documents", "published_index"):
        metadata = metadata_of(result, asset)
        assert rows_of(metadata["failed_items"], "item", "reason") == failures
        changes = rows_of(metadata["changed_documents"], "document", "change")
        assert changes == [(removed, "removed"), (edited, "changed"), ("new.txt", "added")]
    private = site.fill("mill", {"secret.txt": "Ivo Brandt left."}).materialize(
        "documents", config=run_config({"previews": False})
    )
    assert "secret.txt" not in "".join(map(dg.serialize_value, site.instance.all_logs(private.run_id)))


def test_run_config_for_one_asset_is_remembered_and_a_publish_names_what_is_out_of_date(site, server):
    site.ask_model(collection="mill", source=site.source / "mill")
    assert site.materialize("documents", config=run_config({"max_community_size": 3})).success
    refusal = failure_of(site.materialize("published_index")).description
    assert "communities was built with max_community_size = 10, and this run has 3" in refusal
    downstream = list(STAGES)[list(STAGES).index("communities") :]
    assert site.materialize(*downstream, "published_index").success
    assert site.store.snapshot("mill").settings.max_community_size == 3


def test_a_run_without_documents_does_not_go_on_with_a_file_that_is_now_excluded(site, server):
    assert site.materialize("documents", "text_units").success
    site.declare(mill=MODEL | {"exclude": "marlow.txt"})
    assert "Materialize documents" in failure_of(site.materialize("mentions")).description
    assert server.calls == []


def test_a_long_list_says_how_many_it_leaves_out(site, server):
    site.fill("mill", {f"{n}.json": '{"text": "cut' for n in range(103)})
    items = rows_of(metadata_of(site.materialize("documents"), "documents")["failed_items"], "item")
    assert len(items) == 101 and items[-1] == ("And 3 more.",)


@pytest.mark.parametrize(
    ("own", "asset", "words"),
    [
        ({"chunksize": 9}, "documents", "Did you mean chunk_size?"),
        ({"source": "nowhere"}, "documents", "nowhere does not exist."),
        ({"claims": True}, "communities", "Pass `model`, or `claims: false`."),
    ],
)
def test_a_misdeclared_collection_fails_alone_and_by_name(site, own, asset, words):
    site.declare(mill={}, wrong={"source": "documents/mill"} | own, **{"'a/b'": {}})
    said = site.sense("register_collections").skip_message
    assert said.startswith("Registered mill, wrong. 'a/b' cannot name a collection. Use up to 63 letters")
    failure = failure_of(site.materialize(asset, collection="wrong"))
    assert failure.description.startswith("Collection 'wrong': ") and words in failure.description
    assert failure.metadata["exit_code"].value == 2
    assert site.materialize("documents").success


def test_ticks_say_why_a_change_is_waiting_until_a_run_publishes_it(site, server, clock):
    site.ask_model(collection="mill", source=site.source / "mill")
    site.fill("mill", dict.fromkeys(list(MILL)[1:]))
    cursor = site.sense("source_changed").cursor
    clock.now = 100
    tick = site.sense("source_changed", cursor)
    failed = site.materialize(tags=tick.run_requests[0].tags)
    later = site.sense("source_changed", tick.cursor)
    assert not later.run_requests and "unchanged" not in later.skip_message
    assert f"mill: a change is waiting, because run {failed.run_id[:8]} failed." in later.skip_message
    assert "pass `allow_removals: true`" in later.skip_message
    assert "resources > build > config" in later.skip_message
    assert site.materialize(config={"resources": {"build": {"config": {"allow_removals": True}}}}).success
    assert site.sense("source_changed", tick.cursor).skip_message == "mill: unchanged."


def test_a_run_that_changes_nothing_still_gives_the_reasons_for_its_discards(site, server):
    (overrides := site.folder / "overrides.toml").write_text('drop = ["Vexford"]')
    site.ask_model(collection="mill", source=site.source / "mill", overrides=overrides)
    discards = site.rows("SELECT stage, reason, count(*) FROM discards GROUP BY ALL")
    nightly = site.materialize()
    assert discards and metadata_of(nightly, "entity_aliases")["reused"].value
    for asset, _, _ in [*discards, ("published_index", None, None)]:
        listed = rows_of(metadata_of(nightly, asset)["discarded_items"], "asset", "reason", "count")
        assert sorted(listed) == sorted(row for row in discards if asset in (row[0], "published_index"))
    [check] = [check for check in nightly.get_asset_check_evaluations() if check.check_name == "is_complete"]
    total = sum(count for _, _, count in discards)
    assert check.description == f"Collection 'mill' was published with 0 failures and {total} discards."


def test_scores_are_shown_under_their_collection_whether_it_is_published_or_held_back(site, server, gate):
    site.declare(mill=MODEL | gate, ferry=MODEL | gate)
    site.fill("ferry", {"wanted.txt": "The ferry was rowed by Ivo Brandt to Vexford."})
    held, passed = site.materialize(), site.materialize(collection="ferry")
    for result, name, recall in ((held, "mill", 0), (passed, "ferry", 1)):
        [check] = [c for c in result.get_asset_check_evaluations() if c.check_name == "meets_thresholds"]
        assert check.partition == name and check.description.startswith(f"Collection {name!r}: ")
        assert (check.passed, check.metadata["recall"].value) == (bool(recall), recall)
    [observation] = held.asset_observations_for_node("published_index")
    assert (observation.partition, observation.metadata["recall"].value) == ("mill", 0)
    shown = metadata_of(passed, "published_index")
    assert shown["recall"].value == 1 and "seconds" not in shown


@pytest.mark.parametrize(("given", "value"), [("none", "none"), ("0.7", "0.7"), ("0", "0.0"), ("", "unset")])
def test_run_config_takes_a_temperature_or_none_as_trigger_writes_it(site, server, given, value):
    site.declare(mill=MODEL | {"temperature": 1.5, "max_tokens": 10})
    result = site.materialize("entities", config=run_config({"temperature": given, "max_tokens": ""}))
    shown = dict(rows_of(failure_of(result).metadata["settings"], "setting", "value"))
    assert (shown["temperature"], shown["max_tokens"]) == (value, "unset")


def test_the_sensor_and_the_schedule_take_no_lock(site, clock, monkeypatch):
    site.store.create()
    with site.store.collection("mill").writing():
        pass
    monkeypatch.setattr(type(site.store.collection("mill")), "writing", lambda _: pytest.fail("It locked."))
    cursor = site.sense("source_changed").cursor
    clock.now = 100
    assert site.sense("source_changed", cursor).run_requests and site.scheduled()


def test_runs_whose_process_has_died_leave_the_queue_and_a_live_one_stays(site, server, clock):
    tags = site.instance.get_run_by_id(site.materialize("documents").run_id).tags
    assert tags[STORE_TAG] == str(site.store.root)
    assert InstanceRef.from_dir(str(site.home)).settings["run_monitoring"]["enabled"]

    def started(tags):
        run = dg.DagsterRun(JOB, tags=tags, status=dg.DagsterRunStatus.STARTED)
        return site.instance.add_run(run).run_id

    runs = [started(tags) for _ in range(4)] + [started({**tags, "dagster/partition": "live"}), started({})]
    cursor, seen = None, []
    with site.store.collection("live").writing():
        for clock.now in (0, GRACE_SECONDS / 2, GRACE_SECONDS + 1):
            cursor = site.sense("fail_dead_runs", cursor).cursor
            seen.append([site.instance.get_run_by_id(run).status.name for run in runs])
    assert seen == [["STARTED"] * 6, ["STARTED"] * 6, ["FAILURE"] * 4 + ["STARTED"] * 2]


def test_a_password_or_key_in_an_address_is_not_shown():
    settings = resolve_settings("a", {"embedding_base_url": "https://ann:hunter2@example.com/v1?key=hunter2"})
    assert "https://example.com/v1" in [row["value"] for row in settings_in_force(settings)]


def test_changed_documents_are_found_across_a_split_without_reading_the_shards_that_agree(project):
    collection = project.store.collection("mill")

    def stored(texts, names):
        frame = DOCUMENTS.frame([{"id": name, "text": text} for name, text in texts.items()])
        shards = [
            Shard(name=name, parts={"documents": collection.parts.put("documents", encode(rows))})
            for name, rows in split(frame, positions_of(frame["id"]), names)
        ]
        return output_of("documents", shards, recipe="", inputs={})

    texts = {f"{number:02}": "old" for number in range(40)}
    old = stored(texts, ["0", "1"])
    edited, removed, *_ = collection.stored(old).only(["1"]).read()["id"]
    del texts[removed]
    new = stored(texts | {edited: "new"}, ["0", "10", "11"])
    collection.stored(old).paths()[0].unlink()
    found = _changed_ids(old, new, SimpleNamespace(collection=collection))
    assert found == {"added": [], "changed": [edited], "removed": [removed]}

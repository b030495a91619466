"""Running `index` again after the source has changed."""

import os
import shutil

import pytest

from graphrag_assets.errors import GraphRAGError
from tests.fake_replies import jobs, tagged
from tests.graph.test_summaries import notes_on
from tests.ingest.reading import write
from tests.ingest.test_binary_formats import pdf, saved, word, workbook
from tests.ingest.test_stage import Runs
from tests.project import MODEL_FLAGS
from tests.stories import MILL, villages


def test_an_edit_of_the_same_size_and_time_is_followed(project, server):
    project.write(MILL).ask_model(claims=True)
    assert {"entities", "claims", "community_reports"} <= set(project.tables_with("in 1910"))
    stat = (project.source / "mill.txt").stat()
    project.write({"mill.txt": MILL["mill.txt"].replace("1910", "1921")})
    os.utime(project.source / "mill.txt", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    server.calls.clear()
    project.ask_model()
    assert project.tables_with("in 1910") == [] and "community_reports" in project.tables_with("in 1921")
    assert [tagged(call.prompt, "title") for call in server.asked("extract")] == ["mill"]


def test_with_nothing_changed_there_is_no_call_no_ray_and_no_new_snapshot(project, server, monkeypatch):
    first = project.write(MILL).ask_model()
    server.calls.clear()
    monkeypatch.setattr(
        "graphrag_assets.cluster.connection.Cluster.start", lambda _: pytest.fail("Ray was started")
    )
    assert project.index(ray=True, requests_per_minute=50).id == first.id
    assert server.calls == [] and project.build.usage == {}


def test_the_summary_counts_each_kind_of_change(project, server):
    project.write(MILL).ask_model()
    project.write(
        {"mill.txt": "All love Orla Mill.", "marlow.txt": None, "a.txt": "To Vexford.", "b.txt": "No."}
    )
    done = project.cli("index", project.source, *MODEL_FLAGS, "--json")
    assert done.json["documents"] == {"added": 2, "changed": 1, "removed": 1, "unchanged": 1}
    assert done.json["snapshot"] == project.store.snapshot("default").id


def test_a_moved_file_is_not_read_by_the_model_again(project, server):
    project.write(MILL).ask_model()
    server.calls.clear()
    project.write(dict.fromkeys(MILL) | {f"old/{name}": text for name, text in MILL.items()}).ask_model()
    assert server.calls == []
    assert project.column("SELECT min(id) FROM documents") == ["old/bridge.txt"]


def test_a_changed_setting_redoes_only_what_depends_on_it(project, server):
    project.write(villages(4)).ask_model()
    server.calls.clear()
    project.ask_model(max_community_size=3)
    assert {call.task for call in server.calls} == {"report", "embed"}
    assert not any(text in call.prompt for call in server.calls for text in villages(4).values())


def test_forty_removals_ask_for_one_summary(project, server):
    files = notes_on(["Tessa"], 50)
    project.write(files).ask_model()
    server.calls.clear()
    project.write(dict.fromkeys(list(files)[:40]))
    with pytest.raises(GraphRAGError, match=r"remove 40 of .* 50 documents.*--allow-removals"):
        project.ask_model()
    assert project.column("SELECT count(*) FROM documents") == [50]
    project.ask_model(allow_removals=True)
    assert [len(jobs(call.prompt)) for call in server.asked("summarise")] == [1]


def test_an_empty_or_unmounted_source_is_refused(project, server):
    first = project.write(MILL).ask_model()
    with pytest.raises(GraphRAGError, match="No documents"):
        project.write(dict.fromkeys(MILL)).ask_model(allow_removals=True)
    project.source.rmdir()
    with pytest.raises(GraphRAGError, match="does not exist"):
        project.ask_model()
    assert project.store.snapshot("default").id == first.id


def test_a_file_that_became_unreadable_keeps_its_last_version(project, server):
    project.write(MILL).ask_model()
    before = project.graph()
    (project.source / "mill.txt").write_bytes(b"\x00\x01\x02\xff" * 50)
    project.ask_model()
    assert project.graph() == before
    [(item, reason)] = project.rows("SELECT item, reason FROM failures")
    assert item == "mill.txt" and "last version is kept" in reason


def test_two_tables_that_share_ids_both_survive_one_becoming_unreadable(tmp_path):
    runs = Runs(tmp_path)
    runs.run({f"{name}.csv": f'id,text\n1,"{MILL[f"{name}.txt"]}"\n' for name in ("mill", "bridge")})
    before = runs.last.read("documents")
    assert runs.run({"mill.csv": b"\x00\x01\x02\xff" * 50}).failures == 1
    assert runs.last.read("documents").equals(before) and before.height == 2


def test_a_deleted_row_goes_while_another_is_broken(project, server):
    head = "id,text,stars\n1,Anna Berg met Joel Dahl.,3\n"
    project.write({"a.csv": head + "2,Ida Vik met Anna Berg.,5\n4,Erik Moe came and left.,2"}).ask_model()
    project.write({"a.csv": head + "4,Erik Moe came, saw and left.,2"}).ask_model()
    assert project.tables_with("Ida Vik") == []
    assert project.column("SELECT id FROM documents ORDER BY 1") == ["1", "4"]
    assert project.rows("SELECT item, document_id FROM failures") == [("a.csv:3", "4")]


def test_an_emptied_file_of_any_type_is_removed(project, server):
    secret = "Ida Vik met Erik Moe."
    table = [["id", "text"], [1, secret]]
    hidden = workbook(Log=table)
    hidden["Log"].sheet_state = "hidden"
    versions = {
        "zero.txt": (secret, ""),
        "blank.md": (secret, "\ufeff" + " \n" * 50),
        "page.html": (f"<p>{secret}</p>", "<html><body><p></p></body></html>"),
        "header.csv": (f"text\n{secret}", "text\n"),
        "cells.csv": (f"id,text\n1,{secret}", "id,text\n1,"),
        "array.json": (f'["{secret}"]', "[]"),
        "object.json": (f'{{"text": "{secret}"}}', "{}"),
        "wrapped.json": (f'{{"data": [{{"text": "{secret}"}}]}}', '{"data": [], "version": 2}'),
        "blank.docx": (saved(word(secret).save), saved(word("").save)),
        "echo.docx": (saved(word(secret).save), "\n"),
        "blank.pdf": (pdf(secret), pdf(b"")),
        "header.xlsx": (saved(workbook(Log=table).save), saved(workbook(Log=table[:1]).save)),
        "hidden.xlsx": (saved(workbook(Log=table).save), saved(hidden.save)),
    }
    write(project.source, MILL | {name: before for name, (before, _) in versions.items()})
    project.ask_model()
    assert project.column("SELECT count(*) FROM documents WHERE contains(text, 'Ida')") == [len(versions)]
    write(project.source, {name: after for name, (_, after) in versions.items()})
    project.ask_model(allow_removals=True)
    assert project.tables_with("Ida Vik") == []
    assert project.column("SELECT item FROM failures ORDER BY 1") == sorted(versions)


def test_an_emptied_row_goes_while_the_only_other_is_broken(tmp_path):
    runs = Runs(tmp_path)
    runs.run({"a.csv": "id,text\n1,Ida Vik left.\n2,Erik Moe came.", "b.txt": "Calm."})
    runs.run({"a.csv": 'id,text\n1,\n2,"Erik Moe came.'})
    assert sorted(runs.last.read("documents")["id"]) == ["2", "b.txt"]


def link_out(project):
    write(project.folder, {"outside/pay.txt": "Ida Vik is paid.", "outside/deep/b.txt": "Ida Vik left."})
    (project.source / "pay.txt").symlink_to("../outside/pay.txt")
    (project.source / "share").symlink_to(project.folder / "outside/deep")
    return project


def test_a_link_out_of_the_source_is_listed_and_not_read(project, server):
    warnings = link_out(project.write(MILL)).ask_model().manifest.warnings
    assert server.calls and not any("Ida Vik" in str(call.body) for call in server.calls)
    assert project.column("SELECT item FROM discards WHERE contains(reason, 'follow_links')") == [
        "pay.txt",
        "share",
    ]
    assert any("follow_links" in warning for warning in warnings)


def test_a_collection_that_holds_linked_files_stops_and_names_the_setting(project, server):
    first = link_out(project.write(MILL)).ask_model(follow_links=True)
    with pytest.raises(GraphRAGError, match=r"2 documents from links.*follow_links.*--allow-removals"):
        project.ask_model(follow_links=False)
    assert project.store.snapshot("default").id == first.id
    project.ask_model(follow_links=False, allow_removals=True)
    assert project.tables_with("Ida Vik") == []


SHARE = {"mnt/share/2023/a.txt": "Ida Vik left.", "mnt/share/2024/b.txt": "Ida Vik came."}


def test_a_folder_that_is_left_empty_needs_allow_removals(project, server):
    first = project.write(MILL | SHARE).ask_model()
    shutil.rmtree(project.source / "mnt/share")
    project.write({"mnt/share/.keep": "", "mnt/new.txt": "Calm."})
    with pytest.raises(GraphRAGError, match=r"mnt/share has lost all of its 2 .*--allow-removals"):
        project.ask_model()
    assert project.store.snapshot("default").id == first.id
    project.ask_model(allow_removals=True)
    assert project.tables_with("Ida Vik") == []


def test_a_folder_may_be_deleted_excluded_moved_or_lose_its_only_file(tmp_path):
    files = {f"{name}/{n}.txt": f"{name} {n}." for name in ("deleted", "excluded", "moved") for n in "12"}
    (runs := Runs(tmp_path)).run(MILL | files | {"single/1.txt": "Calm."})
    source = runs.project.write({"single/1.txt": None}).source
    shutil.rmtree(source / "deleted")
    (source / "moved").rename(source / "new")
    (source / "moved").mkdir()
    runs.run(exclude="excluded/*", allow_removals=False)
    assert set(runs.last.read("documents")["id"]) == {*MILL, "new/1.txt", "new/2.txt"}


def test_every_skipped_file_and_every_file_of_a_warning_can_be_looked_up(project, server):
    legacy = {f"old/note-{n:03}.txt": "Le café de la gare était fermé".encode("cp1252") for n in range(70)}
    write(project.source, MILL | legacy | {"deck.key": "x", "old/memo.wpd": "x", "hr/pay.wpd": "x"})
    done = project.cli("index", project.source, *MODEL_FLAGS, "--exclude", "hr", "--json")
    assert project.rows("SELECT item, reason FROM discards WHERE stage = 'documents' ORDER BY 1") == [
        ("deck.key", "Files of the type .key are not read."),
        ("old/memo.wpd", "Files of the type .wpd are not read."),
    ]
    assert all(name in " ".join(done.json["warnings"]) for name in legacy)
    shown = " ".join(done.stderr.split())
    assert "note-069" not in shown and "Pass --json" in shown and "FROM discards" in shown

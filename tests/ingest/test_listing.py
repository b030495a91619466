import os
from pathlib import Path

import pytest

from graphrag_assets.errors import UsageError
from graphrag_assets.ingest.listing import list_files
from graphrag_assets.settings import Settings
from tests.ingest.reading import items, read, refusal, rows, write


def listed(source, **settings):
    listing = list_files(Settings(source=source, **settings), source / "out")
    return [file.path for file in listing.files]


def test_files_are_listed_in_order_with_size_and_time(tmp_path):
    write(tmp_path, {"b.txt": "four", "a/z [1] (copy).MD": "x", "c.mp4": "", "d.MP4": "", "LICENSE": ""})
    os.utime(tmp_path / "b.txt", ns=(0, 5_000_000_000))
    listing = list_files(Settings(source=tmp_path), tmp_path / "out")
    assert [file.path for file in listing.files] == ["a/z [1] (copy).MD", "b.txt"]
    assert (listing.files[1].size, listing.files[1].mtime_ns) == (4, 5_000_000_000)
    assert listing.other_files == {".mp4": 2, "(none)": 1}


def test_hidden_files_lock_files_and_stores_are_passed_over(tmp_path):
    names = [".a.txt", ".git/a.txt", "~$a.docx", "__MACOSX/a.txt", "out/a.txt", "old/graphrag-store.json"]
    write(tmp_path, dict.fromkeys([*names, "old/deep/a.txt", "kept.txt"], "x"))
    assert listed(tmp_path) == ["kept.txt"]


def test_a_source_inside_a_hidden_folder_is_read(tmp_path):
    write(tmp_path, {".notes/a.txt": "x"})
    assert listed(tmp_path / ".notes") == ["a.txt"]


@pytest.mark.parametrize(
    ("include", "exclude", "expected"),
    [
        ("*.md", "", ["a.md", "drafts/b.MD", "x/drafts/d.md"]),
        ("**/*.md", "drafts", ["a.md"]),
        ("", "drafts/*", ["a.md", "x/[1].txt", "x/drafts/d.md"]),
        ("./x/", "d.md", ["x/[1].txt"]),
        ("x/**/*.txt", "", ["x/[1].txt"]),
        ("[1].txt", "", ["x/[1].txt"]),
        ("[ad].md", "", ["a.md", "x/drafts/d.md"]),
    ],
)
def test_patterns_choose_files_and_folders(tmp_path, include, exclude, expected):
    write(tmp_path, dict.fromkeys(["a.md", "drafts/b.MD", "x/[1].txt", "x/drafts/d.md"], "x"))
    assert listed(tmp_path, include=include, exclude=exclude) == expected


def test_a_single_file_is_known_by_its_name(tmp_path):
    write(tmp_path, {"deep/Log book.txt": "Calm.", "map.mp4": "x"})
    assert rows(read(tmp_path / "deep/Log book.txt")) == [("Log book.txt", "Log book", "Calm.")]
    assert ".docx" in refusal(read(tmp_path / "map.mp4"))


def test_a_missing_or_unset_source_and_a_store_are_usage_errors(tmp_path):
    write(tmp_path, {"graphrag-store.json": "{}"})
    for source, cause in [
        (None, "No source"),
        (tmp_path / "gone", "gone does not exist"),
        (tmp_path, "store"),
    ]:
        with pytest.raises(UsageError, match=cause):
            list_files(Settings(source=source), tmp_path / "out")


def test_with_follow_links_each_folder_is_read_once(tmp_path):
    write(tmp_path, {"source/real/a.txt": "x", "outside/b.txt": "y"})
    source = tmp_path / "source"
    for link, target in {"alias": "real", "real/loop": "..", "up": "..", "far": "../outside"}.items():
        (source / link).symlink_to(target)
    reading = read(source, follow_links=True)
    assert reading.documents["id"].to_list() == ["far/b.txt", "real/a.txt"]
    assert sorted(warning.split(":")[0] for warning in reading.warnings) == ["alias", "real/loop", "up"]


def test_only_links_that_stay_inside_the_source_are_followed(tmp_path):
    write(tmp_path, {"source/..data/a.txt": "x", "source-2/b.txt": "y"})
    links = {"a.txt": "..data/a.txt", "b.txt": "../source-2/b.txt", "chain.txt": "b.txt", "up": ".."}
    for link, target in links.items():
        (tmp_path / "source" / link).symlink_to(target)
    (tmp_path / "alias").symlink_to("source")
    reading = read(tmp_path / "alias")
    assert reading.documents["id"].to_list() == ["a.txt"]
    assert [discard.item for discard in reading.discards] == ["b.txt", "chain.txt", "up"]


def test_a_link_is_no_way_into_an_excluded_folder(tmp_path):
    write(tmp_path, {"hr/2024/pay.txt": "x", "open.txt": "y"})
    for link, target in {"pay.txt": "hr/2024/pay.txt", "year": "hr/2024"}.items():
        (tmp_path / link).symlink_to(target)
    assert listed(tmp_path, exclude="hr", follow_links=True) == ["open.txt"]


def test_pipes_and_links_to_nothing_are_problems(tmp_path):
    os.mkfifo(tmp_path / "pipe.txt")
    for link, target in {"gone.txt": "nowhere", "mount": "nowhere", "self.txt": "self.txt"}.items():
        (tmp_path / link).symlink_to(target)
    reading = read(tmp_path, {"a.txt": "x"})
    assert items(reading) == ["gone.txt", "mount", "pipe.txt", "self.txt"]
    assert reading.documents.height == 1


def test_a_folder_or_file_without_permission_is_a_problem(tmp_path, monkeypatch):
    # Permission bits would not stop root.
    def denying(function):
        def call(path):
            if Path(path).stem == "locked":
                raise PermissionError(13, "Permission denied")
            return function(path)

        return call

    write(tmp_path, {"locked/a.txt": "x", "locked.txt": "x", "open.txt": "x"})
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", denying(os.scandir))
        patch.setattr(Path, "read_bytes", denying(Path.read_bytes))
        reading = read(tmp_path)
    assert items(reading) == ["locked", "locked.txt"]
    assert all("Permission denied" in problem.reason for problem in reading.problems)
    assert reading.documents["id"].to_list() == ["open.txt"]


def test_a_name_that_is_not_utf8_is_escaped_and_read(tmp_path):
    try:
        write(tmp_path, {os.fsdecode(b"caf\xe9.txt"): "Open."})
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    reading = read(tmp_path)
    assert rows(reading) == [("caf\\xe9.txt", "caf\\xe9", "Open.")]
    assert "not UTF-8" in reading.warnings[0]


def test_every_example_article_has_a_title_and_reads_cleanly():
    reading = read(Path(__file__).parents[2] / "examples" / "antarctica")
    assert (reading.documents.height, reading.problems, reading.warnings) == (25, [], [])
    assert all(text.startswith(f"# {title}\n") for _, title, text in rows(reading))

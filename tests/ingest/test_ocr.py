"""Scans and pictures. One test runs the real models. The others count what a stand-in is asked to read."""

import io
import json
import socket

import pytest
from PIL import Image, ImageDraw, ImageFont

from graphrag_assets.errors import UsageError
from graphrag_assets.ingest import limits, ocr, scans
from graphrag_assets.store.history import prune
from tests.ingest.reading import write
from tests.ingest.test_binary_formats import pdf
from tests.ingest.test_stage import Runs
from tests.project import Project

NOTE = "Tom Crean sailed with Ernest Shackleton."


def scan(*shades):
    """Each page is a picture of one shade."""
    return pdf(*(b"q 200 0 0 200 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID %c EI Q" % shade for shade in shades))


def picture(first, *others, kind="PNG"):
    first.save(
        stream := io.BytesIO(), kind, **({"save_all": True, "append_images": others} if others else {})
    )
    return stream.getvalue()


def shade(value):
    return Image.new("L", (40, 40), value)


@pytest.fixture
def asked(monkeypatch):
    """The shades that were read. White has no text, and black cannot be read."""
    shades = []

    def recognise(job):
        key, pixels = job
        shades.append(value := int(pixels[5, 5]))
        line = (
            [[10, 90], [130, 90], [130, 100], [10, 100]],
            f"Frank Wild counted {value} seals.",
            0.99 * bool(value),
        )
        return key, json.dumps({"width": 200, "height": 200, "lines": [line] * (value < 255)}).encode()

    monkeypatch.setattr(ocr, "recognise", recognise)
    monkeypatch.setattr(ocr, "_SECONDS", 0)
    monkeypatch.setattr(scans, "_PIXELS", 10_000)
    return shades


def install(monkeypatch, is_installed):
    monkeypatch.setattr(scans, "_is_installed", lambda: is_installed)


def table(runs, name="documents"):
    collection = runs.project.store.collection("default")
    return collection.stored(runs.last.manifest.outputs["documents"], name).read()


def test_the_real_models_read_a_page_that_lies_on_its_side_without_a_connection(tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("OCR opened a connection"))
    page = Image.new("L", (740, 740), 255)
    font = ImageFont.load_default(28)
    ImageDraw.Draw(page).multiline_text((40, 40), f"{NOTE}\nThey left in 1914.", font=font, spacing=8)
    (runs := Runs(tmp_path)).run({"a.png": picture(page.rotate(-88, Image.BICUBIC, fillcolor=255))})
    assert table(runs)["text"].item().split() == f"{NOTE} They left in 1914.".split()


def test_a_page_is_read_once(tmp_path, asked):
    runs = Runs(tmp_path)
    runs.run({"a.pdf": scan(100, 101)})
    assert table(runs)["text"].item() == "Frank Wild counted 100 seals.\n\f\nFrank Wild counted 101 seals."
    runs.run()
    (runs.project.source / "a.pdf").rename(runs.project.source / "b.pdf")
    runs.run(encoding="utf-8")
    runs.run(refresh=True)
    runs.run({"b.pdf": scan(102, 101, 100)})
    assert sorted(asked) == [100, 101, 102]


def test_a_stopped_run_keeps_the_pages_that_it_read(tmp_path, asked, monkeypatch):
    runs, recognise = Runs(tmp_path), ocr.recognise
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(ocr, "recognise", lambda job: 1 / 0 if asked else recognise(job))
        runs.run({"a.pdf": scan(100, 101)})
    runs.run()
    assert sorted(asked) == [100, 101]


def test_a_picture_without_text_is_a_discard_and_an_illegible_page_a_failure(tmp_path, asked):
    fax = picture(shade(100), shade(0), kind="TIFF")
    (runs := Runs(tmp_path)).run({"fax.tif": fax, "logo.png": picture(shade(255)), "a.pdf": scan(255, 101)})
    assert sorted(table(runs)["path"]) == ["a.pdf", "fax.tif"]
    assert table(runs, "failures")["item"].to_list() == ["fax.tif:2"]
    assert table(runs, "discards")["item"].to_list() == ["a.pdf:1", "logo.png"]


def test_a_picture_past_the_limit_is_refused_unread(tmp_path, asked, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS", 100)
    (runs := Runs(tmp_path)).run({"a.png": picture(shade(100)), "b.txt": NOTE})
    assert "more pixels than the limit" in table(runs, "failures")["reason"].item()
    assert asked == []


def test_without_the_extra_a_scan_fails_and_a_picture_is_skipped(tmp_path, monkeypatch):
    install(monkeypatch, False)
    (runs := Runs(tmp_path)).run({"a.pdf": scan(100), "logo.png": picture(shade(9)), "b.txt": NOTE})
    for name, item in (("failures", "a.pdf"), ("discards", "logo.png")):
        assert table(runs, name)["item"].item() == item
        assert "graphrag-assets[ocr]" in table(runs, name)["reason"].item()
    with pytest.raises(UsageError, match="Install"):
        runs.run(ocr=True)


def test_what_was_read_stays_indexed_where_the_extra_is_missing(tmp_path, asked, monkeypatch):
    (runs := Runs(tmp_path)).run({"a.pdf": scan(100), "b.png": picture(shade(101))})
    before = table(runs)
    install(monkeypatch, False)
    runs.run()
    assert table(runs).equals(before)


def test_a_dry_run_does_no_ocr_and_prune_erases_what_only_a_removed_scan_used(tmp_path, asked):
    project = Project(tmp_path)
    write(project.source, {"a.pdf": scan(100), "b.pdf": scan(101), "c.txt": NOTE})
    dry = project.cli("index", project.source, "--dry-run")
    assert ("3 added" in dry.stdout, "no OCR" in dry.stderr, asked) == (True, True, [])
    project.index(dagster=False)
    project.write({"a.pdf": None}).index(dagster=False)
    prune(project.store, "default")
    cache = project.store.collection("default").reply_cache.read_bytes()
    assert (b"counted 100 seals" in cache, b"counted 101 seals" in cache) == (False, True)


def test_installing_the_extra_spends_nothing_by_itself(tmp_path, asked, monkeypatch, server):
    project = Project(tmp_path)
    write(project.source, {"a.pdf": scan(100), "b.png": picture(shade(101)), "c.txt": NOTE})
    install(monkeypatch, False)
    project.ask_model()
    install(monkeypatch, True)
    project.ask_model()
    assert (project.build.spent.calls, asked) == (0, [])
    assert "would cost model calls" in project.column("SELECT reason FROM failures")[0]
    write(project.source, {"new.pdf": scan(102)})
    project.ask_model()
    assert asked == [102]
    project.ask_model(refresh=True)
    assert sorted(project.column("SELECT path FROM documents")) == ["a.pdf", "b.png", "c.txt", "new.pdf"]

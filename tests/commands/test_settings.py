"""Where settings come from, and which source wins."""

import pytest

from docs import configuration
from graphrag_assets.errors import UsageError
from graphrag_assets.settings import declared_collections, resolve_settings


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHRAG_CONFIG", str(path := tmp_path / "graphrag.toml"))
    return path


def test_flags_beat_variables_which_beat_the_file_which_beats_the_last_build(config, monkeypatch):
    last = {"seed": 1, "gleanings": 1, "max_attempts": 1, "concurrency": 1, "max_relationships": 1}
    config.write_text(
        "gleanings = 2\nmax_attempts = 2\nconcurrency = 2\nmax_relationships = 2\n"
        "[collections.notes]\nmax_attempts = 3\nconcurrency = 3\nmax_relationships = 3\n"
    )
    monkeypatch.setenv("GRAPHRAG_CONCURRENCY", "4")
    monkeypatch.setenv("GRAPHRAG_MAX_RELATIONSHIPS", "4")
    settings = resolve_settings("notes", {"max_relationships": 5}, last)
    assert [getattr(settings, name) for name in last] == [1, 2, 3, 4, 5]


def test_what_steers_one_run_is_not_remembered(config):
    config.touch()
    first = resolve_settings("a", {"model": "m", "max_tokens": 5, "allow_removals": True, "recluster": True})
    second = resolve_settings("a", last=first.remembered())
    assert (second.model, second.max_tokens, second.allow_removals, second.recluster) == (
        "m",
        None,
        False,
        False,
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_any_editor_is_read_with_paths_relative_to_it(config, encoding):
    config.write_bytes('[collections.notes]\r\nsource = "café"\r\n'.encode(encoding))
    assert declared_collections() == {"notes": {"source": str(config.parent / "café")}}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("modle = 'm'", "Did you mean model"),
        ("[collections.other]\nchunksize = 5", "Did you mean chunk_size"),
        ("seed = 'many'", "seed = 'many', from .*graphrag.toml"),
        ("collections = 3", r"\[collections.NAME\]"),
        ("[collections.'a/b']", "cannot name"),
        ("model = ", "Cannot read"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(config, text, words):
    config.write_text(text)
    with pytest.raises(UsageError, match=words):
        resolve_settings("default")


def test_a_misspelt_variable_is_refused_and_another_tools_is_not(config, monkeypatch):
    config.touch()
    monkeypatch.setenv("GRAPHRAG_API_KEY", "theirs")
    assert resolve_settings("default").max_tokens is None
    monkeypatch.setenv("GRAPHRAG_MAX_TOKEN", "100")
    with pytest.raises(UsageError, match="Did you mean max_tokens"):
        resolve_settings("default")


def test_the_manual_lists_the_settings_as_they_are():
    assert configuration.PAGE.read_text("utf-8") == configuration.page()

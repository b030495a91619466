"""Where settings come from, and which source wins."""

import pytest

from graphrag_assets.errors import UsageError
from graphrag_assets.settings import Choice, Record, declared_collections, resolve_settings


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHRAG_CONFIG", str(path := tmp_path / "graphrag.toml"))
    return path


def record_of(values):
    return Record(settings={name: Choice(value=value, origin="flag") for name, value in values.items()})


def test_flags_beat_variables_which_beat_the_file_which_beats_the_last_build(config, monkeypatch):
    last = {"seed": 1, "gleanings": 1, "max_attempts": 1, "concurrency": 1, "max_relationships": 1}
    config.write_text(
        "gleanings = 2\nmax_attempts = 2\nconcurrency = 2\nmax_relationships = 2\n"
        "[collections.notes]\nmax_attempts = 3\nconcurrency = 3\nmax_relationships = 3\n"
    )
    monkeypatch.setenv("GRAPHRAG_CONCURRENCY", "4")
    monkeypatch.setenv("GRAPHRAG_MAX_RELATIONSHIPS", "4")
    settings = resolve_settings("notes", {"max_relationships": 5}, record_of(last))
    assert [getattr(settings, name) for name in last] == [1, 2, 3, 4, 5]
    assert [settings.origin_of(name) for name in [*last, "timeout"]] == [
        "the collection's last build",
        str(config),
        f"[collections.notes] of {config}",
        "the GRAPHRAG_* variables",
        "the command line, keywords or run config",
        "the default",
    ]


def test_a_remembered_setting_that_this_release_does_not_know_is_ignored(config):
    config.touch()
    assert resolve_settings("a", record=record_of({"seed": 3, "from_the_future": True})).seed == 3


def test_a_mistake_in_one_collections_table_leaves_the_others_alone(config):
    config.write_text("[collections.good]\nseed = 3\n[collections.typo]\nsede = 3\n[collections.'a/b']\n")
    assert resolve_settings("good").seed == 3
    for name, words in (("typo", "Did you mean seed"), ("a/b", "cannot name")):
        with pytest.raises(UsageError, match=words):
            resolve_settings(name)


def test_what_steers_one_run_is_not_remembered(config):
    config.touch()
    first = resolve_settings("a", {"model": "m", "workers": 5, "allow_removals": True, "recluster": True})
    second = resolve_settings("a", record=first.record)
    assert (second.model, second.workers, second.allow_removals, second.recluster) == (
        "m",
        None,
        False,
        False,
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_any_editor_is_read_with_paths_relative_to_it(config, encoding):
    config.write_bytes('[collections.notes]\r\nsource = "café"\r\n'.encode(encoding))
    assert declared_collections() == {"notes": {"source": str(config.parent / "café")}}


@pytest.mark.parametrize(("encoding", "domain"), [("cp1251", "Протоколы"), ("cp1252", "café")])
def test_a_file_in_a_code_page_is_refused_with_its_line(config, encoding, domain):
    config.write_bytes(f'seed = 1\ndomain = "{domain}"\n'.encode(encoding))
    with pytest.raises(UsageError, match=r"graphrag.toml: line 2 is not UTF-8. Save the file as UTF-8"):
        declared_collections()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("modle = 'm'", "Did you mean model"),
        ("[collections.default]\nchunksize = 5", r"in \[collections.default\] of .* Did you mean chunk_size"),
        ("seed = 'many'", "seed = 'many', from .*graphrag.toml"),
        ("collections = 3", r"\[collections.NAME\]"),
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

import pytest

from graphrag_assets.errors import UsageError
from graphrag_assets.graph.resolution.overrides import read_overrides
from graphrag_assets.settings import Settings
from tests.contexts import context_for
from tests.graph.resolution.resolving import mention, resolve


@pytest.fixture
def overriding(tmp_path):
    def context(text):
        path = tmp_path / "overrides.toml"
        path.write_text(text, "utf-8")
        return context_for(Settings(overrides=path))

    return context


def test_a_merge_beats_every_rule_and_its_first_name_is_the_title(overriding):
    names = ["Orla 7", "Orla 8", "Smith", "Anna Smith"]
    context = overriding('merge = [["Orla 8", "orla 7", "Smith"]]')
    aliases = resolve([mention(name, "person") for name in names], context)
    assert aliases.select("name", "title", "reason").rows() == [
        ("Anna Smith", "Anna Smith", None),
        ("Orla 7", "Orla 8", "override: listed under merge"),
        ("Orla 8", "Orla 8", None),
        ("Smith", "Orla 8", "override: listed under merge"),
    ]


@pytest.mark.parametrize(
    ("one", "other", "between"),
    [
        ("Anna Smith", "Smith", "Oslo"),
        ("NORVA", "Norva", "Oslo"),
        ("A. Smith", "Smith", "Anna Smith"),
        ("Tarn Rail Co.", "Tarn Rail Ltd", "Tarn Rail"),
        ("Finn", "Odo Finn (actor)", "Odo Finn"),
    ],
)
def test_names_kept_apart_meet_neither_directly_nor_through_a_third(overriding, one, other, between):
    mentions = [mention(name, "person", "b" if "(" in name else "a") for name in (one, other, between)]

    def are_merged(context):
        ids = dict(resolve(mentions, context).select("name", "entity_id").iter_rows())
        return ids[one] == ids[other]

    assert are_merged(None)
    assert not are_merged(overriding(f'apart = [["{one}", "{other}"]]'))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('merge = [["A", "B"]', "Cannot read"),
        ('merges = [["A", "B"]]', "unknown key 'merges'"),
        ('merge = ["A", "B"]', "two or more names"),
        ('merge = [["A", " A"]]', "two or more names"),
        ('apart = [["A", "B", 7]]', "two or more names"),
        ('merge = [["A", "B"], ["B", "C"]]\napart = [["A", "C"]]', "both merges 'A' with 'C'"),
        ('drop = "A"', "needs a list"),
        ('drop = [" "]', "needs a name"),
        ('drop_relationships = [["A", "B", "C"]]', "needs two names"),
        ('rename = [["A", "B"]]', "needs a table"),
        ('[retype]\nNode.js = "product"', "quotation marks"),
        ('[rename]\nA = "B"\ndrop = ["C"]', "above the first heading"),
        ('[[glossary]]\nterm = "A"\ndrop = ["C"]', "above the first heading"),
        ('[[glossary]]\ntype = "x"', "a table with a term"),
        ('[[glossary]]\nterm = "A"\nalias = ["B"]', "Did you mean aliases"),
        ('[[glossary]]\nterm = "A"\naliases = "B"', "a list of aliases for 'A'"),
        ('[[glossary]]\nterm = "A"\ntype = 3', "text as the type of 'A'"),
        ('glossary = [{term = "A"}, {term = "B", aliases = ["a"]}]', "in two entries"),
        ('glossary = [{term = "A"}, {term = "B"}]\nmerge = [["A", "B"]]', "two terms"),
        ('glossary = [{term = "A", aliases = ["B"]}]\napart = [["A", "B"]]', "both merges"),
    ],
)
def test_a_file_that_cannot_be_obeyed_is_refused_with_the_cause(overriding, text, cause):
    with pytest.raises(UsageError, match=cause):
        read_overrides(overriding(text).settings.overrides)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_from_windows_editors_are_read(tmp_path, encoding):
    path = tmp_path / "overrides.toml"
    path.write_bytes('# ours\r\nmerge = [["Sinn Féin", "SF"]]\r\n'.encode(encoding))
    assert read_overrides(path).merge == (("Sinn Féin", "SF"),)

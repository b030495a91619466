import re
import shlex
import shutil

from tests.project import ROOT

README = (ROOT / "README.md").read_text("utf-8")


def example(command):
    """The arguments of the README's example of a command, and the words that it shows as the output."""
    pattern = rf'```console\n\$ graphrag-assets ({command} [^"]*"[^"]*")\n(.*?)```'
    line, shown = re.search(pattern, README, re.S).groups()
    return shlex.split(line), shown.split()


def test_its_question_gets_the_answer_that_it_shows(examples):
    arguments, shown = example("query")
    assert examples.cli(*arguments).stdout.split() == shown


def test_its_fields_give_the_table_that_it_shows(project, server, monkeypatch):
    shutil.copytree(ROOT / "examples/contracts", project.folder / "examples/contracts")
    config = project.folder / "graphrag.toml"
    config.write_text(re.search(r"```toml\n(.*?)```", README, re.S)[1])
    monkeypatch.setenv("GRAPHRAG_CONFIG", str(config))
    assert project.cli("index", "--collection", "contracts", dagster=False).returncode == 0
    arguments, shown = example("sql")
    assert project.cli(*arguments).stdout.split() == shown

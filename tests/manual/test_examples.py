import re
import shlex

from docs import tutorial
from tests.project import ROOT


def without_ids_and_times(text):
    return re.sub(r"snapshot [0-9a-f]{12}|in [\d.]+ s\.|\([\d.]+ MB\)", "...", text)


def test_the_tutorials_commands_print_what_it_shows():
    shown = tutorial.PAGE.read_text("utf-8")
    assert shown.count("```sh\n") == shown.count("```\n\n```text\n") > 0
    printed = tutorial.page()
    assert without_ids_and_times(shown) == without_ids_and_times(printed), "Run: python -m docs.tutorial"
    # Rewriting the page must not be enough to accept wrong answers.
    words = " ".join(printed.split())
    assert "Amundsen, was the first to reach the South Pole" in words and "the South Pole Inn" in words


def test_the_readme_shows_the_answer_that_its_question_gets(examples):
    readme = (ROOT / "README.md").read_text("utf-8")
    command, shown = re.search(r"```console\n\$ \S*graphrag-assets (.*?)\n(.*?)```", readme, re.S).groups()
    assert examples.cli(*shlex.split(command)).stdout.split() == shown.split()

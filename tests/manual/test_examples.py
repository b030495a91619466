import re

from docs import tutorial


def without_ids_and_times(text):
    return re.sub(r"snapshot [0-9a-f]{12}|in [\d.]+ s\.|\([\d.]+ MB\)", "...", text)


def test_the_tutorials_commands_print_what_it_shows():
    shown = tutorial.PAGE.read_text("utf-8")
    assert shown.count("```sh\n") == shown.count("```\n\n```text\n") > 0
    printed = tutorial.page()
    assert without_ids_and_times(shown) == without_ids_and_times(printed), "Run: python -m docs.tutorial"
    # Rewriting the page must not be enough to accept wrong answers.
    words = " ".join(printed.split())
    assert "2 ['discovery-expedition.md', 'endurance-expedition.md']" in words
    assert "Colin Archer had built" in words and "the South Pole Inn" in words

"""`graphrag_assets.build`: the `index` command, from Python."""

import asyncio

import pytest

from graphrag_assets import BudgetReached, GraphRAGError, UsageError, build
from tests.project import MODEL
from tests.stories import MILL


def test_it_gives_the_commands_summary_from_inside_an_event_loop(project, server):
    async def as_in_a_notebook():
        summary = build(project.write(MILL).source, store=project.store.root, **MODEL)
        await asyncio.wait_for(asyncio.sleep(0.01), 10)
        return summary

    summary = asyncio.run(as_in_a_notebook())
    assert summary["published"] and summary["usage"]["calls"] == len(server.calls)
    again = project.cli("index", "--json").json
    assert again.keys() == summary.keys() and again["snapshot"] == summary["snapshot"]
    project.write(dict.fromkeys(list(MILL)[1:]))
    with pytest.raises(GraphRAGError, match="pass `allow_removals=True`"):
        build(store=project.store.root)


def test_a_budget_raises_with_what_was_spent(project, server):
    with pytest.raises(BudgetReached) as stopped:
        build(project.write(MILL).source, store=project.store.root, max_tokens=10, **MODEL)
    assert stopped.value.details["usage"]["calls"] == 0


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"claims": True}, r"Pass `model=\.\.\.`, or `claims=False`"),
        ({"chunksize": 9}, r"keywords or run config\. Did you mean chunk_size"),
        ({"source": ""}, "empty string"),
        ({"collection": ""}, "cannot name a collection"),
    ],
)
def test_errors_name_keywords(project, keywords, words):
    with pytest.raises(UsageError, match=words):
        build(**{"source": project.source, "store": project.store.root} | keywords)

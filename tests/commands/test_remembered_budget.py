"""On the command line too, a remembered model keeps its budget."""

from graphrag_assets import Index
from tests.stories import MILL, villages


def test_a_budget_that_stopped_a_run_holds_for_the_next_until_it_is_lifted(project, server):
    project.write(MILL).ask_model()
    project.write(villages(5))
    assert project.cli("index", "--max-tokens", 10).returncode == 4
    again = project.cli("index")
    assert (
        again.returncode == 4 and "remembers this budget" in again.stderr and "--max-tokens" in again.stderr
    )
    assert Index.open(project.store.root).ask("Who is Tessa Marlow?").text
    lifted = project.cli("index", "--set", "max_tokens=")
    assert lifted.returncode == 0 and "last build had max_tokens = 10" in lifted.stderr
    assert project.store.snapshot("default").settings.max_tokens is None

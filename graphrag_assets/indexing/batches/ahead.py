"""Which later stages can send their requests in the wave of a stage that is waiting."""

from collections.abc import Callable, Collection, Iterator

from graphrag_assets.indexing.outputs import output_of
from graphrag_assets.indexing.plans import by_part
from graphrag_assets.indexing.stage import STAGES, Stage
from graphrag_assets.settings import Settings
from graphrag_assets.store.snapshot import Output


def stages_ahead(
    draft: Output, selected: Collection[str], settings: Settings, staged: Callable[[str], Output]
) -> Iterator[tuple[Stage, dict[str, Output]]]:
    """Each with inputs that give only requests which it will also make in its turn."""
    names = list(STAGES)
    unfinished = [name for name in names[names.index(draft.asset) :] if name in selected]
    for stage in (STAGES[name] for name in unfinished[1:]):
        if stage.model(settings) not in settings.batched_models:
            continue
        inputs = {name: staged(name) for name in stage.inputs if name not in unfinished}
        if draft.asset in stage.drafts:
            inputs[draft.asset] = draft
        if stage.plan is by_part:
            # It takes each table alone, so it can begin with those that are ready.
            inputs = {
                name: inputs.get(name) or output_of(name, [], recipe="", inputs={}) for name in stage.inputs
            }
        if len(inputs) == len(stage.inputs):
            yield stage, inputs

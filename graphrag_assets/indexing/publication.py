"""The last step: one consistent set of outputs becomes the collection's snapshot."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.settings import DEFAULT, LAST_BUILD
from graphrag_assets.store.snapshot import Manifest, Output
from graphrag_assets.tables import content_id

if TYPE_CHECKING:
    from graphrag_assets.indexing.gate import Gate


def open_gate(build: Build) -> "Gate | None":
    """None if the run has no questions. It then need not load the code that answers them."""
    settings = build.settings
    if settings.evaluation_questions:
        from graphrag_assets.indexing.gate import Gate

        return Gate(build)
    is_new = settings.evaluation_thresholds and settings.origin_of("evaluation_thresholds") != LAST_BUILD
    if is_new and settings.origin_of("evaluation_questions") == DEFAULT:
        raise UsageError("evaluation_thresholds needs questions. Set evaluation_questions too.")
    return None


def publish(build: Build, approve: Callable[[Manifest], None] = lambda manifest: None) -> Manifest:
    """`approve` sees the snapshot first, and raises to hold it back."""
    outputs = {name: build.staged(name) for name in STAGES}
    build.require_selection()
    _check_consistent(outputs, build)
    build.record_writer.begin(build.settings)
    last = build.previous.manifest if build.previous else None
    facts = {
        "settings": build.settings.lasting(),
        "counter": build.counter.name,
        "outputs": outputs,
    }
    build.save_usage()
    if last and _files(last.outputs) == _files(outputs):
        # The same tables are the same snapshot, though a setting such as a rate limit may be new.
        manifest = last.model_copy(update=facts)
        with build.batches.ending_on_errors():
            approve(manifest)
        if manifest != last:
            build.collection.save(manifest)
        # In case this run has rebuilt files that were lost.
        build.store.refresh_catalog()
    else:
        parent = last and last.id
        identity = {
            "id": content_id(parent, _files(outputs))[:12],
            "parent": parent,
            "run_id": build.run_id,
        }
        manifest = Manifest.model_validate(facts | identity | {"created_at": datetime.now(UTC)})
        with build.batches.ending_on_errors():
            approve(manifest)
        build.store.publish(build.collection.name, manifest)
    build.has_published = True
    build.record_writer.published()
    build.collection.parts.mark_checked([memo for output in outputs.values() for memo in output.memos])
    build.endpoints.record_publish(build.settings.refresh)
    recipes = [output.recipe for output in outputs.values()]
    build.cache.settle(recipes, build.collection.keys_of(outputs.values()))
    build.batches.end()
    return manifest


def _files(outputs: dict[str, Output]) -> list[str]:
    return sorted(part.file for output in outputs.values() for part in output.parts())


def _check_consistent(outputs: dict[str, Output], build: Build) -> None:
    for name, output in outputs.items():
        if output.problems:
            raise GraphRAGError(f"Nothing is published. {output.problems[0]}")
        stage = STAGES[name]
        if changed := build.changed_choices(stage, output):
            setting, (then, now) = min(changed.items())
            raise GraphRAGError(
                f"Nothing is published: {name} was built with {setting} = {json.dumps(then)}, and this run "
                f"has {json.dumps(now)}. Materialize {name} and all that is downstream, "
                f"or set {setting} back."
            )
        stale = [source for source, digest in output.inputs.items() if outputs[source].digest != digest]
        if stale or (output.inputs and not build.is_current(stage, output)):
            cause = f"from an older {stale[0]}" if stale else "by another release"
            raise GraphRAGError(
                f"Nothing is published: {name} was built {cause}. Materialize it and all that is downstream."
            )

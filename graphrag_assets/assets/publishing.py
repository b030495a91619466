"""The last step: one consistent set of outputs becomes the collection's snapshot."""

from datetime import UTC, datetime

from graphrag_assets.assets.build import Build
from graphrag_assets.assets.stage import STAGES
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.store.snapshot import Manifest, Output
from graphrag_assets.tables import content_id


def publish(build: Build) -> Manifest:
    outputs = {name: build.staged(name) for name in STAGES}
    _check_consistent(outputs, build)
    last = build.previous.manifest if build.previous else None
    facts = {
        "settings": build.settings.remembered(),
        "counter": build.engine.client.counter.name,
        "outputs": outputs,
    }
    build.save_usage()
    if last and _folders(last.outputs) == _folders(outputs):
        # The same tables are the same snapshot, though a setting such as a rate limit may be new.
        manifest = last.model_copy(update=facts)
        if manifest != last:
            build.collection.save(manifest)
        # In case this run has rebuilt files that were lost.
        build.store.refresh_catalog()
    else:
        parent = last and last.id
        identity = {
            "id": content_id(parent, _folders(outputs))[:12],
            "parent": parent,
            "run_id": build.run_id,
        }
        manifest = Manifest.model_validate(facts | identity | {"created_at": datetime.now(UTC)})
        build.store.publish(build.collection.name, manifest)
    recipes = [output.recipe for output in outputs.values()]
    build.engine.ledger.settle(recipes, build.collection.keys_of(outputs.values()))
    return manifest


def _folders(outputs: dict[str, Output]) -> list[str]:
    return sorted(output.folder for output in outputs.values())


def _check_consistent(outputs: dict[str, Output], build: Build) -> None:
    for name, output in outputs.items():
        if output.problems:
            raise GraphRAGError(f"Nothing is published. {output.problems[0]}")
        stale = [source for source, digest in output.inputs.items() if outputs[source].digest != digest]
        if stale or (output.inputs and output.recipe != build.recipe(STAGES[name])):
            cause = f"an older {stale[0]}" if stale else "other settings"
            raise GraphRAGError(
                f"Nothing is published: {name} was built from {cause}. "
                "Materialize it and all that is downstream."
            )

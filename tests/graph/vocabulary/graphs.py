"""The stages from resolution to relationships, on names that a test lists for each text."""

from itertools import pairwise
from types import SimpleNamespace

from graphrag_assets.indexing.shard import STAGES
from graphrag_assets.settings import Settings
from graphrag_assets.store.parts import encode
from graphrag_assets.store.snapshot import Shard, Stored
from graphrag_assets.tables import MENTIONS, NAME_EMBEDDINGS, TEXT_UNITS
from tests.contexts import context_for
from tests.project import Project

_STAGES = ("entity_aliases", "entity_mentions", "relationship_mentions", "entities", "relationships")


def graph_of(folder, texts, overrides, kind="other", related=False):
    """Each text is a document. If `related`, each of its names is related to the next."""
    (path := folder / "names.toml").write_text(overrides, "utf-8")
    units, mentions = [], []
    for number, (text, names) in enumerate(texts.items()):
        units.append({"id": f"u{number}", "document_id": f"d{number}", "text": text, "start_char": 0})
        place = {"text_unit_id": f"u{number}", "document_id": f"d{number}", "description": text}
        mentions += [place | {"name": name, "type": kind} for name in names]
        pairs = pairwise(names) if related else ()
        mentions += [place | {"name": one, "target": other, "type": "knows"} for one, other in pairs]
    frames = {
        "text_units": TEXT_UNITS.frame(units),
        "mentions": MENTIONS.frame(mentions),
        "name_embeddings": NAME_EMBEDDINGS.frame(),
    }
    parts, context = Project(folder).store.collection("default").parts, context_for(Settings(overrides=path))
    for stage in map(STAGES.get, _STAGES):
        given = {name: frames[name] for name in stage.inputs}
        stored = {
            name: Stored(name, [Shard(name="", parts={name: parts.put(name, encode(frame))})], parts)
            for name, frame in given.items()
        }
        context.shared = stage.prepare(stored, context) if stage.prepare else {}
        result = stage.compute(**(given if stage.plan else stored), context=context)
        frames[stage.name] = result if stage.plan else dict(result)[""]
    told = context.diagnostics
    return SimpleNamespace(
        entities=frames["entities"],
        entity=lambda title: frames["entities"].filter(title=title).row(0, named=True),
        pairs=set(frames["relationships"]["source", "target"].rows()),
        discards=sorted((row["item"], row["reason"]) for row in told.discards),
        warnings=told.warnings + STAGES["relationship_mentions"].review(told.notes, 0, context.settings),
    )

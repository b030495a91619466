"""Resolution alone, on mentions that a test lists."""

from graphrag_assets.graph.resolution.aliases import resolve_names
from graphrag_assets.settings import Settings
from graphrag_assets.tables import MENTIONS, NAME_EMBEDDINGS
from tests.contexts import context_for


def mention(name, type="other", document="a", description="", main=False, unit=None):
    row = {"document_id": document, "name": name, "type": type, "description": description}
    return row | {"text_unit_id": unit, "strength": 10.0 if main else None}


def resolve(mentions, context=None):
    return resolve_names(
        MENTIONS.frame(mentions), NAME_EMBEDDINGS.frame(), context or context_for(Settings())
    )


def titles(mentions, context=None):
    """The title of the entity that each name means, by document and name."""
    rows = resolve(mentions, context).select("document_id", "name", "title").iter_rows()
    return {(document, name): title for document, name, title in rows}

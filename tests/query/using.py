"""Every way to read an index, for tests of what it must go on doing."""

from graphrag_assets.query.request import METHODS


def use_everything(index, name="Roald Amundsen"):
    question = f"What did {name} do?"
    entity, [neighbour] = index.entity(name), index.neighbours(name, limit=1)
    document = entity.document_ids[0]
    return [
        index.retrieve(f"What is the latest on {name}?"),
        index.retrieve(question, where={"id": document, "speaker": {"$ne": "Nobody"}}),
        [index.ask(question, method).citations for method in METHODS],
        index.paths(name, neighbour.id),
        index.report(entity.community_ids[0]),
        index._tools.documents.read(document, 0, 100),
    ]

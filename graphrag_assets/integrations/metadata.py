"""A passage's place, in the flat form that frameworks keep beside a text."""

from typing import Any

from graphrag_assets.query.results import Passage


def metadata_of(passage: Passage) -> dict[str, Any]:
    return passage.metadata | {
        "document_id": passage.document_id,
        "title": passage.title,
        "start_char": passage.start_char,
        "end_char": passage.end_char,
        "via": list(passage.via),
    }

"""A passage's place, in the flat form that frameworks keep beside a text."""

from typing import Any

from graphrag_assets.query.results import Passage


def metadata_of(passage: Passage) -> dict[str, Any]:
    names = ("date", "speaker", "section", "page", "page_label", "later_version_id")
    place = {name: getattr(passage, name) for name in names}
    known = {name: value for name, value in place.items() if value is not None}
    return (known | ({"copies": list(passage.copies)} if passage.copies else {}) | passage.metadata) | {
        "document_id": passage.document_id,
        "title": passage.title,
        "start_char": passage.start_char,
        "end_char": passage.end_char,
        "via": list(passage.via),
    }

"""Who is credited with a phrase, for the tests of mail and chat."""

from graphrag_assets.ingest.chunking import split_documents
from graphrag_assets.ingest.structure.outline import placed
from graphrag_assets.nlp.outline import place_at
from graphrag_assets.nlp.tokens import TokenCounter


def credits(reading, *phrases):
    """For each document, the speaker at each of the phrases that it has."""
    documents = reading.documents
    units = placed(split_documents(documents, 1000, 0, TokenCounter()), documents).to_dicts()
    return [
        [
            place_at(unit, unit["start_char"] + unit["text"].index(phrase)).speaker
            for phrase in phrases
            for unit in units
            if unit["document_id"] == name and phrase in unit["text"]
        ]
        for name in documents["id"]
    ]

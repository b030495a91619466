"""The documents that a community's relationships come from, and a few of their own sentences.

The choice rests on content alone, with no counts shown, so an edit elsewhere changes no prompt.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from graphrag_assets.graph.reports.subgraphs import Community, Subgraphs
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.tables import content_id

Evidence = Sequence[Mapping[str, Any]]
"""As the tables hold it: a `text_unit_id`, a `start_char` and an `end_char` for each run of sentences."""
MENTION_COLUMNS = [
    "relationship_id",
    "source_id",
    "text_unit_id",
    "document_title",
    "date",
    "speaker",
    "quote",
    "strength",
    "evidence",
]
_MOST_DOCUMENTS, _MOST_QUOTES, _LONGEST_TITLE = 5, 4, 120


@dataclass(frozen=True, order=True)
class Quotation:
    line: str
    document: str
    text_unit_id: str
    evidence: Evidence = field(compare=False)


class Sources:
    def __init__(self, subgraphs: Subgraphs, relationship_mentions: pl.DataFrame) -> None:
        rows = subgraphs.relationships.select(relationship_id="id").with_row_index("edge")
        mentions = relationship_mentions.select(MENTION_COLUMNS).join(rows, on="relationship_id")
        self._documents: dict[int, Counter[str]] = defaultdict(Counter)
        self._quotations: dict[int, tuple[float, str, Quotation]] = {}
        for row in mentions.iter_rows(named=True):
            title = one_line(row["document_title"] or "")[:_LONGEST_TITLE]
            document = ", ".join(filter(None, (title, row["date"])))
            if document:
                self._documents[row["edge"]][document] += 1
            if row["quote"]:
                line = _line(document, row["speaker"], row["quote"])
                quotation = Quotation(line, document, row["text_unit_id"], row["evidence"] or ())
                ranked = -(row["strength"] or 0), content_id(quotation.line), quotation
                self._quotations[row["edge"]] = min(ranked, self._quotations.get(row["edge"], ranked))

    def documents(self, community: Community) -> list[str]:
        """Those that state most of its relationships, by title."""
        counts: Counter[str] = Counter()
        for edge in community.edges.tolist():
            counts.update(self._documents.get(edge, ()))
        main = sorted(sorted(counts, key=lambda document: (-counts[document], document))[:_MOST_DOCUMENTS])
        return main + ["and others"] * (len(counts) > len(main))

    def quotations(self, community: Community) -> list[Quotation]:
        """For its strongest relationships, and from as many documents as may be."""
        ranked = sorted(filter(None, map(self._quotations.get, community.edges.tolist())))
        turns: Counter[str] = Counter()
        waits: dict[Quotation, int] = {}
        for _, _, quotation in ranked:
            if quotation not in waits:
                waits[quotation] = turns[quotation.document]
                turns[quotation.document] += 1
        return sorted(waits, key=waits.__getitem__)[:_MOST_QUOTES]


def _line(document: str, speaker: str | None, quote: str) -> str:
    origin = f" from {document}" if document else ""
    voice = f", spoken by {speaker}" if speaker else ""
    return f"Quotation{origin}{voice}: {one_line(quote)}"

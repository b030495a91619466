"""The citations of one answer, numbered in the order of first use."""

from graphrag_assets.query.citations.quotes import Quote, Quoter
from graphrag_assets.query.citations.support import Support
from graphrag_assets.query.results import Citation
from graphrag_assets.retrieval.reader import Reader


class Sources:
    def __init__(self, reader: Reader) -> None:
        self.quoter = Quoter(reader)
        self.support = Support(reader, self.quoter)
        self._reader = reader
        self._cited: dict[tuple[str, int, int], Citation] = {}

    @property
    def citations(self) -> list[Citation]:
        return list(self._cited.values())

    def clear(self) -> None:
        self._cited.clear()

    def mark(self, quote: Quote) -> str:
        unit, document = self._reader.units.row(quote.unit, named=True), self._reader.document_of(quote.unit)
        start, end = unit["start_char"] + quote.start, unit["start_char"] + quote.end
        citation = Citation(
            number=len(self._cited) + 1,
            document_id=document["id"],
            title=document["title"] or "",
            start_char=start,
            end_char=end,
            quote=self.quoter.text(quote),
            text_unit_id=unit["id"],
            **self.quoter.place(quote)._asdict(),
        )
        return f"[{self._cited.setdefault((document['id'], start, end), citation).number}]"

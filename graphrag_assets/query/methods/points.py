"""Scored points that a model notes from records, and the brief for the answer that is reduced from them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field
from rapidfuzz import fuzz, process

from graphrag_assets.evidence.marks import MARK, resolve
from graphrag_assets.evidence.pointers import Pointer, pointers
from graphrag_assets.evidence.quotes import Quote
from graphrag_assets.evidence.records import Evidence, Record, fill, point_record
from graphrag_assets.evidence.rendering import NOTHING_FOUND, Listing, Statement
from graphrag_assets.evidence.scorer import Scorer
from graphrag_assets.llm.replies.parsing import Text, on_scale
from graphrag_assets.llm.task import Prose, Task
from graphrag_assets.nlp.sentences import sentences
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.search import Brief, Search

REDUCE = Task("reduce", Prose, cap=4000)
_AS_WELL = 0.85
"""The share of the best sentence's score from which the writer is shown another too."""
_LISTED = 10
"""The points that stand in for an answer that the model could not write."""
_RESTATES = 75
"""From this likeness of words, of 100, a record is taken for the source of a note that cites none."""

Score = Annotated[int, BeforeValidator(lambda value: math.ceil(on_scale(value or 0, 100)))]
Pointers = Annotated[list[str], BeforeValidator(lambda value: list(map(str, pointers(value))))]


class Note(BaseModel):
    """A point as the model writes it."""

    text: Text = ""
    records: Pointers = Field([], json_schema_extra={"maxItems": 8})


@dataclass(frozen=True)
class Point:
    text: str
    score: int
    quotes: Sequence[Quote]
    """The documents' sentences that the model pointed at."""
    inherited: Sequence[Evidence]
    """That of each other record or finding that it cited."""

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence.of_all([Evidence(self.quotes), *self.inherited])


def point_of(
    note: Note, score: int, shown: Sequence[Record], task: Task[Any], search: Search
) -> Point | None:
    """A note with the evidence that it cites. Without any, it is dropped."""
    if not (text := MARK.sub("", note.text).strip()):
        return None
    if search.is_echo(text, task, shown):
        search.warn("Dropped points of the model's that repeat its prompt's example.")
        return None
    cited = pointers([*note.records, *MARK.findall(note.text)])
    if any(resolve(pointer, shown) is None for pointer in cited):
        search.warn_of_bad_pointers()
    sources = [s for p in cited if (s := resolve(p, shown) or resolve(Pointer(p.record), shown))]
    if not sources:
        # A weak model forgets to cite. A record that says nearly the same is evidence all the same.
        texts = [record.text for record in shown]
        if not (near := process.extractOne(text, texts, scorer=fuzz.token_set_ratio, score_cutoff=_RESTATES)):
            search.warn("Dropped points of the model's that no record supports.")
            return None
        sources = [shown[near[2]].evidence]
    quotes = [source for source in sources if isinstance(source, Quote)]
    return Point(text, score, quotes, [source for source in sources if isinstance(source, Evidence)])


def distinct(points: Iterable[Point]) -> list[Point]:
    """The best first. Points in the same words are one, with the evidence of all."""
    kept: dict[tuple[str, ...], Point] = {}
    for point in sorted(points, key=lambda point: -point.score):
        if first := kept.get(key := tuple(terms(point.text) or [point.text])):
            point = replace(
                first, quotes=[*first.quotes, *point.quotes], inherited=[*first.inherited, *point.inherited]
            )
        kept[key] = point
    return list(kept.values())


def reduction(search: Search, noted: Iterable[Point]) -> Brief:
    """The answer is written from the best points that fit. They are paid for, so they are its fallback."""
    points = distinct(noted)
    chosen = cache(lambda place: _sentences(points[place], search.scorer))
    quoter = search.scorer.quoter

    def record(place: int, is_wide: bool = False) -> Record:
        point, quotes = points[place], chosen(place)
        if is_wide:
            quotes = [each for quote in quotes for each in quoter.with_neighbours(quote)]
        return point_record(point.text, sorted(set(quotes)), point.evidence, quoter)

    def gather(tokens: int) -> list[Record]:
        """Sentences come with their neighbours, unless that would leave a point out."""
        wide = fill((record(place, True) for place in range(len(points))), tokens)
        return wide if len(wide) == len(points) else fill(map(record, range(len(points))), tokens)

    def fallback() -> Listing:
        records = [record(place) for place in range(min(_LISTED, len(points)))]
        search.context += records
        items = [
            Statement(p.text, search.scorer.support(p.text, r.evidence))
            for p, r in zip(points, records, strict=False)
        ]
        opening = "*The model's notes, which it could not join into an answer.*"
        return Listing(opening if items else NOTHING_FOUND, items, extractive=False)

    return Brief(sized(REDUCE, search), gather, fallback)


def sized(task: Task[Prose], search: Search) -> Task[Prose]:
    """A model with a small context has no room for a long answer either."""
    return replace(task, cap=min(task.cap, max(1000, search.context_tokens // 3)))


def _sentences(point: Point, scorer: Scorer) -> list[Quote]:
    """Those that the model pointed at, and the best of the evidence that the point inherits."""
    if not point.inherited:
        return list(point.quotes)
    # Each of its statements, and each record that it cites, may need a sentence of its own.
    whole, matches = scorer.clause(point.text), []
    for said in map(scorer.clause, sentences(point.text)):
        found = scorer.among(said, point.evidence)
        matches += scorer.covering(said, found) + [m for m in found if m.score >= _AS_WELL * found[0].score]
    matches += [match for each in point.inherited for match in scorer.among(whole, each)[:1]]
    return [*point.quotes, *(match.quote for match in matches)]

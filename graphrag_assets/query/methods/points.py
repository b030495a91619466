"""Scored points that a model notes from records, and the brief for the answer that is reduced from them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field
from rapidfuzz import fuzz, process

from graphrag_assets.evidence.marks import MARK, resolve
from graphrag_assets.evidence.pointers import Pointer, pointers
from graphrag_assets.evidence.quotes import Quote
from graphrag_assets.evidence.records import Evidence, Record, fill, point_record
from graphrag_assets.evidence.rendering import NOTHING_FOUND, Listing, Statement
from graphrag_assets.llm.replies.parsing import Text, on_scale
from graphrag_assets.llm.task import Prose, Task
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.search import Brief, Search

REDUCE = Task("reduce", Prose, cap=4000)
_SENTENCES = 4
"""Of the evidence behind the records that a point cites, the writer is shown at least so many sentences."""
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
    record = cache(lambda place: _record(points[place], search))

    def fallback() -> Listing:
        records = [record(place) for place in range(min(_LISTED, len(points)))]
        search.context += records
        items = [
            Statement(p.text, search.scorer.support(p.text, r.evidence))
            for p, r in zip(points, records, strict=False)
        ]
        opening = "*The model's notes, which it could not join into an answer.*"
        return Listing(opening if items else NOTHING_FOUND, items, extractive=False)

    return Brief(
        sized(REDUCE, search), lambda tokens: fill(map(record, range(len(points))), tokens), fallback
    )


def sized(task: Task[Prose], search: Search) -> Task[Prose]:
    """A model with a small context has no room for a long answer either."""
    return replace(task, cap=min(task.cap, max(1000, search.context_tokens // 3)))


def _record(point: Point, search: Search) -> Record:
    """With the sentences that the model pointed at, and the best of the evidence that it inherits."""
    scorer, evidence = search.scorer, Evidence.of_all([Evidence(point.quotes), *point.inherited])
    quotes = list(point.quotes)
    if point.inherited:
        wanted = scorer.clause(point.text)
        matches = scorer.among(wanted, evidence)
        # Each record that the point cites may bear out another part of it.
        chosen = [
            *scorer.covering(wanted, matches),
            *(m for each in point.inherited for m in scorer.among(wanted, each)[:1]),
        ]
        quotes += [match.quote for match in chosen]
        spare = (match.quote for match in matches if match.quote not in quotes)
        quotes += list(spare)[: max(_SENTENCES - len(set(quotes)), 0)]
    return point_record(point.text, sorted(set(quotes)), evidence, scorer.quoter)

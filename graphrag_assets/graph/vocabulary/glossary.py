"""The user's glossary: where the text has its terms, and the entities and mentions that those become."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import polars as pl
import regex

from graphrag_assets.context.context import Context
from graphrag_assets.graph.extraction.units import Unit, units_of
from graphrag_assets.graph.resolution.overrides import FORMS, Lookup, Overrides, Term
from graphrag_assets.nlp.extraction.entity_types import OTHER
from graphrag_assets.nlp.extraction.relations import RELATED
from graphrag_assets.nlp.lexicon import FUNCTION
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.quotations import Excerpts
from graphrag_assets.nlp.sentences import Span, one_line, sentence_spans
from graphrag_assets.nlp.titles import split_qualifier
from graphrag_assets.tables import ENTITY_ALIASES, MENTIONS, content_id

_REASON = "override: listed in the glossary"
_MEANING = ["name", "entity_id", "title"]

_GAP = r"[\s‐‑–-]+"
# In a script without spaces, a name may touch the next word.
_LETTER = r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Hangul}]]"
_IS_LETTER = regex.compile(_LETTER, regex.V1).match

# A term is related to this many of its sentence's nearest names, so that a long list stays linear.
_NEAREST = 8
_STRENGTH = 3.0


def with_glossary(
    aliases: pl.DataFrame, text_units: Iterable[pl.DataFrame], overrides: Overrides
) -> pl.DataFrame:
    """Resolved names move to their terms, and the names that only the glossary finds get rows."""
    names = {term: _names(term, overrides) for term in overrides.glossary}
    rivals = {term: _rivals(listed, overrides) for term, listed in names.items()}
    written = {
        (unit.document_id, one.name): one.term
        for batch in text_units
        for unit, found in occurrences(batch, overrides.glossary)
        for one in found
        if overrides.key(one.name) not in rivals[one.term]
    }
    for (_, spelling), term in written.items():
        names[term].add(spelling)
    lookup = Lookup(aliases, (name for listed in names.values() for name in listed), overrides)
    owners = _owners(names, lookup)
    followers: dict[str, Term] = {}
    for term, listed in names.items():
        followers = dict.fromkeys(_followers(listed, lookup), term) | followers
    followers |= {id_: term for title, term in owners.items() for id_ in lookup.by_title.get(title, ())}

    affected = aliases.filter(pl.col("name").is_in(list(owners)) | pl.col("entity_id").is_in(list(followers)))
    moves = []
    for name, entity_id, title in affected.select(_MEANING).unique().iter_rows():
        # "Mercury (planet)" is a namesake of the term "Mercury", and keeps its own uses of that name.
        is_namesake = name_key(split_qualifier(title)[0]) == name_key(name) != name_key(title)
        owner = (None if is_namesake else owners.get(name)) or followers.get(entity_id)
        if owner and overrides.key(name) not in rivals[owner]:
            moves.append((name, entity_id, title, owner.term))
    new = _frame([(*use, term.term) for use, term in written.items()], "document_id", "name", "term")
    placed = pl.concat(
        [
            aliases.join(_frame(moves, *_MEANING, "term"), on=_MEANING, how="left"),
            new.join(aliases, on=["document_id", "name"], how="anti"),
        ],
        how="diagonal",
    )
    term_title, is_term = pl.col("term"), pl.col("term").is_not_null()
    ids = _ids(overrides, lookup, set(placed.filter(~is_term)["entity_id"].unique()))
    placed = placed.with_columns(
        entity_id=term_title.replace_strict(ids, default=pl.col("entity_id"), return_dtype=pl.String),
        title=pl.coalesce(term_title, "title"),
        reason=pl.when(~is_term).then("reason").when(pl.col("name") != term_title).then(pl.lit(_REASON)),
    )
    return ENTITY_ALIASES.conform(placed)


def _frame(rows: Iterable[tuple[str, ...]], *columns: str) -> pl.DataFrame:
    return pl.DataFrame(list(rows), schema=dict.fromkeys(columns, pl.String), orient="row")


def _names(term: Term, overrides: Overrides) -> set[str]:
    """With those that `merge` lists beside any of them."""
    keys = set(map(overrides.key, term.names))
    merged = (names for names in overrides.merge if not keys.isdisjoint(map(overrides.key, names)))
    return set(term.names).union(*merged)


def _rivals(names: set[str], overrides: Overrides) -> set[str]:
    """The keys that `apart` keeps from any of these names."""
    keys = set(map(overrides.key, names))
    return {key for pair in overrides.apart_keys() if not keys.isdisjoint(pair) for key in pair} - keys


def _owners(names: Mapping[Term, set[str]], lookup: Lookup) -> dict[str, Term]:
    """The term that each extracted spelling means. Between `NET` and `.NET`, the closer wins."""
    claims = defaultdict(list)
    for term, listed in names.items():
        for name in listed:
            for spelling in lookup.spellings(name):
                claims[spelling].append(([form(spelling) != form(name) for form in FORMS], term))
    return {spelling: min(found, key=lambda claim: claim[0])[1] for spelling, found in claims.items()}


def _followers(names: set[str], lookup: Lookup) -> set[str]:
    """Entities under another title that are the term all the same: one of its names means nothing else."""
    found = set()
    for name in names:
        uses = set().union(*(lookup.by_name.get(spelling, ()) for spelling in lookup.spellings(name)))
        found |= uses if len(uses) == 1 else set()
    return found


def _ids(overrides: Overrides, lookup: Lookup, taken: set[str]) -> dict[str, str]:
    """By term. One that was an entity already keeps its id."""
    ids = {}
    for term in sorted((entry.term for entry in overrides.glossary), key=lambda t: t not in lookup.by_title):
        own = sorted(id_ for title in lookup.spellings(term) for id_ in lookup.by_title.get(title, ()))
        choices = (*own, content_id(overrides.key(term)), content_id("term", term))
        ids[term] = next(id_ for id_ in choices if id_ not in taken)
        taken.add(ids[term])
    return ids


class Occurrence(NamedTuple):
    start: int
    end: int
    name: str
    """As the text spells it."""
    term: Term


def occurrences(
    text_units: pl.DataFrame, glossary: Sequence[Term]
) -> Iterator[tuple[Unit, list[Occurrence]]]:
    """Each text unit that has a term, with its occurrences. Of two that overlap, the longer counts."""
    listed = [(name, term) for term in glossary for name in term.names]
    by_form: dict[str, list[tuple[str, Term]]] = defaultdict(list)
    for form, entry in zip(_folded(pl.Series([name for name, _ in listed])), listed, strict=True):
        by_form[form].append(entry)
    # One pass for all the names tells which few are worth a closer look in each text.
    forms = _folded(text_units["text"]).str.extract_many(list(by_form), overlapping=True).list.unique()
    has_any = forms.list.len() > 0
    for raw, present in zip(units_of(text_units.filter(has_any)), forms.filter(has_any), strict=True):
        unit = raw.without_noise()
        found = [
            Occurrence(start, end, one_line(unit.text[start:end]), term)
            for form in sorted(present)
            for name, term in by_form[form]
            for start, end in spans_of(name, unit.text, term.match_case)
        ]
        if found:
            yield unit, _longest(found)


def spans_of(name: str, text: str, match_case: bool = False) -> list[Span]:
    """As whole words, in any letter case. `IT` and `WHO` must keep theirs, or every "it" would count."""
    pattern = _pattern(name, match_case or name.lower() in FUNCTION)
    return [match.span() for match in pattern.finditer(text)]


def _folded(texts: pl.Series) -> pl.Series:
    plain = texts.str.to_lowercase().str.replace_many({"ß": "ss", "ς": "σ", "’": "'"})
    return plain.str.replace_all(_GAP, " ")


@lru_cache(maxsize=4096)
def _pattern(name: str, match_case: bool) -> regex.Pattern[str]:
    # A hyphen at either end belongs to the name, as in `--force` and `AA-`.
    words = regex.split(rf"(?<=\w){_GAP}(?=\w)|\s+", name.replace("’", "'"))
    body = r"(?:\s+|[‐‑–-]\s*)".join(regex.escape(word).replace("'", "['’]") for word in words)
    before = rf"(?<!{_LETTER}_*)" if _IS_LETTER(name[0]) else ""
    after = rf"(?!_*{_LETTER}|[+#]+(?![\w+#]))" if _IS_LETTER(name[-1]) else ""
    return regex.compile(before + body + after, regex.V1 | (0 if match_case else regex.IGNORECASE))


def _longest(found: list[Occurrence]) -> list[Occurrence]:
    kept, taken = [], set[int]()
    for one in sorted(found, key=lambda one: (one.start - one.end, one.start)):
        if taken.isdisjoint(range(one.start, one.end)):
            taken.update(range(one.start, one.end))
            kept.append(one)
    return sorted(kept, key=lambda one: one.start)


def with_terms(
    mentions: pl.DataFrame, text_units: pl.DataFrame, aliases: pl.DataFrame, context: Context
) -> pl.DataFrame:
    if not (glossary := context.shared.get("glossary")):
        return mentions
    ids = {
        (document, name): id_ for document, name, id_ in aliases["document_id", "name", "entity_id"].rows()
    }
    extracted: dict[str, dict[str, str]] = defaultdict(dict)
    named = mentions.filter(pl.col("target").is_null())
    for unit_id, document_id, name in named["text_unit_id", "document_id", "name"].iter_rows():
        if entity_id := ids.get((document_id, name)):
            extracted[unit_id][name] = entity_id
    rows: list[dict[str, Any]] = []
    for unit, found in occurrences(text_units, glossary):
        # A name that has no entity was dropped.
        terms = {one: ids[unit.document_id, one.name] for one in found if (unit.document_id, one.name) in ids}
        place = {"text_unit_id": unit.id, "document_id": unit.document_id, "date": unit.date}
        rows += (row | place for row in _missed(unit.text, terms, extracted[unit.id]))
    return pl.concat([mentions, MENTIONS.frame(rows)]).sort("document_id", maintain_order=True)


def _missed(
    text: str, terms: Mapping[Occurrence, str], extracted: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    """A row for each entity that only the glossary found, and one for each that shares a sentence with it."""
    known = set(extracted.values())
    if not (missed := {one: entity for one, entity in terms.items() if entity not in known}):
        return
    sentences = sentence_spans(text) or [(0, len(text))]
    starts, excerpts = [start for start, _ in sentences], Excerpts(text, sentences)

    def sentence_at(offset: int) -> int:
        return max(bisect_right(starts, offset) - 1, 0)

    places = {(*span, name, entity) for name, entity in extracted.items() for span in spans_of(name, text)}
    places |= {(one.start, one.end, one.name, entity) for one, entity in terms.items()}
    by_sentence = defaultdict(list)
    for place in sorted(places):
        by_sentence[sentence_at(place[0])].append(place)
    told: set[frozenset[str]] = set()
    for one, entity in missed.items():
        number = sentence_at(one.start)
        if entity not in known:
            known.add(entity)
            description = excerpts.around(sentences[number], one.start, one.end)
            yield {"name": one.name, "type": one.term.type or OTHER, "description": description}
        others = [place for place in by_sentence[number] if place[3] != entity]
        for start, end, name, other in sorted(others, key=lambda place: abs(place[0] - one.start))[:_NEAREST]:
            if (pair := frozenset((entity, other))) not in told:
                told.add(pair)
                source, target = (name, one.name) if start < one.start else (one.name, name)
                said = excerpts.around(sentences[number], min(start, one.start), max(end, one.end))
                yield {
                    "name": source,
                    "target": target,
                    "type": RELATED,
                    "description": said,
                    "strength": _STRENGTH,
                }

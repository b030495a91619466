"""The local method's extraction: a text unit's names and concepts, related where they share a sentence."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from graphrag_assets.nlp.extraction.concepts import Concept, find_concepts
from graphrag_assets.nlp.extraction.corpus_checks import TENTATIVE
from graphrag_assets.nlp.extraction.entity_types import OTHER, entity_type
from graphrag_assets.nlp.extraction.finder import Name, names_by_sentence
from graphrag_assets.nlp.extraction.relations import Relation, concept_relations, is_pleasantry, relations
from graphrag_assets.nlp.lexicon import SMALL, is_common
from graphrag_assets.nlp.normalise import marked_key, name_key
from graphrag_assets.nlp.quotations import LONGEST_EXCERPT, Excerpts
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.nlp.titles import DEFINES, Title, read_title

MAIN = 10.0
"""The strength on the entity row of a document's main entity. Other names have none."""
# A text unit this short is likely to be its whole document.
_SHORT_UNIT = 600
_PERSONAL = re.compile(r"(?:He|She|His|Her)\b")
_IMPERSONAL = re.compile(r"(?:It|Its|They)\b|Th(?:e|is) (?P<noun>[a-z]+)\b")
_SELF = re.compile(r"album|band|book|club|company|film|novel|school|series|ship|song|station|town|village")
_INTRODUCES = re.compile(r"\b(?:is|was|are|were) (?:an?|the)\b")
_ABBREVIATION = re.compile(r"\([\w-]{0,8}[A-Z][\w-]{0,8}[A-Z]s?\\?[);,]")
_SPEECH = re.compile(r"[‘“«»]")

Sentence = tuple[Span, list[Name]]


def local_mentions(text: str, title: str, given: Sequence[Name] | None = None) -> list[dict[str, Any]]:
    """Rows of the mentions table, without their ids: each name, each concept, then each related pair.

    A pair's `spans` say where its description stands.
    Names that are given, which must not overlap, take the place of those that the rules would find.
    """
    sentences = names_by_sentence(text, title, given)
    concepts = find_concepts(text, title, [name for _, names in sentences for name in names])
    sentences = _without_parts_of(concepts, sentences)
    heading = read_title(title)
    excerpts = Excerpts(text, [span for span, _ in sentences])
    places: dict[str, list[tuple[Name, Span]]] = defaultdict(list)
    for span, names in sentences:
        for name in names:
            places[name_key(name.text)].append((name, span))
    entities = {key: _entity_row(text, _first_name(found), excerpts) for key, found in places.items()}
    if heading and sentences and (main := _main_row(text, heading, sentences, places, excerpts)):
        own = name_key(heading.name)
        if own in entities:
            entities[own]["type"] = main["type"]
        entities[name_key(heading.text)] = main
        sentences = _with_implied_subject(text, heading, main["type"], sentences)

    rows = {row["name"]: row for row in entities.values()}
    for found in places.values():
        rows |= {row["name"]: row for row in _each_spelling(text, found, excerpts) if row["name"] not in rows}

    def listed(name: Name) -> str:
        return name.text if name.text in rows else str(entities[name_key(name.text)]["name"])

    starts = [start for (start, _), _ in sentences]
    terms: dict[Span, list[tuple[Name, bool]]] = defaultdict(list)
    for concept in concepts:
        found = [(use, sentences[bisect_right(starts, use.start) - 1][0]) for use in concept.uses]
        for row in _each_spelling(text, found, excerpts) or [_entity_row(text, found, excerpts)]:
            rows.setdefault(row["name"], row | {"strength": TENTATIVE if concept.is_tentative else None})
        for use, span in found:
            terms[span].append((use, concept.is_central))

    pairs: dict[frozenset[str], tuple[Relation, Span]] = {}
    for span, names in sentences:
        if is_pleasantry(text[span[0] : span[1]]):
            continue
        between_names = relations(text, *span, names) if len(names) > 1 else ()
        for relation in (*between_names, *concept_relations(terms[span], names)):
            pair = frozenset(map(listed, (relation.source, relation.target)))
            if len(pair) == 2 and (pair not in pairs or relation.strength > pairs[pair][0].strength):
                pairs[pair] = relation, span
    return [*rows.values()] + [
        {
            "name": listed(relation.source),
            "target": listed(relation.target),
            "type": relation.type,
            "description": excerpts.around(span, relation.source.start, relation.target.end),
            "strength": relation.strength,
            "spans": [excerpts.span(span, relation.source.start, relation.target.end)],
        }
        for relation, span in pairs.values()
    ]


def _without_parts_of(concepts: list[Concept], sentences: list[Sentence]) -> list[Sentence]:
    """A word that was taken for a name may prove to be part of a concept: "Renal failure", "vitamin C"."""
    held = {at for concept in concepts for use in concept.uses for at in range(use.start, use.end)}
    return [(span, [name for name in names if name.start not in held]) for span, names in sentences]


def _first_name(found: list[tuple[Name, Span]]) -> list[tuple[Name, Span]]:
    """Of the places of one key, those of its first name: `AA-` says nothing of `AA`."""
    first = next((name for name, _ in found if not name.text.isupper()), found[0][0])
    return [place for place in found if marked_key(place[0].text) == marked_key(first.text)]


def _each_spelling(text: str, found: list[tuple[Name, Span]], excerpts: Excerpts) -> list[dict[str, Any]]:
    """Only resolution merges names, since it records why and obeys the overrides."""
    spellings: dict[str, list[tuple[Name, Span]]] = defaultdict(list)
    for name, span in found:
        spellings[name.text].append((name, span))
    return [_entity_row(text, own, excerpts) for own in spellings.values()] if len(spellings) > 1 else []


def _entity_row(text: str, found: list[tuple[Name, Span]], excerpts: Excerpts) -> dict[str, Any]:
    best, span = max(found, key=lambda place: _merit(text, *place))
    names = [name for name, _ in found]
    return {
        "name": next((name.text for name in names if not name.text.isupper()), best.text),
        "target": None,
        "type": entity_type(text, names),
        "description": excerpts.around(span, best.start, best.end),
        "strength": None,
    }


def _merit(text: str, name: Name, span: Span) -> float:
    """A sentence describes a name best if it defines it, is about it, and is a statement of fair length."""
    start, end = span
    is_label = text.startswith(":", name.end)
    return (
        3 * bool(DEFINES.match(text, name.end) or text.startswith((", a ", ", the "), name.end))
        # Resolution reads what an abbreviation stands for from its description.
        + 6 * bool(name.start and _ABBREVIATION.match(text, name.start - 1))
        + (name.start - start < 5 and not is_label)
        + 2 * min(end - start, 120) / 120
        - (end - start > LONGEST_EXCERPT)
        - (text[end - 1] in "?!")
        - is_label
        - bool(_SPEECH.search(text, start, end)) / 2
    )


def _main_row(
    text: str,
    title: Title,
    sentences: list[Sentence],
    places: dict[str, list[tuple[Name, Span]]],
    excerpts: Excerpts,
) -> dict[str, Any] | None:
    """The title as an entity, if this text is about it. A book's title is not in each of its chunks."""
    own = name_key(title.name)
    opening = sentences[0][0]
    if own in places:
        titled = [place for place in places[own] if marked_key(place[0].text) == marked_key(title.name)]
        found = [name for name, _ in titled or places[own]]
        row = _entity_row(text, titled or places[own], excerpts) | {
            "type": entity_type(text, found, title.qualifier)
        }
    elif not title.is_evident and not (title.name[0].isupper() and _defines_part(text, title, sentences[0])):
        return None
    else:
        alone = Name(title.name, 0, len(title.name))
        kind = entity_type(title.name, [alone], title.qualifier)
        parts = own.split()
        is_personal = kind == "person" or (kind == OTHER and not any(map(is_common, parts)))
        stand_in = next((key for key in places if is_personal and key.split()[-1] == parts[-1]), None)
        implied = next((span for span, _ in sentences if _refers_to_title(text, span, title, kind)), None)
        if _defines_part(text, title, sentences[0]):
            kind = entity_type(text, sentences[0][1][:1], title.qualifier) if kind == OTHER else kind
        elif stand_in:
            opening = places[stand_in][0][1]
        elif implied and (is_personal or implied == opening) and not _SPEECH.search(text):
            opening = implied
        elif len(text) > _SHORT_UNIT and not (title.qualifier and _INTRODUCES.search(text, *opening)):
            return None
        row = {"target": None, "type": kind, "description": excerpts.around(opening, opening[0], opening[0])}
    is_spelt_so = own in places and not title.qualifier and title.text.isupper()
    return row | {"name": row["name"] if is_spelt_so else title.text, "strength": MAIN}


def _defines_part(text: str, title: Title, sentence: Sentence) -> bool:
    """Whether the text opens as an encyclopedia does, with some form of the title."""
    (start, end), names = sentence
    verb = _INTRODUCES.search(text, start, end)
    if not verb or not names or names[0].start - start > 20:
        return False
    wanted = set(name_key(title.name).split()) - SMALL
    subject = text[start : verb.start()]
    if title.is_evident:
        is_defined = DEFINES.match(text, names[0].end) or "(" in subject
        return bool(is_defined) and not wanted.isdisjoint(name_key(names[0].text).split())
    return 3 * len(wanted.intersection(name_key(subject).split())) > 2 * len(wanted)


def _refers_to_title(text: str, span: Span, title: Title, kind: str) -> bool:
    if _PERSONAL.match(text, span[0]):
        return kind in ("person", OTHER)
    match = _IMPERSONAL.match(text, span[0])
    if not match or kind == "person":
        return False
    noun = match["noun"]
    return not noun or bool(_SELF.fullmatch(noun)) or noun in name_key(title.text).split()


def _with_implied_subject(text: str, title: Title, kind: str, sentences: list[Sentence]) -> list[Sentence]:
    """Put the main entity for its bare name, and for the "He" or "The film" that opens a sentence."""
    # Where the text spells the name as the title does, another spelling may be another name.
    written = {marked_key(name.text) for _, names in sentences for name in names}
    form = marked_key if marked_key(title.name) in written else name_key
    own = form(title.name)
    title_words = set(name_key(title.name).split())
    is_topic = True
    result = []
    for span, names in sentences:
        names = [replace(name, text=title.text) if form(name.text) == own else name for name in names]
        if names and names[0].start == span[0]:
            is_topic = not title_words.isdisjoint(name_key(names[0].text).split())
        elif is_topic and names and _refers_to_title(text, span, title, kind):
            subject = _PERSONAL.match(text, span[0]) or _IMPERSONAL.match(text, span[0])
            # "His father married Anna" is about him, but "married" is not said of him.
            is_owner = subject is None or subject[0] in ("His", "Her", "Its")
            names.insert(0, Name(title.text, span[0], span[0] if is_owner or not subject else subject.end()))
        result.append((span, names))
    return result

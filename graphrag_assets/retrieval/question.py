"""A question as it is searched for: its terms, its vector, the names and lists in it, and its hints."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, groupby, pairwise

from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.nlp.language import stop_words, unspaced_stop_words
from graphrag_assets.nlp.lexicon import FUNCTION
from graphrag_assets.nlp.lexicon import words as word_list
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.nlp.stems import grams, has_stems, stem
from graphrag_assets.nlp.terms import fold, normalised, term, terms, word_spans, words
from graphrag_assets.retrieval.hints import Hints, read_hints
from graphrag_assets.retrieval.reader import Reader

SURE = 0.5
"""From this sureness on, words are taken for a name."""
_ASIDE = 0.25
"""What a stop word or a hint's word counts for in the search, beside a word of the subject."""
_LONGEST_NAME = 16
"""In words. Few titles are longer."""
_MOST_WORDS = 400
"""Names and stems are looked for in so many words, which bounds the time that a pasted page takes."""
_MOST_NAMES = 16
"""Each name costs a pass over the text units."""
FRAMING = frozenset(
    terms(
        """
        appear big broad central common cover describe discuss explain find give happen important know main
        major mention recur recurring say said show summarise summarize talk tell top total whole
        wichtigsten головні основні главные основные 主要
        为什么 什么 怎么 怎样 如何 哪里 哪儿 哪些 哪个 多少 谁 吗 呢 的 了 是 有 在 被
        така такий таке ким кого
        """
    )
    + terms(" ".join(FUNCTION))
)
"""Words about the asking, and not about its subject."""
_ASKING_NOUNS = word_list(
    """
    article book collection content corpus data dataset document file finding idea insight key list overview
    pattern people picture point stories story subject summary takeaway text theme thing topic trend
    """
)
"""So are these, unless they are part of a longer term such as "dataset group"."""
_THEMES = frozenset(terms("hauptthemen themen thèmes temas теми темы 主题 内容"))
"""The commonest of those nouns, in other languages."""
# "How long" asks for a figure, and no answer need say "long".
_MEASURE = re.compile(r"\bhow (long|large|big|high|fast|far|old)\b", re.IGNORECASE)
_CHAT = re.compile(
    r"\b(?:(?:I|you)(?:['’]m| am)? (?:(?:not|just|also|a|bit) )*"
    r"(?:meant?|heard?|think|guess|wonder\w*|want(?:ed)?|need|understand|see|sure|confused)"
    r"|(?<=\w['’])(?:m|d|ll|re|ve)|\w+n(?=['’]t)|got it|by the way"
    r"|ok(?:ay)?|oh|oops|hi|hello|sorry|please|pls|btw|thanks|thank you|anything|something)\b",
    re.IGNORECASE,
)
"""What people say around a question: "Oops, I meant", "thanks", and the remains of "isn't"."""


@dataclass(frozen=True)
class Name:
    """Words of a question that seem to be a name."""

    terms: list[str]
    entities: list[int]
    """The rows of those that go by it; none for capitalised words that name no entity."""
    sureness: float
    span: Span
    """Where it is in the normalised question."""


@dataclass(frozen=True)
class FollowUp:
    """The two halves of a question in a conversation. Searched as one text, the longer drowns the other."""

    asked: "Question"
    earlier: "Question"
    """The turns before it."""
    weight: float
    """What a match with those counts for, beside one with the words asked."""


@dataclass(frozen=True)
class Question:
    text: str
    terms: dict[str, float]
    """The terms of all its words, each with its rarity."""
    vector: Vectors
    names: list[Name]
    hints: Hints
    language: str
    related: dict[str, list[str]]
    """For a term, the index's stems of its word, and the terms of its entity's other names."""
    stems: dict[str, float]
    """The stems of its words that the index has, each with its weight."""
    grams: dict[str, float]
    """The same for their n-grams."""
    weights: dict[str, float]
    """What each of its terms, related terms and stems counts for in the search."""
    follow_up: FollowUp | None = None

    @property
    def own(self) -> "Question":
        """Without the words of earlier turns."""
        return self.follow_up.asked if self.follow_up else self

    @cached_property
    def subject(self) -> dict[str, float]:
        """The terms that an answer should hold. "What are the main themes?" has none."""
        text = _without_stop_words(_CHAT.sub(" ", self.hints.subject), self.language)
        asking = FRAMING | _THEMES | set(map(term, _MEASURE.findall(text)))
        own = set(terms(text)) - asking - self._asking_nouns
        phrases = (pair for pair in pairwise(map(term, words(text))) if own.intersection(pair))
        kept = own | self._asking_nouns.intersection(chain.from_iterable(phrases))
        return {key: rarity for key, rarity in self.terms.items() if key in kept}

    @property
    def asks_for_overview(self) -> bool:
        """Whether it asks about the documents as a whole, as "What are the main themes?" does."""
        return not self.subject and bool(self._asking_nouns or _THEMES.intersection(self.terms))

    @cached_property
    def named(self) -> dict[int, float]:
        """Entity rows, each with how surely the question means it, up to 1."""
        names = sorted(self.names, key=lambda name: name.sureness)
        return {entity: name.sureness for name in names for entity in name.entities}

    @cached_property
    def _asking_nouns(self) -> set[str]:
        written = (word.lower() for word in words(self.text))
        return {term(word) for word in written if {word, word.removesuffix("s")} & _ASKING_NOUNS}


def read_question(text: str, vector: Vectors, reader: Reader) -> Question:
    hints, language = read_hints(normalised(text), reader), reader.languages.of_question(text)
    rarity, single = reader.unit_terms.rarity(terms(text)), set(map(term, words(text)))
    # A pair of characters that no document holds most likely spans two words. A code may be spelt apart.
    is_known = reader.unit_terms.find(rarity) >= 0
    kept = {key: rarity[key] for key, known in zip(rarity, is_known, strict=True) if known or key in single}
    central = set(terms(_without_stop_words(hints.subject, language)))
    weights = {key: 1.0 if key in central else _ASIDE for key in kept}
    related: dict[str, list[str]] = {}
    stems: dict[str, float] = {}
    pieces: dict[str, float] = {}
    stemmed = reader.languages.stemmed
    # In every language of the collection, since a few words may not show theirs.
    for word in filter(term, words(text)[:_MOST_WORDS] if stemmed else ()):
        if own := _weighed([stem(word, other) for other in stemmed], word, reader):
            related[term(word)] = list(own)
            stems |= {key: share * weights[term(word)] for key, share in own.items()}
        if term(word) in central:
            pieces |= _weighed(grams(word, language), word, reader)
    # German gives every noun a capital.
    names = _names(hints.subject, reader, trusts_capitals=language != "de")
    for name in names:
        if others := _other_names(name, reader):
            related |= {key: [*related.get(key, ()), *others] for key in name.terms}
            weights = dict.fromkeys(others, min(1.0, len(name.terms) / len(others))) | weights
    return Question(text, kept, vector, names, hints, language, related, stems, pieces, weights | stems)


def _without_stop_words(text: str, language: str) -> str:
    """The lists have words such as "state" and "year", so one with a capital stays."""
    if not (listed := stop_words(language)):
        return text
    if not has_stems(language):
        return str(unspaced_stop_words(language).sub(" ", text))
    return " ".join(w for at, w in enumerate(words(text)) if (w if at else w.lower()) not in listed)


def _weighed(keys: list[str], word: str, reader: Reader) -> dict[str, float]:
    """Those that the index has. None counts as rarer than its word, as all would in a rare language."""
    rarity = reader.unit_terms.rarity([term(word), *keys])
    known = compress(keys, reader.unit_terms.find(keys) >= 0)
    return {key: min(1.0, rarity[term(word)] / rarity[key]) for key in known}


def _other_names(name: Name, reader: Reader) -> list[str]:
    """The terms of those names of its entity that its own words would not find: "annual leave" for PTO."""
    if name.sureness < SURE or len(name.entities) != 1:
        return []
    others = (own for own in map(terms, reader.names_of(name.entities[0])) if set(own).isdisjoint(name.terms))
    keys = list(dict.fromkeys(chain.from_iterable(others)))
    return list(compress(keys, reader.unit_terms.find(keys) >= 0))


def _names(text: str, reader: Reader, *, trusts_capitals: bool) -> list[Name]:
    """The longest runs of words that are entities' names, then the capitalised runs that are left."""
    at = word_spans(text)[:_MOST_WORDS]
    written = [text[start:end] for start, end in at]
    folded = [fold(word) for word in written]
    runs = [
        (start, end)
        for start in range(len(folded))
        for end in range(min(len(folded), start + _LONGEST_NAME), start, -1)
    ]
    owners = reader.names.find(" ".join(folded[start:end]) for start, end in runs)
    # Capitals say nothing at the start, or in a question that has them on every word.
    is_marked = trusts_capitals and any(word.islower() for word in written)
    capitals = [is_marked and place > 0 and word[0].isupper() for place, word in enumerate(written)]
    names, left, covered = [], list(capitals), 0
    for (start, end), owner in zip(runs, owners, strict=True):
        if owner >= 0 and end > covered and (own := _terms(written[start:end])):
            covered, left[start:end] = end, [False] * (end - start)
            entities = reader.names.lists[owner][0]
            # Without capitals, it is a name as far as the documents use those words as one.
            uses = min(len(reader.unit_terms.lists[found][0]) for found in reader.unit_terms.find(own))
            usual = max(reader.entity_units.sizes[entities].sum() / max(uses, 1), 0.3 * (end - start - 1))
            is_capitalised = any(capitals[start:end]) and not written[end - 1].islower()
            sureness = min(1.0, float(usual) + 0.6 * is_capitalised)
            names.append(Name(own, entities.tolist(), sureness, (at[start][0], at[end - 1][1])))
    for _, run in groupby(range(len(written)), key=capitals.__getitem__):
        places = list(run)
        if any(left[place] for place in places) and (own := _terms([written[place] for place in places])):
            names.append(Name(own, [], 0.9, (at[places[0]][0], at[places[-1]][1])))
    return sorted(names, key=lambda name: -name.sureness)[:_MOST_NAMES]


def _terms(written: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(term, written))))

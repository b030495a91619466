"""A question as it is searched for: its terms, its vector, the entities that it names and its scope."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, groupby, pairwise

from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.nlp.language import stop_words, unspaced_stop_words
from graphrag_assets.nlp.lexicon import FUNCTION
from graphrag_assets.nlp.lexicon import words as word_list
from graphrag_assets.nlp.stems import grams, has_stems, stem
from graphrag_assets.nlp.terms import fold, is_unspaced, term, terms, words
from graphrag_assets.retrieval import german
from graphrag_assets.retrieval.hints import Hints, read_hints
from graphrag_assets.retrieval.reader import Reader

_LONGEST_NAME, _MOST_WORDS, _MOST_NAMES, _MOST_GERMAN = 16, 400, 16, 24
_PHRASAL = re.compile(r"\b([a-z]+) (out|up|off|down|back)\b")
# Words about the asking, and not about its subject.
FRAMING = frozenset(
    terms(
        """
        appear big broad central common cover describe discuss explain find give happen important know main
        major mention recur recurring say said show summarise summarize talk tell top total whole
        hauptthemen themen wichtigsten головні основні теми главные основные темы 主要 主题 内容
        为什么 什么 怎么 怎样 如何 哪里 哪儿 哪些 哪个 多少 谁 吗 呢 的 了 是 有 在 被
        така такий таке ким кого
        """
    )
    + terms(" ".join(FUNCTION))
)
_ASKING_NOUNS = word_list(
    """
    article book collection content corpus data dataset document file finding idea insight key list overview
    pattern people picture point stories story subject summary takeaway text theme thing topic trend
    """
)
"""So are these, unless they are part of a longer term such as "dataset group"."""
# "How long" asks for a figure, and no answer need say "long".
_MEASURE = re.compile(
    r"\b(?:how|wie) (long|large|big|high|fast|far|old|lange?|hoch|groß|alt|oft|schnell)\b", re.I
)
_CHAT = re.compile(
    r"\b(?:(?:I|you)(?:['’]m| am)? (?:(?:not|just|also|a|bit) )*"
    r"(?:meant?|heard?|think|guess|wonder\w*|want(?:ed)?|need|understand|see|sure|confused)"
    r"|(?<=\w['’])(?:m|d|ll|re|ve)|\w+n(?=['’]t)|got it|by the way"
    r"|ok(?:ay)?|oh|oops|hi|hello|sorry|please|pls|btw|thanks|thank you|anything|something)\b",
    re.IGNORECASE,
)
"""What people say around a question: "Oops, I meant", "thanks", and the remains of "isn't"."""
SURE = 0.5
"""From this sureness on, words are taken for a name."""


@dataclass(frozen=True)
class Name:
    """Words of a question that seem to be a name."""

    terms: list[str]
    entities: list[int]
    """The rows of those that go by it; none for capitalised words that name no entity."""
    sureness: float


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
    """Each with its rarity."""
    vector: Vectors
    names: list[Name]
    hints: Hints
    language: str
    related: dict[str, list[str]]
    """For a term, the index's terms for other forms of its word, and for the parts of a compound."""
    stems: dict[str, float]
    """The stems of its words that the index has, each with its weight."""
    grams: dict[str, float]
    """The same for their n-grams."""
    follow_up: FollowUp | None = None

    @property
    def own(self) -> "Question":
        """Without the words of earlier turns."""
        return self.follow_up.asked if self.follow_up else self

    @property
    def is_german(self) -> bool:
        return self.language == "de"

    @cached_property
    def subject(self) -> dict[str, float]:
        """The terms that an answer should hold. "What are the main themes?" has none."""
        asking = FRAMING | self.hints.implied | set(map(term, _MEASURE.findall(self.text)))
        written = words(self.hints.subject)
        asking |= set(map(term, written)) - set(terms(_CHAT.sub(" ", self.hints.subject))) - {""}
        nouns = {
            term(word) for word in written if {word.lower(), word.lower().removesuffix("s")} & _ASKING_NOUNS
        }
        own = self.terms.keys() - asking - nouns
        phrases = (pair for pair in pairwise(map(term, written)) if own.intersection(pair))
        kept = own | nouns.intersection(chain.from_iterable(phrases))
        return {key: rarity for key, rarity in self.terms.items() if key in kept}

    @cached_property
    def named(self) -> dict[int, float]:
        """Entity rows, each with how surely the question means it, up to 1."""
        names = sorted(self.names, key=lambda name: name.sureness)
        return {entity: name.sureness for name in names for entity in name.entities}


def language_of(text: str, reader: Reader) -> str:
    return "de" if german.is_german(text) else reader.languages.of_question(text)


def read_question(text: str, vector: Vectors, reader: Reader) -> Question:
    scope, language = read_hints(text, reader), language_of(text, reader)
    subject, related = scope.subject, _joined_verbs(scope.subject, reader)
    if is_german := language == "de":
        written = [word for word in words(subject) if word.lower() not in german.FUNCTION_WORDS]
        subject = " ".join(written)
        related = {term(word): _related(word, reader) for word in written[:_MOST_GERMAN] if word.isalpha()}
    rarity = reader.unit_terms.rarity(terms(_without_stop_words(subject, language)) or terms(subject))
    # A pair of characters that no document holds most likely spans two words.
    kept = {
        key: rarity[key]
        for key, owner in zip(rarity, reader.unit_terms.find(rarity), strict=True)
        if owner >= 0 or len(key) == 1 or not is_unspaced(key)
    }
    stems: dict[str, float] = {}
    pieces: dict[str, float] = {}
    stemmed = reader.languages.stemmed
    # In every language of the collection, since a few words may not show theirs.
    for word in filter(term, words(subject)[:_MOST_WORDS] if stemmed else ()):
        stems |= (own := _weighed([stem(word, other) for other in stemmed], word, reader))
        if term(word) in rarity:
            pieces |= _weighed(grams(word, language), word, reader)
        if own:
            related[term(word)] = [*related.get(term(word), ()), *own]
    # German gives every noun a capital.
    names = _names(scope.subject.lower() if is_german else scope.subject, reader)
    return Question(text, kept, vector, names, scope, language, related, stems, pieces)


def _without_stop_words(text: str, language: str) -> str:
    """The lists have words such as "state" and "year", so one with a capital stays, as all stems do."""
    if not (listed := stop_words(language)):
        return text
    if not has_stems(language):
        return str(unspaced_stop_words(language).sub(" ", unicodedata.normalize("NFKC", text)))
    return " ".join(w for at, w in enumerate(words(text)) if (w if at else w.lower()) not in listed)


def _weighed(keys: list[str], word: str, reader: Reader) -> dict[str, float]:
    """Those that the index has. None counts as rarer than its word, as all would in a rare language."""
    rarity = reader.unit_terms.rarity([term(word), *keys])
    known = compress(keys, reader.unit_terms.find(keys) >= 0)
    return {key: min(1.0, rarity[term(word)] / rarity[key]) for key in known}


def _joined_verbs(text: str, reader: Reader) -> dict[str, list[str]]:
    """A question asks what "times out", and the documents speak of a timeout."""
    joined = {
        term(verb): term(term(verb) + particle) for verb, particle in _PHRASAL.findall(text) if term(verb)
    }
    known = reader.unit_terms.find(joined.values()) >= 0
    return {key: [noun] for (key, noun), is_known in zip(joined.items(), known, strict=True) if is_known}


def _related(word: str, reader: Reader) -> list[str]:
    def known(form: str) -> set[str]:
        keys = list(german.forms(form))
        return {key for key, owner in zip(keys, reader.unit_terms.find(keys), strict=True) if owner >= 0}

    found = known(word)
    if not found:
        halves = [(known(first), known(second)) for first, second in german.parts(word)]
        found = next((first | second for first, second in halves if first and second), set())
    return sorted(found - {term(word)})


def _names(text: str, reader: Reader) -> list[Name]:
    """The longest runs of words that are entities' names, then the capitalised runs that are left."""
    written = words(text)[:_MOST_WORDS]
    folded = [fold(word) for word in written]
    spans = [
        (start, end)
        for start in range(len(folded))
        for end in range(min(len(folded), start + _LONGEST_NAME), start, -1)
    ]
    owners = reader.names.find(" ".join(folded[start:end]) for start, end in spans)
    # Capitals say nothing at the start, or in a question that has them on every word.
    is_marked = any(word.islower() for word in written)
    capitals = [is_marked and place > 0 and word[0].isupper() for place, word in enumerate(written)]
    names, left, covered = [], list(capitals), 0
    for (start, end), owner in zip(spans, owners, strict=True):
        if owner >= 0 and end > covered and (own := _terms(written[start:end])):
            covered, left[start:end] = end, [False] * (end - start)
            entities = reader.names.lists[owner][0]
            # Without capitals, it is a name as far as the documents use those words as one.
            uses = min(len(reader.unit_terms.lists[found][0]) for found in reader.unit_terms.find(own))
            usual = max(reader.entity_units.sizes[entities].sum() / max(uses, 1), 0.3 * (end - start - 1))
            is_capitalised = any(capitals[start:end]) and not written[end - 1].islower()
            names.append(Name(own, entities.tolist(), min(1.0, float(usual) + 0.6 * is_capitalised)))
    for _, run in groupby(range(len(written)), key=capitals.__getitem__):
        places = list(run)
        if any(left[place] for place in places) and (own := _terms([written[place] for place in places])):
            names.append(Name(own, [], 0.9))
    return sorted(names, key=lambda name: -name.sureness)[:_MOST_NAMES]


def _terms(written: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(term, written))))

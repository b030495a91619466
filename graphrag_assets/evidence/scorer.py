"""The one judge of which sentences match some words, for wherever no model has pointed.

It compares words, the rare ones counting more, and then the meaning of the best few by the local embedder.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from graphrag_assets.embeddings.local import load_embedder, named_embedder, uses_minilm
from graphrag_assets.evidence.quotes import Quote, Quoter, short_metadata
from graphrag_assets.evidence.records import Evidence
from graphrag_assets.nlp.language import ENGLISH
from graphrag_assets.nlp.stems import has_stems, stems
from graphrag_assets.nlp.terms import normalised, terms
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.reader import Scores, best
from graphrag_assets.retrieval.timeline import timeline
from graphrag_assets.settings import Settings

_LEAD_WORTH = 0.8
"""What a wanted word counts for in the line that opens a sentence's list, or in its table's header."""
_SETTING_WORTH = 0.75
"""The same in its title, date, speaker, section or metadata."""
_NEARBY_WORTH = 0.4
"""The same in the sentences beside it."""
_MEANING = 0.6
"""What a cosine of 1 adds."""
EMBEDDED = 20
"""So many of the best sentences are embedded, which takes most of the scorer's time."""
FEWEST_TERMS = 3
"""A clause with fewer, such as "Yes", says too little to be compared with a sentence."""
PLAINLY = 0.15
"""A sentence that matches so much better than the others is shown, whatever speaks for them."""
_LONG_SENTENCE = 40
"""A sentence with more terms than this holds some of the wanted ones by chance."""
_HINT_WORTH = 0.1
"""The weight of a question's words that are not its subject, such as "explain" or a period."""
_EARLIER_WORTH = 0.5
"""For a follow-up: the weight of all the earlier turns' words together, beside its own."""

_UNITS_SEARCHED = 6
"""Of the text units behind a record, so many of the best are searched for a clause's support."""
_POINTED = 0.1
"""What it adds that a model once pointed at the sentence, as evidence for the record."""
_SUPPORTS = 0.5
"""The share of a clause that its quotes must hold together, unless one is a paraphrase of it."""
_PARAPHRASE = 0.7
"""The cosine from which a sentence is taken to say what a clause does, in other words."""
_ADDS = 0.2
"""The share of a clause that a further quote must add, in two words or more."""
UNRELATED = 0.3
"""Below this cosine, a sentence that shares no word with a clause is on another subject."""
_ANTECEDENT = 200
"""In characters: how far back a sentence's subject may have been named."""
_MOST_QUOTES = 4
"""For one clause."""

_LINK_TARGET = re.compile(r"(?<=\])\([^()\s]*\)|<a name=[^>]*>|https?://\S+")
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
_THOUSANDS = re.compile(r"[.,](?=\d{3}(?!\d))")
_UNRELATED_TEXTS = ["A ferry left the harbour at dawn.", "Interest is charged on the unpaid balance."]


@dataclass(frozen=True, eq=False)
class Wanted:
    """A question or a clause, as sentences are compared with it."""

    weights: Mapping[str, float]
    """Of its terms."""
    language: str
    vector: Scores | None
    related: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a term, the others that count as it: its stems, and the other names of its entity."""

    def share(self, held: Mapping[str, float]) -> float:
        total = sum(self.weights.values())
        return sum(self.weights[key] * worth for key, worth in held.items()) / total if total else 0.0


@dataclass(frozen=True)
class Match:
    quote: Quote
    held: Mapping[str, float]
    """What each wanted term counts for here: 1 if the sentence itself holds it."""
    share: float
    prior: float
    score: float
    meaning: float = 0.0
    """Its cosine with what is wanted, if it was embedded."""


@dataclass(frozen=True)
class Reading:
    """A sentence's terms, and those of its surroundings."""

    own: list[str]
    lead: frozenset[str]
    setting: frozenset[str]
    nearby: frozenset[str]


def prose(text: str) -> str:
    """Without the addresses of links, whose words the reader never sees."""
    return _LINK_TARGET.sub("", text)


def figures(text: str) -> frozenset[str]:
    """Each whole, and in one spelling: 1,500 is 1500, and 1,5 is 1.5."""
    return frozenset(
        _THOUSANDS.sub("", found).replace(",", ".") for found in _FIGURE.findall(normalised(prose(text)))
    )


class Scorer:
    def __init__(self, quoter: Quoter, settings: Settings, speakers: Collection[str] = ()) -> None:
        """Where the user's filter names `speakers`, nobody else's sentences are candidates."""
        self.quoter, self._reader, self._settings, self._speakers = quoter, quoter.reader, settings, speakers
        self._readings: dict[int, dict[Quote, Reading]] = {}
        self._vectors: dict[str, Scores] = {}

    def question(self, question: Question) -> Wanted:
        weights = {
            # A word that is in most passages still tells their sentences apart.
            key: (1 + rarity) * (1 if key in question.subject or not question.subject else _HINT_WORTH)
            for key, rarity in question.terms.items()
            # A stop word that no document has would only make every match look partial.
            if question.weights[key] == 1 or self._reader.unit_terms.find([key])[0] >= 0
        }
        own = weights.keys() & question.own.subject
        if own and (earlier := weights.keys() - question.own.terms.keys()):
            # The words of an earlier answer would only find that answer again.
            scale = _EARLIER_WORTH * sum(weights[key] for key in own) / sum(weights[key] for key in earlier)
            weights |= {key: weights[key] * min(scale, 1) for key in earlier}
        vector = question.vector if question.vector.any() and self._embeds(question.language) else None
        return Wanted(weights, question.language, vector, question.related)

    def words(self, text: str) -> Wanted:
        """To be compared without the embedder."""
        language, vocabulary = self._reader.languages.of_question(text), self._reader.unit_terms
        rarities = vocabulary.rarity(terms(prose(text)))
        # A word that no document has is the writer's own, and says little of which sentence was meant.
        worths = np.where(vocabulary.find(rarities) < 0, 0.5, 1).tolist()
        weights = {key: (1 + rarities[key]) * worth for key, worth in zip(rarities, worths, strict=True)}
        return Wanted(weights, language, None)

    def clause(self, text: str) -> Wanted:
        wanted = self.words(text)
        return replace(wanted, vector=self._vector(prose(text))) if self._embeds(wanted.language) else wanted

    def readings(self, unit: int) -> dict[Quote, Reading]:
        """The text unit's sentences that may be quoted."""
        if unit not in self._readings:
            self._readings[unit] = dict(self._read(unit))
        return self._readings[unit]

    def by_words(self, wanted: Wanted, priors: Mapping[Quote, float]) -> list[Match]:
        """The best first. A sentence's prior, such as how well its passage ranks, adds to its score."""
        found = (self._match(wanted, quote, prior) for quote, prior in priors.items())
        return sorted(found, key=lambda match: -match.score)

    def with_meaning(self, wanted: Wanted, matches: Sequence[Match]) -> list[Match]:
        meanings = [self._meaning(wanted, match.quote) for match in matches]
        found = (
            replace(match, score=match.score + _MEANING * meaning, meaning=meaning)
            for match, meaning in zip(matches, meanings, strict=True)
        )
        return sorted(found, key=lambda match: -match.score)

    def rank(self, wanted: Wanted, priors: Mapping[Quote, float], count: int = EMBEDDED) -> list[Match]:
        """The best sentences, by words and meaning."""
        return self.with_meaning(wanted, self.by_words(wanted, priors)[:count])

    def rank_in(self, wanted: Wanted, units: Mapping[int, float], count: int = EMBEDDED) -> list[Match]:
        """The best sentences of some text units, each of which has a prior."""
        priors = {quote: prior for unit, prior in units.items() for quote in self.readings(unit)}
        return self.rank(wanted, priors, count)

    def best_part(self, wanted: Wanted, unit: int, characters: int) -> Quote:
        """The text unit, or if it is longer, the run of sentences from a little before its best one."""
        whole, sentences = Quote(unit, 0, len(self.quoter.row(unit)["text"])), self.readings(unit)
        if whole.end <= characters or not sentences:
            return whole._replace(end=min(whole.end, characters))
        match = self.by_words(wanted, dict.fromkeys(sentences, 0.0))[0].quote
        earliest = max(match.start - characters // 5, min(match.start, match.end - characters))
        start = next(sentence.start for sentence in sentences if sentence.start >= earliest)
        ends = [sentence.end for sentence in sentences if match.end <= sentence.end <= start + characters]
        return Quote(unit, start, max(ends, default=start + characters))

    def among(self, wanted: Wanted, evidence: Evidence) -> list[Match]:
        """The best sentences of a record's evidence."""
        units = evidence.units
        if len(units) > _UNITS_SEARCHED:
            units = units[best(self._reader.unit_terms.scores(wanted.weights)[units], _UNITS_SEARCHED)]
        priors = {quote: 0.0 for unit in units.tolist() for quote in self.readings(unit)}
        pointed = (quote for span in evidence.quotes for quote in self.quoter.within(span))
        priors |= {quote: _POINTED for quote in pointed if quote in self.readings(quote.unit)}
        return self.rank(wanted, priors, EMBEDDED // 2)

    def covering(self, wanted: Wanted, matches: Sequence[Match]) -> list[Match]:
        """The best match, and then those that hold what it lacks."""
        chosen = list(matches[:1])
        while 0 < len(chosen) < _MOST_QUOTES:
            held = {key for match in chosen for key, worth in match.held.items() if worth > _NEARBY_WORTH}
            news = [{k: w for k, w in m.held.items() if w == 1 and k not in held} for m in matches]
            match, new = max(zip(matches, news, strict=True), key=lambda pair: wanted.share(pair[1]))
            if len(new) < 2 or wanted.share(new) < _ADDS:
                break
            chosen.append(match)
        return chosen

    def support(self, clause: str, evidence: Evidence) -> list[Quote]:
        """The sentences of the evidence that say what a clause does. None if all match it weakly."""
        wanted = self.clause(clause)
        matches = [
            m for m in self.among(wanted, evidence) if 1 in m.held.values() or m.meaning >= _PARAPHRASE
        ]
        chosen = self.covering(wanted, self._consistent(clause, matches))
        if not chosen:
            return []
        rivals = (match for match in matches if match.share >= chosen[0].share)
        is_contradicted = any(self.has_other_figures(clause, [match.quote]) for match in rivals)
        if is_contradicted and not self.shares_a_figure(clause, [match.quote for match in chosen]):
            return []
        if self._is_foreign(wanted, chosen[0].quote):
            # Only names and figures are the same in both languages.
            known = self._reader.unit_terms.find(wanted.weights) >= 0
            wanted = replace(
                wanted, weights=dict(p for p, k in zip(wanted.weights.items(), known, strict=True) if k)
            )
        held = {key: max(match.held.get(key, 0) for match in chosen) for key in wanted.weights}
        is_supported = wanted.share(held) >= _SUPPORTS or chosen[0].meaning >= _PARAPHRASE
        return [match.quote for match in chosen] if is_supported else []

    def is_unrelated(self, clause: str, quotes: Sequence[Quote]) -> bool:
        """Whether a model has plainly pointed at the wrong sentences. When in doubt, it is trusted."""
        said = set(terms(clause))
        if len(said) < FEWEST_TERMS:
            return False
        for quote in quotes:
            # "It closed" and "Agreed" take their subject from the text before them.
            text = self.quoter.text(quote._replace(start=max(quote.start - _ANTECEDENT, 0)))
            if not said.isdisjoint(terms(f"{self.quoter.source(quote)} {text}")):
                return False
        wanted = self.clause(clause)
        return not any(self._is_foreign(wanted, q) or self._meaning(wanted, q) >= UNRELATED for q in quotes)

    def shares_a_figure(self, clause: str, quotes: Sequence[Quote]) -> bool:
        claimed, given = self._figures(clause, quotes)
        return not claimed.isdisjoint(given)

    def has_other_figures(self, clause: str, quotes: Sequence[Quote]) -> bool:
        """Whether both give figures, and none is the same."""
        claimed, given = self._figures(clause, quotes)
        return bool(claimed and given) and claimed.isdisjoint(given)

    def _figures(self, clause: str, quotes: Sequence[Quote]) -> tuple[frozenset[str], frozenset[str]]:
        """The clause's and the quotes', without those of a title or a date."""
        setting = figures(" ".join(map(self.quoter.source, quotes)))
        return figures(clause) - setting, figures(" ".join(map(self.quoter.text, quotes))) - setting

    def _consistent(self, clause: str, matches: Sequence[Match]) -> list[Match]:
        """Without the sentences that give other figures than the clause, or that somebody else spoke."""
        said, kept = set(terms(clause)), []
        speakers = {
            match.quote: set(terms(self.quoter.place(match.quote).speaker or "")) for match in matches
        }
        units = dict.fromkeys(match.quote.unit for match in matches)
        present = {
            sentence.speaker or "" for unit in units for sentence in self.quoter.sentences(unit).values()
        }
        named = said.intersection(terms(" ".join(present)))
        for match in matches:
            mentioned = speakers[match.quote].union(self.readings(match.quote.unit)[match.quote].own)
            is_anothers = named and speakers[match.quote] and named.isdisjoint(mentioned)
            if not is_anothers and not self.has_other_figures(clause, [match.quote]):
                kept.append(match)
        return kept

    def _match(self, wanted: Wanted, quote: Quote, prior: float) -> Match:
        reading = self.readings(quote.unit)[quote]
        own, held = set(reading.own), {}
        places = (
            (own, 1),
            (reading.lead, _LEAD_WORTH),
            (reading.setting, _SETTING_WORTH),
            (reading.nearby, _NEARBY_WORTH),
        )
        for key in wanted.weights:
            forms = (key, *wanted.related.get(key, ()))
            if worth := next((worth for found, worth in places if not found.isdisjoint(forms)), 0):
                held[key] = worth
        share = wanted.share(held)
        brevity = min(1, _LONG_SENTENCE / max(len(reading.own), 1)) ** 0.15
        return Match(quote, held, share, prior, share * brevity + prior)

    def _read(self, unit: int) -> Iterator[tuple[Quote, Reading]]:
        quoter, sentences = self.quoter, self.quoter.sentences(unit)
        language, metadata = self._reader.languages.of_unit(unit), short_metadata(quoter.document(unit))

        period = timeline(self._reader).label(unit)

        def read(text: str) -> list[str]:
            return terms(prose(text)) + (stems(text, language) if has_stems(language) else [])

        setting = cache(lambda source: frozenset(read(" ".join([source, period, *metadata.values()]))))
        own = [read(quoter.text(quote)) for quote in sentences]
        for place, (quote, sentence) in enumerate(sentences.items()):
            if not self._speakers or sentence.speaker in self._speakers:
                lead = quoter.lead(quote)
                header = quoter.row(unit)["table_header"] if sentence.block.kind == "table" else None
                opening = frozenset(read(quoter.text(lead) if lead else header or ""))
                nearby = frozenset().union(*own[max(place - 2, 0) : place + 2])
                yield quote, Reading(own[place], opening, setting(quoter.source(quote)), nearby)

    def _is_foreign(self, wanted: Wanted, quote: Quote) -> bool:
        return wanted.language != self._reader.languages.of_unit(quote.unit)

    def _embeds(self, language: str) -> bool:
        """A hosted embedder would charge for each sentence, and MiniLM reads only English."""
        return not self._settings.embedding_model and (language == ENGLISH or not uses_minilm(self._settings))

    def _vector(self, text: str) -> Scores:
        if text not in self._vectors:
            [self._vectors[text]] = load_embedder(named_embedder(self._settings)).embed([text])
        return self._vectors[text]

    def _meaning(self, wanted: Wanted, quote: Quote) -> float:
        if wanted.vector is None or not self._embeds(self._reader.languages.of_unit(quote.unit)):
            return 0.0
        lead = self.quoter.lead(quote)
        text = " ".join(self.quoter.text(each) for each in (lead, quote) if each)
        floor = _floor(named_embedder(self._settings))
        return (float(self._vector(prose(text)[:500]) @ wanted.vector) - floor) / (1 - floor)


@cache
def _floor(embedder: str | None) -> float:
    """The cosine of unrelated texts, which is near 0 for MiniLM and 0.7 for some others."""
    first, second = load_embedder(embedder).embed(_UNRELATED_TEXTS)
    return float(np.clip(first @ second, 0, 0.9))

"""From a cited record to the quotes that bear out the clause that cites it.

Quotes are judged by the words that they share with the clause. Their speaker, title, date and section
answer for the words that say who spoke, where and when.
"""

import calendar
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise

import numpy as np

from graphrag_assets.nlp.lexicon import is_common
from graphrag_assets.nlp.terms import terms, words
from graphrag_assets.query.citations.clauses import Clause, is_figure, keys, parts_of, read_clause
from graphrag_assets.query.citations.quotes import Quote, Quoter, Sentence, joined, overlap, weight_of
from graphrag_assets.query.records import Record, short_metadata
from graphrag_assets.retrieval.reader import Reader, best

# Shares of a clause's weight that a quote holds: to be shown; to join another's; to need no other.
_ENOUGH, _ALSO, _WHOLE = 0.35, 0.6, 0.75
_EVIDENCE_READ, _UNITS_READ, _MOST_QUOTES = 6, 8, 4
_SENTENCE_COST, _HINT_WORTH, _FINDING_WORTH, _IMPLIED_WORTH = 0.1, 0.3, 0.5, 0.5
_UNASSERTED_WORTH, _ANCHOR_WORTH, _LOOSE, _FOREIGN = 0.4, 0.1, 0.5, 0.75
Keys = frozenset[str]
SHARED_POINT = "shared point"
"""A kind of record: a heading, then a statement. Its evidence has a sentence from each document."""


@dataclass(frozen=True)
class Candidate:
    quote: Quote
    sentences: list[Keys]
    own: Keys
    implied: Keys
    """Of the question that it answers, or the header of its table."""
    speaker: Keys
    setting: Keys
    """Of its speaker, title, date, section and metadata."""
    asserts: bool
    """A heading, a question or a table's header does not."""


@dataclass(frozen=True)
class Match:
    candidate: Candidate
    share: float
    score: float
    anchors: Keys
    """The clause's names, dates and figures that it accounts for."""


class Support:
    def __init__(self, reader: Reader, quoter: Quoter) -> None:
        self._reader, self._quoter = reader, quoter
        self._read = cache(partial(read_clause, vocabulary=reader.unit_terms))
        self._candidates: dict[int, list[Candidate]] = {}
        unit_keys = self._unit_keys = dict[int, Keys]()
        # Through `self` it would make a cycle, which keeps the reader until a full garbage collection.
        self._nearby = cache(lambda unit, setting: unit_keys[unit] | setting)

    def quotes(self, record: Record, clause: str, before: str, question: str) -> list[Quote]:
        """A quote for each source that says the clause or a part of it. None if all match weakly.

        `before` is the start of the clause's sentence, which may say who is speaking.
        """
        if not self._read(clause).weights:
            # As in "Yes", or a mark that follows "and".
            clause, before = f"{before} {clause}" if self._read(before).weights else question, ""
        if record.kind == SHARED_POINT and self._restates(record, f"{before} {clause}"):
            return list(filter(None, (self._quoter.locate(evidence, {}) for evidence in record.evidence)))
        parts = parts_of(clause)
        point = record.text if record.kind == "point" else ""
        units = self._units(record, list(dict.fromkeys([clause, *parts])), point)
        candidates = [candidate for unit in units for candidate in self._of(unit)]
        if self._read(clause).weights.keys() <= self._speakers([clause], candidates):
            # A speaker's name alone answers "Who said so?".
            clause = f"{clause} {question}"
        hints = keys(f"{before} {clause} {question} {point}")
        is_foreign = self._is_foreign(f"{before} {clause}", list(units))

        def rank(match: Match) -> float:
            return -match.score - _FINDING_WORTH * units[match.candidate.quote.unit]

        def matches(text: str, earlier: Sequence[str]) -> list[Match]:
            read = self._read(text)
            speakers = self._speakers([text, *reversed(earlier), before], candidates)
            if is_foreign:
                read = _untranslated(read)
            found = (self._match(read, candidate, speakers, hints, question) for candidate in candidates)
            return self._one_for_each_source(sorted(filter(None, found), key=rank))

        chosen = matches(clause, [])
        if len(parts) > 1 and not (chosen and chosen[0].share >= _WHOLE):
            by_part = [matches(part, parts[:place]) for place, part in enumerate(parts)]
            # The whole clause's quote stays where it is as good for a part as that part's own.
            firsts = [_widest(found[0], chosen) for found in by_part if found]
            chosen = [*firsts, *(match for found in by_part for match in found[1:])] or chosen
        quotes: list[Quote] = []
        for match in chosen:
            quote = match.candidate.quote
            if not any(overlap(quote, other) for other in quotes):
                # What a loose match lacks is most often said next, in other words.
                wider = quote if match.share >= _LOOSE else self._quoter.with_next_sentence(quote)
                quotes.append(quote if any(overlap(wider, other) for other in quotes) else wider)
        return quotes[:_MOST_QUOTES]

    def _restates(self, point: Record, sentence: str) -> bool:
        """Whether a sentence says the point itself, and not a detail of one source or something else."""
        heading, _, said = point.text.partition("\n")
        stated, clause, known = self._read(said), self._read(sentence), keys(point.text)
        if not (clause.numerals <= known and clause.names <= known):
            return False
        if self._is_foreign(sentence, [int(evidence.units[0]) for evidence in point.evidence]):
            return True
        own = {key: weight for key, weight in clause.weights.items() if key not in keys(heading)}
        return any(
            weight_of(held, wanted) >= _LOOSE * sum(wanted.values()) > 0
            for held, wanted in ((known, own), (keys(sentence), stated.weights))
        )

    def _units(self, record: Record, texts: Sequence[str], point: str) -> dict[int, float]:
        """For each text, the best units behind the findings that say it, and a few from behind any.

        Each has the share of the text and its point that its finding holds: the model read them there.
        """
        found: dict[int, float] = {}
        for text in texts:
            scores, wanted = (
                self._reader.unit_terms.scores(terms(text)),
                self._read(f"{text} {point}").weights,
            )
            total = sum(wanted.values()) or 1
            shares = {evidence: weight_of(evidence.terms, wanted) / total for evidence in record.evidence}
            nearest = sorted(shares, key=lambda evidence: -shares[evidence])
            most = _UNITS_READ if text is texts[0] else _UNITS_READ // 2
            for evidence, count in ((nearest[:_EVIDENCE_READ], most), (nearest, most // 2)):
                units = np.unique(np.concatenate([each.units for each in evidence]))
                for unit in units[best(scores[units], count)].tolist():
                    share = next((shares[e] for e in nearest[:_EVIDENCE_READ] if unit in e.units), 0)
                    found[unit] = max(share, found.get(unit, 0))
        return found

    def _of(self, unit: int) -> list[Candidate]:
        if unit not in self._candidates:
            held = frozenset().union(*(sentence.terms for sentence in self._quoter.sentences(unit)))
            self._unit_keys[unit] = keys(self._reader.units["text"][unit], held)
            self._candidates[unit] = list(self._read_unit(unit))
        return self._candidates[unit]

    def _read_unit(self, unit: int) -> Iterator[Candidate]:
        quoter, document = self._quoter, self._reader.document_of(unit)
        row, sentences = self._reader.units.row(unit, named=True), quoter.sentences(unit)
        about = [
            document["title"] or document["id"],
            *short_metadata(document).values(),
            _in_words(row["date"]),
        ]
        texts = {sentence: quoter.text(sentence.quote) for sentence in sentences}
        held = {sentence: keys(text, sentence.terms) for sentence, text in texts.items()}
        implied: dict[Sentence, Keys] = {}
        for previous, sentence in pairwise(sentences):
            if sentence.block.kind == "table" and previous.block == sentence.block:
                implied[sentence] = implied.get(previous) or held[previous]
            elif texts[previous].endswith(("?", "？")):
                implied[sentence] = held[previous]
        opening, keys_of = None, cache(keys)
        for run in quoter.runs(unit):
            if run[0] is not opening:
                opening, place = run[0], quoter.place(run[0].quote)
                speaker = keys_of(place.speaker or "")
                setting = keys_of(" ".join([*about, place.section or ""])) | speaker
            quote, each = quoter.completed(joined(run)), [held[sentence] for sentence in run]
            if quote.end > run[-1].quote.end:
                each[-1] |= keys(quoter.text(Quote(unit, run[-1].quote.end, quote.end)))
            asserts = run[-1].block.kind != "heading" and not texts[run[-1]].endswith(("?", "？"))
            header = keys(row["table_header"] or "") if opening.block.kind == "table" else frozenset()
            around = header or implied.get(opening, frozenset())
            if opening.block.kind == "table":
                quote, asserts = quoter.with_table(quote), bool(around) or len(run) > 1
            yield Candidate(
                quote, each, frozenset().union(*each) - speaker, around, speaker, setting, asserts
            )

    def _speakers(self, texts: Sequence[str], candidates: Sequence[Candidate]) -> Keys:
        """The terms of the speakers' names, in the first of the texts that names any."""
        known = frozenset().union(*{candidate.speaker for candidate in candidates})
        named = (self._read(text).capitalised & known for text in texts if known)
        return next(filter(None, named), frozenset())

    def _match(
        self, clause: Clause, candidate: Candidate, speakers: Keys, hints: Keys, question: str
    ) -> Match | None:
        own, setting = candidate.own, candidate.setting
        # Most candidates end here. Each sentence of a quote must hold some of the clause.
        for sentence in candidate.sentences:
            if sentence.isdisjoint(clause.weights):
                return None
        nearby = self._nearby(candidate.quote.unit, setting)
        if speakers and speakers.isdisjoint(own | candidate.speaker if candidate.speaker else nearby):
            return None
        if candidate.speaker:
            # To name someone, as a host does, is not to speak for them.
            own -= speakers
        if not (shared := own & clause.weights.keys()):
            return None
        is_one_side = len(clause.numerals) > 1 and not (clause.numerals - setting).isdisjoint(own)
        if clause.names and clause.names.isdisjoint(nearby) and not is_one_side:
            return None
        # Other figures, and none of the clause's, are those of another period or thing.
        if (
            clause.numerals - setting
            and (clause.figures - setting).isdisjoint(own)
            and any(map(is_figure, own - setting))
        ):
            return None
        excused = (setting | speakers if speakers & candidate.speaker else setting) - own
        ideas = [idea for idea in clause.ideas if not idea <= excused]
        # One shared name or word proves nothing, unless it is a short reply to what the quote is about.
        if sum(not idea.isdisjoint(own | candidate.implied) for idea in ideas) < min(2, len(ideas)):
            asked = keys(question)
            if len(ideas) > 2 or 2 * len(asked & (candidate.own | setting)) < len(asked):
                return None
        weights = {key: weight for key, weight in clause.weights.items() if key not in excused}
        implied = (candidate.implied | ((clause.names - speakers) & nearby)) - own
        share = (weight_of(own, weights) + _IMPLIED_WORTH * weight_of(implied, weights)) / sum(
            weights.values()
        )
        share *= 1 if candidate.asserts else _UNASSERTED_WORTH
        if share < _ENOUGH or any(shared.isdisjoint(sentence) for sentence in candidate.sentences):
            return None
        anchors = (own | setting) & (clause.capitalised | clause.figures)
        hinted = len(hints & (own | setting)) / len(hints)
        score = (
            share
            - _SENTENCE_COST * len(candidate.sentences)
            + _HINT_WORTH * hinted
            + _ANCHOR_WORTH * len(anchors)
        )
        return Match(candidate, share, score, anchors)

    def _one_for_each_source(self, ranked: Sequence[Match]) -> list[Match]:
        """The best match; any that adds a figure; and another source's that adds a name or says the same."""
        chosen: list[Match] = []
        sources: set[tuple[int, Keys]] = set()
        for match in ranked:
            quote = match.candidate.quote
            source = (int(self._reader.unit_documents[quote.unit]), match.candidate.speaker)
            adds = match.anchors.difference(*(earlier.anchors for earlier in chosen))
            if source in sources:
                is_apart = not any(overlap(quote, earlier.candidate.quote) for earlier in chosen)
                is_wanted = is_apart and any(map(is_figure, adds & match.candidate.own))
            else:
                is_wanted = not chosen or bool(adds) or _repeats(match, chosen[0])
            sources.add(source)
            if is_wanted:
                chosen.append(match)
        return chosen

    def _is_foreign(self, text: str, units: list[int]) -> bool:
        """Whether the answer is in another language than these units: they lack even its small words."""
        small = [word for word in words(text) if not word[0].isupper() and not word.isdigit()]
        sample = " ".join(self._reader.units["text"].gather(units[:3])).lower()
        if len(small) < 3 or (_is_english(small) and _is_english(words(sample[:2000])[:200])):
            return False
        theirs = words(sample)
        unknown = [
            w for w in set(small).difference(theirs) if (self._reader.unit_terms.find(terms(w)) < 0).all()
        ]
        return len(unknown) >= _FOREIGN * len(set(small))


def _is_english(lower_case: Sequence[str]) -> bool:
    return sum(map(is_common, lower_case)) > 0.4 * len(lower_case)


def _untranslated(clause: Clause) -> Clause:
    """Only its names and figures."""
    kept = clause.names | clause.figures
    weights = {key: weight for key, weight in clause.weights.items() if key in kept}
    ideas = [idea & kept for idea in clause.ideas if idea & kept]
    return replace(clause, weights=weights, ideas=ideas)


def _repeats(match: Match, first: Match) -> bool:
    return match.share >= max(_ALSO, 0.8 * first.share) and match.anchors >= first.anchors


def _widest(match: Match, others: Sequence[Match]) -> Match:
    quote = match.candidate.quote
    for other in others:
        wide = other.candidate.quote
        if wide.unit == quote.unit and wide.start <= quote.start and quote.end <= wide.end:
            return other
    return match


def _in_words(date: str | None) -> str:
    """An ISO date, and its month's name."""
    month = re.match(r"\d{4}-(\d\d)", date or "")
    return f"{date or ''} {calendar.month_name[int(month[1])] if month else ''}"

"""One description from many: the best source sentences, a plain join, or a model's summary."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import polars as pl
from pydantic import Field

from graphrag_assets.context.context import Context
from graphrag_assets.graph.grounding import Screen, discard_skipped
from graphrag_assets.llm.replies.parsing import Salvageable, Text
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.extraction.relations import sentence_score
from graphrag_assets.nlp.lexicon import CALENDAR, NUMBERS, ORDINALS, words
from graphrag_assets.nlp.tokens import TokenCounter, most_tokens
from graphrag_assets.tables import content_id

AS_OF = "As of"
"""In a description, this and a date stand before the notes of that date."""
# So few notes are joined as they are.
_FEW = 3
# So are notes of so many tokens in all: their summary, of about 130, would be little shorter.
_SHORT_TOKENS = 200
# Notes of several dates get a summary sooner, since it also says what replaced what.
_SHORT_TOKENS_OVER_TIME = 120
_DATES = (pl.col("date").max().fill_null("").alias("last"), pl.col("date").min().fill_null("").alias("first"))

Subject = tuple[str, str]
"""The id and the name of an entity or a pair."""
Words = tuple[str, ...]
# Each note is compared with each other, so of more than these only the same words count as a repeat.
_MOST_COMPARED = 60
_EMPTY = words("a an the is are")
_ENGLISH = words("the of and that with from which who its")
# With one of these more, a note says something else, and not merely more.
_DECISIVE = (CALENDAR | NUMBERS | ORDINALS) | words(
    "no not never neither nor none nobody nothing cannot without except unless if only almost nearly hardly "
    "former formerly until may might could would should will allegedly reportedly falsely wrongly "
    "denies denied doubts doubted fails failed refuses refused stopped plans planned against"
)


class Summary(Salvageable):
    id: int
    description: Text = Field(min_length=1)


class Summaries(Salvageable):
    # A job whose result is skipped is asked again.
    results: list[Summary]


SUMMARISE = Task("summarise", Summaries, cap=250, role="summary")


class Note(NamedTuple):
    """What is said of a subject, with the last and first dates on which it is said. Notes sort by date."""

    last: str
    first: str
    text: str

    @property
    def line(self) -> str:
        return f"({period(self.first, self.last)}) {self.text}" if self.last else self.text


def period(first: str | None, last: str | None) -> str:
    return " to ".join(dict.fromkeys(filter(None, (first, last))))


def describe(
    subjects: pl.DataFrame, mentions: pl.DataFrame, context: Context, sentences: int
) -> pl.DataFrame:
    """`id` and `description` for each subject. The local method quotes so many sentences, or two more."""
    told = mentions.filter(pl.col("description") != "").rename({"description": "text"})
    ranking = [] if context.settings.model else [name for name in ("name", "strength") if name in told]
    told = told.select("id", "text", "date", *ranking)
    done = context.unchanged(told.join(subjects, on="id"), "id")
    told = done.rest(told)
    notes = _summarised(subjects, told, context) if context.settings.model else _quoted(told, sentences)
    several = notes.filter(pl.col("id").is_duplicated())
    joined = {id_: _joined([Note(*row) for row in rows]) for id_, rows in several.rows_by_key("id").items()}
    description = pl.col("id").replace_strict(joined, default=pl.col("text"), return_dtype=pl.String)
    described = subjects.join(notes.unique("id"), on="id", how="left")
    described = described.select("id", description=description.fill_null(""))
    return described.update(done.rows.select("id", "description"), on="id") if done else described


def _joined(notes: Sequence[Note]) -> str:
    """In date order. With no model to say what replaced what, notes of different dates each show theirs."""
    dates = attrgetter("last", "first")
    runs = [
        (period(first, last), " ".join(note.text for note in run))
        for (last, first), run in groupby(sorted(notes, key=dates), dates)
    ]
    return " ".join(f"{AS_OF} {when}: {text}" if when and len(runs) > 1 else text for when, text in runs)


def _quoted(mentions: pl.DataFrame, sentences: int) -> pl.DataFrame:
    """Each subject's best sentences. Of a relationship's, one that states its type is the better."""
    text, last = pl.col("text"), pl.col("last")
    score = sentence_score(pl.col("name"), text)
    if "strength" in mentions.columns:
        score += pl.col("strength").fill_null(0) / 3
    scored = mentions.with_columns(score=score).group_by("id", "text").agg(*_DATES, pl.col("score").max())
    # Sentences that end alike are one stock phrase, told twice.
    is_new = text.str.to_lowercase().str.tail(40).is_first_distinct()
    is_best = is_new & (is_new.cum_sum() <= sentences)
    # The best of the latest date, and the best of those before it, which it may have replaced.
    is_best_of_its_time = (last != "") & pl.struct(
        last == last.max(), is_dated=last != ""
    ).is_first_distinct()
    ranked = scored.sort(-pl.col("score"), "text")
    return ranked.filter((is_best | is_best_of_its_time).over("id")).select("id", *Note._fields)


def _summarised(subjects: pl.DataFrame, mentions: pl.DataFrame, context: Context) -> pl.DataFrame:
    """Each subject's distinct notes, or if they are long, the model's summary as its only note."""
    notes = mentions.group_by("id", "text").agg(*_DATES).select("id", *Note._fields).sort(pl.all())
    is_shared = pl.col("id").is_duplicated()
    names = dict(subjects.select("id", "subject").iter_rows())
    budget = context.settings.context_tokens // 4
    done: dict[Subject, list[Note]] = {}
    pending: dict[Subject, list[Note]] = {}
    for id_, rows in notes.filter(is_shared).rows_by_key("id").items():
        told = {text: Note(last, first, text) for last, first, text in rows}
        dates = {text: note.last for text, note in told.items()}
        listed = [told[text] for text in distinct_notes(list(told), names[id_], dates)]
        if _needs_summary(listed, context.counter):
            pending[id_, names[id_]] = [_clipped(note, budget, context.counter) for note in listed]
        else:
            done[id_, names[id_]] = listed
    context.diagnostics.notes["summarised"] = len(pending)
    while pending:
        pending = _reduce(pending, budget, context)
        done |= {subject: left for subject, left in pending.items() if len(left) == 1}
        pending = {subject: left for subject, left in pending.items() if len(left) > 1}
    kept = [(id_, *note) for (id_, _), left in done.items() for note in left]
    return pl.concat([notes.filter(~is_shared), pl.DataFrame(kept, notes.schema, orient="row")])


def _needs_summary(notes: Sequence[Note], counter: TokenCounter) -> bool:
    if len(notes) <= _FEW:
        return False
    short = _SHORT_TOKENS_OVER_TIME if len({note.last for note in notes} - {""}) > 1 else _SHORT_TOKENS
    return len(notes) > short or not counter.fits(" ".join(note.text for note in notes), short)


def _clipped(note: Note, budget: int, counter: TokenCounter) -> Note:
    """Short enough that several fit in one job."""
    return note._replace(text=counter.clip(note.text, budget // 4))


def _reduce(pending: dict[Subject, list[Note]], budget: int, context: Context) -> dict[Subject, list[Note]]:
    """One level of each subject's tree: every group of notes becomes one note."""
    reduced: dict[Subject, list[Note]] = {key: [] for key in pending}
    jobs = []
    for key, notes in pending.items():
        for group in _grouped(sorted(set(notes)), budget, context.counter):
            if len(group) == 1:
                reduced[key] += group
            else:
                jobs.append((key, sorted(group)))
    texts = [key[1] + "".join(f"\n- {note.line}" for note in group) for key, group in jobs]
    ids = [id_ for (id_, _), _ in jobs]
    results = context.jobs.ask_packed(SUMMARISE, texts, lambda position: jobs[position][0][1], ids)
    for (key, group), text, result in zip(jobs, texts, results, strict=True):
        if result:
            with context.jobs.on(key[0]):
                discard_skipped(result, None, context, key[1])
                if Screen(context, text, None, SUMMARISE).rejects(key[1], "its summary", result.description):
                    result = None
        # A failed summary is in `failures`; until the next run, its latest notes stand in.
        summary = " ".join(result.description.split()) if result else _joined(group[-_FEW:])
        note = Note(group[-1].last, min((each.first for each in group if each.first), default=""), summary)
        reduced[key].append(
            _clipped(note, budget, context.counter) if len(pending[key]) > len(group) else note
        )
    return reduced


def _grouped(notes: list[Note], budget: int, counter: TokenCounter) -> Iterable[list[Note]]:
    if sum(most_tokens(note.line) + 2 for note in notes) <= budget:
        return [notes]
    return _groups(sorted((_place(note), counter.count(note.line) + 2, note) for note in notes), budget)


def _place(note: Note) -> int:
    """Its date's digits and then its hash, as one number."""
    return int(note.last.replace("-", "").ljust(8, "0") + content_id(*note), 16)


def _groups(notes: Sequence[tuple[int, int, Note]], budget: int) -> Iterator[list[Note]]:
    """Halve at the first bit in which the places differ, until a group fits.

    So a group is one stretch of time, and one more note changes one group.
    """
    if sum(tokens for _, tokens, _ in notes) > budget and len(notes) > 2:
        bit = (notes[0][0] ^ notes[-1][0]).bit_length() - 1
        for side in (0, 1):
            yield from _groups([note for note in notes if note[0] >> bit & 1 == side], budget)
    else:
        yield [note for _, _, note in notes]


def distinct_notes(notes: Sequence[str], subject: str, dates: Mapping[str, str] | None = None) -> list[str]:
    """In their order, less each whose words another, which is no older, has in the same order.

    Two that differ in a figure, a date or a negation both stay. So do "A bought B" and "B bought A".
    """
    lead, when = _words(subject), dates or dict.fromkeys(notes, "")
    fullest: dict[Words, str] = {}
    for note in sorted(sorted(notes), key=lambda note: (when[note], len(note)), reverse=True):
        said = _words(note)
        # "Orla Mill is a mill" says what "A mill" does.
        is_definition = note.casefold().startswith(f"{subject.casefold()} is ")
        fullest.setdefault(said[len(lead) :] if is_definition else said, note)
    kept = set(fullest.values())
    if len(fullest) <= _MOST_COMPARED:
        # Only in English can the words that a note adds be told from a negation.
        english = [(said, when[note]) for said, note in fullest.items() if _is_english(note)]
        kept -= {
            note
            for said, note in fullest.items()
            if any(date >= when[note] and _extends(other, said) for other, date in english)
        }
    return [note for note in notes if note in kept]


def _words(text: str) -> Words:
    bare = (word.lstrip("\"'“‘(").rstrip("\"'”’).,;:!。") for word in text.split())
    # A lone capital within a sentence is a name, as in "vitamin A".
    return tuple(
        word.casefold()
        for position, word in enumerate(bare)
        if word and (word if position else word.casefold()) not in _EMPTY
    )


def _is_english(note: str) -> bool:
    said = note.casefold().split()
    return not _ENGLISH.isdisjoint(said) or (said[:1] in (["a"], ["an"]) and note.isascii())


def _extends(longer: Words, shorter: Words) -> bool:
    if len(longer) <= len(shorter):
        return False
    rest = iter(longer)
    return all(word in rest for word in shorter) and _decisive(longer) == _decisive(shorter)


def _decisive(said: Words) -> list[str]:
    return [
        word
        for word in said
        if word in _DECISIVE or word.endswith(("n't", "n’t")) or any(map(str.isdigit, word))
    ]

"""One description from many: the best source sentences, a plain join, or a model's summary."""

from collections.abc import Iterable, Iterator, Sequence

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

_FEW, _SHORT_TOKENS = 3, 120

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


def describe(
    subjects: pl.DataFrame, mentions: pl.DataFrame, context: Context, sentences: int
) -> pl.DataFrame:
    """`id` and `description` for each subject. The local method quotes at most so many sentences."""
    told = mentions.filter(pl.col("description") != "")
    described = (
        _summarised(subjects, told, context) if context.settings.model else _quoted(subjects, told, sentences)
    )
    return subjects.join(described, on="id", how="left").select("id", pl.col("description").fill_null(""))


def _quoted(subjects: pl.DataFrame, mentions: pl.DataFrame, sentences: int) -> pl.DataFrame:
    """Each subject's best sentences. Of a relationship's, one that states its type is the better."""
    text = pl.col("description")
    score = sentence_score(pl.col("name"), text)
    if "strength" in mentions.columns:
        score += pl.col("strength").fill_null(0) / 3
    scored = mentions.select("id", text, score=score)
    ranked = scored.group_by("id", "description").max().sort(-pl.col("score"), "description")
    # Sentences that end alike are one stock phrase, told twice.
    is_new = text.str.to_lowercase().str.tail(40).is_first_distinct()
    return ranked.group_by("id").agg(text.filter(is_new).head(sentences).str.join(" "))


def _summarised(subjects: pl.DataFrame, mentions: pl.DataFrame, context: Context) -> pl.DataFrame:
    notes = (
        mentions.group_by("id").agg(pl.col("description").unique().sort()).join(subjects, on="id").sort("id")
    )
    budget = context.settings.context_tokens // 4
    done: dict[str, str] = {}
    pending: dict[tuple[str, str], list[str]] = {}
    for subject_id, told, subject in notes.filter(pl.col("description").list.len() > 1).iter_rows():
        listed = distinct_notes(told, subject)
        if _needs_summary(listed, context.counter):
            pending[subject_id, subject] = [context.counter.clip(note, budget // 4) for note in listed]
        elif len(listed) < len(told):
            done[subject_id] = " ".join(listed)
    context.diagnostics.notes["summarised"] = len(pending)
    while pending:
        pending = _reduce(pending, budget, context)
        done |= {key[0]: listed[0] for key, listed in pending.items() if len(listed) == 1}
        pending = {key: listed for key, listed in pending.items() if len(listed) > 1}
    summaries = pl.DataFrame(
        {"id": list(done), "summary": list(done.values())}, schema=dict.fromkeys(("id", "summary"), pl.String)
    )
    joined = pl.coalesce("summary", pl.col("description").list.join(" "))
    return notes.join(summaries, on="id", how="left").select("id", description=joined)


def _needs_summary(notes: Sequence[str], counter: TokenCounter) -> bool:
    return len(notes) > _FEW and (
        len(notes) > _SHORT_TOKENS or not counter.fits(" ".join(notes), _SHORT_TOKENS)
    )


def _reduce(
    pending: dict[tuple[str, str], list[str]], budget: int, context: Context
) -> dict[tuple[str, str], list[str]]:
    """One level of each subject's tree: every group of notes becomes one note."""
    reduced: dict[tuple[str, str], list[str]] = {key: [] for key in pending}
    jobs = []
    for key, notes in pending.items():
        for group in _grouped(sorted(set(notes)), budget, context.counter):
            if len(group) == 1:
                reduced[key] += group
            else:
                jobs.append((key, group))
    texts = [key[1] + "".join(f"\n- {note}" for note in group) for key, group in jobs]
    results = context.jobs.ask_packed(SUMMARISE, texts, lambda position: jobs[position][0][1])
    for (key, group), text, result in zip(jobs, texts, results, strict=True):
        if result:
            discard_skipped(result, None, context, key[1])
            if Screen(context, text, None, SUMMARISE).rejects(key[1], "its summary", result.description):
                result = None
        # A failed summary is in `failures`; until the next run, its first notes stand in.
        note = " ".join(result.description.split()) if result else " ".join(group[:_FEW])
        reduced[key].append(
            context.counter.clip(note, budget // 4) if len(pending[key]) > len(group) else note
        )
    return reduced


def _grouped(notes: list[str], budget: int, counter: TokenCounter) -> Iterable[list[str]]:
    if sum(most_tokens(note) + 2 for note in notes) <= budget:
        return [notes]
    return _groups([(int(content_id(note), 16), counter.count(note) + 2, note) for note in notes], budget)


def _groups(notes: Sequence[tuple[int, int, str]], budget: int, bit: int = 0) -> Iterator[list[str]]:
    """Halve by the bits of each note's hash until a group fits, so that one more note changes one group."""
    if sum(tokens for _, tokens, _ in notes) > budget and len(notes) > 2:
        for side in (0, 1):
            yield from _groups([note for note in notes if note[0] >> bit & 1 == side], budget, bit + 1)
    elif notes:
        yield [text for _, _, text in notes]


def distinct_notes(notes: Sequence[str], subject: str) -> list[str]:
    """In their order, less each whose words another has in the same order.

    Two that differ in a figure, a date or a negation both stay. So do "A bought B" and "B bought A".
    """
    lead = _words(subject)
    fullest: dict[Words, str] = {}
    for note in sorted(notes, key=lambda note: (-len(note), note)):
        said = _words(note)
        # "Orla Mill is a mill" says what "A mill" does.
        is_definition = note.casefold().startswith(f"{subject.casefold()} is ")
        fullest.setdefault(said[len(lead) :] if is_definition else said, note)
    kept = set(fullest.values())
    if len(fullest) <= _MOST_COMPARED:
        # Only in English can the words that a note adds be told from a negation.
        english = [said for said, note in fullest.items() if _is_english(note)]
        kept -= {note for said, note in fullest.items() if any(_extends(other, said) for other in english)}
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

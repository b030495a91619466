"""Earlier turns: what a prompt is told of them, and what they add to the search."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from graphrag_assets.errors import UsageError
from graphrag_assets.evidence.records import COUNTER
from graphrag_assets.evidence.sentences import defused
from graphrag_assets.llm.task import tagged
from graphrag_assets.nlp.sentences import sentences
from graphrag_assets.nlp.terms import term, terms, words
from graphrag_assets.retrieval.periods import periods_in
from graphrag_assets.retrieval.question import FollowUp, Question

History = Sequence[Mapping[str, str]]
_POINTS_BACK = re.compile(
    r"\b(?:he|him|his|she|her|it|its|they|them|their|there|then|this|these|those|former|latter"
    # "That" points back unless it opens a clause, as in "the ship that sank".
    r"|that(?=\W*$|[,.?!;])|(?:about|on|of|for|with|from|in|to|is|was|does|did|after|before) that"
    r"|dazu|darüber|davon|dafür|damit)\b",
    re.IGNORECASE,
)
# Words that ask for more, and name no subject.
_GOING_ON = frozenset(
    terms(
        "add additional again bit bullet clarify continue depth detail elaborate else example expand explain "
        "further give go information little mean more please point provide say short show some specific "
        "summarise summarize tell thank anything background deep deeper hear know like lot "
        "possible want bitte beispiel beispiele dir einzelheiten erklär erkläre erklären erzähl erzähle "
        "etwas genauer gib informationen mehr mir noch weitere"
    )
)
# An answer's notices and source labels say nothing of its subject.
_ASIDE = re.compile(r"^\*[^*\n]+\*$|(?<=^- )\*\*[^\n]*?\*\*", re.MULTILINE)
_MARK = re.compile(r" ?\[\d+\]")
_BACKGROUND, _POINTED_TO = 0.5, 0.8
"""The weight of earlier turns: for a question that may open a new subject, and for one that needs them."""


def checked(history: History | None) -> list[tuple[str, str]]:
    turns = [] if history is None else history
    if isinstance(turns, str) or not isinstance(turns, Sequence) or not all(map(_is_turn, turns)):
        raise UsageError('The history is a list of turns, each like {"role": "user", "content": "..."}.')
    # An earlier answer's numbers belong to its own sources.
    return [(turn["role"], defused(_MARK.sub("", turn["content"]))) for turn in turns]


def _is_turn(turn: object) -> bool:
    return isinstance(turn, Mapping) and all(isinstance(turn.get(key), str) for key in ("role", "content"))


def transcript(turns: Sequence[tuple[str, str]], budget: int) -> str:
    """The latest turns that fit. A long answer is cut, so that the question before it stays."""
    lines: list[str] = []
    longest = budget // 3
    for role, content in reversed(turns):
        line = COUNTER.clip(f"{role}: {content}", longest)
        if (budget := budget - COUNTER.count(line) - 1) < 0:
            break
        lines.insert(0, line)
    return tagged("conversation", "\n".join(["", *lines, ""]) if lines else "")


async def read_in_turn(
    text: str, turns: Sequence[tuple[str, str]], read: Callable[[Sequence[str]], Awaitable[list[Question]]]
) -> Question:
    """The question with what the conversation adds to it."""
    whole, earlier = searched_text(text, turns), _last_exchange(turns)
    # "Tell me more" and "And in Q3?" have nothing of their own to search for.
    if not earlier or not _own_terms(text):
        return (await read([whole]))[0]
    texts = list(dict.fromkeys([whole, text, earlier]))
    found = dict(zip(texts, await read(texts), strict=True))
    weight = _BACKGROUND if whole == text else _POINTED_TO
    return replace(found[whole], follow_up=FollowUp(found[text], found[earlier], weight))


def searched_text(question: str, turns: Sequence[tuple[str, str]]) -> str:
    """A question such as "And where did he die?" is searched for with the turns that say who he is."""
    parts = _thread(question, turns)
    if len(parts) > 1:
        parts[-1:-1] = _last_answer(turns, 30)
    return " ".join(parts)


def _last_exchange(turns: Sequence[tuple[str, str]]) -> str:
    """The last question with those that it follows up, and the start of its answer."""
    asked = [place for place, (role, _) in enumerate(turns) if role == "user"]
    parts = _thread(COUNTER.clip(turns[asked[-1]][1], 100), turns[: asked[-1]]) if asked else []
    return " ".join(parts + _last_answer(turns, 60)).strip()


def _last_answer(turns: Sequence[tuple[str, str]], tokens: int) -> list[str]:
    if not turns or turns[-1][0] in ("user", "system"):
        return []
    return [_without_periods(COUNTER.clip(_ASIDE.sub("", turns[-1][1]).strip(), tokens))]


def _thread(question: str, turns: Sequence[tuple[str, str]]) -> list[str]:
    """A question after the earlier ones that it depends on."""
    parts = [question]
    for role, content in reversed(turns[-6:]):
        if role == "user":
            if _stands_alone(parts[0]):
                break
            parts.insert(0, _superseded(COUNTER.clip(content, 100), " ".join(parts)))
    return parts


def _superseded(earlier: str, later: str) -> str:
    """After "revenue in Q1 2024", "And in Q2?" means Q2 of that year, and Q1 no more."""
    before, after = periods_in(earlier), periods_in(later)
    if not after:
        return earlier
    year = before[-1].year if before and not any(period.year for period in after) else 0
    return f"{_without_periods(earlier)} {f'Q{after[0].quarter} {year}' if year and after[0].quarter else ''}"


def _without_periods(text: str) -> str:
    for period in reversed(periods_in(text)):
        text = text[: period.span[0]] + text[period.span[1] :]
    return text


def _own_terms(question: str) -> list[str]:
    return [key for key in terms(_without_periods(question)) if key not in _GOING_ON]


def _stands_alone(question: str) -> bool:
    subject = _without_periods(question)
    opening = {words(sentence)[0] for sentence in sentences(subject) if words(sentence)}
    capitalised = (word for word in words(subject) if word[0].isupper() and word not in {"I", *opening})
    # German gives every noun a capital.
    has_name = any(term(word) not in _GOING_ON for word in capitalised)
    # With a period, it takes few words to make a whole question.
    is_full = len(_own_terms(question)) > (3 if subject == question else 0) and question.isascii()
    return not _POINTS_BACK.search(question) and (has_name or is_full)

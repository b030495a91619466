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
from graphrag_assets.retrieval.question import FollowUp, Question
from graphrag_assets.retrieval.timeline import blanked, periods_asked

History = Sequence[Mapping[str, str]]
_POINTS_BACK = re.compile(
    r"\b(?:he|him|his|she|her|it|its|they|them|their|there|then|former|latter"
    # "These documents" are the collection.
    r"|(?:this|these|those)(?! (?:collection|corpus|data(?:set)?|documents|files|texts)\b)"
    # "That" points back unless it opens a clause, as in "the ship that sank".
    r"|that(?=\W*$|[,.?!;])|(?:about|on|of|for|with|from|in|to|is|was|does|did|after|before) that"
    r"|dazu|darüber|davon|dafür|damit)\b",
    re.IGNORECASE,
)
_GOING_ON = frozenset(
    terms(
        """
        add additional again anything background bit bullet clarify continue deep deeper depth detail
        elaborate else example expand explain further give go hear information know like little lot mean more
        please point possible provide say short show some specific summarise summarize tell thank want
        beispiel beispiele bitte dir einzelheiten erklär erkläre erklären erzähl erzähle etwas genauer gib
        informationen mehr mir noch weitere
        cuéntame detalles dime ejemplo explica favor más por
        davantage détails dis exemple explique moi peux plaît plus pouvez te tu vous
        больше ещё объясни подробнее пожалуйста пример расскажи будь більше докладніше ласка розкажи ще
        请 再 详细 具体 说明 解释 讲 一下 一点 一些 更多 继续 举个例子 吗 呢 吧
        もっと もう少し 詳しく 教えて 説明して ください
        """
    )
)
"""Words that ask for more, and name no subject."""
# An answer's notices and source labels say nothing of its subject.
_ASIDE = re.compile(r"^\*[^*\n]+\*$|(?<=^- )\*\*[^\n]*?\*\*", re.MULTILINE)
_MARK = re.compile(r" ?\[\d+\]")
_BACKGROUND = 0.5
"""The weight of earlier turns beside a question that may open a new subject, which must be able to win."""
_POINTED_TO = 0.8
"""Their weight beside a question that needs them."""
_FULL_QUESTION = 4
"""With so many terms, a question can stand alone though it has no name."""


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
    """Read the question with what the conversation adds to it."""
    whole, earlier = _with_thread(text, turns), _last_exchange(turns)
    texts = list(dict.fromkeys(filter(None, [text, whole, earlier])))
    found = dict(zip(texts, await read(texts), strict=True))
    has_own_words = bool(_own_terms(text))
    if not earlier or (has_own_words and found[text].asks_for_overview and not _POINTS_BACK.search(text)):
        return found[text]
    # "Tell me more" and "And in Q3?" have nothing of their own to search for.
    if not has_own_words:
        return found[whole]
    weight = _BACKGROUND if whole == text else _POINTED_TO
    return replace(found[whole], follow_up=FollowUp(found[text], found[earlier], weight))


def _with_thread(question: str, turns: Sequence[tuple[str, str]]) -> str:
    """A question such as "And where did he die?" is searched for with the turns that say who he is."""
    parts = _thread(question, turns)
    # "And before 2017?" asks the question again, and the last answer's words would only find that answer.
    if len(parts) > 1 and (_own_terms(question) or not periods_asked(question)):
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
    before, after = periods_asked(earlier), periods_asked(later)
    if not before or not after:
        return earlier
    is_partial = not after[0].limits and not after[0].month and not (after[0].year and after[0].quarter)
    meant = after[0].completed_by(before[-1]).label if is_partial and before[-1].year else ""
    return f"{_without_periods(earlier)} {meant}"


def _without_periods(text: str) -> str:
    return blanked(text, (period.span for period in periods_asked(text)))


def _own_terms(question: str) -> list[str]:
    return [key for key in map(term, words(_without_periods(question))) if key and key not in _GOING_ON]


def _stands_alone(question: str) -> bool:
    subject = _without_periods(question)
    opening = {words(sentence)[0] for sentence in sentences(subject) if words(sentence)}
    capitalised = (word for word in words(subject) if word[0].isupper() and word not in {"I", *opening})
    # German gives every noun a capital.
    has_name = any(term(word) not in _GOING_ON for word in capitalised)
    # With a period, it takes few words to make a whole question.
    needed = _FULL_QUESTION if subject == question else 1
    is_full = len(_own_terms(question)) >= needed and question.isascii()
    return not _POINTS_BACK.search(question) and (has_name or is_full)

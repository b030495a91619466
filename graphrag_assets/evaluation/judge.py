"""A model's choice between two answers, by correctness and by the four criteria of the GraphRAG paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator

from graphrag_assets.evaluation.candidate import Candidate
from graphrag_assets.evaluation.questions import Question
from graphrag_assets.evaluation.scores import Estimate, mean_share
from graphrag_assets.llm.task import Tagged, Task, tagged
from graphrag_assets.query.conversation import checked, transcript
from graphrag_assets.query.results import Answer, source_line

CRITERIA = ("correctness", "comprehensiveness", "diversity", "empowerment", "directness")
_CONVERSATION_TOKENS = 1500
_FOR_SECOND = {"first": 0.0, "tie": 0.5, "second": 1.0}
Votes = dict[str, tuple[float, float]]
"""By criterion, B's score when it is shown second and when it is shown first: 1 wins, and 0.5 ties."""


class Preference(BaseModel):
    reason: str = ""
    winner: Annotated[Literal["first", "second", "tie"], BeforeValidator(lambda said: str(said).lower())]


class Judgement(BaseModel):
    comprehensiveness: Preference
    diversity: Preference
    empowerment: Preference
    directness: Preference


JUDGE = Task("judge", Judgement, cap=600)
CORRECTNESS = Task("correctness", Preference, cap=400)


@dataclass(frozen=True)
class Criterion:
    b_win_rate: Estimate
    """Over both orders, with a tie as half a win."""
    a_wins: int
    b_wins: int
    ties: int
    orders_disagree: int
    """The questions whose verdict changed with the order. The other counts leave them out."""
    first_wins: float | None
    longer_wins: float | None
    """Of the verdicts that name a winner, the share for the answer shown first, and for the longer one."""


def asked(question: Question) -> dict[str, str]:
    """The question's values in a prompt."""
    conversation = transcript(checked(question.history), _CONVERSATION_TOKENS)
    return {"question": question.text, "conversation": conversation}


async def judge(asker: Candidate, model: str, question: Question, a: Answer, b: Answer) -> Votes:
    """Correctness has its own call, so that quotes and the reference answer sway no other criterion."""

    async def by_quotes(first: str, second: str) -> dict[str, Preference]:
        values = asked(question) | {"reference": tagged("known", _reference(question))}
        return {"correctness": await asker.call(CORRECTNESS, model, **values, first=first, second=second)}

    async def by_text(first: str, second: str) -> dict[str, Preference]:
        return dict(await asker.call(JUDGE, model, **asked(question), first=first, second=second))

    votes = dict.fromkeys(CRITERIA, (0.5, 0.5))
    for compare, of_a, of_b in ((by_quotes, _with_quotes(a), _with_quotes(b)), (by_text, a.text, b.text)):
        if of_a != of_b:
            b_second, a_second = await compare(of_a, of_b), await compare(of_b, of_a)
            for name in b_second:
                votes[name] = _FOR_SECOND[b_second[name].winner], 1 - _FOR_SECOND[a_second[name].winner]
    return votes


def _with_quotes(answer: Answer) -> Tagged:
    quotes = (tagged("passage", f"{source_line(c)}\n{c.quote}", f" id={c.number}") for c in answer.citations)
    return Tagged(tagged("text", answer.text) + "".join(quotes))


def _reference(question: Question) -> str:
    if question.answerable is False:
        return "The documents do not answer this question."
    lines = [f"A right answer: {answer}" for answer in question.answers]
    if question.exact_items:
        lines.append(f"The whole list: {'; '.join(question.exact_items)}")
    if question.exact_count is not None:
        lines.append(f"The count: {question.exact_count}")
    return "\n".join(lines)


def tally(votes: Sequence[tuple[float, float]], extra_words: Sequence[float]) -> Criterion:
    """For each question, its votes on one criterion and how many more words B has than A."""
    decided = [
        (vote == 1, b_is_first, extra)
        for pair, extra in zip(votes, extra_words, strict=True)
        for vote, b_is_first in zip(pair, (False, True), strict=True)
        if vote != 0.5
    ]
    by_place = [b_won == b_is_first for b_won, b_is_first, _ in decided]
    by_length = [b_won == (extra > 0) for b_won, _, extra in decided if extra]
    return Criterion(
        mean_share([sum(pair) / 2 for pair in votes]),
        a_wins=votes.count((0, 0)),
        b_wins=votes.count((1, 1)),
        ties=votes.count((0.5, 0.5)),
        orders_disagree=sum(one != other for one, other in votes),
        first_wins=sum(by_place) / len(by_place) if by_place else None,
        longer_wins=sum(by_length) / len(by_length) if by_length else None,
    )

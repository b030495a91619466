"""A model's choice between two answers, by the four criteria of the GraphRAG paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator

from graphrag_assets.evaluation.candidate import Candidate
from graphrag_assets.evaluation.questions import Question
from graphrag_assets.evaluation.scores import Estimate, mean_share
from graphrag_assets.llm.task import Task
from graphrag_assets.query.conversation import checked, transcript

CRITERIA = ("comprehensiveness", "diversity", "empowerment", "directness")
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


async def judge(asker: Candidate, model: str, question: Question, a: str, b: str) -> Votes:
    if a == b:
        return dict.fromkeys(CRITERIA, (0.5, 0.5))
    conversation = transcript(checked(question.history), _CONVERSATION_TOKENS)
    shared = {"question": question.text, "conversation": conversation}
    verdicts = [
        await asker.call(JUDGE, model, **shared, first=first, second=second)
        for first, second in ((a, b), (b, a))
    ]
    scores = ({name: _FOR_SECOND[getattr(verdict, name).winner] for name in CRITERIA} for verdict in verdicts)
    b_second, a_second = scores
    return {name: (b_second[name], 1 - a_second[name]) for name in CRITERIA}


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

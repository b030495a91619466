"""Asking each question of one or two candidates."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from graphrag_assets.errors import BudgetReached, GraphRAGError, UsageError, as_flag, worded
from graphrag_assets.evaluation.candidate import Candidate, check_model
from graphrag_assets.evaluation.exact import citation_faults, count_fault, items_fault
from graphrag_assets.evaluation.gold import with_known_gold
from graphrag_assets.evaluation.judge import Votes, judge
from graphrag_assets.evaluation.questions import Question, QuestionFile, refuse
from graphrag_assets.evaluation.scores import MEASURES, answer_scores, first_documents, retrieval_scores
from graphrag_assets.evaluation.thresholds import read_thresholds
from graphrag_assets.ingest.problems import Problem
from graphrag_assets.llm.errors import Refused, TooLarge
from graphrag_assets.query.loop import ANSWERS, OnText, run
from graphrag_assets.query.results import Answer

OnProgress = Callable[[str, int, int], None]
AT_ONCE = 4
_FAILURES_IN_A_ROW = 5


@dataclass
class Trial:
    """What one candidate made of one question."""

    scores: dict[str, float] = field(default_factory=dict)
    retrieved: list[str] = field(default_factory=list)
    answer: str | None = None
    warnings: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)
    """By measure, why the answer fails an exact set, a count or the forbidden documents."""

    def score(self, measure: str, fault: str) -> None:
        self.scores[measure] = float(not fault if MEASURES[measure].more_is_better else bool(fault))
        if fault:
            self.faults[measure] = fault


@dataclass
class QuestionResult:
    question: Question
    attempts: list[Trial]
    votes: Votes | None = None
    errors: list[str] = field(default_factory=list)
    finished: bool = False


class Evaluation:
    """Making one checks all that can be checked for free. `run` then asks the questions."""

    def __init__(
        self,
        file: QuestionFile,
        candidates: Sequence[Candidate],
        k: int = 5,
        thresholds: Sequence[str] = (),
        judge_model: str | None = None,
        strict: bool = False,
    ) -> None:
        """With `strict` or a threshold, a gold document that the collection lacks is a miss."""
        self.candidates, self.k, self.judge_model = candidates, k, judge_model
        answering = [candidate.answers for candidate in candidates]
        to_read = sum(question.needs_reading for question in file.questions)
        if judge_model and not (all(answering) and (len(candidates) == 2 or to_read)):
            raise UsageError(
                "--judge compares two answers. Give an option twice, as in --method local --method basic."
            )
        # One model reads both sides' lists and counts, or a difference could be the readers'.
        readers = [(candidates[0], judge_model), *((own, own.model) for own in candidates)]
        self._reader = next(((asker, model) for asker, model in readers if model), None)
        self.thresholds = read_thresholds(thresholds, file.questions, all(answering), bool(self._reader))
        if to_read and any(answering) and not self._reader:
            unread = (
                f"exact_items and exact_count are not scored ({to_read:,} of the questions): a model must "
                "read the answers."
            )
            file = replace(file, warnings=[*file.warnings, unread])
        self.budget = candidates[0].budget
        for candidate in candidates:
            candidate.spend_from(self.budget)
            check_model(candidate.settings, candidate.model)
        check_model(candidates[0].settings, judge_model)
        refuse(list(self._problems(file)))
        snapshots = [candidate.reader.snapshot for candidate in candidates]
        limits_forbidden = any(threshold.measure == "forbidden_ids" for threshold in self.thresholds)
        self.file, self.unknown_gold_ids = with_known_gold(
            file, snapshots, strict or bool(thresholds), limits_forbidden
        )
        self.results = [QuestionResult(q, [Trial() for _ in candidates]) for q in self.file.questions]
        self.stopped: GraphRAGError | None = None
        self.seconds = 0.0
        self._failures_in_a_row = 0

    def run(self, progress: OnProgress = lambda stage, done, total: None) -> None:
        """After an interrupt, `results` still holds what was done."""
        started, total = time.monotonic(), len(self.results)
        try:
            run(ANSWERS, self._ask_all, lambda done: progress("evaluation", int(done), total))
        finally:
            self.seconds = time.monotonic() - started

    def _problems(self, file: QuestionFile) -> Iterator[Problem]:
        for question in file.questions:
            try:
                for candidate in self.candidates:
                    candidate.check_question(question)
            except UsageError as error:
                yield Problem(str(file.path), question.line, None, str(error))

    async def _ask_all(self, on_done: OnText | None) -> None:
        waiting, done = iter(self.results), 0

        async def work() -> None:
            nonlocal done
            while not self.stopped and (result := next(waiting, None)):
                await self._ask(result)
                done += 1
                if on_done:
                    on_done(str(done))

        # Without a model to wait for, questions side by side would only lengthen each other's times.
        waits = self.judge_model or any(candidate.model for candidate in self.candidates)
        await asyncio.gather(*(work() for _ in range(AT_ONCE if waits else 1)))

    async def _ask(self, result: QuestionResult) -> None:
        question, names = result.question, ("A: ", "B: ") if len(self.candidates) > 1 else ("",)
        answers: list[Answer] = []
        try:
            for name, candidate, attempt in zip(names, self.candidates, result.attempts, strict=True):
                with self._noting_failure(result, name):
                    if answer := await self._attempt(candidate, question, attempt):
                        answers.append(answer)
                        await self._check_exact(question, answer, attempt)
            if self.judge_model and len(answers) == 2 and not result.errors:
                a, b = answers
                with self._noting_failure(result, "The judge: "):
                    result.votes = await judge(self.candidates[0], self.judge_model, question, a, b)
        except BudgetReached as error:
            self.stopped = self.budget.refusal or error
            return
        result.finished = True
        # A method may answer from what it has read when the budget ends.
        self.stopped = self.stopped or self.budget.refusal
        if not result.errors:
            self._failures_in_a_row = 0

    async def _attempt(self, candidate: Candidate, question: Question, attempt: Trial) -> Answer | None:
        started = time.monotonic()
        if question.gold_ids or question.evidence or not candidate.answers:
            passages = await candidate.passages_for(question, self.k)
            attempt.retrieved = first_documents(passages, self.k)
            attempt.scores |= retrieval_scores(question, passages, self.k)
        if not candidate.answers:
            attempt.scores["seconds"] = time.monotonic() - started
            return None
        started = time.monotonic()
        answer = await candidate.answer_to(question)
        attempt.scores |= {"seconds": time.monotonic() - started} | answer_scores(question, answer)
        attempt.answer, attempt.warnings = answer.text, [worded(text, as_flag) for text in answer.warnings]
        return answer

    async def _check_exact(self, question: Question, answer: Answer, attempt: Trial) -> None:
        for measure, fault in citation_faults(question, answer).items():
            attempt.score(measure, fault)
        for measure, check in (("exact_items", items_fault), ("exact_count", count_fault)):
            if self._reader and MEASURES[measure].applies(question):
                attempt.score(measure, await check(*self._reader, question, answer))

    @contextmanager
    def _noting_failure(self, result: QuestionResult, name: str) -> Iterator[None]:
        try:
            yield
        except BudgetReached:
            raise
        # Even a bug that one question meets must not lose the answers that were paid for.
        except Exception as error:
            reason = worded(str(error), as_flag) if isinstance(error, GraphRAGError) else repr(error)
            is_its_own = isinstance(error, UsageError | Refused | TooLarge)
            self._failures_in_a_row += not (is_its_own or result.errors)
            result.errors.append(name + reason)
            if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
                self.stopped = self.stopped or GraphRAGError(
                    f"Stopped after {_FAILURES_IN_A_ROW} questions in a row failed. The last: " + reason
                )

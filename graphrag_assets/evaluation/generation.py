"""Questions that a model writes from passages of the collection."""

import asyncio
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import polars as pl
from pydantic import BaseModel
from rapidfuzz import fuzz

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.evaluation.candidate import Candidate, check_model
from graphrag_assets.evaluation.run import AT_ONCE, OnProgress
from graphrag_assets.evaluation.scores import FOUND, Text, words_of
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.task import Task
from graphrag_assets.query.loop import ANSWERS, OnText, run
from graphrag_assets.tables import content_id

_UNANSWERABLE_EVERY, _TRIES_EACH = 5, 3
_LEAST_TOKENS, _LEAST_EVIDENCE_WORDS, _LEAST_LIKENESS = 25, 4, 95
Row = dict[str, Any]


class Written(BaseModel):
    evidence: str
    question: str
    answer: str


class Unanswerable(BaseModel):
    question: str


class AnswerCheck(BaseModel):
    answered: bool


QUESTION = Task("question", Written, cap=400)
UNANSWERABLE = Task("unanswerable", Unanswerable, cap=150)
ANSWERED = Task("answered", AnswerCheck, cap=50)


class Generation:
    """Each question is in the file as soon as it is checked, so a run that stops keeps what it paid for."""

    def __init__(self, source: Candidate, path: Path, count: int) -> None:
        if not source.settings.model:
            raise UsageError("--generate needs a model to write the questions. Pass --model.")
        if path.suffix.lower() not in (".jsonl", ".ndjson"):
            raise UsageError(f"--generate writes JSON Lines. Name the file {path.stem}.jsonl.")
        self._source, self._path, self._count, self._model = source, path, count, source.settings.model
        check_model(source.settings, self._model)
        self.rows: list[Row] = []
        self.dropped = 0
        self._failure = ""

    def run(self, progress: OnProgress) -> None:
        try:
            file = self._path.open("x", encoding="utf-8")
        except FileExistsError:
            raise UsageError(
                f"{self._path} exists, and --generate never overwrites. Name a new file."
            ) from None
        except OSError as error:
            raise UsageError(f"Cannot write {self._path}: {error.strerror}.") from None
        try:
            with file:
                run(
                    ANSWERS,
                    lambda on_done: self._write_all(file, on_done),
                    lambda done: progress("questions", int(done), self._count),
                )
        finally:
            if not self.rows:
                self._path.unlink()
        if not self.rows:
            cause = self._failure or "its evidence was not in the passages"
            raise GraphRAGError(f"{self._model} wrote no usable question: {cause}.")

    async def _write_all(self, file: TextIO, on_done: OnText | None) -> None:
        units = islice(
            sample(self._source.reader.units, self._source.settings.seed), _TRIES_EACH * self._count
        )
        slots = [number % _UNANSWERABLE_EVERY > 0 for number in range(1, self._count + 1)]
        asked: set[tuple[str, ...]] = set()
        while batch := list(zip(slots[:AT_ONCE], units, strict=False)):
            del slots[: len(batch)]
            jobs = ((self._answerable if kind else self._unanswerable)(unit) for kind, unit in batch)
            rows = await asyncio.gather(*jobs, return_exceptions=True)
            for (kind, _), row in zip(batch, rows, strict=True):
                if isinstance(row, dict) and (key := tuple(words_of(row["question"]))) and key not in asked:
                    asked.add(key)
                    self.rows.append({"id": f"q{len(self.rows) + 1}", **row, "written_by": self._model})
                    line = json.dumps(self.rows[-1], ensure_ascii=False).encode(errors="replace").decode()
                    print(line, file=file, flush=True)
                elif isinstance(row, JobFailed) or not isinstance(row, BaseException):
                    slots.append(kind)
                    self.dropped += 1
                    self._failure = str(row) if isinstance(row, JobFailed) else self._failure
            for row in rows:
                if isinstance(row, BaseException) and not isinstance(row, JobFailed):
                    raise row
            if on_done:
                on_done(str(len(self.rows)))

    async def _answerable(self, unit: Row) -> Row | None:
        reply = await self._source.call(QUESTION, self._model, passage=_shown(unit))
        if not (evidence := located(reply.evidence, unit["text"])) or not reply.answer.strip():
            return None
        # Any search finds a question that repeats its evidence.
        if Text(reply.question).share_of(evidence) > FOUND:
            return None
        return {
            "question": reply.question.strip(),
            "type": "answerable",
            "gold_ids": [unit["document_id"]],
            "evidence": [evidence],
            "answer": reply.answer.strip(),
        }

    async def _unanswerable(self, unit: Row) -> Row | None:
        source = self._source
        reply = await source.call(UNANSWERABLE, self._model, passage=_shown(unit))
        if not (question := reply.question.strip()):
            return None
        # Another passage may answer what this one does not.
        found = "\n\n".join(_shown(vars(passage)) for passage in await source.aretrieve(question))
        check = await source.call(ANSWERED, self._model, passage=found, question=question)
        return None if check.answered else {"question": question, "type": "unanswerable"}


def sample(units: pl.DataFrame, seed: int) -> Iterator[Row]:
    """One passage of each document in turn. The order comes from the seed and the ids alone."""
    long_enough = units.filter(pl.col("n_tokens") >= _LEAST_TOKENS)
    units = (long_enough if long_enough.height else units).select("id", "document_id", "title", "text")
    shuffled = units.with_columns(
        lot=pl.Series([content_id(seed, own) for own in units["id"]], dtype=pl.String)
    )
    turn = pl.int_range(pl.len()).over("document_id")
    return shuffled.sort("lot").with_columns(turn=turn).sort("turn", "lot").iter_rows(named=True)


def located(quotation: str, text: str) -> str | None:
    """The text's own wording of a quotation. Models change spaces and punctuation, but may change no word."""
    words = words_of(quotation)
    if len(words) < _LEAST_EVIDENCE_WORDS or Text(text).share_of(quotation, len(words)) < 1:
        return None
    place = fuzz.partial_ratio_alignment(quotation.strip(), text, score_cutoff=_LEAST_LIKENESS)
    own = text[place.dest_start : place.dest_end].strip() if place else ""
    return own if words_of(own) == words else quotation.strip()


def _shown(passage: Row) -> str:
    return "\n".join(filter(None, (passage["title"] and f"Title: {passage['title']}", passage["text"])))

"""Asking a model for the fields of one document. It needs only a client, so a question can use it too."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from graphrag_assets.fields.excerpts import Document, Excerpt
from graphrag_assets.fields.values import Reading, Result, checked
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.errors import JobFailed, PromptTooLong, Refused, TooLarge
from graphrag_assets.llm.task import Message, Task
from graphrag_assets.settings import DocumentField

PROMPT = "fields"
# Output tokens for a field: one with many values, one of free text, and any other.
_MANY_CAP, _TEXT_CAP, _SHORT_CAP = 800, 150, 60
# A prompt that is too long for the model is halved, down to so many tokens of text.
_LEAST_TOKENS = 500


class Results(BaseModel):
    results: list[Result]


Fields = Mapping[str, DocumentField]
Complete = Callable[[Task[Results], list[Message]], Awaitable[tuple[Results, Usage]]]


@dataclass(frozen=True)
class FieldReader:
    """`await FieldReader(client).read(text, fields)` gives a reading for each field.

    A job's failure is a failed reading. What stops a run, such as the budget, is raised.
    """

    client: Client
    role: str = "query"
    complete: Complete | None = None
    """Gives the replies in place of the client."""
    on_read: Callable[[Mapping[str, Reading], Usage], None] = lambda readings, usage: None
    """Is given what each reply or refusal has settled, so that it can be kept at once."""

    async def read(self, text: str, fields: Fields, tokens: int | None = None) -> dict[str, Reading]:
        """A call is shown at most about `tokens` of the text. The default is `context_tokens`."""
        return await self._read(Document(text), fields, tokens or self.client.settings.context_tokens)

    async def _read(self, document: Document, fields: Fields, tokens: int) -> dict[str, Reading]:
        """Each call settles at least one of its fields, so this ends."""
        readings: dict[str, Reading] = {}
        while waiting := {name: fields[name] for name in fields if name not in readings}:
            for excerpt in document.excerpts(waiting, tokens):
                asked = {name: fields[name] for name in excerpt.fields}
                readings |= await self._call(document, excerpt, asked, tokens)
        return readings

    async def _call(
        self, document: Document, excerpt: Excerpt, fields: Fields, tokens: int
    ) -> dict[str, Reading]:
        try:
            readings, usage = await self._ask(excerpt, fields)
        except Refused as refusal:
            readings, usage = dict.fromkeys(fields, Reading(failure=str(refusal))), Usage()
        except JobFailed as error:
            if isinstance(error, PromptTooLong):
                if (fewer := min(tokens, document.tokens) // 2) >= _LEAST_TOKENS:
                    return await self._read(document, fields, fewer)
            elif isinstance(error, TooLarge) and len(names := list(fields)) > 1:
                first, second = ({name: fields[name] for name in names[start::2]} for start in (0, 1))
                return await self._read(document, first, tokens) | await self._read(document, second, tokens)
            return dict.fromkeys(fields, Reading(failure=str(error)))
        # A field that failed beside good ones is asked for again, without them.
        settled = {name: reading for name, reading in readings.items() if not reading.failure} or readings
        self.on_read(settled, usage)
        return settled

    async def _ask(self, excerpt: Excerpt, fields: Fields) -> tuple[dict[str, Reading], Usage]:
        if not excerpt.sentences:
            return dict.fromkeys(fields, Reading(share_read=1)), Usage()
        task = Task(PROMPT, Results, sum(map(_cap, fields.values())) + _SHORT_CAP, self.role)
        values = {"text": excerpt.text.strip(), "fields": "\n".join(map(_listed, fields, fields.values()))}
        messages = self.client.prompts.render(PROMPT, values)
        reply, usage = await (self.complete or self.client.complete)(task, messages)
        by_name: dict[str, list[Result]] = {name.casefold(): [] for name in fields}
        for result in reply.results:
            by_name.get(result.field.casefold(), []).append(result)
        return {name: checked(by_name[name.casefold()], fields[name], excerpt) for name in fields}, usage


def _cap(field: DocumentField) -> int:
    if field.many:
        return _MANY_CAP
    return _TEXT_CAP if field.type == "text" and not field.choices else _SHORT_CAP


def _listed(name: str, field: DocumentField) -> str:
    facts = {"field": name, "type": field.type} | field.model_dump(exclude_defaults=True)
    return json.dumps(facts, ensure_ascii=False)

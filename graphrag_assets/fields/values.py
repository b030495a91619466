"""A model's results for one field, checked and turned into typed values with evidence."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, WithJsonSchema

from graphrag_assets.evidence.pointers import Numbers
from graphrag_assets.evidence.sentences import LONGEST_QUOTE
from graphrag_assets.fields.excerpts import Excerpt
from graphrag_assets.llm.replies.parsing import Text
from graphrag_assets.nlp.sentences import Span, one_line
from graphrag_assets.settings import DocumentField

# What models write in place of the empty value that they were asked for.
_NOTHING = ("", "null", "n/a", "not found", "not stated", "not specified")
_BOOLEANS = {"true": "true", "yes": "true", "false": "false", "no": "false"}
# A comma is taken only between thousands: 1,5 could be either of two numbers.
_NUMBER = re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3}){1,9}|\d{1,30})(?:\.\d+)?(?:[eE][-+]?\d{1,2})?")
_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?", re.ASCII)
# Of a bad value, in a failure's reason.
_SHOWN_CHARACTERS = 80


class Result(BaseModel):
    field: Text
    sentences: Numbers = []
    value: Annotated[Text | list[Text], WithJsonSchema({"type": "string"})]
    """A model that is not held to the schema may list a field's many values."""


class Value(NamedTuple):
    text: str
    """For a type other than text: a plain number, `true` or `false`, or an ISO 8601 year, month or day."""
    start_char: int
    end_char: int
    """The evidence, by offsets in the document."""


class Reading(BaseModel):
    """What was read of one field in one document."""

    values: list[Value] = []
    share_read: float | None = None
    """None if there was no reply."""
    failure: str = ""

    @property
    def status(self) -> Literal["found", "not found", "failed"]:
        return "failed" if self.failure else "found" if self.values else "not found"


def checked(results: Sequence[Result], field: DocumentField, excerpt: Excerpt) -> Reading:
    """One bad value fails the field, since the rest would pass for the whole list."""
    values: dict[str, Value] = {}
    try:
        if not results:
            raise ValueError("the reply left it out")
        for result in results:
            for said in result.value if isinstance(result.value, list) else [result.value]:
                if (text := _typed(one_line(said), field)) is not None:
                    values.setdefault(text, Value(text, *_evidence(result.sentences, excerpt.sentences)))
        if len(values) > 1 and not field.many:
            raise ValueError(f"the model gave {len(values)} values, and the field does not take many")
    except ValueError as error:
        return Reading(share_read=excerpt.share, failure=str(error))
    in_order = sorted(values.values(), key=lambda value: (value.start_char, value.text))
    return Reading(values=in_order, share_read=excerpt.share)


def _typed(said: str, field: DocumentField) -> str | None:
    """The value as it is stored, or None for no value. Raises ValueError if it is not of the field's type."""
    folded = said.casefold()
    if choice := next((one for one in field.choices if one_line(one).casefold() == folded), None):
        return choice
    if folded in _NOTHING:
        return None
    if field.type == "text" and not field.choices:
        return said
    if field.type == "boolean" and folded in _BOOLEANS:
        return _BOOLEANS[folded]
    if field.type == "number" and _NUMBER.fullmatch(digits := said.strip("$€£¥% ")):
        return f"{(Decimal(digits.replace(',', '')) + 0).normalize():f}"
    if field.type == "date" and (parts := _DATE.fullmatch(said)):
        with suppress(ValueError):
            date(*(int(part or 1) for part in parts.groups()))
            return said
    wanted = "one of its choices" if field.choices else f"a {field.type}"
    raise ValueError(f"the model gave {said[:_SHOWN_CHARACTERS]!r}, which is not {wanted}")


def _evidence(numbers: Sequence[int], sentences: Sequence[Span]) -> Span:
    """The first sentence that is pointed at, widened to each other one that is near enough to quote."""
    if not numbers:
        raise ValueError("the model pointed at no sentence for its value")
    if unknown := [number for number in numbers if not 1 <= number <= len(sentences)]:
        raise ValueError(f"the model pointed at sentence {unknown[0]}, and was shown {len(sentences)}")
    (start, end), *others = (sentences[number - 1] for number in numbers)
    for first, last in others:
        if max(end, last) - min(start, first) <= LONGEST_QUOTE:
            start, end = min(start, first), max(end, last)
    return start, end

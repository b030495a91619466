"""A model's pointers at a text unit's numbered sentences: they are checked, and become offsets."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, Field

from graphrag_assets.context.context import Context
from graphrag_assets.evidence.pointers import Numbers
from graphrag_assets.evidence.sentences import LONGEST_QUOTE
from graphrag_assets.graph.extraction.units import MARK, Unit
from graphrag_assets.llm.replies.parsing import Text
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.nlp.terms import terms

Pointer = Annotated[Numbers, Field(json_schema_extra={"maxItems": 3})]
"""In a reply: the numbers of the sentences that state a relationship or a claim."""
Unmarked = Annotated[Text, AfterValidator(lambda text: MARK.sub("", text).strip())]
"""A string in a reply, without the sentence numbers that a weak model copies along with the text."""
_WARNING = (
    "Some of the model's pointers at sentences were wrong, and are listed in `discards`. "
    "A relationship stays without its pointer, and so does a claim that the text supports."
)


class Pointers:
    """For the replies to one prompt. `shown` is its numbered text, which may be a part of the unit."""

    def __init__(self, unit: Unit, shown: object, context: Context) -> None:
        self._unit, self._context = unit, context
        self._shown = set(map(int, MARK.findall(str(shown))))

    def checked(self, numbers: Iterable[int], item: str, statement: str) -> set[int]:
        """Those that can be evidence for the statement. The others are a discard, named by `item`."""
        given = set(numbers)
        if absent := given - self._shown:
            self._drop(absent, item, "the model was shown no such sentence")
        known = given - absent
        # In another language, a statement need not have any word of its evidence.
        if known and not self._context.settings.language and not self._shares_a_word(known, statement):
            self._drop(known, item, "the two have no word in common")
            return set()
        return known

    def _shares_a_word(self, numbers: set[int], statement: str) -> bool:
        pointed = " ".join(self._unit.text[start:end] for start, end in runs(self._unit, numbers))
        return not set(terms(statement)).isdisjoint(terms(pointed))

    def _drop(self, numbers: set[int], item: str, why: str) -> None:
        reason = f"its pointer at sentence {min(numbers)} is dropped, because {why}"
        self._context.diagnostics.discard(item, self._unit.document_id, reason)
        self._context.diagnostics.warn(_WARNING)


def runs(unit: Unit, numbers: Iterable[int]) -> list[Span]:
    """The spans of these sentences in the unit's text. Neighbours with one speaker are joined."""
    found: list[Span] = []
    speaker = None
    for number in sorted(numbers):
        sentence = unit.sentences[number - 1]
        follows = (
            found and sentence.speaker == speaker and not unit.text[found[-1][1] : sentence.start].strip()
        )
        joins = follows and sentence.end - found[-1][0] <= LONGEST_QUOTE
        found.append((found.pop()[0] if joins else sentence.start, sentence.end))
        speaker = sentence.speaker
    return found

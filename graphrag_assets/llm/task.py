"""A model task, declared once: its prompt file, its reply type and its output cap."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel

from graphrag_assets.errors import UsageError
from graphrag_assets.settings import saved_text

PROMPTS = Path(__file__).parent.parent / "prompts"
_PLACEHOLDER = re.compile(r"\{\{\s*([^{}\"]*?)\s*\}\}")
# What stands above this line is the system message: the same for every job, so that servers cache it.
_INPUT_MARK = re.compile(r"^<!-- input -->$", re.MULTILINE)
_OUR_TAGS = re.compile(
    r"<(?=/?(?:context|conversation|documents|fields|first|found|job|known|passage|question|records|related"
    r"|sample|second|step|text|title)(?: id=[^<>]*| *)>)",
    re.IGNORECASE,
)
# The placeholders that a user's copy of a released prompt must have, and those that it may have besides.
# Any that came later are optional, and each of these must still be given a value.
_RELEASED = {
    "answer": ("records conversation question language style", ""),
    "claims": ("title known text", "claim_subject language"),
    "drift_sketch": ("example conversation question", ""),
    "drift_step": ("records conversation question step", ""),
    "entity_types": ("text", ""),
    "extract": ("title text", "entity_types max_relationships language"),
    "glean": ("title known text", "entity_types max_relationships language"),
    "global_map": ("records conversation question", ""),
    "report": ("records", "language"),
    "resolve": ("jobs", ""),
    "summarise": ("jobs", "language"),
}

ReplyT = TypeVar("ReplyT", bound=BaseModel)
Message = dict[str, str]


class Tagged(str):
    """A prompt's value that brings its own tags, and whose text is already escaped."""


def tagged(tag: str, text: str, attributes: str = "") -> Tagged:
    """An optional section of a prompt: the text between tags, or nothing if there is no text."""
    return Tagged(text and f"<{tag}{attributes}>{_as_data(text)}</{tag}>\n")


def _as_data(text: str) -> str:
    """With a space in whatever would pass for a prompt's tag, so that no document can end its section."""
    return _OUR_TAGS.sub("< ", text)


class Prose(BaseModel):
    """The reply of a task that answers in plain text, with no schema."""

    text: str


@dataclass(frozen=True)
class Task(Generic[ReplyT]):
    name: str
    """The prompt is `prompts/NAME.md`."""
    reply: type[ReplyT]
    cap: int
    role: str = "query"
    """Which of the per-stage models answers: see `Settings.model_for`."""

    @property
    def schema(self) -> dict[str, Any] | None:
        return _schema(self.reply)

    @property
    def schema_text(self) -> str:
        return _schema_text(self.reply)

    def sized(self, input_tokens: int) -> Self:
        """With a cap in step with the input, since quotas and budgets are charged the cap."""
        return replace(self, cap=self.cap * (600 + input_tokens) // 1800)


class Prompts:
    """Our prompt files, beneath the user's own. A bad override is refused here, before any call."""

    def __init__(self, overrides: Path | None = None) -> None:
        self.texts = dict(_built_in(PROMPTS))
        self.replaced: set[str] = set()
        if overrides is None:
            return
        if not overrides.is_dir():
            raise UsageError(f"The prompts folder {overrides} does not exist.")
        for path in sorted(overrides.iterdir()):
            if path.suffix.lower() in (".md", ".txt") and not path.name.lower().startswith((".", "readme")):
                self.texts[path.stem] = self._checked(path)
                self.replaced.add(path.stem)

    def render(self, name: str, values: Mapping[str, object]) -> list[Message]:
        """`{{domain}}` is a paragraph that describes the documents, or nothing if `values` has no domain."""
        domain = values.get("domain")
        values = {**values, "domain": f"About the documents: {domain}\n\n" if domain else ""}
        texts = {
            key: each if isinstance(each, Tagged) else _as_data(str(each)) for key, each in values.items()
        }
        parts = _INPUT_MARK.split(self.texts[name], maxsplit=1)
        # One pass, so that a placeholder inside a document stays text.
        filled = [_PLACEHOLDER.sub(lambda match: texts[match[1]], part.strip()) for part in parts]
        roles = ["system", "user"][-len(parts) :]
        return [{"role": role, "content": text} for role, text in zip(roles, filled, strict=True)]

    def _checked(self, path: Path) -> str:
        if path.stem not in self.texts:
            raise UsageError(f"{path} replaces no prompt. The prompts are: {', '.join(sorted(self.texts))}.")
        try:
            text = saved_text(path)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error}.") from None
        ours = self.texts[path.stem]
        needed = set(_PLACEHOLDER.findall(_INPUT_MARK.split(ours)[-1])) - {"domain"}
        known = {*_PLACEHOLDER.findall(ours), "domain"}
        if released := _RELEASED.get(path.stem):
            needed &= set(released[0].split())
            known |= set(" ".join(released).split())
        used = set(_PLACEHOLDER.findall(text))
        for problem, names in (("has the unknown placeholder", used - known), ("lacks", needed - used)):
            if names:
                offered = ", ".join("{{" + name + "}}" for name in sorted(known))
                raise UsageError(f"{path} {problem} {{{{{min(names)}}}}}. Its placeholders are: {offered}.")
        return text


@cache
def _built_in(folder: Path) -> dict[str, str]:
    return {path.stem: path.read_text("utf-8") for path in folder.glob("*.md")}


@cache
def _schema(reply: type[BaseModel]) -> dict[str, Any] | None:
    return None if reply is Prose else _strict(reply.model_json_schema())


@cache
def _schema_text(reply: type[BaseModel]) -> str:
    return json.dumps(schema) if (schema := _schema(reply)) else ""


def _strict(node: dict[str, Any], definitions: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The subset of JSON Schema that strict servers take, without the titles that would only cost tokens."""
    definitions = definitions or node.get("$defs", {})
    if "$ref" in node:
        return _strict(definitions[node["$ref"].rpartition("/")[2]], definitions)
    strict: dict[str, Any] = {key: node[key] for key in ("type", "enum", "maxItems") if key in node}
    if "items" in node:
        strict["items"] = _strict(node["items"], definitions)
    if "anyOf" in node:
        strict["anyOf"] = [_strict(option, definitions) for option in node["anyOf"]]
    if "properties" in node:
        fields = {name: _strict(field, definitions) for name, field in node["properties"].items()}
        strict |= {"properties": fields, "required": list(fields), "additionalProperties": False}
    return strict

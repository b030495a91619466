"""A stage: a plain function from tables to a table, how it is sharded, and what it depends on."""

import importlib.metadata
import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from graphrag_assets.context.context import Context
from graphrag_assets.embeddings.local import named_embedder
from graphrag_assets.embeddings.model_files import find_model
from graphrag_assets.graph.extraction.name_extractor import extractor_digest
from graphrag_assets.indexing.keeping import Keeping
from graphrag_assets.indexing.plans import Plan
from graphrag_assets.llm.task import Prompts
from graphrag_assets.settings import Settings
from graphrag_assets.store.files import file_digest
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import TABLES, Table, content_id

ComputeT = TypeVar("ComputeT", bound=Callable[..., object])
EXTRACTOR_CODE = "the code of name_extractor"
PLAIN_PACE = 5e6
"""The pace of a stage that does little more than read and write."""
STAGES: dict[str, "Stage"] = {}
"""In the order declared, which puts each after its inputs."""

_ROOT, _PACKAGE = Path(__file__).parents[1], __name__.partition(".")[0]
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
# A module that is loaded by a computed name may be any of its package's, as with the file readers.
_LOADED = re.compile(rf'import_module\(\s*f"{_PACKAGE}\.([\w.]+)\.{{')
# These carry a stage's work, and have no say in its result. Settings and replies are hashed as values.
_PLUMBING = re.compile(
    rf"{_PACKAGE}(\.(errors|(cluster|context|settings|store)\b.*|llm\b(?!.replies.echoes).*))?$"
)
# The libraries whose releases change results, by the name under which each is imported.
_LIBRARIES = {
    "Stemmer": "pystemmer",
    "babel": "babel",
    "chardet": "chardet",
    "docutils": "docutils",
    "compressed_rtf": "compressed-rtf",
    "igraph": "igraph",
    "leidenalg": "leidenalg",
    "lxml": "lxml",
    "markdown_it": "markdown-it-py",
    "office_oxide": "office-oxide",
    "olefile": "olefile",
    "openpyxl": "openpyxl",
    "pypdf": "pypdf",
    "pypdfium2": "pypdfium2",
    "rapidfuzz": "rapidfuzz",
    "selectolax": "selectolax",
    "xlfmt": "xlfmt",
    "xlrd": "xlrd",
}


@dataclass(frozen=True)
class Stage:
    compute: Callable[..., Any]
    plan: Plan | None = None
    """Without one, the stage runs in the driver, on whole tables that it reads as it needs them. It then
    gives one frame, or a name and a frame for each shard."""
    settings: Sequence[str] = ()
    prompts: Sequence[str] = ()
    role: str | None = None
    """Which of the chat models it asks: see `Settings.model_for`."""
    keeps: Keeping | None = None
    """How it keeps the paid rows of an earlier release."""
    prepare: Callable[[Mapping[str, Stored], Context], Mapping[str, Any]] | None = None
    """Settles, in the driver, what all the shards must agree on. They get it as `context.shared`."""
    review: Callable[[Mapping[str, Any], int, Settings], list[str]] | None = None
    """Warnings, from the notes and the rows of all the shards together."""
    drafts: Sequence[str] = ()
    """The inputs whose model replies none of its prompts holds. It can share a wave of batches with them."""
    is_on: Callable[[Settings], object] = lambda settings: True
    """If not, its table is empty, and no input is read."""
    in_units: bool = False
    """Whether it takes and gives evidence by offsets in the text units. See `offsets.py`."""
    pace: float = PLAIN_PACE
    """About how many bytes of Parquet it gets through in a CPU second."""

    @property
    def name(self) -> str:
        return self.compute.__name__

    @property
    def table(self) -> Table:
        return TABLES[self.name]

    @cached_property
    def inputs(self) -> list[str]:
        return [name for name in inspect.signature(self.compute).parameters if name in TABLES]

    def model(self, settings: Settings) -> str | None:
        """The model that the stage pays for."""
        if self.role:
            return settings.model_for(self.role)
        return settings.embedding_model if self.embeds else None

    @property
    def embeds(self) -> bool:
        return "embedding_model" in self.settings

    @property
    def has_drafts(self) -> bool:
        """Whether its rows are of use while it still waits for replies."""
        return any(self.name in other.drafts for other in STAGES.values())

    def leads_to_cost(self, settings: Settings) -> bool:
        """Whether another result here could make this stage, or a later one, call a model."""
        later = (other for other in STAGES.values() if self.name in other.inputs)
        return bool(self.model(settings)) or any(other.leads_to_cost(settings) for other in later)

    def code(self, settings: Settings) -> str:
        """What the release contributes to the output."""
        functions = filter(None, (self.compute, self.prepare))
        texts = Prompts().texts if self.prompts and (settings.model or self.model(settings)) else {}
        return content_id(*map(fingerprint, functions), *(texts.get(name) for name in self.prompts))

    def choices(self, settings: Settings, counter: str) -> dict[str, Any]:
        """What the user contributes, by setting. A file counts by its content."""
        values = settings.model_dump(mode="json", include=set(self.settings))
        if values.get("overrides"):
            values["overrides"] = file_digest(Path(values["overrides"]))
        if settings.model:
            # Only the local method uses it.
            values.pop("name_extractor", None)
        if values.get("name_extractor"):
            values[EXTRACTOR_CODE] = extractor_digest(values["name_extractor"])
        if values.get("local_embedder"):
            values["local_embedder"] = (name := named_embedder(settings)) and find_model(name).digest
        if self.role and (model := settings.model_for(self.role)):
            prompts = Prompts(settings.prompts)
            own = {name: content_id(prompts.texts[name]) for name in self.prompts if name in prompts.replaced}
            values |= {
                "model": model,
                "reasoning_effort": settings.reasoning_effort,
                "language": settings.language,
                "domain": settings.domain,
                "prompts": own or None,
            }
        return {"model": bool(settings.model), "token_counter": counter} | values


def stage(plan: Plan | None = None, **options: Any) -> Callable[[ComputeT], ComputeT]:
    """Declare an asset. It is named for its table, and its parameters for the tables that it reads."""

    def declare(compute: ComputeT) -> ComputeT:
        STAGES[compute.__name__] = Stage(compute, plan, **options)
        return compute

    return declare


@cache
def fingerprint(function: Callable[..., object]) -> str:
    used = (function.__globals__.get(name) for name in function.__code__.co_names)
    pending = [module.__name__ for value in used if value and (module := inspect.getmodule(value))]
    digests: dict[str, str] = {}
    while pending:
        if (name := pending.pop()) not in digests and not _PLUMBING.match(name):
            digests[name], imported = _module(name)
            pending += imported
    return content_id(inspect.getsource(function), sorted(item for item in digests.items() if item[1]))


@cache
def _module(name: str) -> tuple[str, list[str]]:
    """Its digest, with the data files that it names, and what it imports. Empty if it does not count."""
    top, *inner = name.split(".")
    if top != _PACKAGE:
        if inner:
            return "", [top]
        return importlib.metadata.version(_LIBRARIES[top]) if top in _LIBRARIES else "", []
    place = _ROOT.joinpath(*inner)
    path = place / "__init__.py" if (place / "__init__.py").is_file() else place.with_suffix(".py")
    if not path.is_file():
        return "", []
    source = path.read_text("utf-8")
    data = [
        file_digest(file)
        for file in sorted(path.parent.glob("*.*"))
        if file.suffix != ".py" and (file.stem == path.stem or file.name in source)
    ]
    imported = []
    for module, names, plain in _IMPORT.findall(source):
        imported += [plain] if plain else [module, *(f"{module}.{n}" for n in re.findall(r"\w+", names))]
    for package in _LOADED.findall(source):
        members = pkgutil.iter_modules([str(_ROOT.joinpath(*package.split(".")))])
        imported += [f"{_PACKAGE}.{package}.{member.name}" for member in members]
    return content_id(source, data), imported

"""Every setting of a build, as one validated model, and the record that a collection keeps of them."""

from collections.abc import Container
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    model_validator,
)

from graphrag_assets.errors import fix
from graphrag_assets.settings.document_fields import DocumentFields

DEFAULT_STORE = "graphrag-store"
SELECTION = {"include", "exclude", "follow_links"}
"""These choose among the files of the source."""
BUDGET = ("max_tokens", "max_cost")
DEFAULT, LAST_BUILD = "the default", "the collection's last build"
GIVEN = "the command line, keywords or run config"
"""Origins of a setting. The others are the file and the variables."""
ONE_RUN = {"wait"}
"""No later run inherits these."""
ONE_BUILD = {
    "allow_gaps",
    "allow_removals",
    "batch",
    "ray_address",
    "recluster",
    "refresh",
    "retry_failed",
    "workers",
}
"""Only the later runs of an unfinished batch build inherit these."""


class Choice(BaseModel):
    """A setting's value, and where the user gave it. The value "" unsets the setting."""

    value: Any
    origin: Literal["flag", "variable", "file", "snapshot", "journal"]
    """The last two are for formats 1 and 2: a snapshot's setting, and a flag of an unfinished batch build."""
    file: str | None = None
    """The path of the file that it came from."""
    replaced: Any = None
    """What the file or a variable said when a flag overruled it."""


class Record(BaseModel):
    """What a collection remembers of its settings. It is no part of any snapshot."""

    settings: dict[str, Choice] = {}
    endpoints: dict[str, str] = {}
    """By model, the URL at which the user chose to call it."""
    key_endpoints: dict[str, str] = {}
    """By a setting such as `base_url`: what the environment named when the user gave it, or "" for nothing.

    The key of a shell like that one is meant for the setting's URL too.
    """
    published: bool = True
    """Whether a run has published with these settings."""
    is_migrated: bool = False
    """It was made from an earlier format's files, and no run has begun since."""
    in_batches: bool = False
    """A batch build has begun and not published. It spans many runs, so they keep its flags."""

    def without(self, names: Container[str]) -> Self:
        kept = {name: choice for name, choice in self.settings.items() if name not in names}
        return self.model_copy(update={"settings": kept})

    def value(self, name: str) -> Any:
        choice = self.settings.get(name)
        return None if choice is None or choice.value == "" else choice.value


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _extension(given: str) -> str:
    """`LOG`, `.log` and `*.log` are all `.log`."""
    name = given.strip().removeprefix("*").removeprefix(".").lower()
    if not name or not set(name).isdisjoint("./*? "):
        raise ValueError(f"{given!r} is not a file extension, such as .log")
    return f".{name}"


Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
Extensions = Annotated[tuple[Annotated[str, AfterValidator(_extension)], ...], BeforeValidator(_split_commas)]
Levels = Annotated[tuple[Annotated[int, Field(ge=0)], ...], BeforeValidator(_split_commas)]


class Price(BaseModel):
    """US dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    input: float = Field(ge=0)
    output: float = Field(0, ge=0)


class Settings(BaseModel):
    """The descriptions are the manual's reference page."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    _origins: dict[str, str] = PrivateAttr({})
    _record: Record = PrivateAttr(Record())

    source: Path | None = Field(None, description="The file or folder of documents.")
    graph: Path | None = Field(
        None, description="An existing graph to import: triples, GraphML or Microsoft GraphRAG's tables."
    )
    include: Names = Field((), description="Read only files whose relative path matches one of these globs.")
    exclude: Names = Field((), description="Skip files whose relative path matches one of these globs.")
    follow_links: bool = Field(False, description="Read links that lead out of the source.")
    text_extensions: Extensions = Field((), description="More extensions to read as plain text.")
    ocr: bool | None = Field(
        None, description="Read scans and pictures. Unset: on if the extra `ocr` is installed."
    )
    encoding: str | None = Field(None, description="The encoding of text files. Unset: detected.")
    text_column: str | None = Field(None, description="A table's text column. Unset: found by name.")
    title_column: str | None = Field(None, description="A table's title column. Unset: found by name.")
    id_column: str | None = Field(None, description="A table's id column. Unset: found by name.")
    date_column: str | None = Field(
        None, description="The column, key or front matter field that dates a document. Unset: found by name."
    )

    chunk_size: int | None = Field(
        None, ge=8, description="The maximum tokens in a chunk. Unset: 1,200 with a model, 300 without."
    )
    chunk_overlap: int | None = Field(
        None,
        ge=0,
        description="The maximum tokens that two chunks share. Unset: 1/12 of the size with a model, else 0.",
    )
    token_counter: Literal["auto", "estimate", "o200k_base", "cl100k_base"] = Field(
        "auto",
        description="How tokens are counted. `auto` uses tiktoken if it loads, and then keeps that choice.",
    )

    model: str | None = Field(None, description="The chat model. Unset: the local method.")
    base_url: str | None = Field(
        None, description="The endpoint that you choose for the collection. It wins over `OPENAI_BASE_URL`."
    )
    extraction_model: str | None = Field(None, description="Replaces `model` for extraction and claims.")
    resolution_model: str | None = Field(None, description="Replaces `model` for entity resolution.")
    summary_model: str | None = Field(None, description="Replaces `model` for summarising descriptions.")
    report_model: str | None = Field(None, description="Replaces `model` for community reports.")
    fields_model: str | None = Field(
        None, description="Replaces `model` for `fields`. It also works with the local method."
    )
    reasoning_effort: str | None = Field(None, description="Sent as `reasoning_effort`, such as `low`.")
    temperature: Annotated[float, Field(ge=0, le=2)] | Literal["none"] | None = Field(
        None,
        description="The temperature of every call; `none` omits it. Unset: 0, and 0.7 after a bad reply.",
    )
    max_output_tokens: int | None = Field(
        None, ge=16, description="The output cap of every call. Unset: each task has its own."
    )
    embedding_model: str | None = Field(
        None, description="The endpoint's embedding model. Unset: local MiniLM."
    )
    local_embedder: str | None = Field(
        None,
        description="A folder or Hugging Face model to use in place of MiniLM. `embedding_model` wins.",
    )
    embedding_base_url: str | None = Field(None, description="A separate endpoint for embeddings.")
    azure_api_version: str | None = Field(
        None, description="Use Azure OpenAI's deployment API at this version; models are deployment names."
    )
    prompts: Path | None = Field(
        None, description="A folder of prompts that replace the built-in ones of the same name."
    )
    language: str | None = Field(
        None, description="The language that the model writes in. Unset: the document's."
    )

    domain: str | None = Field(
        None,
        max_length=2000,
        description="A description of the documents, for every prompt but `fields`. `auto`: proposed, once.",
    )
    entity_types: Names = Field(
        ("person", "organization", "place", "event", "work", "product", "concept"),
        min_length=1,
        description="The types of entity to extract. `auto`: the model proposes them, once.",
    )
    max_relationships: int = Field(
        40, ge=0, description="The maximum relationships in one reply about a chunk."
    )
    gleanings: int = Field(
        1, ge=0, description="The maximum extra passes over a chunk, to find what was missed."
    )
    gleaning: Literal["aimed", "whole"] = Field(
        "aimed",
        description="`aimed` rereads the gaps of a reply that seems incomplete. `whole` rereads each chunk.",
    )
    claims: bool = Field(False, description="Extract claims. Needs a model.")
    claim_subject: str = Field(
        "any assertion, allegation or commitment that a reader might want to verify",
        description="What kind of claims to extract.",
    )
    fields: DocumentFields = Field({}, description="Values to read from every document: [Fields](fields.md).")
    name_extractor: str | None = Field(
        None,
        description="Finds names for the local method: `huggingface:MODEL` or `module:function`.",
    )
    overrides: Path | None = Field(
        None, description="A TOML file of names to merge or keep apart, a glossary and corrections."
    )
    max_community_size: int = Field(
        10, ge=2, description="A community with more entities than this is split."
    )
    seed: int = Field(0, ge=0, lt=2**31, description="The random seed for clustering.")
    report_levels: Levels = Field((), description="The levels that get reports. Empty: all.")
    context_tokens: int = Field(
        8000, ge=500, description="The maximum input tokens for one report, summary or call for fields."
    )

    requests_per_minute: float | None = Field(
        None, gt=0, description="Each model's request quota. Unset: learnt from the server's headers."
    )
    tokens_per_minute: float | None = Field(
        None, gt=0, description="Each model's token quota. Unset: learnt from the server's headers."
    )
    concurrency: int | None = Field(
        None, ge=1, description="The maximum calls in flight. Unset: adapts to the server."
    )
    timeout: float = Field(
        300,
        gt=0,
        description="Seconds to wait for a reply, or its next streamed piece. Doubles after a timeout.",
    )
    max_attempts: int = Field(
        12, ge=1, description="How many times to try a call that gets transient errors."
    )
    retry_wait: float = Field(
        0.25, ge=0, description="Seconds before the first retry. The wait doubles, up to 32 times as long."
    )
    max_failure_share: float = Field(
        0.05,
        ge=0,
        le=1,
        description="Publish nothing if over this share of a stage's jobs fail, and more than five.",
    )
    max_tokens: int | None = Field(None, ge=0, description="The budget of one run, in tokens.")
    max_cost: float | None = Field(None, ge=0, description="The budget of one run, in US dollars.")
    prices: dict[str, Price] = Field(
        {},
        description="`input` and `output` dollars for a million tokens, by model. Unset: from genai-prices.",
    )

    batch: bool = Field(False, description="Send model calls through the Batch API, at half price.")
    wait: bool = Field(
        True, description="Wait for batches. If false, the run submits them and ends. In Dagster it is false."
    )
    batch_poll_seconds: float = Field(30, gt=0, description="Seconds between checks on submitted batches.")
    batch_embeddings: bool = Field(True, description="With `batch`, send embedding calls in batches too.")
    batch_deployments: Names = Field(
        (), description="For Azure: the deployment that takes each model's batches, as `MODEL=DEPLOYMENT`."
    )

    evaluation_questions: Path | None = Field(
        None, description="A question file. Each new snapshot is scored on it before it is published."
    )
    evaluation_thresholds: Names = Field(
        (), description="Scores that a snapshot must reach to be published, such as `recall=80%`."
    )
    evaluation_method: str | None = Field(
        None,
        description="The method to score. Unset: `local` with `evaluation_model`, else `retrieve`.",
    )
    evaluation_model: str | None = Field(
        None, description="The chat model that answers those questions. Unset: none; `model` is not used."
    )

    ray_address: str | None = Field(
        None, description="A Ray cluster's `host:port`. Unset: Ray starts on this machine if needed."
    )
    workers: int | None = Field(
        None,
        ge=1,
        description="Ray workers per node. Unset: one per core, up to 16; small work stays in the driver.",
    )
    previews: bool = Field(
        False, description="Show the documents' text in Dagster, whose history `prune` cannot erase."
    )
    recluster: bool = Field(
        False, description="Cluster from scratch instead of keeping the communities stable."
    )
    refresh: bool = Field(
        False, description="Redo unchanged documents with the current prompts, chunking and endpoint."
    )
    retry_failed: bool = Field(
        False, description="Retry what the model refused, and other remembered failures."
    )
    allow_gaps: bool = Field(False, description="Exit with 0, not 3, when `failures` has rows.")
    allow_removals: bool = Field(
        False,
        description="Let a run remove over half of the documents, all of a folder's, or those behind links.",
    )

    @property
    def unit_size(self) -> int:
        return self.chunk_size or (1200 if self.model else 300)

    @property
    def unit_overlap(self) -> int:
        if self.chunk_overlap is not None:
            return self.chunk_overlap
        return self.unit_size // 12 if self.model else 0

    def model_for(self, role: str) -> str | None:
        """The model for `extraction`, `resolution`, `summary`, `report` or `fields`; others get `model`."""
        if role == "fields":
            return (self.fields_model or self.model) if self.fields else None
        return self.model and (getattr(self, f"{role}_model", None) or self.model)

    @property
    def chat_models(self) -> list[str]:
        """Those that a build asks."""
        roles = "extraction", "resolution", "summary", "report", "fields"
        return list(filter(None, map(self.model_for, roles)))

    @property
    def main_chat_model(self) -> str | None:
        """All chat models share one endpoint, which the collection remembers under this one's name."""
        return self.model or self.model_for("fields")

    @property
    def batched_models(self) -> list[str]:
        """Those whose calls go through the Batch API."""
        models = [*self.chat_models, self.batch_embeddings and self.embedding_model]
        return [model for model in dict.fromkeys(models) if model] if self.batch else []

    def batch_name_of(self, model: str) -> str:
        pairs = (pair.partition("=") for pair in self.batch_deployments)
        return next((deployment.strip() for name, _, deployment in pairs if name.strip() == model), model)

    @property
    def record(self) -> Record:
        """What the collection is to remember of these settings, with the endpoints that it has chosen."""
        return self._record

    def lasting(self) -> dict[str, Any]:
        """What a snapshot says that it was built with."""
        values = self.model_dump(mode="json", exclude={*ONE_RUN, *ONE_BUILD, *BUDGET}) | self.budget
        # Readers must not take fields that no model has read for fields that were not found.
        return values if self.model_for("fields") else values | {"fields": {}}

    @property
    def pays(self) -> bool:
        """Whether a build calls an endpoint."""
        return bool(self.main_chat_model or self.embedding_model)

    @property
    def budget(self) -> dict[str, float]:
        """The limits that are set, if there is a model to spend on."""
        limits = {name: limit for name in BUDGET if (limit := getattr(self, name)) is not None}
        return limits if self.pays else {}

    def origin_of(self, name: str) -> str:
        """Where the setting's value came from, in words."""
        return self._origins.get(name, DEFAULT)

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.unit_overlap * 2 > self.unit_size:
            raise ValueError(
                f"chunk_overlap ({self.unit_overlap}) is over half of chunk_size ({self.unit_size})"
            )
        for pair in self.batch_deployments:
            if not all(map(str.strip, pair.partition("="))):
                raise ValueError(f"batch_deployments takes MODEL=DEPLOYMENT, not {pair!r}")
        if self.base_url and ("?" in self.base_url or "@" in self.base_url.partition("//")[2].split("/")[0]):
            raise ValueError(
                "base_url is stored with the collection, so it may hold no query or password. Give it "
                "without them, and put the query in OPENAI_BASE_URL"
            )
        if self.claims and not self.model:
            raise ValueError("claims need a model. " + fix("Pass {model}, or {claims=False}"))
        return self

"""The settings of questions: the collection's, beneath the file's, the environment's and the caller's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from graphrag_assets.embeddings.local import MINILM, named_embedder
from graphrag_assets.errors import UsageError
from graphrag_assets.settings import BUDGET, Choice, Record, Settings, resolve_settings
from graphrag_assets.store.snapshot import Snapshot

# These only shape a build, and could conflict with asking by another model or none.
_NEUTRAL = {"claims": False, "chunk_overlap": 0, "fields": {}}


def query_settings(
    snapshot: Snapshot, record: Record, given: Mapping[str, Any], as_built: bool
) -> tuple[Settings, list[str]]:
    """The settings, and warnings for every answer that a model writes."""
    record, warnings = _for_questions(record, snapshot, as_built), []
    folder = record.value("prompts")
    gone = folder and not Path(folder).is_dir() and record.settings.pop("prompts")
    settings = resolve_settings(snapshot.collection, {**given, **_NEUTRAL}, record)
    if gone and not settings.prompts:
        warnings.append(
            f"The collection's prompts folder {folder} is gone, so the built-in prompts were used."
        )
    built = record.value("embedding_model")
    if (settings.embedding_model or MINILM) != (built or MINILM):
        raise UsageError(
            f"Collection {snapshot.collection!r} was embedded with {built or MINILM}, and vectors from "
            f"{settings.embedding_model or MINILM} cannot be compared with those. Unset embedding_model "
            "(an option, GRAPHRAG_EMBEDDING_MODEL or graphrag.toml), or run `index` with the new one."
        )
    settings = settings.model_copy(update={"embedding_model": built})
    # Two names may be one model in two places. Their files are compared when it is loaded.
    asked, used = named_embedder(settings), named_embedder(snapshot.settings)
    if bool(asked) != bool(used):
        raise UsageError(
            f"Collection {snapshot.collection!r} was embedded with {used or MINILM}, and vectors from "
            f"{asked or MINILM} cannot be compared with those. Leave out local_embedder "
            "(an option, GRAPHRAG_LOCAL_EMBEDDER or graphrag.toml), or run `index` with the new one."
        )
    return settings, warnings


def _for_questions(record: Record, snapshot: Snapshot, as_built: bool) -> Record:
    # A build's budget and its flags are no question's.
    choices = {name: choice for name, choice in record.settings.items() if name not in BUDGET}
    built = snapshot.manifest.settings
    # A question is embedded as the snapshot was.
    fixed = ["embedding_model", "local_embedder"]
    if record.value("embedding_model") != built.get("embedding_model"):
        fixed.append("embedding_base_url")
    # A model that has published nothing may be a slip or a trial, and must not cost readers anything.
    if record.value("model") not in (None, built.get("model")) and (as_built or not record.published):
        choices["model"] = choices["model"].model_copy(update={"value": built.get("model") or ""})
        fixed += ["base_url", "azure_api_version", "embedding_base_url"]
    for name in fixed:
        choices[name] = Choice(value=built.get(name) or "", origin="snapshot")
    return record.model_copy(update={"settings": choices, "in_batches": False})


def for_one_question(settings: Settings, **given: object) -> Settings:
    """With the question's own model and budget. None keeps the index's, and "" unsets it."""
    own = {name: None if value == "" else value for name, value in given.items() if value is not None}
    try:
        checked = Settings.model_validate(own)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(f"{problem['loc'][0]} = {problem['input']!r}: {problem['msg']}.") from None
    return settings.model_copy(update={name: getattr(checked, name) for name in own})

"""When a run writes the record of its collection's settings: before its first call, and once it publishes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.llm.openai.endpoint import endpoint_for, environment_address
from graphrag_assets.settings import BUDGET, LAST_BUILD, Record, Settings
from graphrag_assets.settings.fields import ONE_BUILD
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.settings_record import save_record


class RecordWriter:
    def __init__(self, collection: Collection, before: Record) -> None:
        self._collection, self._before = collection, before
        self._saved: Record | None = None

    def begin(self, settings: Settings) -> None:
        """The run may stop at any point from here on, and the next must carry on with its settings."""
        if not self._saved:
            self._save(_record_of(settings))

    @contextmanager
    def reading_the_source(self, settings: Settings) -> Iterator[None]:
        """A run that is refused on a new source is forgotten: it may have named the wrong collection."""
        try:
            yield
        except GraphRAGError:
            if self._before.value("source") not in (None, settings.record.value("source")):
                self._save(self._before)
            raise

    def published(self) -> None:
        assert self._saved
        lasting = self._saved.without(ONE_BUILD)
        self._save(lasting.model_copy(update={"published": True, "in_batches": False}))

    def _save(self, record: Record) -> None:
        save_record(self._collection, record)
        self._saved = record


def budget_warnings(settings: Settings, before: Record) -> list[str]:
    had = [f"{limit} = {before.value(limit):,}" for limit in BUDGET if before.value(limit) is not None]
    if had and not settings.budget and (paid := settings.main_chat_model or settings.embedding_model):
        return [f"{paid} has no budget in this run. The collection's last build had {' and '.join(had)}."]
    return []


def remembered_limits(settings: Settings) -> list[str]:
    return [limit for limit in settings.budget if settings.origin_of(limit) == LAST_BUILD]


def _record_of(settings: Settings) -> Record:
    record = settings.record.model_copy(deep=True)
    if settings.source is None:
        # An upstream asset's rows are in a temporary file.
        record.settings.pop("source", None)
    if settings.embedding_model:
        record.endpoints[settings.embedding_model] = endpoint_for(settings, embeddings=True).address
    for model in filter(None, (settings.evaluation_model, settings.model, settings.model_for("fields"))):
        # An evaluation that is switched off needs no endpoint.
        with suppress(UsageError):
            record.endpoints[model] = endpoint_for(settings.model_copy(update={"model": model})).address
    for name in ("base_url", "embedding_base_url"):
        if not getattr(settings, name):
            record.key_endpoints.pop(name, None)
        elif settings.origin_of(name) != LAST_BUILD or name not in record.key_endpoints:
            record.key_endpoints[name] = environment_address(settings)
    return record

"""Which servers a collection's replies came from. One model name can mean two models, at two endpoints."""

from graphrag_assets.errors import UsageError, fix
from graphrag_assets.llm.openai.endpoint import endpoint_for
from graphrag_assets.settings import Settings
from graphrag_assets.store.collection import Collection

_STATE = "endpoints"


class Endpoints:
    def __init__(self, collection: Collection, settings: Settings) -> None:
        self._collection = collection
        self._recorded: dict[str, list[str]] = collection.recall(_STATE) or {}
        models = dict.fromkeys(settings.chat_models, False) | {settings.embedding_model: True}
        self.now = {model: self._url(model, settings, embeds) for model, embeds in models.items() if model}
        """By model."""

    def warnings(self) -> list[str]:
        return [
            f"{model} is now at {url}, but this collection has replies from {', '.join(others)}. They are "
            f"kept. " + fix("If that was another model, index with {refresh=True}.")
            for model, url in self.now.items()
            if (others := [other for other in self._recorded.get(model, []) if other != url])
        ]

    def record_call(self, model: str) -> None:
        if model in self.now and self.now[model] not in (known := self._recorded.get(model, [])):
            self._save({model: [*known, self.now[model]]})

    def record_publish(self, refreshed: bool) -> None:
        """The first release recorded none, so its server is taken to be the one that is next used."""
        self._save(
            {model: [url] for model, url in self.now.items() if refreshed or model not in self._recorded}
        )

    def _save(self, changes: dict[str, list[str]]) -> None:
        if self._recorded | changes != self._recorded:
            self._recorded |= changes
            self._collection.remember(_STATE, self._recorded)

    def _url(self, model: str, settings: Settings, embeddings: bool) -> str:
        try:
            return endpoint_for(settings, embeddings).address
        except UsageError:
            # A dry run needs no endpoint.
            return self._recorded.get(model, [""])[-1]

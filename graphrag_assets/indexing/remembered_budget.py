"""The budget that a collection remembers with its model, so that no unattended run spends without limit."""

from graphrag_assets.settings import BUDGET, LAST_BUILD, Settings
from graphrag_assets.store.store import Store


def remember_budget(store: Store, name: str, settings: Settings) -> list[str]:
    """Record the budget before any call, since the run may never publish. Gives warnings. Needs the lock."""
    previous = store.published(name)
    last = previous.manifest.settings if previous else {}
    if not previous or not (last.get("model") or last.get("embedding_model")):
        return []
    if last | settings.budget != last:
        store.collection(name).save(previous.manifest.model_copy(update={"settings": last | settings.budget}))
    had = [f"{limit} = {last[limit]:,}" for limit in BUDGET if last.get(limit) is not None]
    if had and not settings.budget and (paid := settings.model or settings.embedding_model):
        return [f"{paid} has no budget in this run. The collection's last build had {' and '.join(had)}."]
    return []


def remembered_limits(settings: Settings) -> list[str]:
    return [limit for limit in settings.budget if settings.origin_of(limit) == LAST_BUILD]

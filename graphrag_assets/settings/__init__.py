"""The settings of a build: `fields` declares them, `sources` finds their values, and `record` keeps them."""

from graphrag_assets.settings.fields import BUDGET, DEFAULT, DEFAULT_STORE, GIVEN, LAST_BUILD, Price, Settings
from graphrag_assets.settings.files import full_path, saved_text
from graphrag_assets.settings.record import Choice, Record
from graphrag_assets.settings.sources import check_collection_name, declared_collections, resolve_settings

__all__ = [
    "BUDGET",
    "DEFAULT",
    "DEFAULT_STORE",
    "GIVEN",
    "LAST_BUILD",
    "Choice",
    "Price",
    "Record",
    "Settings",
    "check_collection_name",
    "declared_collections",
    "full_path",
    "resolve_settings",
    "saved_text",
]

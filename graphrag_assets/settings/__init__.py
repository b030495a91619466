"""The settings of a build: `fields` declares them, and `sources` finds their values."""

from graphrag_assets.settings.document_fields import DocumentField
from graphrag_assets.settings.fields import (
    BUDGET,
    DEFAULT,
    DEFAULT_STORE,
    GIVEN,
    LAST_BUILD,
    Choice,
    Price,
    Record,
    Settings,
)
from graphrag_assets.settings.files import full_path, saved_text
from graphrag_assets.settings.sources import check_collection_name, declared_collections, resolve_settings

__all__ = [
    "BUDGET",
    "DEFAULT",
    "DEFAULT_STORE",
    "GIVEN",
    "LAST_BUILD",
    "Choice",
    "DocumentField",
    "Price",
    "Record",
    "Settings",
    "check_collection_name",
    "declared_collections",
    "full_path",
    "resolve_settings",
    "saved_text",
]

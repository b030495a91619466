import re
from dataclasses import replace

import pytest
from genai_prices.data_snapshot import DataSnapshot, get_snapshot, set_custom_snapshot

from graphrag_assets.llm import budget


@pytest.fixture
def list_as_openai():
    """Adds a stand-in's address to the list of prices, with OpenAI's."""

    def add(server):
        providers = get_snapshot().providers
        [openai] = (provider for provider in providers if provider.id == "openai")
        own = replace(openai, id="stand-in", api_pattern=re.escape(server.url))
        set_custom_snapshot(DataSnapshot([*providers, own], from_auto_update=False))
        budget._listed.cache_clear()

    yield add
    set_custom_snapshot(None)
    budget._listed.cache_clear()

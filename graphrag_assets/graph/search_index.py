from graphrag_assets.tables import SEARCH_INDEX


def build_search_index(text_units, documents, entities, entity_mentions, relationships, embeddings, folder):
    return SEARCH_INDEX.frame()

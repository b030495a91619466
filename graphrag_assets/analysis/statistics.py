from graphrag_assets.tables import STATISTICS


def measure(text_units, entities, relationships, communities):
    return STATISTICS.frame()

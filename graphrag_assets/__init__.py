"""A distributed GraphRAG indexer."""

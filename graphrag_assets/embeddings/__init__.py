"""Vectors for text units, entities, reports and names, from a local or a hosted embedder."""

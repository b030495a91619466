"""Sentences, tokens and names: what both indexing and queries know about text."""

"""Lazy search, which needs no model at indexing time and pays for each question."""

"""The hierarchy of communities."""

"""Mentions to one row and one description for each entity and relationship."""

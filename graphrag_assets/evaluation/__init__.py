"""Measuring a collection on the user's own questions."""

"""A report on each community."""

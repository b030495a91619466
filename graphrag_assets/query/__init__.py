"""Reads a published index. Never imports Dagster or Ray."""

"""Entity resolution: which entity each name means in each document."""

from graphrag_assets.graph.resolution.aliases import resolve_names

__all__ = ["resolve_names"]

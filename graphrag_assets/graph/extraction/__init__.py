"""Text units to entities, relationships and claims, by a model or by the local method."""

"""The search index: its writer, its reader, ranking and filters."""

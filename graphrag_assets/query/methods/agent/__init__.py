"""The `agent` method: local search, by a model that may take further steps before it answers."""

"""The Dagster code location, which workspace.yaml loads."""

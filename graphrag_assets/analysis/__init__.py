"""Statistics, the explorer page and exports."""

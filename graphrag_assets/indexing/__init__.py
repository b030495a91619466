"""A run without Dagster: the pipeline, its shards and workers, publishing and estimates."""

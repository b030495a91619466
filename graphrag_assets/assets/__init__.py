"""The Dagster assets: one short asset for each stage."""

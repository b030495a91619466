"""Parquet files, snapshots, the reply cache and the DuckDB catalog."""

"""Parquet files, snapshots, the reply ledger and the DuckDB catalog."""

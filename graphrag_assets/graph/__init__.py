"""The stages from text units to community reports, as plain functions over Polars frames."""

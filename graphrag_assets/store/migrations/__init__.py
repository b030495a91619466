"""What earlier store formats kept in another way, with one module for each format.

These functions only read. They give today's shapes when a snapshot or a collection's settings are opened, so
a read-only store opens too. The next `index` then writes those shapes (`indexing/migration.py`).

A column that is newer than a part needs no migration: it reads as null, in Polars and in SQL.
"""

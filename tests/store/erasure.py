"""Searching everything that a store holds."""

import polars as pl


def files_with(project, words):
    """Each file's bytes are searched, and a compressed table's values too."""

    def content(path):
        read = {".parquet": pl.read_parquet, ".arrow": pl.read_ipc}.get(path.suffix)
        data = path.read_bytes()
        return data + (str(read(data).rows()).encode() if read else b"")

    files = (path for path in project.store.root.rglob("*") if path.is_file())
    return [path.name for path in files if words.lower().encode() in content(path).lower()]

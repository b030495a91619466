"""The options that every command shares."""

from pathlib import Path
from typing import Annotated

import typer

STORE, COLLECTION = Path("graphrag-store"), "default"
StoreOption = Annotated[
    Path, typer.Option("--store", envvar="GRAPHRAG_STORE", metavar="DIR", help="The store's folder.")
]
CollectionOption = Annotated[
    str,
    typer.Option(
        "--collection", envvar="GRAPHRAG_COLLECTION", metavar="NAME", help="One corpus in the store."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="One JSON document on stdout; the rest on stderr.")]

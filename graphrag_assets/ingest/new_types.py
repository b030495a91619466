"""File types that have become readable since a paid collection was built. They wait for the user's word.

Reading them would be new paid work, and an upgrade spends nothing by itself.
"""

from dataclasses import replace

from graphrag_assets.context.context import Context
from graphrag_assets.errors import fix
from graphrag_assets.ingest.formats import readable_types
from graphrag_assets.ingest.last_table import LastTable
from graphrag_assets.ingest.listing import Listing, extension_of, globs
from graphrag_assets.ingest.problems import Problem, about_files
from graphrag_assets.tables import DOCUMENTS

_NOTE = "read_types"
# Store formats 1 and 2 have no such note.
_FIRST_TYPES = (
    *(".txt", ".text", ".md", ".markdown", ".html", ".htm", ".xhtml", ".pdf", ".docx"),
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xlsm"),
)
_WAITS = "This type of file was not read before, and reading it costs model calls. " + fix(
    "To take it in, pass {refresh=True}, or name its extension in `include`."
)


def without_new_types(listing: Listing, last: LastTable, context: Context) -> Listing:
    """A type waits only while the source has files of it that wait, so later arrivals are simply read."""
    settings, previous = context.settings, context.driver.previous
    waiting = []
    is_folder = settings.source and settings.source.is_dir()
    if is_folder and previous and previous.settings.pays and settings.pays and not settings.refresh:
        notes = previous.manifest.outputs[DOCUMENTS.name].notes
        known = {*notes.get(_NOTE, _FIRST_TYPES), *settings.text_extensions}
        new = [file.path for file in listing.files if extension_of(file.path) not in known]
        # `reports/**` was written before these types were read, so only `*.pptx` or `a.pptx` names one.
        named = globs([pattern for pattern in settings.include if extension_of(pattern)])
        taken = set(last.rows["path"].unique()) if new else set()
        waiting = [path for path in new if path not in taken and not named.match(path)]
    context.diagnostics.notes[_NOTE] = sorted(readable_types(settings).keys() - map(extension_of, waiting))
    if not waiting:
        return listing
    left_out = set(waiting)
    return replace(
        listing,
        files=[file for file in listing.files if file.path not in left_out],
        discards=listing.discards + [Problem(path, None, None, _WAITS) for path in waiting],
        warnings=[*listing.warnings, about_files(waiting, "skipped. " + _WAITS)],
    )

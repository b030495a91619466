"""Mail: a document for each message of an .eml, .msg or .mbox file, and for what is attached to it.

The text opens with the message's header, from which `structure/replies.py` knows it for mail.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.formats import readable_types
from graphrag_assets.ingest.formats.mail import mbox, mime, outlook
from graphrag_assets.ingest.formats.mail.message import MAX_MESSAGE_BYTES, Attachment, Message
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.listing import extension_of, globs
from graphrag_assets.ingest.parsing import read_file, storable_title
from graphrag_assets.ingest.problems import LeftOut, Problem, Unreadable
from graphrag_assets.tables import content_id

# A message within a message within...
_MAX_DEPTH = 5
_LONGEST_NAME = 200
_LONGEST_EXTENSION = 20
# A message's attachments are held together, and a small archive may unpack to much text.
_MAX_ATTACHED_TEXT, _MAX_ATTACHED_ROWS = 100 * limits.MB, 100_000
_ATTACHED_TO = "attached_to"


def read(file: InputFile) -> Iterator[Document | Problem]:
    if extension_of(file.path) == ".mbox":
        yield from _mailbox(file)
        return
    limits.check_size(file.location.stat().st_size, MAX_MESSAGE_BYTES, "The message is")
    raw = file.location.read_bytes()
    # Other programs than Outlook also name their files .msg.
    message = outlook.parse(raw, file) if raw.startswith(limits.OLE_SIGNATURE) else mime.parse(raw, file)
    yield from _documents(message, file.path, None, file)


def _mailbox(file: InputFile) -> Iterator[Document | Problem]:
    """A message is known by its Message-ID, or else by its content, so adding others leaves its id alone."""
    keys: set[str] = set()
    contents: set[tuple[str | None, str]] = set()
    is_emptied = True
    for entry in mbox.entries(file.location):
        if entry.is_deleted:
            file.discard("The message is marked as deleted.", entry.line)
            continue
        is_emptied = False
        try:
            message = mime.parse(entry.raw, file)
            content = content_id(message.date, message.sender, message.to, message.subject, entry.body_hash)
            if (entry.key, content) in contents:
                file.discard("The message is a copy of an earlier one.", entry.line)
                continue
            key = entry.key or content
            key += f"-{content}" * (key in keys)
            keys.add(key)
            contents.add((entry.key, content))
            yield from list(_documents(message, f"{file.path}#{key}", entry.line, file))
        except MemoryError:
            raise
        except Exception as error:
            # With its key as what remains of it, the message keeps its last version.
            yield file.problem(entry.line, _reason(error), entry.key, entry.key or "")
    if is_emptied and file.discards:
        raise LeftOut("The mailbox has only deleted messages.")


def _reason(error: Exception) -> str:
    """Parsers meet a damaged message with errors of every type."""
    return str(error) if isinstance(error, Unreadable) else f"The message is damaged ({error!r:.200})."


def _text(message: Message) -> str:
    # In digits, because `Tue` and `Mar` pass for names.
    date = f"{message.date:%Y-%m-%d %H:%M %z}" if isinstance(message.date, datetime) else message.date
    # The date is first, since a quoted message's date makes a text unit begin at this line.
    fields = {"Date": date, "From": message.sender, "To": message.to, "Cc": message.cc}
    fields["Subject"] = message.subject or "(none)"
    fields["Attachments"] = ", ".join(one.name for one in message.attachments if not one.is_inline_picture)
    header = "\n".join(f"{name}: {' '.join(value.split())}" for name, value in fields.items() if value)
    return f"{header}\n\n{message.body}".rstrip()


def _documents(message: Message, name: str, line: int | None, file: InputFile) -> Iterator[Document]:
    """The message, with `name` as its id, and then its attachments."""
    date = message.date.isoformat() if isinstance(message.date, datetime) else message.date
    fields = {"from": message.sender, "to": message.to, "cc": message.cc, "date": date}
    metadata = {key: value for key, value in (fields | {"message_id": message.message_id}).items() if value}
    limits.check_text(text := _text(message))
    yield replace(file.whole(text, message.subject, metadata), id=name, line=line)
    labels: Counter[str] = Counter()
    headroom = _MAX_ATTACHED_TEXT
    for attachment in message.attachments:
        label = storable_title(re.split(r"[/\\]", attachment.name)[-1])[-_LONGEST_NAME:]
        with NamedTemporaryFile(prefix="graphrag-", suffix=extension_of(label)[:_LONGEST_EXTENSION]) as copy:
            inner = file.attached(label, Path(copy.name))
            try:
                found = _attached(attachment, inner, headroom)
                notes = [f"In the attachment {label!r}: " + one.reason for one in inner.discards]
            except MemoryError:
                raise
            except Exception as error:
                found, notes = [], [f"The attachment {label!r} is not read. " + _reason(error)]
        headroom -= sum(len(document.text) for document in found)
        file.discards += [file.problem(line, note, name) for note in notes]
        for warning in inner.warnings:
            file.warn(f"in an attachment: {warning}")
        for document in _renamed(found, inner.path, _numbered(f"{name}#{label}", labels), name):
            yield replace(document, line=line, sheet=None)


def _attached(attachment: Attachment, file: InputFile, headroom: int) -> list[Document]:
    """`file` is the attachment's own, and still empty."""
    content = attachment.content
    if file.depth > _MAX_DEPTH:
        raise Unreadable(f"It is within {_MAX_DEPTH} attached messages, which is the limit.")
    if globs(file.settings.exclude).match(file.path):
        raise Unreadable("`exclude` names it.")
    if attachment.is_inline_picture:
        raise Unreadable("It is a picture within the message, such as a logo.")
    if content is None:
        raise Unreadable("The message has only a link to it, or an embedded object.")
    if extension_of(file.path) not in readable_types(file.settings):
        raise Unreadable("Files of its type are not read.")
    if isinstance(content, bytes):
        file.location.write_bytes(content)
        items = read_file(file)
    else:
        items = _documents(content(), file.path, None, file)
    found = []
    for count, item in enumerate(items, 1):
        if isinstance(item, Problem):
            file.discard(f"(line or page {item.line}) " * bool(item.line) + item.reason)
        else:
            limits.check_text(item.text)
            headroom -= len(item.text)
            found.append(item)
        if headroom < 0 or count > _MAX_ATTACHED_ROWS:
            raise Unreadable(
                f"The limits are {_MAX_ATTACHED_ROWS:,} rows, and {_MAX_ATTACHED_TEXT:,} characters in "
                "all of a message's attachments. Save it as a file."
            )
    return found


def _renamed(documents: list[Document], path: str, name: str, message: str) -> Iterator[Document]:
    """An attachment's documents, with its `name` in their ids in place of the `path` it was read by."""
    taken: Counter[str] = Counter()
    for document in documents:
        own = document.id or content_id(document.title, document.text)
        if not own.startswith(path):  # A row of a table
            own = "#".join(filter(None, (path, document.sheet, own)))
        # What an attached message holds names that message.
        holder = str(document.metadata.get(_ATTACHED_TO, ""))
        holder = name + holder.removeprefix(path) if holder.startswith(path) else message
        metadata = {**document.metadata, _ATTACHED_TO: holder}
        yield replace(document, id=_numbered(name + own.removeprefix(path), taken), metadata=metadata)


def _numbered(name: str, taken: Counter[str]) -> str:
    taken[name] += 1
    return name if taken[name] == 1 else f"{name}-{taken[name]}"

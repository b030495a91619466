"""A day of a channel in a Slack export: one document, with a turn for each message."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Empty, LeftOut, Unreadable
from graphrag_assets.ingest.structure.speakers import Spoken, written_turns

Message = Mapping[str, Any]

# JSON in memory is some ten times its size.
_MAX_BYTES = 100 * limits.MB
_NOTICES = re.compile(
    r"(?:channel|group)_(?:join|leave)|bot_(?:add|remove)|tombstone|message_(?:changed|deleted)"
)
_REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_STRUCK = re.compile(r"(?<![^\s(])~([^\s~](?:[^~\n]{0,500}[^\s~])?)~(?![\w~/])")


def read(file: InputFile) -> Iterator[Document]:
    assert file.slack_users
    messages = _objects(file.text(limit=_MAX_BYTES), "The file")
    if not messages:
        raise Empty("The day has no messages.")
    status = file.slack_users.stat()
    users = _users(file.slack_users, status.st_mtime_ns, status.st_size)
    # A guest from another workspace is known only by the profile on their messages.
    guests = {
        one["user"]: _name(one["user_profile"]) for one in messages if one.keys() >= {"user", "user_profile"}
    }
    day = _Day(guests, users, {message.get("ts") for message in messages})
    turns = [turn for message in _by_thread(messages) for turn in day.turns(message)]
    if not turns:
        raise LeftOut("The day has only notices, such as of people who joined.")
    if count := day.left_out["notices"]:
        file.discard(f"Notices of joining, leaving, edits and deletions are left out ({count:,}).")
    if count := day.left_out["files"]:
        file.discard(f"A Slack export holds only the names of shared files ({count:,}).")
    text, metadata = written_turns(turns)
    channel, date = file.location.parent.name, PurePosixPath(file.path).stem
    yield file.whole(text, f"#{channel}", metadata | {"channel": channel, "date": date})


def _objects(text: str | bytes, what: str) -> list[Message]:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"{what} is not valid JSON ({error}). Export it from Slack again.") from None
    if limits.nests_too_deeply(found):
        raise Unreadable(f"{what} nests more than {limits.MAX_NESTING} levels deep, which is the limit.")
    if not isinstance(found, list) or not all(isinstance(item, dict) for item in found):
        raise Unreadable(f"{what} is not a list of objects, as it is in a Slack export.")
    return found


@lru_cache(maxsize=1)
def _users(location: Path, *_version: int) -> dict[str, str]:
    """Names by id. Thousands of days share the list, so it is parsed once."""
    limits.check_size(location.stat().st_size, _MAX_BYTES, "The export's users.json is")
    users = _objects(location.read_bytes(), "The export's users.json")
    return {user["id"]: _name(user) for user in users if "id" in user}


def _name(user: Message | None) -> str:
    fields = {
        **(user or {}),
        **{key: value for key, value in ((user or {}).get("profile") or {}).items() if value},
    }
    return str(fields.get("real_name") or fields.get("display_name") or fields.get("name") or "")


def _by_thread(messages: list[Message]) -> list[Message]:
    """Replies follow the message that they answer."""
    threads: dict[object, list[Message]] = {}
    for number, message in enumerate(messages):
        threads.setdefault(message.get("thread_ts") or message.get("ts") or number, []).append(message)
    return [message for thread in threads.values() for message in thread]


class _Day:
    def __init__(self, guests: Mapping[str, str], users: Mapping[str, str], stamps: set[object]) -> None:
        self._guests, self._users, self._stamps = guests, users, stamps
        self.left_out: Counter[str] = Counter()

    def turns(self, message: Message) -> Iterator[Spoken]:
        """The message, and then those of other people that it shares."""
        if _NOTICES.fullmatch(message.get("subtype") or ""):
            self.left_out["notices"] += 1
            return
        parts, shared = [self._body(message)], []
        for card in message.get("attachments") or ():
            if card.get("is_share") or card.get("is_msg_unfurl"):
                author = self._user(card.get("author_id")) or card.get("author_name")
                shared.append(Spoken(author, self._plain(card.get("text") or ""), "shared message"))
            else:
                said = self._plain("\n".join(_shown(card)) or card.get("fallback") or "")
                # The preview of a link has the words of the page.
                is_preview = said and (card.get("from_url") or card.get("original_url"))
                parts.append(re.sub("(?m)^", "> ", said) if is_preview else said)
        for upload in message.get("files") or ():
            self.left_out["files"] += 1
            parts.append(f"[File: {upload.get('name') or upload.get('title') or 'not available'}]")
        if text := "\n".join(filter(None, parts)).strip():
            yield Spoken(self._speaker(message), text, self._remark(message))
        yield from (turn for turn in shared if turn.text)

    def _body(self, message: Message) -> str:
        """A person's blocks repeat the text. An app's blocks are its message, and the text is a summary."""
        blocks = [block for block in message.get("blocks") or () if block.get("type") != "rich_text"]
        text, shown = message.get("text") or "", "\n".join(_shown(blocks))
        return self._plain(shown if text in shown else f"{text}\n{shown}").strip()

    def _speaker(self, message: Message) -> str | None:
        bot = message.get("username") or _name(message.get("bot_profile"))
        return self._user(message.get("user")) or bot or message.get("user")

    def _user(self, user_id: str | None) -> str | None:
        return self._users.get(user_id or "") or self._guests.get(user_id or "")

    def _remark(self, message: Message) -> str:
        thread = message.get("thread_ts")
        if not thread or thread == message.get("ts"):
            return ""
        return "in the thread" if thread in self._stamps else "in an earlier thread"

    def _plain(self, text: str) -> str:
        text = _STRUCK.sub(r"~~\1~~", _REFERENCE.sub(self._resolved, text))
        # Slack escapes only these three.
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    def _resolved(self, reference: re.Match[str]) -> str:
        target, label = reference.groups()
        if target[0] == "@":
            return self._user(target[1:]) or label or target
        if target[0] == "#":
            return f"#{label}" if label else target
        if target[0] == "!":
            return label or f"@{target[1:]}"
        return f"{label} ({target})" if label and label not in target else target.removeprefix("mailto:")


def _shown(part: object) -> Iterator[str]:
    """The words of an app's blocks or card, without those of its buttons."""
    if isinstance(part, str) and part:
        yield part
    elif isinstance(part, list):
        for member in part:
            yield from _shown(member)
    elif isinstance(part, dict) and part.get("type") != "actions":
        if part.get("title") and part.get("value"):
            yield f"{part['title']}: {part['value']}"
        else:
            yield from _shown([part.get(key) for key in ("pretext", "title", "text", "value", "fields")])
            yield from _shown([part.get("elements"), part.get("blocks")])

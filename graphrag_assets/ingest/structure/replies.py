"""Who wrote each part of a mail: its sender, or the author of what it quotes or forwards.

A quote is credited to a person only if a header block or a line such as "On ..., Ana wrote:" names one.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphrag_assets.nlp.lexicon import PARTICLES, words

# As mail programs write them in their commonest languages
_FIELD_NAMES = {
    "from": "from|von|de|da|van|från|fra|od|lähettäjä|от|от кого|від|发件人|寄件者|差出人|보낸 사람",
    "sent": "sent|gesendet|envoyé|enviado|enviado el|enviada em|inviato|verzonden|skickat|sendt|wysłano|"
    "lähetetty|отправлено|надіслано|发送时间|寄件日期|送信日時|보낸 날짜",
    "date": "date|datum|fecha|data|dato|дата|日期",
    "to": "to|an|à|a|pour|para|aan|till|til|do|vastaanottaja|кому|收件人|收件者|宛先|받는 사람",
    "cc": "cc|kopie|kopia|kopi|копия|копія|抄送|副本|참조",
    "subject": "subject|betreff|objet|sujet|asunto|assunto|oggetto|onderwerp|ämne|emne|temat|aihe|тема|"
    "主题|主旨|件名|제목",
}
_KINDS = {name: kind for kind, names in _FIELD_NAMES.items() for name in names.split("|")}
# It may be in bold, or a row of a table.
_FIELD = re.compile(r"[|*\s]{0,4}([^\W\d][\w -]{0,40}?)[*\s]{0,3}[:：][*|\s]*(.*)")
_SENDER_FIELD = re.compile(rf"(?im)^[|* \t]{{0,4}}(?:{_FIELD_NAMES['from']})[*\s]{{0,3}}[:：]")
_LINE = re.compile(r"(?m)^((?:[ \t]{0,3}>)*+)(.*)")
_SEPARATOR = re.compile(
    r"(?i)-{2,} ?[^-]{0,30}(?:origin|forward|ursprüng|weitergeleit|transféré|reenviad|doorgestuurd|"
    r"исходное|пересылаем|原始|转发).*--$|begin forwarded message:$"
)
_WROTE = re.compile(
    r"(?i)\b(?:wrote|writes|schrieb|a écrit|escribió|escreveu|ha scritto|schreef|skrev|kirjoitti|"
    r"napisał(?:\(a\)|a)?|пишет|писал(?:\(а\)|а)?|написал(?:\(а\)|а)?|пише)(?!\w)|写道|寫道|님이 작성"
)
_ADDRESS = re.compile(r"[^\s<>\[\]():;,\"']{1,64}@[\w-]+(?:\.[\w-]+)*")
# Up to the last time or date, with what may trail it.
_WHEN = re.compile(
    r".*(?:\d:\d\d|\b(?:19|20)\d\d\b|\d[/.]\d\d?[/.]\d\d\b)"
    r"(?:[\s,)]*(?:[AaPp]\.?[Mm]\b\.?|Uhr\b|г\.|\(?(?:GMT|UTC|[ECMP][SD]T|CES?T|BST)\b|[+-]\d\d:?\d\d))*[\s,.)]*"
)
_OPENS_ATTRIBUTION = re.compile(r"(?:On|Am|Le|El|Em|Il|Op|Den|W dniu) ")
_ON_BEHALF = re.compile(r"(?i).* (?:on behalf of|im auftrag von|de la part de|en nombre de) ")
_PRONOUNS = words("i you he she we they someone somebody ich du sie er wir vous tu")
# Such answers differ from the quoted text only in colour, so that nobody can be credited with either.
_ANSWERS_WITHIN = re.compile(
    r"(?i)\b(?:answers?|comments?|repl(?:y|ies)|responses?|see|notes?)\b[^.\n]{0,30}"
    r"\b(?:in-?line|in (?:red|blue|green|bold|caps))\b"
    r"|\bmy (?:answers|comments|replies|responses)\b.{0,9} below"
)
_INITIALLED = re.compile(r"\[([^\[\]]{2,40})\]|(\w{2,20})[:>]")

_HEAD_CHARACTERS = 20_000  # Servers put this much before `From:`.
_LEAD_LINES = 3  # A printed mail has a title above its header.
_WRAPPED_LINES = 50  # Of a list of recipients
_LONGEST_ATTRIBUTION = 300
_LONGEST_NAME = 80
_FULL_LINE = 60  # A quoted line this long may have been wrapped again, its rest without a mark.


class _Line(NamedTuple):
    start: int
    depth: int
    """How many `>` it has."""
    text: str


class _Header(NamedTuple):
    end: int
    """The number of the line after it."""
    sender: str | None
    subject: int | None
    """The number of its line."""


def authors(text: str) -> list[tuple[int, str | None]]:
    """Each offset where the author changes. Empty unless the text opens with a mail's header."""
    if not _SENDER_FIELD.search(text, 0, _HEAD_CHARACTERS):
        return []
    lines = [_Line(line.start(), line[1].count(">"), line[2].strip()) for line in _LINE.finditer(text)]
    if (first := _first_header(text, lines)) is None:
        return []
    changes: list[tuple[int, str | None]] = []
    for line, author in _credited(lines, first):
        if not changes or changes[-1][1] != author:
            changes.append((line.start, author))
    return changes


def person(mailbox: str) -> str | None:
    """The name in `"Ana Berg" <ana@example.org>` or `Ana Berg [mailto:...]`, or else the address."""
    mailbox = _ON_BEHALF.sub("", mailbox[:_LONGEST_ATTRIBUTION], count=1)
    address = _ADDRESS.search(mailbox)
    name = re.split(r"[<\[]", mailbox)[0]
    if address and address[0] in name:
        commented = re.search(r"\(([^()@]+)\)", mailbox[address.end() :])
        name = commented[1] if commented else name[: address.start()]
    name = " ".join(name.replace("\\", "").replace('"', "").strip(" \t'*|,;(").split())
    return (name or (address[0] if address else ""))[:_LONGEST_NAME] or None


def _first_header(text: str, lines: Sequence[_Line]) -> int | None:
    lead = 0
    for number, line in enumerate(lines):
        if lead > _LEAD_LINES or line.start > _HEAD_CHARACTERS or line.text.startswith("```"):
            break
        if (header := _header(lines, number)) and header.sender:
            return 0 if not lead else number
        lead += bool(line.text) and not _FIELD.match(line.text) and not text[line.start].isspace()
    return None


def _credited(lines: Sequence[_Line], number: int) -> Iterator[tuple[_Line, str | None]]:
    """Each line with text from this one on, and its author."""
    by_depth: dict[int, str | None] = {}
    repliers: dict[str, str] = {}
    answers_within = False
    # Lines such as `Received:` stand before the first header that has a sender.
    by_depth[0] = next(h.sender for at in range(number, len(lines)) if (h := _header(lines, at)) and h.sender)
    while number < len(lines):
        line, end, depth = lines[number], number + 1, lines[number].depth
        if not line.text:
            number += 1
            continue
        if header := _header(lines, number):
            end, author = header.end, header.sender
            repliers |= _short_forms(by_depth.get(depth))
            _open(by_depth, depth, None if answers_within else author)
            answers_within = False
            # A subject is a title, which whoever began the thread has chosen.
            for at in range(number, end):
                if lines[at].text:
                    yield lines[at], None if at == header.subject else author
            number = end
            continue
        if _SEPARATOR.match(line.text[:_LONGEST_ATTRIBUTION]):
            repliers |= _short_forms(by_depth.get(depth))
            _open(by_depth, depth, author := None)
        elif attribution := _attribution(lines, number):
            end, quoted_depth, author = attribution
            _open(by_depth, quoted_depth, author)
        else:
            author = by_depth.get(lines[number - 1].depth if _is_rewrapped(lines, number) else depth)
            if mark := _INITIALLED.match(line.text):
                author = repliers.get((mark[1] or mark[2]).casefold(), author)
            answers_within = answers_within or bool(_ANSWERS_WITHIN.search(line.text))
        yield line, author
        number = end


def _open(by_depth: dict[int, str | None], depth: int, author: str | None) -> None:
    """Another message begins at this depth, so what it quotes has no known author yet."""
    while by_depth and next(reversed(by_depth)) >= depth:
        by_depth.popitem()
    by_depth[depth] = author


def _short_forms(name: str | None) -> dict[str, str]:
    """How one who replies marks an answer inside the quoted text, as in `[BL]` or `Bo:`."""
    if not name:
        return {}
    parts = name.casefold().split()
    return dict.fromkeys((name.casefold(), parts[0], "".join(part[0] for part in parts)), name)


def _header(lines: Sequence[_Line], first: int) -> _Header | None:
    fields: dict[str, str] = {}
    end, kind, subject = first, None, None
    for number in range(first, len(lines)):
        line = lines[number]
        field = _FIELD.match(line.text)
        known = _KINDS.get(field[1].lower()) if field else None
        if (
            number - end > _WRAPPED_LINES
            or known in fields
            or (line.text and line.depth != lines[first].depth)
        ):
            break
        if field and known:
            fields[known], end, kind = field[2], number + 1, known
            subject = number if known == "subject" else subject
        elif not fields:
            return None
        elif line.text.strip("|- "):
            goes_on = field or kind in ("to", "cc", "from") or line.text[0].islower()
            if not (goes_on and lines[number - 1].text):
                break
    sender = fields.get("from", "")
    # A journey has `From:`, `To:` and `Date:` too.
    if sender and ("subject" in fields or "sent" in fields or ("@" in sender and len(fields) > 1)):
        return _Header(end, person(sender), subject)
    return _Header(end, None, subject) if fields.keys() >= {"to", "cc", "subject"} else None


def _attribution(lines: Sequence[_Line], first: int) -> tuple[int, int, str | None] | None:
    """For "On ..., Ana wrote:", the line after it, the depth of what it introduces, and the name."""
    said, end, depth = lines[first].text, first + 1, lines[first].depth
    if _OPENS_ATTRIBUTION.match(said) and _WHEN.match(said[:_LONGEST_ATTRIBUTION]):
        # It is often wrapped.
        for line in lines[end : end + 2]:
            if (
                said.endswith(":")
                or not line.text
                or line.depth != depth
                or _OPENS_ATTRIBUTION.match(line.text)
            ):
                break
            said, end = f"{said} {line.text}", end + 1
    if len(said) > _LONGEST_ATTRIBUTION or not said.endswith((":", "：")):
        return None
    said = said[:-1].strip()
    verb, has_address, is_dated = _WROTE.search(said), _ADDRESS.search(said), _WHEN.match(said)
    below = next((lines[at].depth for at in range(end, len(lines)) if lines[at].text), depth)
    # Without a marked quote below, it must be unlike a sentence such as "In 2019 the auditor wrote:".
    is_generated = has_address or re.search(r"\d:\d\d", said)
    if below > depth and (verb or (has_address and is_dated)):
        depth += 1
    elif not (verb and is_dated and is_generated):
        return None
    before, after = (said[: verb.start()], said[verb.end() :]) if verb else (said, "")
    name = _name_in(before) or _name_in(after)
    return end, depth, name


def _name_in(phrase: str) -> str | None:
    address = _ADDRESS.search(phrase)
    if when := _WHEN.match(phrase, 0, address.start() if address else len(phrase)):
        phrase = phrase[when.end() :]
    elif _OPENS_ATTRIBUTION.match(phrase):
        phrase = phrase.partition(",")[2]
    name = person(phrase)
    if not name or address:
        return name
    parts = name.split()
    is_name = all(not part[0].islower() or part in PARTICLES for part in parts) and name[0].isalpha()
    return name if is_name and len(parts) <= 5 and name.lower() not in _PRONOUNS else None


def _is_rewrapped(lines: Sequence[_Line], number: int) -> bool:
    """Whether the line is the end of the quoted line above it, which a mail program broke off."""
    if not 0 < number < len(lines) - 1:
        return False
    above, line, below = lines[number - 1 : number + 2]
    is_unfinished = len(above.text) >= _FULL_LINE and above.text[-1] not in ".?!:"
    return is_unfinished and above.depth == below.depth > line.depth and line.text[0].islower()

"""The turns of a transcript, with one name for each speaker, however the labels write it.

Speakers are certain in mail, and where a reader lists them. Elsewhere a label is a speaker's only if the
document as a whole reads as speech.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import regex

from graphrag_assets.ingest.structure.replies import authors
from graphrag_assets.nlp.lexicon import GIVEN_NAMES, HONORIFICS, OFFICES, PARTICLES, is_common, words
from graphrag_assets.nlp.outline import Block
from graphrag_assets.nlp.sentences import one_line

SPEAKER_LABELS = "speaker_labels"
"""The metadata field in which a reader lists the names that open its turns."""
UNKNOWN_SPEAKER = "Unknown speaker"
# A name and a colon, perhaps with a remark in brackets between them
_WRITTEN_LABEL = re.compile(r"([^:\n]{1,200}):(?= |$)", re.MULTILINE)
_PASTED_TURNS = 6
"""With so many labels, a mail holds a transcript. Fewer are often tasks, as in `Ana: book the room`."""

# What manuals, forms, letters, papers and minutes put before a colon.
_NO_SPEAKERS = words(
    "abstract achtung action action_item action_items address advantages agenda agreed aim aims also "
    "anmerkung apologies attendees attention author background bcc beispiel betreff bug cause caution cc "
    "conclusion conclusions cons context danger date datum debug decision default definition description "
    "disadvantages discussion duration edit email error example examples explanation findings fix fixme "
    "from goal hint hinweis http https id important info input introduction limitations location method "
    "methods name nb nota note notes notice objective objectives ort outcome output owner participants "
    "phone present problem pros ps purpose re reason recommendation reference remarque required resolution "
    "result results returns sent solution source status subject summary symptom symptoms syntax time tip "
    "tipp title to todo topic topics type update url usage value version warn warning warnung"
)
_NUMBERED_LABEL = re.compile(r"(?i)(?:chapter|day|example|figure|note|option|part|section|step|table) \w+$")
_UNNAMED = words("q a question answer frage antwort")
_ROLES = OFFICES | words(
    "agent analyst assistant caller client customer guest host interviewee interviewer moderator narrator "
    "operator participant patient respondent student teacher user witness"
)

_DAY = r"\d{1,4}[-./]\d\d?[-./]\d{2,4},?[ T]"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?(?:\s?[AaPp][Mm])?"
_TIME = rf"(?P<time>[\[(]?(?:{_DAY})?{_CLOCK}(?: (?:-->|[-–]) {_CLOCK})?[\])]?)"
_WORD = r"(?:\p{Ll}{1,2}['’-])?[\p{Lu}\p{Lo}][\p{L}\p{M}\d.'’_-]{0,30}+"
_PARTICLES = rf"(?:(?:{'|'.join(sorted(PARTICLES))}|of|the) ){{0,2}}"
_NAME = rf"(?P<name>{_WORD}(?:[ \xa0]{_PARTICLES}(?:{_WORD}|\d{{1,2}}(?!:?\d))){{0,5}})"
_BRACKETS = r"\s?\((?:[^()]++|\([^()]*+\))++\)|\s?\[[^\[\]]++\]"
_BOLD = r"(?:\*\*?|__)?"
_ROLE = rf"{_BOLD}(?:{_BRACKETS}|(?:,| --?| [–—|]) {_BOLD}\p{{Lu}}[^:：*]{{0,80}}+){{0,2}}{_BOLD}"
_COLON = rf" ?(?::{_BOLD}(?=\s|$|\p{{Lu}}\p{{Ll}}|I[ '’])|：{_BOLD})"
_TIME_BEFORE, _TIME_AFTER = rf"(?:{_BOLD}{_TIME}{_BOLD} (?:[-–] )?)?", rf"(?:{_BOLD} +{_TIME})?"
# The first that matches at the start of a line counts.
_LABELS = [
    regex.compile(pattern)
    for pattern in (
        r"(?P<time>)<v(?:\.[\w.]+)? (?P<name>[^<>]{1,60})>",
        rf"(?:>>? ?)?{_TIME_BEFORE}{_BOLD}{_NAME}{_TIME_AFTER}{_ROLE}{_TIME_AFTER}{_BOLD}{_COLON}",
        rf"{_TIME} <?(?P<name>\p{{L}}[\w.-]{{1,30}})[:>](?=\s)",
        r"(?P<name>\p{Ll}[\p{L}.]{1,20}+(?: \p{Ll}{2,20}+)?):(?=\s)",
        rf"{_BOLD}{_NAME}{_ROLE}\s+{_TIME}{_BOLD}$",
        rf"(?P<bare>)(?:#+ )?{_BOLD}{_NAME}(?<!\.){_ROLE}$",
    )
]
# Lists, notes and logs look like these too. One counts only in a plain conversation with no other labels.
_RARE_LABEL = regex.compile(
    rf"(?m)^ {{0,8}}(?:(?P<style>[-*•] |@|\d\d? +){_BOLD}{_NAME}{_BOLD}{_COLON}"
    rf"|(?:{_TIME} +)?(?P<style>[\[<(]){_NAME}[\]>)]:?(?= )"
    rf"|{_TIME}\s(?:(?P<style>From) +{_NAME}(?: +[Tt]o [^:\n]{{1,60}})? ?:|(?P<style>){_NAME}\r?$)"
    r"|(?P<name>\p{Lu}{2,30}+(?: \p{Lu}{2,30}+){0,2})(?P<style>\.)(?= )"
    rf"|{_NAME}(?P<style> [-–—]|>)(?= )"
    r"|(?P<style>)(?P<name>(?:spk|speaker)_\d\d?):)"
)
_LINE = re.compile(r"\S(?:.*\S)?")
_CAPITALS = r"\p{Lu}[\p{Lu}'’-]{1,30}+"
_AFTER_SENTENCE = r"(?<=[.!?…\])/”\"][ \xa0]{0,3})"
_INLINE = regex.compile(rf"{_AFTER_SENTENCE}(?P<name>{_CAPITALS}(?: {_CAPITALS}){{0,3}}):(?=\s)")
_CAPITAL_AND_COLON = re.compile(r":(?<=[^\W\da-z_]{2}:)")
# English, German, French, Spanish and Chinese
_FIRST_PERSON = re.compile(
    r"\b(?:I(?=['’]| [a-z])|[Ww]e|[Mm]y|[Oo]ur|me|[Tt]hanks?|[Yy]eah|[Hh]ello|Hi|"
    r"[Ii]ch|[Ww]ir|[Dd]anke|[Jj]e|[Nn]ous|[Mm]erci|[Yy]o|[Gg]racias)\b|[?？我]"
)
_SENTENCE_END = re.compile(r"[.!?…](?:[\s\"”')<]|$)|[。！？]")
_SAMPLE, _SAME_WORDS, _LONGEST_LABEL, _FEW = 400, 30, 250, 4

_TITLES = HONORIFICS | OFFICES


class Label(NamedTuple):
    start: int
    end: int
    speaker: str | None
    """None after `Q:` and the like, which end a turn and name nobody."""
    is_certain: bool = False
    """The format says who speaks, so the turn goes on past a heading."""


class _Candidate(NamedTuple):
    start: int
    end: int
    name: str
    is_timed: bool = False
    is_bare: bool = False
    """A name alone on its line, with no colon."""
    is_inline: bool = False
    speech: str = ""
    """The start of what follows."""

    @property
    def key(self) -> str:
        return self.name.casefold()


class Spoken(NamedTuple):
    """A turn, as a reader knows it."""

    speaker: str | None
    text: str
    remark: str = ""
    """Such as `edited`. It has no colon and no brackets."""


def written_turns(turns: Sequence[Spoken]) -> tuple[str, dict[str, object]]:
    """A text and its metadata, from which `find_labels` gets just these speakers back."""
    names = [one_line((turn.speaker or "").replace(":", " "))[:100].strip("#>|` ") for turn in turns]
    known = dict.fromkeys(filter(None, names))
    labels, paragraphs = {*known, UNKNOWN_SPEAKER}, []
    for name, (_, said, remark) in zip(names, turns, strict=True):
        # A line that would pass for a label is indented.
        lines = [f" {line}" if _label_in(line, labels) else line for line in said.strip().split("\n")]
        gap = "\n" if lines[0].startswith((">", "```", "- ", "• ")) else " "
        label = (name or UNKNOWN_SPEAKER) + (f" ({remark})" if remark else "")
        paragraphs.append(f"{label}:{gap}" + "\n".join(lines))
    return "\n\n".join(paragraphs), {SPEAKER_LABELS: list(known)}


def listed_speakers(metadata: Mapping[str, object]) -> list[str]:
    names = metadata.get(SPEAKER_LABELS)
    return [str(name) for name in names] if isinstance(names, list) else []


def find_labels(text: str, blocks: Sequence[Block], speakers: Sequence[str] = ()) -> list[Label]:
    """Where each turn begins. A speaker has one name throughout."""
    if speakers:
        return list(_listed_labels(text, {*speakers, UNKNOWN_SPEAKER}))
    guessed = _guessed_labels(text, blocks)
    if not (in_mail := [Label(start, start, author, True) for start, author in authors(text)]):
        return guessed
    is_pasted = len(guessed) >= max(_PASTED_TURNS, 2 * len({label.speaker for label in guessed}))
    return sorted([*in_mail, *guessed], key=lambda label: label.start) if is_pasted else in_mail


def _listed_labels(text: str, names: Collection[str]) -> Iterator[Label]:
    """What a speaker quotes with `>` is nobody's."""
    speaker, is_quoting = None, False
    for line in re.finditer(r".+", text):
        if found := _label_in(line[0], names):
            name, length = found
            speaker, is_quoting = None if name == UNKNOWN_SPEAKER else name, False
            yield Label(line.start(), line.start() + length, speaker, True)
        elif line[0].startswith(">") != is_quoting:
            is_quoting = not is_quoting
            yield Label(line.start(), line.start(), None if is_quoting else speaker, True)


def _label_in(line: str, names: Collection[str]) -> tuple[str, int] | None:
    """The name that opens the line, and the length of its label."""
    if match := _WRITTEN_LABEL.match(line):
        for name in (match[1], match[1].rpartition(" (")[0]):
            if name in names:
                return name, match.end()
    return None


def _guessed_labels(text: str, blocks: Sequence[Block]) -> list[Label]:
    candidates = sorted(_candidates(text, blocks))
    named = [found for found in candidates if found.key not in _UNNAMED]
    marked = _with_speech(_plausible([found for found in named if not found.is_bare], text), text)
    bare = _bare_speakers(_with_speech([found for found in named if found.is_bare], text))
    if len(bare) > len(marked):
        chosen = [*bare, *(found for found in marked if _is_person(found.name))]
    elif _is_transcript(marked, len(text)) and not _is_manual(marked, blocks):
        chosen = _speakers(marked)
    elif not (chosen := _rarely_labelled(text, blocks)):
        return []
    spellings = speaker_names([found.name for found in sorted(chosen)], _ROLES)
    unnamed = [found for found in candidates if found.key in _UNNAMED and not found.is_bare]
    return [Label(found.start, found.end, spellings.get(found.key)) for found in sorted([*chosen, *unnamed])]


def _candidates(text: str, blocks: Sequence[Block]) -> Iterator[_Candidate]:
    for block in blocks:
        if block.kind in ("front_matter", "code", "table"):
            continue
        for line in _LINE.finditer(text, block.start, block.end):
            for found in _in_line(line[0], line.start()):
                if found.key not in _NO_SPEAKERS and not _NUMBERED_LABEL.match(found.name):
                    yield found


def _in_line(line: str, start: int) -> Iterator[_Candidate]:
    head, after = line[:_LONGEST_LABEL], 0
    may_have_label = len(line) < 100 or ":" in head or "：" in head or line.startswith("<v")
    for pattern in _LABELS if may_have_label else ():
        if match := pattern.match(head):
            parts, after = match.groupdict(), match.end()
            name = one_line(match["name"]).rstrip("_")
            yield _Candidate(start, start + after, name, parts.get("time") is not None, "bare" in parts)
            break
    # Text from a web page or a PDF may have lost the line break before a label.
    for match in _INLINE.finditer(line, after) if _CAPITAL_AND_COLON.search(line, after) else ():
        yield _Candidate(start + match.start(), start + match.end(), match["name"], is_inline=True)


def _rarely_labelled(text: str, blocks: Sequence[Block]) -> list[_Candidate]:
    styles: dict[str, list[_Candidate]] = {}
    for block in blocks:
        if block.kind in ("paragraph", "list"):
            for match in _RARE_LABEL.finditer(text, block.start, block.end):
                if match["name"].casefold() not in _NO_SPEAKERS:
                    found = _Candidate(match.end() - len(match[0].lstrip()), match.end(), match["name"])
                    styles.setdefault(match["style"].strip("0123456789 "), []).append(found)
    turns = _bare_speakers(_with_speech(max(styles.values(), key=len, default=[]), text))
    # [Applause] is unusual enough to pass for a name.
    named = sum(_has_given_name(turn.name) or " " in turn.name or turn.name[-1].isdigit() for turn in turns)
    return turns if named >= len(turns) / 2 else []


def _plausible(candidates: Sequence[_Candidate], text: str) -> list[_Candidate]:
    """Not a page's running header, which always says the same, nor a stray word in lower case."""
    said: dict[str, list[str]] = {}
    for found in candidates:
        said.setdefault(found.key, []).append(text[found.end : found.end + _SAME_WORDS])
    headers = {key for key, starts in said.items() if len(starts) > 2 and len(set(starts)) == 1}
    return [
        found
        for found in candidates
        if found.key not in headers
        and (
            found.is_timed
            or not found.name.islower()
            or (len(said[found.key]) > 1 and _is_person(found.name))
        )
    ]


def _with_speech(candidates: Sequence[_Candidate], text: str) -> list[_Candidate]:
    ends = [*(found.start for found in candidates[1:]), len(text)]
    return [
        found._replace(speech=speech)
        for found, end in zip(candidates, ends, strict=False)
        if (speech := text[found.end : min(end, found.end + _SAMPLE)].strip())
    ]


def _is_transcript(turns: Sequence[_Candidate], length: int) -> bool:
    if not turns:
        return False
    counts = Counter(turn.key for turn in turns)
    persons = [turn for turn in turns if _is_person(turn.name) and (turn.is_timed or not turn.name.islower())]
    spoken = sum(bool(_FIRST_PERSON.search(turn.speech)) for turn in turns) / len(turns)
    in_sentences = sum(map(_opens_with_sentence, turns)) / len(turns)
    takes_turns = 1 < len(counts) <= len(turns) * 0.8
    if sum(turn.is_timed for turn in turns) > len(turns) / 2:
        # An agenda and a log have times too.
        return len(persons) + spoken * len(turns) > len(turns) / 2 and spoken + in_sentences >= 0.5
    if takes_turns and len(turns) >= _FEW and spoken >= (0.25 if in_sentences >= 0.5 else 0.5):
        return True
    # Short of a conversation, the labels must be people's names, and lead most of the text.
    if len(persons) <= len(turns) / 2 or persons[0].start > max(length / 2, 200):
        return False
    if in_sentences < 0.5:
        return False
    if len(counts) == 1:
        name = turns[0].name
        return spoken >= 0.5 and (_has_given_name(name) or (name.isupper() and " " in name))
    is_plainly_people = sum(_has_given_name(turn.name) for turn in turns) > len(turns) / 2
    is_short_exchange = len(counts) <= _FEW and persons[0].start < 200 and length < 4 * _SAMPLE * len(turns)
    if spoken >= 0.25 and (is_plainly_people or is_short_exchange):
        return True
    return in_sentences >= 0.75 and (takes_turns or is_short_exchange)


def _is_manual(turns: Sequence[_Candidate], blocks: Sequence[Block]) -> bool:
    """It repeats its labels under heading after heading, and they are not people's names."""
    parts = sum(block.kind in ("heading", "code") for block in blocks)
    is_named = any(_has_given_name(turn.name) or turn.is_timed or turn.key in _ROLES for turn in turns)
    return parts > max(2, len(turns) / 4) and not is_named


def _speakers(turns: Sequence[_Candidate]) -> list[_Candidate]:
    """A label that is used only once must look like the others, and be followed by speech."""
    counts = Counter(turn.key for turn in turns)
    in_capitals = sum(turn.name.isupper() for turn in turns) > len(turns) * 0.8

    def is_speaker(turn: _Candidate) -> bool:
        if counts[turn.key] > 1 or turn.is_timed:
            return True
        if turn.is_inline:
            return in_capitals and (" " in turn.name or len(turns) <= _FEW or _has_given_name(turn.name))
        if in_capitals:
            return turn.name.isupper() or (
                _is_person(turn.name) and _has_given_name(turn.name) and _is_speech(turn)
            )
        if _is_person(turn.name):
            return _is_speech(turn)
        return " " in turn.name and bool(_FIRST_PERSON.search(turn.speech))

    return list(filter(is_speaker, turns))


def _bare_speakers(turns: Sequence[_Candidate]) -> list[_Candidate]:
    """Names alone on their lines could be headings, so they must be people who take turns and say "I"."""
    counts = Counter(turn.key for turn in turns)
    persons = [turn for turn in turns if _is_person(turn.name) and _SENTENCE_END.search(turn.speech)]
    regular = [turn for turn in persons if counts[turn.key] > 1]
    spoken = sum(bool(_FIRST_PERSON.search(turn.speech)) for turn in regular)
    if len({turn.key for turn in regular}) < 2 or spoken < len(regular) / 2 or len(regular) < len(turns) / 4:
        return []
    return [turn for turn in persons if counts[turn.key] > 1 or _FIRST_PERSON.search(turn.speech)]


def _is_speech(turn: _Candidate) -> bool:
    return _opens_with_sentence(turn) or bool(_FIRST_PERSON.search(turn.speech.partition("\n\n")[0]))


def _opens_with_sentence(turn: _Candidate) -> bool:
    paragraph = turn.speech.partition("\n\n")[0]
    return bool(_SENTENCE_END.search(paragraph)) or len(paragraph) > _SAMPLE / 2


def _is_person(name: str) -> bool:
    parts = _parts(name)
    is_unusual = len(parts) <= _FEW and not all(map(is_common, parts))
    return is_unusual or _has_given_name(name) or not _ROLES.isdisjoint(parts)


def _has_given_name(name: str) -> bool:
    return any(part in GIVEN_NAMES or part in HONORIFICS for part in _parts(name))


def _parts(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())


def speaker_names(labels: Sequence[str], roles: Collection[str]) -> dict[str, str]:
    """The name to show for each label, by its folded case. `labels` are in the order of their turns.

    It is the commonest spelling. `ANA` becomes `ANA BERG`, if she is the only one whom it can mean.
    """
    spellings = {name.casefold(): name for name, _ in Counter(labels).most_common()[::-1]}
    order = [key for key, _ in groupby(label.casefold() for label in labels)]
    # Two labels that answer each other are two people.
    exchanges = {frozenset((a, b)) for a, b, c in zip(order, order[1:], order[2:], strict=False) if a == c}
    parts = {key: _without_titles(key) for key in spellings}
    full_names: dict[str, set[str]] = {}
    for key, name in parts.items():
        if _is_full_name(name, roles):
            for word in (name[0], name[-1]):
                full_names.setdefault(word, set()).add(key)
    titled = Counter(name[-1] for key, name in parts.items() if name and _has_title(key))
    first = {key: place for place, key in reversed(list(enumerate(order)))}
    last = {key: place for place, key in enumerate(order)}

    def meant(key: str) -> str:
        if len(parts[key]) != 1 or len(fitting := full_names.get(parts[key][0], set())) != 1:
            return key
        [word], [full] = parts[key], fitting
        # MR. BERG may be a relative, unless he is the only titled Berg and his label replaces the full one.
        if _has_title(key) and (titled[word] - _has_title(full) > 1 or last[full] > first[key]):
            return key
        is_other_title = _has_title(key) and _has_title(full) and key.split()[0] != full.split()[0]
        return key if is_other_title or frozenset((key, full)) in exchanges else full

    return {key: spellings[meant(key)] for key in spellings}


def _without_titles(key: str) -> list[str]:
    return [word for word in key.split() if word.rstrip(".") not in _TITLES]


def _has_title(key: str) -> bool:
    return len(_without_titles(key)) < len(key.split())


def _is_full_name(name: Sequence[str], roles: Collection[str]) -> bool:
    """Not `Customer Service`, `Ana 2` or `Ana's Mother`."""
    if len(name) < 2 or any(word in roles or word.isdigit() or word.endswith(("'s", "’s")) for word in name):
        return False
    return name[0] in GIVEN_NAMES or not any(map(is_common, name))

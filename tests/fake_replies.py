"""What the stand-in model replies to each indexing prompt: fixed rules over the prompt's own text."""

import re
import zlib

NAME = re.compile(r"(?<=[a-z,;] )[A-Z][A-Za-z0-9]{2,}(?: [A-Z][A-Za-z0-9]+){0,2}")
SENTENCE_END = re.compile(r"(?<=[.!?])\s*(?=[A-Z])|\n")
MARK = re.compile(r"<(\d+)>")
TYPES = ["organization", "person", "place", "event"]


def checksum(text):
    return zlib.crc32(text.encode(errors="replace"))


def first_words(text, count):
    return " ".join(text.split()[:count])


def as_shown(prompt, tag):
    """The text between a tag's first opening and its last closing."""
    return prompt.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip("\n")


def tagged(prompt, tag):
    """The same, but a chunk's `text` is without the numbers of its sentences."""
    return MARK.sub("", as_shown(prompt, tag)) if tag == "text" else as_shown(prompt, tag)


def pointer(prompt, *words):
    """The number of the first sentence that holds all the words, in a list. A heading has no number."""
    _, *pieces = MARK.split(as_shown(prompt, "text"))
    sentences = zip(pieces[::2], (piece.partition("\n#")[0].upper() for piece in pieces[1::2]), strict=True)
    return [int(number) for number, text in sentences if all(word.upper() in text for word in words)][:1]


def jobs(prompt):
    return [(int(n), text) for n, text in re.findall(r'<job id="(\d+)">\n(.*?)\n</job>', prompt, re.DOTALL)]


def names_and_pairs(text):
    """Up to four names of each sentence are related, and its first 40 words describe them."""
    described, pairs = {}, {}
    for sentence in SENTENCE_END.split(text):
        names = list(dict.fromkeys(name.upper() for name in NAME.findall(sentence)))[:4]
        told = first_words(re.sub(r'[#"]|<\|', "", sentence), 40)
        for position, name in enumerate(names):
            described.setdefault(name, told)
            for earlier in names[:position]:
                pairs.setdefault((earlier, name), told)
    return described, pairs


def extraction(prompt, known, most):
    described, pairs = names_and_pairs(tagged(prompt, "text"))
    new = [name for name in described if name not in known][:most]
    return {
        "entities": [
            {"name": name, "type": TYPES[checksum(name) % 4], "description": described[name]} for name in new
        ],
        "relationships": [
            {
                "source": a,
                "target": b,
                "type": "related to",
                "description": told,
                "strength": 5,
                "sentences": pointer(prompt, a, b),
            }
            for (a, b), told in pairs.items()
            if {a, b} <= {*known, *new} and not {a, b} <= known
        ],
        "aliases": [],
    }


def known_names(prompt):
    return [name for name in tagged(prompt, "known").split("; ") if name]


def extract(prompt):
    return extraction(prompt, set(), 12)


def glean(prompt):
    return extraction(prompt, {name.upper() for name in known_names(prompt)}, 4)


def entity_types(prompt):
    return {"types": TYPES}


def domain(prompt):
    return {"domain": f"Documents that begin: {first_words(tagged(prompt, 'text'), 12)}"}


def claims(prompt):
    """One claim for each of the first three sentences that hold a year and a known name."""
    found = []
    for sentence in SENTENCE_END.split(tagged(prompt, "text")):
        year = re.search(r"\b[12]\d{3}\b", sentence)
        named = [name for name in known_names(prompt) if name in sentence]
        if year and named:
            numbers = pointer(prompt, sentence.strip())
            found.append(
                {
                    "subject": named[0],
                    "object": "".join(named[1:2]),
                    "type": "dated event",
                    "status": "true",
                    "start_date": year[0],
                    "end_date": year[0],
                    "description": first_words(sentence, 40),
                    "sentences": numbers,
                    "quote": "" if numbers else sentence,
                }
            )
    return {"claims": found[:3]}


def resolve(prompt):
    return {"results": [{"id": number, "groups": []} for number, _ in jobs(prompt)]}


def namesakes(prompt):
    """No groups: each name is one thing."""
    return resolve(prompt)


def summarise(prompt):
    notes = ((number, text.partition("\n")[2].replace("\n- ", " ")[2:]) for number, text in jobs(prompt))
    return {"results": [{"id": number, "description": first_words(text, 80)} for number, text in notes]}


def report(prompt):
    """An 80-word summary, and a finding of up to 80 words for each of the first six records."""
    rows = re.findall(r"^(\d+)\. (.*?): (.*)$", tagged(prompt, "records"), re.MULTILINE) or [(1, "Empty", "")]
    return {
        "title": " and ".join(name for _, name, _ in rows[:2]),
        "summary": first_words(" ".join(text for _, _, text in rows), 80) or "Nothing is said.",
        "rating": 1.0 + len(rows) % 9,
        "findings": [
            {"summary": name, "explanation": first_words(text, 80), "records": [int(number)]}
            for number, name, text in rows[:6]
        ],
    }


RULES = {
    rule.__name__: rule
    for rule in (extract, glean, entity_types, domain, claims, resolve, namesakes, summarise, report)
}

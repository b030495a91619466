"""Pages whose text layer does not say what the page shows: scans, and fonts with a wrong or no map."""

import regex

from graphrag_assets.ingest.formats.pdf.pages import Page, Phrase

_NO_CHARACTER = regex.compile(r"[\p{Cc}\p{Co}\p{Cn}\ufffd]")
# UTF-8 read as a Western code page.
_MISDECODED = regex.compile(r"[ÂÃÐÑ][\x80-\xbf]|â€")
# Another alphabet's code page, read as a Western one, gives hardly any other letter.
_ACCENTED = regex.compile("[À-ÖØ-öø-ÿ]")
_SIGNS_IN_A_WORD = regex.compile(r"(?=[!-@]*[!\"#&][!\"#$%&'*])[!-@]{6}")
_ALPHABETS = ("Latin", "Cyrillic", "Greek", "Arabic", "Hebrew", "Armenian", "Syriac", "Thaana", "Nko")
_ALPHABETS_OF_ASIA = ("Devanagari", "Bengali", "Gurmukhi", "Gujarati", "Oriya", "Tamil", "Thai", "Tibetan")
_SCRIPTS = [regex.compile(rf"\p{{Script={name}}}") for name in _ALPHABETS + _ALPHABETS_OF_ASIA]
# A shorter phrase may be a formula or a code.
_SHORTEST_JUDGED = 8
# The share of a page's text that makes all of it suspect.
_GARBLED_PAGE = 0.3
# A scan may have a stamp or a title of so many letters, and a picture that fills a page a caption.
_STAMP_LETTERS, _CAPTION_LETTERS = 25, 200
# The share of a page's height, at its top and its bottom, where a stamp may be longer.
_MARGIN = 0.12

GARBLED = "has garbled text, because its fonts do not say which letters they show."
SCAN = "is a picture with little or no text."
CAPTIONED = "is mostly a picture."


def why_ocr(page: Page, warnings: list[str]) -> str | None:
    """What is wrong with the page, if OCR could tell more than its text layer. Garbled text is taken out."""
    garbled = {phrase for phrase in page.phrases if _is_garbled(phrase)}
    size = sum(len(phrase.text) for phrase in page.phrases)
    if garbled and sum(len(phrase.text) for phrase in garbled) > _GARBLED_PAGE * size:
        rest = [phrase for phrase in page.phrases if phrase not in garbled]
        page.phrases = rest if sum(map(_letters, rest)) > _CAPTION_LETTERS else []
        return GARBLED
    if garbled:
        warnings.append("a few lines are garbled, because their fonts do not say which letters they show.")
    body = [phrase for phrase in page.phrases if not page.is_in_margin(phrase.baseline, _MARGIN)]
    letters, is_filled = sum(map(_letters, body)), page.picture_share > 0.5
    is_bare = page.picture_share > 0 and not any(map(_letters, page.phrases)) and size < _STAMP_LETTERS
    if is_bare or (is_filled and letters < _STAMP_LETTERS) or (page.picture_share > 0.2 and not body):
        page.phrases, page.asides = body if letters else [], []
        return SCAN
    return CAPTIONED if is_filled and letters < _CAPTION_LETTERS else None


def _letters(line: Phrase) -> int:
    return sum(map(str.isalpha, line.text))


def _is_garbled(line: Phrase) -> bool:
    text = line.text
    if len(text) < _SHORTEST_JUDGED:
        return False
    # Old TeX fonts have no map either, but their codes are ASCII's and give ordinary small letters.
    is_plain = text.isascii() and sum(map(str.islower, text)) > 0.5 * _letters(line)
    if line.unmapped > 0.3 * len(text) and _letters(line) and not is_plain:
        return True
    if len(_NO_CHARACTER.findall(text)) > max(1, 0.08 * len(text)):
        return True
    if len(_ACCENTED.findall(text)) > max(_SHORTEST_JUDGED, 0.8 * _letters(line)):
        return True
    if sum(map(len, _MISDECODED.findall(text) + _SIGNS_IN_A_WORD.findall(text))) > max(5, 0.1 * len(text)):
        return True
    words = (word for word in text.split() if not word.isascii())
    return any(sum(bool(script.search(word)) for script in _SCRIPTS) > 2 for word in words)

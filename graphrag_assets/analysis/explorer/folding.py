"""How a search sees a name: as anyone can type it. The offline page is handed these same rules."""

import polars as pl

# Accents of Latin, Greek and Cyrillic, vowel points of Hebrew and Arabic, apostrophes and unseen characters.
_DROPPED = "[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f\u0640'’‘ʼʻ`\\p{Cf}]"
_SPACES = "[\\s\\p{Pd}−]+"
# Letters that Unicode does not decompose.
_LETTERS = {
    "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "ς": "σ",
    "ß": "ss", "æ": "ae", "œ": "oe", "þ": "th", "“": '"', "”": '"',
}  # fmt: skip
ARTICLE = "^(?:the|an?|der|die|das|l[ae]s?|el|los|il) "
"""People type "the hatter" for a name that is stored without its article."""
RULES = {"dropped": _DROPPED, "spaces": _SPACES, "letters": _LETTERS, "article": ARTICLE}


def folded(text: pl.Expr) -> pl.Expr:
    # An acute accent that stands for an apostrophe would decompose into a space.
    plain = text.str.replace_all("´", "").str.normalize("NFKD").str.to_lowercase()
    plain = plain.str.replace_all(_DROPPED, "").str.replace_many(_LETTERS)
    return plain.str.replace_all(_SPACES, " ").str.strip_chars()

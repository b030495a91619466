"""German questions. What stems do not find is dealt with here: participles and compounds."""

import re

from graphrag_assets.nlp.lexicon import FUNCTION, GERMAN
from graphrag_assets.nlp.lexicon import words as word_list
from graphrag_assets.nlp.terms import fold, term, words

FUNCTION_WORDS = GERMAN | word_list(
    """
    ab alle allen als also am an andere anderen beim bekomme bekommen bekommt bin bis bitte brauche braucht da
    dabei dafür damit dann darf darfst dazu denn des dich dies diese diesem diesen dieser dieses dir doch du
    dürfen eigentlich eines er es etwas gab geben gibt habe haben hatten ich ihm ihn ihnen ihre ihrem ihren
    ihrer in ins ja jemand jemanden kann kannst kein keine keinen konnte kriege können könnte man mein meine
    meinem meinen meiner meines mich mir muss musste müssen nur ob oder passiert schon seinem seinen seiner so
    soll sollen sollte steht um uns unser unsere unter viel viele vor wann war waren warum was weil welche
    welchem welchen welcher welches wem wen wenn wer werde werden weshalb wessen wieso wieviel will wir wo
    wodurch wofür woher wohin womit worauf worum wovon wozu wurden wäre würde überhaupt
    betragen beträgt dauern dauert gehen geht gelten gilt machen macht noch stehen tun weiter zustehen
    """
)
_DERIVED = re.compile(r"(?<=....)(?:los|lich|bar|isch)(?:e[mnrs]?)?$")
_ENDINGS = ("ungen", "ung", "ern", "est", "ten", "em", "en", "er", "es", "et", "st", "te", "e", "n", "s", "t")
_SHORTEST = 4


def is_german(text: str) -> bool:
    written = {word.lower() for word in words(text) if not word.isupper()}
    own, english = (written & FUNCTION_WORDS) - FUNCTION, (written & FUNCTION) - FUNCTION_WORDS
    return len(own) > len(english) and len(written & FUNCTION_WORDS) > 1


def stem(word: str) -> str:
    """What its forms share: Kündigung, kündigen and gekündigt all give "kundig"."""
    plain = fold(word)
    if word.islower() and plain.startswith("ge") and plain.endswith(("t", "en")) and len(plain) > 7:
        plain = plain[2:]
    bare = [_DERIVED.sub("", plain), *(plain.removesuffix(ending) for ending in _ENDINGS)]
    return next((root for root in bare if _SHORTEST <= len(root) < len(plain)), plain)


def parts(word: str) -> list[tuple[str, str]]:
    """Each way to read it as a compound of two words."""
    plain = fold(word)
    return [(plain[:cut], plain[cut:]) for cut in range(_SHORTEST, min(len(plain), 60) - _SHORTEST + 1)]


def forms(word: str) -> set[str]:
    """The terms that its other forms would have. Most are no words, and so are in no index."""
    root = stem(word)
    return {term(root + ending) for ending in ("", *_ENDINGS)} | {term(f"ge{root}t"), term(f"ge{root}en")}


def ends(word: str) -> set[str]:
    """The long beginnings and endings of a compound, one of which another compound may share."""
    halves = [half for pair in parts(word) for half in pair]
    return {stem(half) for half in halves if len(half) > _SHORTEST + 1}

"""Small invented corpora, whose names both the stand-in and the local finder see."""

import random

MILL = {
    "mill.txt": "The wheel of Orla Mill opened in 1910. It was built by Tessa Marlow for the Dunmere Guild.",
    "bridge.txt": "A road joins Orla Mill to Tarn Bridge. The toll at Tarn Bridge went to the Dunmere Guild.",
    "marlow.txt": "The engineer Tessa Marlow grew up in Vexford. She trained under Hugo Prell in Vexford.",
}
_SYLLABLES = [
    "bar",
    "cor",
    "dun",
    "fel",
    "gar",
    "hol",
    "kin",
    "lor",
    "mar",
    "nor",
    "pel",
    "ros",
    "tav",
    "wen",
]
_VERBS = ["traded with", "wrote to", "quarrelled with", "sailed with", "borrowed from", "worked beside"]


def names(count, seed=0):
    chance, found = random.Random(seed), {}
    while len(found) < count:
        found["".join(chance.choices(_SYLLABLES, k=4)).capitalize()] = None
    return list(found)


def sentence(chance, cast):
    first, second = chance.sample(cast, 2)
    return f"In {chance.randrange(1800, 1900)}, {first} {chance.choice(_VERBS)} {second} for a season."


def villages(count, people=6, sentences=8, seed=0):
    """A document on each village. Its people deal with each other, and one of them with the next village."""
    chance, everyone = random.Random(seed), names(count * people, seed)
    files = {}
    for number in range(count):
        cast = everyone[number * people :][:people]
        lines = [sentence(chance, cast) for _ in range(sentences)]
        lines.append(sentence(chance, [cast[0], everyone[(number + 1) % count * people]]))
        files[f"village-{number:02}.txt"] = " ".join(lines)
    return files

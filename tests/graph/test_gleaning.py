"""What a second reading is shown, and under whose name."""

import random

from graphrag_assets.graph.extraction.gleaning import GAP, passages_to_glean, seems_incomplete, sentences_of
from graphrag_assets.graph.extraction.units import MARK, Part, Unit
from tests.stories import names

ARGUMENT = (
    "Practice matters more than talent, because patience compounds while inspiration fades. "
    "Schools reward quick answers and punish careful wandering, which teaches children to avoid problems. "
    "Nobody becomes skilful without tolerating confusion for months. "
    "The young understand this better than students, since their mistakes are visible immediately. "
    "Examinations measure memory, whereas workshops measure judgement."
)


def conversation(*turns):
    """The first turn began in an earlier unit, so it has no label."""
    text, parts = "", []
    for speaker, said in turns:
        parts.append(Part(len(text), speaker))
        text += f"{speaker}: {said}\n" if text else f"{said}\n"
    return Unit("unit", "talk", "Talk", text.strip(), 0, 100, "2024-03", None, parts)


def gleaned(unit, known=(), pairs=(), descriptions=""):
    return MARK.sub("", passages_to_glean(unit, sentences_of(unit), known, pairs, descriptions))


def test_every_passage_is_under_the_name_of_whoever_said_it():
    for seed in range(20):
        chance, firms, turns = random.Random(seed), iter(names(20)), []
        for speaker in ["ANA", "BO", "ANA", "CY"]:
            choices = ["It rained.", "They left early.", "We met the firm {} then.", "she wrote to {} and"]
            said = [chance.choice(choices).format(next(firms)) for _ in range(chance.randint(1, 4))]
            turns.append((speaker, " ".join(said)))
        passages = gleaned(conversation(*turns)).split(GAP)
        for passage in passages:
            speaker, _, words = passage[1:].partition("] ")
            assert any(words in said for who, said in turns if who == speaker)


def test_known_names_that_share_a_sentence_are_read_again_until_they_are_related():
    unit = conversation((None, "It rained all day. That spring, Tessa Marlow sold the Orla Mill."))
    known = ["Tessa Marlow", "Orla Mill"]
    assert "sold the Orla Mill" in gleaned(unit, known)
    assert gleaned(unit, known, [("Orla Mill", "Tessa Marlow")]) == ""


def test_an_argument_with_no_names_is_read_again_unless_the_descriptions_hold_it():
    unit = conversation(("ANA", ARGUMENT))
    assert gleaned(unit) == f"[ANA] {ARGUMENT}"
    assert gleaned(unit, descriptions=ARGUMENT) == ""


def test_a_row_comes_with_its_header():
    table = "| firm | staff |\n|---|---|\n| the mill | 4 |\n| a shop in Lillevik | 9 |"
    assert gleaned(conversation((None, table))) == f"| firm | staff |{GAP}| a shop in Lillevik | 9 |"


def test_a_passage_that_opens_with_its_heading_shows_it_once():
    text = "## Orla Mill\n\nIt was sold to Tessa Marlow."
    unit = Unit("unit", "talk", "Talk", text, 0, 100, parts=[Part(0, None, "Sales > Orla Mill")])
    assert gleaned(unit) == f"# Sales\n{text}"


def test_the_second_half_of_a_split_job_is_told_its_own_speaker():
    unit = conversation(("ANA", "Yes, I do."), ("BO", ARGUMENT))
    first, second = unit.halves(unit.values())
    assert "start: ANA" in first["context"] and "start: BO" in second["context"]
    assert "Date: 2024-03" in second["context"] and "BO:" not in second["text"]


def is_incomplete(text, known, pointed=()):
    unit = Unit("unit", "talk", "Talk", text, 0, 600)
    return seems_incomplete(unit, sentences_of(unit) or (), known, pointed)


def test_many_absent_names_are_a_sign_and_one_is_not():
    crowd = names(12)
    text = " ".join(f"That year, {name} kept a stall." for name in crowd)
    assert is_incomplete(text, crowd[::2])
    assert not is_incomplete(text, crowd[1:])


def test_a_long_stretch_that_no_record_touches_is_a_sign_in_any_script():
    text = "灯塔守望着河口。" + "渔船每天清晨出海捕鱼。" * 9
    assert is_incomplete(text, ["灯塔"])
    assert not is_incomplete(text, ["灯塔", "渔船"])
    assert is_incomplete(ARGUMENT, [], pointed={1})
    assert not is_incomplete(ARGUMENT, [], pointed={1, 3})

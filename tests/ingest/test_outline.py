import json

import pytest

from graphrag_assets.ingest.chunking import split_documents
from graphrag_assets.ingest.structure.headings import section_paths
from graphrag_assets.ingest.structure.outline import Outline, placed
from graphrag_assets.nlp.outline import blocks, context_of, place_at, turns
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.tables import DOCUMENTS

STATUTE = """Gesetz über Leuchttürme (LeuchtG)
Ausfertigungsdatum: 05.02.1997

Erster Abschnitt
Allgemeine Vorschriften

§ 1 Zweck des Gesetzes
(1) Dieses Gesetz regelt den Betrieb von Leuchttürmen i. S. d. Art. 3 des Vertrags.
(2) Es gilt nicht für
1. Feuerschiffe,
2. Tonnen.
§ 2 (weggefallen)

Zweiter Abschnitt
Pflichten

§ 3a
Wartung
Der Wärter prüft das Feuer täglich.
§ 1 Abs. 2 gilt entsprechend.
§ 2 des Hafengesetzes bleibt unberührt.
"""
TERMS = "You must keep to all of these rules.\n" * 40


def units_of(text, size=300, path="a.txt", title="a", row=False, overlap=0, **metadata):
    document = {"id": "7" if row else path, "path": path, "title": title, "text": text}
    documents = DOCUMENTS.frame([document | {"metadata": json.dumps(metadata)}])
    return placed(split_documents(documents, size, overlap, TokenCounter()), documents).to_dicts()


def sections(text):
    return list(section_paths(Outline.of(text).headings))


def speakers(text):
    return [label.speaker for label in Outline.of(text).labels]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# A\n\n## B\nx\n### C\n## D ##\n```sh\n# no\n```", ["A", "A > B", "A > B > C", "A > D"]),
        ('# Use `A_B`\\-[it](x.md)<a name="u"></a> {#u}\ntext', ["Use A_B-it"]),
        ("Guide\n=====\n\nx\n\nSetup\n-----\n\ny\n\n---\n\nz", ["Guide", "Guide > Setup"]),
        (
            "=====\nTop\n=====\n\nOne\n===\n\nDeep\n~~~~\nx\n\nTwo\n===\n",
            ["Top", "Top > One", "Top > One > Deep", "Top > Two"],
        ),
        (
            "1 Scope\nAll ships.\n2 Rules\n2.1 Speed\nGo slowly.",
            ["1 Scope", "2 Rules", "2 Rules > 2.1 Speed"],
        ),
        (
            "CHAPTER I\n\nArticle 3\n\nTerms\n\nA ship floats.\n\nCHAPTER II\n\nIt sinks.",
            ["CHAPTER I", "CHAPTER I > Article 3 Terms", "CHAPTER II"],
        ),
        (
            "Section 1. The harbour shall close at dusk.\n\nSection 2. Fees are due.",
            ["Section 1", "Section 2"],
        ),
        (
            "ARTICLE 1 - TERMS\nAll agree.\nARTICLE 2- FEES\nAll pay.\nARTICLE 3 3D MODELS\nNone is sold.",
            ["ARTICLE 1 - TERMS", "ARTICLE 2- FEES", "ARTICLE 3 3D MODELS"],
        ),
        ("Pack:\n\n1. Rope\n2. Salt\n3. Tar\n\nThen sail.", []),
        ("Article 3 says that ships float.\n\nPart 2 was lost.\n\n12 Men went.", []),
        ("Chapter 1 Ships ........ 3\nChapter 2 Ports ........ 9", []),
    ],
)
def test_headings_give_section_paths(text, expected):
    assert sections(text) == expected


@pytest.mark.parametrize(
    ("fourth", "expected"),
    [
        ("4. 37SIGNALS PERSONNEL", ["4. 37SIGNALS PERSONNEL"]),
        ("4. 401(k) Plan", ["4. 401(k) Plan"]),
        ("4. Staff must keep all of it secret.", ["4"]),
        ("1. Keep it.\n\n2. Hide it.\n\n3. Lock it.\n\n4. Burn it.\n\n4. STAFF", ["4. STAFF"]),
        ("4. Keep it.\n\n4. STAFF", ["4. STAFF"]),
        ("4 ships may dock.", []),
        ("No stop ends this line\n4. STAFF", ["4. STAFF"]),
    ],
)
def test_a_numbered_outline_survives_an_odd_or_missing_heading(fourth, expected):
    before, after = ["1. TERMS", "2. DATA", "3. RIGHTS"], ["5. AUDITS", "6. LAW"]
    text = "".join(f"{line}\n\nIt is agreed.\n\n" for line in [*before, fourth, *after])
    assert sections(text) == [*before, *expected, *after]


def test_a_statute_is_divided_by_its_provisions_and_not_by_references_to_them():
    first, second = "Erster Abschnitt Allgemeine Vorschriften", "Zweiter Abschnitt Pflichten"
    assert sections(STATUTE) == [
        first,
        f"{first} > § 1 Zweck des Gesetzes",
        f"{first} > § 2 (weggefallen)",
        second,
        f"{second} > § 3a Wartung",
    ]
    [unit] = units_of(STATUTE)
    assert place_at(unit, STATUTE.index("täglich")) == ("1997-02-05", None, f"{second} > § 3a Wartung", None)


@pytest.mark.parametrize(
    "form",
    [
        "{name}: {said}\n",
        "{name}:\n\n{said}\n\n",
        "**{name}:** {said}\n\n",
        "**{name}**: {said}\n\n",
        "**{name}** (CFO): {said}\n\n",
        "{name}, Orla Mill Ltd.: {said}\n",
        "[00:01:02] {name}: {said}\n",
        "{name} (00:12): {said}\n",
        "{name} [00:12]:\n{said}\n",
        "{name}  0:12\n{said}\n\n",
        "00:00:01.000 --> 00:00:04.000\n<v {name}>{said}</v>\n\n",
        "{name} -- Chief Executive Officer\n\n{said}\n\n",
        "**{name}** -- *Analyst*\n\n{said}\n\n",
        "{name}\n{said}\n\n",
        "### {name}\n\n{said}\n\n",
        "{name}:{said}\n",
        "12/03/2024, 10:15 - {name}: {said}\n",
        "[3/12/24, 10:15:02\u202fAM] {name}: {said}\n",
        "[00:00:01.000 --> 00:00:04.000] {name}: {said}\n",
        "10:15:02 From {name} to Everyone:\n\t{said}\n",
        "00:01:02 {name}\n{said}\n",
        "- **{name}**: {said}\n",
        "[{name}] {said}\n",
        "<{name}> {said}\n",
        "{name} — {said}\n",
        "12   {name}: {said}\n",
    ],
)
def test_each_form_of_transcript_gives_its_speakers(form):
    names = ["Ana Berg", "Bo van Dijk"] * 2
    said = ["We grew.", "Why is that?", "I think demand rose.", "Thanks."]
    text = "".join(form.format(name=name, said=words) for name, words in zip(names, said, strict=True))
    assert speakers(text) == names and not sections(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ANA: Spending will follow demand.\nBO: Margins were flat.", ["ANA", "BO"]),
        ("ANA: Spending will follow demand. BO: Margins were flat.", ["ANA", "BO"]),
        ("Ana: Spending will follow demand.\n\nBo: Margins were flat.", ["Ana", "Bo"]),
        ("ANA: We grew.\nNote: A bell rang.\nBO: Why?\nRevenue: up 5%\nAna: Demand.", ["ANA", "BO", "ANA"]),
        ("MR. LUND: We grew.\nQ: Why?\nMR. LUND: I do not know.", ["MR. LUND", None, "MR. LUND"]),
        ("Speaker 1: Shall we?\nSpeaker 2: We shall.", ["Speaker 1", "Speaker 2"]),
        ("[10:01] ana: are we done?\n[10:02] bo_7: i think so", ["ana", "bo_7"]),
        ("王伟：我们增长了。\n李娜：为什么？", ["王伟", "李娜"]),
        ("[SPEAKER_0]: We grew.\n[SPEAKER_1]: Why?\n" * 2, ["SPEAKER_0", "SPEAKER_1"] * 2),
        ("ANA. We grew.\nBO. Why?\n" * 2, ["ANA", "BO"] * 2),
        ("[Applause] We grew.\n[Crosstalk] Why?\n" * 2, []),
        ("- Ana Berg: Wrote the parser.\n- Bo Lund: Drew the logo.\n" * 2, []),
        ("Note: It is slow.\n\nWarning: It is hot.\n\nNote: We said so.", []),
        ("Q: Can I stop it?\nA: Yes.\nQ: Do we pay?\nA: No.", []),
        ("Colour: red\nWeight: 3 kg\n\nColour: blue\nWeight: 4 kg\n", []),
        ("BACKGROUND: We knew little.\nMETHODS: We looked.\nRESULTS: We saw.", []),
        ("09:00 Welcome: coffee\n10:00 Keynote: ships\n12:00 Lunch: fish", []),
        ("CPU: The processor.\nGPU: It draws.\nRAM: Memory.\nSSD: A disk.\nNIC: A port.", []),
        ("Pros: It is fast.\nCons: It is loud.", []),
        ("Question: What is it?\nExplanation: A ship.\nQuestion: Why?\nExplanation: It floats.", []),
        ("## Pump\nTorque: We advise 5 Nm.\nFluid: Oil.\n" * 3, []),
        ("```\nANA: We grew.\nBO: Why?\n```", []),
    ],
)
def test_a_label_is_a_speaker_only_in_speech(text, expected):
    assert speakers(text) == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("ANA BERG/BO LUND/ANA/LUND", "ANA BERG/BO LUND/ANA BERG/BO LUND"),
        ("DR. ANA BERG/BO/DR. BERG/BO", "DR. ANA BERG/BO/DR. ANA BERG/BO"),
        ("ANA BERG/ANA LUND/BO/ANA", None),
        ("ANA BERG/ANA/ANA BERG/ANA", None),
        ("ANA BERG/BO/MR. BERG/MRS. BERG", None),
        ("ANA BERG/BO/MR. BERG/BO/ANA BERG", None),
        ("CUSTOMER SERVICE/BO/CUSTOMER/BO", None),
    ],
)
def test_a_short_name_joins_the_only_speaker_whom_it_can_mean(labels, expected):
    text = "".join(f"{label}: I count {n} ships.\n" for n, label in enumerate(labels.split("/")))
    assert speakers(text) == (expected or labels).split("/")


def test_a_continued_turn_brings_its_speaker_and_turns_divide_the_unit():
    text = "ANA: " + "We sold more rope. " * 30 + "\nBO: Margins were flat."
    last = units_of(text, size=100)[-1]
    assert "ANA" not in last["text"] and "Speaker at the start: ANA" in context_of(last)
    assert [turn.speaker for turn in turns(last)] == ["ANA", "BO"]
    assert text[turns(last)[1].start : turns(last)[1].end] == "BO: Margins were flat."


def test_a_row_names_its_speaker_in_a_field():
    assert units_of("Margins were flat.", row=True, Speaker="Bo Lund")[0]["speaker"] == "Bo Lund"


def test_a_continued_table_brings_its_header():
    text = "Crew\n\n| Name | Post |\n| --- | --- |\n" + "| Ana Berg | mate. Acting |\n" * 40
    first, *later = units_of(text, size=60)
    assert first["table_header"] is None and {unit["table_header"] for unit in later} == {"| Name | Post |"}


def test_pages_count_form_feeds_and_stay_out_of_the_context():
    text = "One.\n\f\n\n\f\nThree."
    [unit] = units_of(text, path="a.pdf")
    assert (unit["page"], place_at(unit, text.index("Three")).page) == (1, 3)
    assert context_of(unit) == "Title: a" and units_of("One.")[0]["page"] is None


def test_front_matter_gives_a_date_and_is_in_no_chunk():
    text = "---\ndate: 2024-03-05\n---\n# Leave\n\nStaff get 28 days."
    [unit] = units_of(text, path="a.md", title="Leave", date="2024-03-05")
    assert unit["text"] == text[unit["start_char"] :] == "# Leave\n\nStaff get 28 days."
    assert context_of(unit) == "Title: Leave\nDate: 2024-03-05"


def test_front_matter_that_gave_no_metadata_is_kept():
    text = "---\nowner: [Ana\n---\nStaff get 28 days."
    assert units_of(text, path="a.md")[0]["text"] == text


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"date": "2024-03-05T23:10:00+01:00", "path": "2020-01-01.txt"}, "2024-03-05"),
        ({"Published At": "Tue, 5 Mar 2024 10:00:00 GMT", "updated": "2025-01-01"}, "2024-03-05"),
        ({"createdDateTime": "Tue Mar 5 10:00:00 +0000 2024"}, "2024-03-05"),
        ({"dc:date": "2024-Mar-05"}, "2024-03-05"),
        ({"Date of meeting": "2024 March 5"}, "2024-03-05"),
        ({"Erstellungsdatum": "05.03.2024", "text": "Guten Tag."}, "2024-03-05"),
        ({"publication_year": 2019}, "2019"),
        ({"year": 2019}, "2019"),
        ({"created_utc": 1709640000}, "2024-03-05"),
        ({"date": "25/12/2024"}, "2024-12-25"),
        ({"date": "01/02/2024"}, None),
        ({"date": "2024-02-30"}, None),
        ({"date": "FY2024 Q1"}, None),
        ({"due_date": "2024-03-05", "birth_date": "1950-01-01"}, None),
        ({"path": "minutes_2024-03-05.txt"}, "2024-03-05"),
        ({"path": "20240305-minutes.txt"}, "2024-03-05"),
        ({"path": "report-2024-03.txt"}, "2024-03"),
        ({"path": "season-2011-12.txt"}, None),
        ({"path": "call-FY2024-Q1.txt", "title": "Windows 2000"}, None),
        ({"path": "export-2024-03-05.csv", "row": True}, None),
        ({"text": "Earnings call\nThursday April 27th, 2017\n\nGood day."}, "2017-04-27"),
        (
            {"text": "Acme Inc. (ACME) Q1 2024 Earnings Call April 25, 2024 5:30 PM ET\n\nHello."},
            "2024-04-25",
        ),
        ({"text": "Kiel, den 5. März 2024\n\nGuten Tag."}, "2024-03-05"),
        ({"text": "# Minutes\n\n**Date:** 5 March 2024\n\nWe met."}, "2024-03-05"),
        ({"text": "会议记录\n2024年3月5日\n\n开会。"}, "2024-03-05"),
        ({"text": "Minutes\n01.02.2024\n\nWe met in the hall."}, None),
        ({"text": "Ana was born on 5 March 1950.\n\nShe sailed."}, None),
        ({"text": "Results for the quarter ended June 30, 2024\n\nWe grew."}, None),
        ({"text": "Minutes\nNext meeting: 5 March 2024\n\nWe met."}, None),
        ({"text": "Changes so far\n## 2024-03-05\nFixed it all at last.\n## 2024-01-01\nBegun."}, None),
        ({"text": "Протокол\n12 марта 2023 г.\n\nМы встретились."}, "2023-03-12"),
        ({"text": "Memo\n5 March 2024\n\nHello.", "file_created": "2013-01-01"}, "2024-03-05"),
        ({"file_created": "2013-01-01"}, None),
        ({"start_time": "2024-03-05T10:00:00Z", "end_time": "2024-03-06T10:00:00Z"}, "2024-03-05"),
        ({"start_date": "2024-03-05"}, None),
        ({"text": "Протокол\nДата: 12 марта 2023 г.\n\nМы встретились."}, "2023-03-12"),
        ({"text": "Протокол заседания от 12 марта 2023 г.\n\nМы встретились."}, "2023-03-12"),
        ({"text": "Protokół\n12 października 2023\n\nByło zimno."}, "2023-10-12"),
        ({"text": "Protokół\n12 listopada 2023\n\nByło zimno."}, None),
        ({"title": "Mart 2020"}, None),
        ({"text": TERMS + "Effective date: **October 11, 2017**\n" + TERMS}, "2017-10-11"),
        ({"text": TERMS * 5 + "Last updated: 5 March 2024"}, "2024-03-05"),
        ({"text": TERMS * 5 + "Effective date: 5 March 2024\n" + TERMS}, None),
        ({"text": TERMS + "Effective date: 5 March 2024\n" + TERMS + "Effective date: 1 May 2024"}, None),
        ({"text": TERMS + "The new fee is effective 5 March 2024.\nDate: 6 March 2024"}, None),
    ],
)
def test_a_date_is_stated_and_never_guessed(given, expected):
    assert units_of(**{"text": "We met."} | given)[0]["date"] == expected


def test_blocks_name_each_part_of_a_text():
    parts = {
        "---\na: b\n---": "front_matter",
        "# A": "heading",
        "Pack these\nthings:": "paragraph",
        "- rope\n\n  long\n- tar": "list",
        "a | b\n--|--\n1 | 2": "table",
        "```\n# x\n\n- y\n```": "code",
        "Run:": "paragraph",
        "    go()\n\n    stop()": "code",
    }
    text = "\n\n".join(parts)
    found = [(text[block.start : block.end], block.kind) for block in blocks(text)]
    assert found == [(part.strip(), kind) for part, kind in parts.items()]


def test_a_row_of_an_older_store_has_no_place():
    unit = {"text": "Hello.", "start_char": 4, "title": None, "outline": None}
    assert place_at(unit, 5) == (None,) * 4 and turns(unit) == [(4, 10, None)] and not context_of(unit)

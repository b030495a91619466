"""Captions, transcripts and chat; and questions about who said what."""

import io
import json
import random

import docx
import pytest

from graphrag_assets import Index
from graphrag_assets.ingest.structure.speakers import Spoken, find_labels, listed_speakers, written_turns
from tests.ingest.reading import read, refusal, rows, texts
from tests.ingest.speakers import credits
from tests.project import Project

ANA, BO = "Ana Berg", "Bo Lind"
CUES = [
    (ANA, "We should move the boiler inspection"),
    (ANA, "to the ninth of May."),
    (BO, "The inspector is away in May, so I prefer June."),
    (ANA, "Then June it is."),
]
TURNS = f"{ANA}: {CUES[0][1]} {CUES[1][1]}\n\n{BO}: {CUES[2][1]}\n\n{ANA}: {CUES[3][1]}"
TIMES = "00:00:0{n}.000 --> 00:00:0{n}.900"
VOICED = "5c1e/1{n}-0\n" + TIMES + "\n<v {name}>{said}</v>"
OLD_TEAMS = "0:0:{n}.0 --> 0:0:{n}.510\n{name}\n{said}"
USERS = [{"id": "U1", "name": "ana", "real_name": ANA}, {"id": "U2", "profile": {"real_name": BO}}]


def transcript(name, form):
    cues = [form.format(n=n, name=speaker, said=said) for n, (speaker, said) in enumerate(CUES)]
    if not name.endswith(".docx"):
        return {name: "WEBVTT\n\nNOTE a remark\n\n" * ("<v" in form or "vtt" in name) + "\n\n".join(cues)}
    document = docx.Document()
    for cue in cues:
        document.add_paragraph(cue)
    document.save(saved := io.BytesIO())
    return {name: saved.getvalue()}


def slack(*messages):
    day = [{"ts": f"{number}.0"} | message for number, message in enumerate(messages, 1)]
    return {"users.json": json.dumps(USERS), "channels.json": "[]", "ops/2025-03-04.json": json.dumps(day)}


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("teams.vtt", VOICED),
        ("renamed.txt", VOICED),
        ("zoom.vtt", "{n}\n" + TIMES + "\n{name}: {said}"),
        ("a.srt", "{n}\n" + TIMES.replace(".", ",") + "\n{name}: <i>{said}</i>"),
        ("old-teams.docx", OLD_TEAMS),
        ("old-teams.docx", OLD_TEAMS.replace("\n", "\n\n")),
        ("teams.docx", "\n{name}   0:0{n}\n{said}"),
        ("zoom.txt", "[{name}] 10:15:0{n}\n{said}"),
    ],
)
def test_cues_are_joined_into_turns(tmp_path, name, form):
    assert texts(read(tmp_path, transcript(name, form))) == [TURNS]


def captions(*cues):
    return {
        "a.vtt": "WEBVTT\n\n"
        + "\n\n".join(f"00:0{n}.000 --> 00:0{n + 1}.000\n{cue}" for n, cue in enumerate(cues))
    }


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (
            [" \nwe<00:00:00.500><c> sail</c>", "we sail\n ", "we sail\nat dawn", "at dawn\ntoday"],
            "we sail at dawn today",
        ),
        (["we", "we sail", "we sail at dawn"], "we sail at dawn"),
        (["No.", "No.", "It costs", "20", "if a &lt; b."], "No. No. It costs 20 if a < b."),
        (["<v 王伟>好。"], "王伟: 好。"),
        (["<v ana>Yes.", "Who?"], "ana: Yes.\n\nUnknown speaker: Who?"),
    ],
)
def test_captions_say_each_thing_once(tmp_path, cues, expected):
    assert texts(read(tmp_path, captions(*cues))) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "Welcome   9:00\nCoffee.\nBreak   10:00\nTea.\nBreak   11:00\nCake.",
        "A cue looks like this:\n\n00:01.000 --> 00:02.000\n<v Ana>Hello",
    ],
)
def test_other_text_with_times_stays_as_written(tmp_path, text):
    assert texts(read(tmp_path, {"a.txt": text})) == [text]


def test_captions_without_times_are_refused(tmp_path):
    assert "no line of times" in refusal(read(tmp_path, {"a.srt": "Hello there."}))


def test_written_turns_give_back_their_speakers_whatever_is_said():
    names = ["Berg, Ana (HR)", "bo_7", "李娜", "Note", None]
    lines = ["bo_7: I agree.", "Note (x): no", "# Plan", "```", "", "Unknown speaker: hi", "Yes."]
    chance = random.Random(0)
    for _ in range(100):
        said = ["\n".join([*chance.choices(lines, k=3), "End."]) for _ in range(chance.randint(1, 4))]
        turns = [Spoken(names[0], "Hi.")] + [
            Spoken(chance.choice(names), one, chance.choice(["", "x"])) for one in said
        ]
        text, fields = written_turns(turns)
        assert [label.speaker for label in find_labels(text, [], listed_speakers(fields))] == [
            t.speaker for t in turns
        ]


def test_slack_messages_read_as_they_are_shown(tmp_path):
    export = slack(
        {
            "user": "U1",
            "text": "<!here> see <https://x.org/a?b&amp;c|the plan> in <#C1|ops>, ~not~ now",
            "thread_ts": "1.0",
        },
        {"user": "U2", "subtype": "channel_join", "text": "<@U2> has joined"},
        {
            "subtype": "bot_message",
            "username": "pager",
            "attachments": [{"fields": [{"title": "Disk", "value": "full"}]}],
        },
        {"user": "U2", "text": "&gt; April\nJune", "thread_ts": "1.0", "files": [{"name": "a.pdf"}]},
        {
            "user": "U2",
            "text": "Look",
            "thread_ts": "0.5",
            "attachments": [{"is_share": True, "author_id": "U1", "text": "May"}],
        },
    )
    only_joins = json.dumps([{"subtype": "channel_join"}])
    reading = read(tmp_path, export | {"ops/2025-03-05.json": only_joins})
    [(_, title, text)] = rows(reading)
    assert title == "#ops" and not reading.problems
    assert text.split("\n\n") == [
        "Ana Berg: @here see the plan (https://x.org/a?b&c) in #ops, ~~not~~ now",
        "Bo Lind (in the thread):\n> April\nJune\n[File: a.pdf]",
        "pager: Disk: full",
        "Bo Lind (in an earlier thread): Look",
        "Ana Berg (shared message): May",
    ]
    assert credits(reading, "April", "June", "full", "May") == [[None, BO, "pager", ANA]]
    assert "ops/2025-03-05.json" in [one.item for one in reading.discards]


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    reply = (
        "From: Bo Lind <bo@example.org>\nTo: Ana Berg <ana@example.org>\n"
        "Date: Tue, 4 Mar 2025 09:12:00 +0100\nSubject: Re: Launch\n\n"
        "No. The launch must wait until June, because the hull is not certified.\n\n"
        "On Mon, 3 Mar 2025 at 16:40, Ana Berg <ana@example.org> wrote:\n"
        "> I think the launch should go ahead in April.\n> The caterers are booked.\n"
    )
    chat = slack(
        {"user": "U1", "text": "<@U2> owns the pager this week &amp; next."},
        {"user": "U2", "text": "The database failover is set for Sunday."},
    )
    project = Project(tmp_path_factory.mktemp("office"))
    project.write({"reply.txt": reply} | chat | transcript("teams.vtt", VOICED)).index(dagster=False)
    return Index.open(project.store.root)


@pytest.mark.parametrize(
    ("question", "words", "speaker", "date"),
    [
        ("What did Bo Lind say about the launch?", "must wait until June", BO, "2025-03-04"),
        ("What did Ana Berg say about the boiler inspection?", "inspection to the ninth of May", ANA, None),
        ("Who owns the pager this week?", "Bo Lind owns the pager this week & next", ANA, "2025-03-04"),
    ],
)
def test_an_answer_quotes_the_one_who_said_it(office, question, words, speaker, date):
    answer = office.ask(question)
    first = answer.citations[0]
    assert words in first.quote and (first.speaker, first.date) == (speaker, date)
    assert "April" not in answer.text

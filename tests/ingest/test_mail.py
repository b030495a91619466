import random
from email.message import EmailMessage
from pathlib import Path

import pytest

from tests.ingest.reading import items, metadata, read, refusal, rows, texts
from tests.ingest.speakers import credits

HEAD = (
    "From: Bo Lind <bo@example.org>\nTo: Ana Berg <ana@example.org>\n"
    "Date: Tue, 4 Mar 2025 00:12:00 +0100\nSubject: Re: Launch\n"
)
ANA, BO = "Ana Berg", "Bo Lind"
WROTE = "On Mon, 3 Mar 2025 at 16:40, Ana Berg <ana@example.org> wrote:"
OUTLOOK = (
    "From: Ana Berg [mailto:ana@example.org]\nSent: Monday, March 3, 2025 4:40 PM\nTo: Bo\nSubject: Launch"
)


def mail(body="Wait.", subject="Launch", **attachments):
    message = EmailMessage()
    message["From"], message["Subject"] = "Bo Lind <bo@example.org>", subject
    message.set_content(body)
    for name, content in attachments.items():
        kind = {"maintype": "application", "subtype": "octet-stream"} if isinstance(content, bytes) else {}
        message.add_attachment(content, filename=name.replace("_", "."), **kind)
    return message


def mailbox(*messages):
    return "".join(f"From bo@example.org Tue Mar  4 09:12:00 2025\n{one}\n\n" for one in messages)


@pytest.mark.parametrize(
    ("quote", "author"),
    [
        (f"{WROTE}\n> April", ANA),
        ("On Mon, Mar 3, 2025 at 4:40\u202fPM Ana Berg <\nana@example.org> wrote:\n\n> April", ANA),
        ("> On 3 Mar 2025, at 16:40, Ana Berg <ana@example.org> wrote:\n>\n> April", ANA),
        ("On 3/3/25 4:40 PM, Ana Berg wrote:\n\nApril", ANA),
        ("Am 03.03.2025 um 16:40 schrieb Ana Berg:\n> April", ANA),
        ("Ana Berg <ana@example.org> schrieb am Mo., 3. März 2025, 16:40:\n> April", ANA),
        ("Le lun. 3 mars 2025 à 16:40, Ana Berg <ana@example.org> a écrit\xa0:\n> April", ANA),
        ("пн, 3 мар. 2025 г. в 16:40, Анна Берг <ana@example.org>:\n> April", "Анна Берг"),
        ("Ana Berg wrote:\n> April", ANA),
        ("On Monday you wrote:\n> April", None),
        ("> April", None),
        (f"{WROTE}\n>> April\n> Indeed.", None),
        (f"{WROTE}\n> Cy Dahl wrote:\n> > Hello.\n> April", ANA),
        (f"{WROTE}\n> Hello.\n\nApril\n\n> Bye.", BO),
        (f"{WROTE}\n> {'word ' * 14}\nin April\n> Bye.", ANA),
        (f"-----Original Message-----\n{OUTLOOK}\n\nApril", ANA),
        (f"________________________________\n{OUTLOOK}\n\n# Plan\n\nApril", ANA),
        (f"{OUTLOOK}\n\nHello.\n[BL] April\nBye.", BO),
        (f"See my answers in red.\n\n{OUTLOOK}\n\nApril", None),
        ("Von: Berg, Ana\nGesendet: Montag\nAn: Bo\nBetreff: Start\n\nApril", "Berg, Ana"),
        (
            "Begin forwarded message:\n\n> From: ana@example.org\n> Subject: Launch\n>\n> April",
            "ana@example.org",
        ),
        ("---------- Forwarded message ---------\nApril", None),
        ("In 2019 the auditor wrote:\n\nApril", BO),
        ("From: Oslo\nTo: Bergen\nDate: 4 May\n\nApril", BO),
        ("Ana: I book the room in April.\nCy: We pay.", BO),
    ],
)
def test_quoted_text_is_credited_to_its_author_or_to_nobody(tmp_path, quote, author):
    text = f"{HEAD}\nJune\n\n{quote}\n"
    reading = read(tmp_path, {"a.eml": text, "b.txt": text})
    assert credits(reading, "June", "April") == [[BO, author]] * 2


@pytest.mark.parametrize(
    "quote",
    [
        f"<div>{WROTE.replace('<', '&lt;')}</div><blockquote><p>Hi</p>April</blockquote>",
        "<hr><p><b>From:</b> Ana Berg<br><b>Sent:</b> Monday<br><b>Subject:</b> Launch</p><p>April</p>",
        "<table><tr><th>Subject:<td>Launch<tr><th>From:<td>Ana Berg<tr><th>To:<td>Bo</table>April",
    ],
)
def test_html_mail_keeps_its_quotes_apart(tmp_path, quote):
    message = mail("View this in HTML.")
    message.add_alternative(f"<p>June</p>{quote}", subtype="html")
    reading = read(tmp_path, {"a.eml": bytes(message)})
    assert credits(reading, "June", "April") == [[BO, ANA]] and "View" not in texts(reading)[0]


def test_headers_and_bodies_are_decoded(tmp_path):
    raw = (
        "From: Åsa <asa@example.org>\nSubject: =?iso-8859-1?q?Sj=F6s=E4ttning?=\n"
        "Date: Tue, 4 Mar 2025 00:12:00 +0100\nContent-Transfer-Encoding: quoted-printable\n"
        "Content-Type: text/plain; charset=iso-8859-1; format=flowed\n\nIt costs=20\n=805.\n"
    )
    reading = read(tmp_path, {"a.eml": raw})
    [(_, title, text)] = rows(reading)
    assert title == "Sjösättning" and text.endswith("\n\nIt costs €5.")
    assert metadata(reading) == [{"from": "Åsa <asa@example.org>", "date": "2025-03-04T00:12:00+01:00"}]


def test_an_outlook_file_gives_its_message_and_attachment(tmp_path):
    reading = read(tmp_path, {"a.msg": Path(__file__).with_name("launch.msg").read_bytes()})
    assert [row[:2] for row in rows(reading)] == [("a.msg", "Re: Launch"), ("a.msg#hull.txt", "hull")]
    assert credits(reading, "June, Åsa", "April")[0] == [BO, ANA]
    assert metadata(reading)[0]["date"].startswith("2025-03-04")
    assert metadata(reading)[0]["to"] == "Ana Berg <ana@example.org>"


def test_attachments_name_their_message_or_are_listed(tmp_path):
    inner = mail("Inner.", note_txt=b"A note.")
    table = b"id,text\n7,A row.\n"
    message = mail(old_eml=inner, rows_csv=table, tool_exe=b"MZ", bad_docx=b"PK" * 50, pay_md=b"Secret.")
    reading = read(tmp_path, {"a.eml": bytes(message)}, exclude=["pay.*"])
    holders = [one.get("attached_to") for one in metadata(reading)]
    assert dict(zip(reading.documents["id"], holders, strict=True)) == {
        "a.eml": None,
        "a.eml#old.eml": "a.eml",
        "a.eml#old.eml#note.txt": "a.eml#old.eml",
        "a.eml#rows.csv#7": "a.eml",
    }
    assert [one.reason.split("'")[1] for one in reading.discards] == ["tool.exe", "bad.docx", "pay.md"]
    assert not reading.problems


def test_messages_are_read_five_attachments_deep(tmp_path):
    message = mail()
    for _ in range(7):
        message = mail(old_eml=message)
    reading = read(tmp_path, {"a.eml": bytes(message)})
    assert reading.documents.height == 6 and "limit" in reading.discards[0].reason


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ("Just some words.", "no mail"),
        (f"{HEAD}Content-Type: application/pkcs7-mime\n\nAAAA", "encrypted"),
        (HEAD + "Content-Type: message/rfc822\n\n" * 40, "30 deep"),
        (f"{HEAD}Content-Type: multipart/mixed; boundary=b\n\n" + "--b\n\nx\n" * 1100, "1,000"),
        (f"Cc: {'a, ' * 40_000}\n{HEAD}\nx", "100,000"),
    ],
    ids=lambda value: value[-9:],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, raw, reason):
    assert reason in refusal(read(tmp_path, {"a.eml": raw}))


def test_a_mailbox_spares_the_rest_and_its_messages_keep_their_ids(tmp_path):
    messages = [
        f"Message-ID: <{n}@x>\n" * (n % 2) + f"{HEAD}\nNo. {n}.\n\nFrom now on.\n>From me." for n in range(6)
    ]
    before = rows(read(tmp_path, {"a.mbox": mailbox(*messages)}))
    assert len(before) == 6 and all(text.endswith("From now on.\nFrom me.") for *_, text in before)
    random.Random(0).shuffle(messages)
    same_id = f"Message-ID: <1@x>\n{HEAD}\nOther words."
    deleted = f"X-Mozilla-Status: 0009\n{HEAD}\nGone."
    after = read(tmp_path, {"a.mbox": mailbox("Rubbish", *messages, messages[0], same_id, deleted)})
    assert set(before) < set(rows(after)) and after.documents.height == 7
    assert items(after) == ["a.mbox:1"] and len(after.discards) == 2


def test_a_message_that_breaks_keeps_its_last_version(project):
    messages = [f"Message-ID: <{n}@x>\n{HEAD}\nShip {n} sails." for n in range(2)]
    project.write({"a.mbox": mailbox(*messages)}).index(dagster=False)
    broken = "Content-Type: multipart/encrypted\n" + messages[1]
    project.write({"a.mbox": mailbox(messages[0], broken)}).index(dagster=False)
    assert project.rows("SELECT speaker, date FROM text_units") == [(BO, "2025-03-04")] * 2
    assert "last version is kept" in project.rows("SELECT reason FROM failures")[0][0]


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_mailbox_reads_the_same_with_any_line_ends(tmp_path, line_end):
    text = mailbox(f"{HEAD}\nJune,\nor July.", f"{HEAD}\nApril.")
    expected = texts(read(tmp_path, {"a.mbox": text}))
    assert texts(read(tmp_path, {"a.mbox": text.replace("\n", line_end)})) == expected and len(expected) == 2

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrag_assets.errors import UsageError
from graphrag_assets.ingest.decoding import decode
from tests.ingest.reading import read, refusal, texts

WESTERN = "Zoë paid £5 at the café in Tromsø – “too much”, she said.\n"
UKRAINIAN = "Корабель стояв у кризі всю зиму, і люди чекали на весну.\n"
CHINESE = "探险队在冰上度过了整个冬天，等待春天的到来。\n"
JAPANESE = "探検隊は氷の上で冬を過ごし、春が来るのを待ちました。\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["Plain words\n", WESTERN, UKRAINIAN, CHINESE, "𠮷野 🐧 landed\n"])
def test_unicode_reads_with_or_without_a_mark(text, encoding, mark):
    assert decode((mark + text).encode(encoding)).text == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", WESTERN),
        ("cp1252", "Café Müller à Zürich, señor"),
        ("cp1252", "São Paulo"),
        ("cp1252", "Hélène"),
        ("cp1250", "Loď zůstala celou zimu v ledu a muži čekali, až přijde jaro a moře se otevře."),
        ("cp1251", UKRAINIAN),
        ("koi8-u", UKRAINIAN),
        ("cp1253", "Το πλοίο έμεινε στον πάγο όλο τον χειμώνα."),
        ("cp1254", "Gemi bütün kış buzun içinde kaldı ve denizciler baharın gelişini sabırla bekliyordu."),
        ("gbk", CHINESE),
        ("cp950", "探險隊在冰上度過了整個冬天，等待春天的到來。"),
        ("cp932", JAPANESE),
        ("euc-jp", JAPANESE),
        ("iso2022-jp", JAPANESE),
        ("cp949", "탐험대는 얼음 위에서 겨울을 보내며 봄이 오기를 기다렸습니다."),
    ],
)
def test_a_code_page_is_guessed_and_reported(encoding, text):
    decoded = decode(text.encode(encoding))
    assert decoded.text == text
    assert "--encoding" in decoded.warning


def test_the_evidence_for_a_code_page_may_come_late():
    text = "plain words\n" * 30_000 + UKRAINIAN * 20
    assert decode(text.encode("cp1251")).text == text


def test_any_line_end_becomes_a_line_feed_and_nothing_else_changes():
    assert (
        decode(" a\r\nb\rc\r\r\nd\x0c\u2028e\u0301 \n\n".encode()).text == " a\nb\nc\nd\x0c\u2028e\u0301 \n\n"
    )


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff")), st.data())
def test_any_text_survives_each_unicode_encoding(text, data):
    encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
    assert decode(text.encode(encoding))[:2] == (text, None)


def test_a_stray_byte_or_a_cut_character_does_not_garble_utf8():
    decoded = decode(UKRAINIAN.encode() + b"caf\xe9 " + "終".encode()[:2])
    assert decoded.text == UKRAINIAN + "café \ufffd"
    assert "stray" in decoded.warning


def test_the_flag_overrides_the_guess_but_spares_unicode_files(tmp_path):
    files = {"a.txt": "Łódź".encode("cp852"), "b.txt": "Łódź".encode(), "c.txt": "Łódź".encode("utf-16")}
    assert texts(read(tmp_path, files, encoding="cp852")) == ["Łódź"] * 3


def test_a_flag_that_does_not_fit_names_the_line(tmp_path):
    reason = refusal(read(tmp_path, {"a.txt": b"one\ncaf\xe9 noir"}, encoding="utf-8"))
    assert "line 2" in reason
    assert "--encoding" in reason


@pytest.mark.parametrize("name", ["klingon", "base64", "rot13"])
def test_an_unknown_encoding_is_a_usage_error(tmp_path, name):
    with pytest.raises(UsageError, match=name):
        read(tmp_path, {"a.txt": "x"}, encoding=name)


def test_many_guesses_make_one_warning(tmp_path):
    (warning,) = read(tmp_path, {f"{n}.txt": WESTERN.encode("cp1252") for n in range(5)}).warnings
    assert warning.startswith("5 files: read as cp1252")
    assert warning.endswith("0.txt, 1.txt, 2.txt, 3.txt, 4.txt.")


@pytest.mark.parametrize(
    "content",
    [
        random.Random(0).randbytes(4000),
        bytes(500),
        bytes(range(256)),
        b"%PDF-1.7\n1 0 obj",
        b"\x00\x01\x02\x03",
    ],
    ids=["random", "zeros", "every byte", "pdf", "short"],
)
def test_a_binary_file_is_refused(tmp_path, content):
    assert "binary" in refusal(read(tmp_path, {"a.txt": content}))


@pytest.mark.parametrize("content", [b"", b" \r\n", b"\xef\xbb\xbf", b"\xff\xfe"])
def test_an_empty_file_is_refused(tmp_path, content):
    assert "empty" in refusal(read(tmp_path, {"a.txt": content}))


def test_nuls_and_lone_surrogates_reach_parquet(tmp_path):
    record = r'{"id": "\ud800", "title": "\udc00", "text": "a\ud83d b\u0000", "\ud800": ["\ud800"]}'
    files = {"a.txt": b"one\0two", "b.jsonl": record, "c.txt": b"\xff\xfex\0\0\xd8y\0"}
    reading = read(tmp_path, files)
    reading.documents.write_parquet(tmp_path / "out.parquet")
    assert texts(reading) == ["a\ufffd b\0", "one\0two", "x\ufffdy"]

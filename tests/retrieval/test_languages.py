import json

import pytest

from graphrag_assets import Index
from graphrag_assets.nlp.language import detect, detect_among
from graphrag_assets.nlp.stems import stem
from graphrag_assets.nlp.terms import terms
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.retrieval.segments import Languages
from graphrag_assets.retrieval.writer import SEGMENTS, language_codes
from tests.project import Project

TEXTS = {
    "en-ferry": "The ferry leaves the harbour at dawn, and it carries twelve passengers to the island.",
    "en-bread": "The baker kneads the dough at night, and she sells the loaves from a stall.",
    "de-notice": "Die Kündigungsfrist für eine Wohnung beträgt drei Monate, wenn nichts vereinbart ist.",
    "de-houses": "Die alten Häuser am Fluss wurden nach dem Hochwasser von der Firma Norvik erneuert.",
    "es-song": "Los niños cantaban en la plaza mientras sus abuelos los miraban desde el balcón.",
    "es-wheat": "El trigo se cosecha en verano y se guarda en los graneros del pueblo hasta el invierno.",
    "fi-house": "Taloissamme on kylmä talvella, koska ikkunat ovat vanhoja ja ne pitäisi vaihtaa.",
    "tr-books": "Öğrenciler kitaplarını kütüphaneden ödünç aldı ve bir hafta sonra geri getirdi.",
    "ru-bridge": "Рабочие построили новый мост через реку, и теперь по нему ходят тяжёлые поезда.",
    "uk-garden": "Бабуся щоранку поливає квіти у своєму садку, а потім іде на ринок по свіжі ягоди.",
    "zh-tea": "这个村子的农民每年春天采摘茶叶，然后卖到城里。",
    "zh-rail": "新的铁路连接了两个港口，货物运输的时间缩短了一半。",
    "ja-snow": "北海道では冬に雪がたくさん降るので、学校が休みになることがあります。",
    "th-rice": "ชาวนาปลูกข้าวในฤดูฝนและเก็บเกี่ยวในฤดูหนาว",
    "th-flood": "น้ำท่วมถนนหลายสายทำให้รถติดตลอดทั้งวัน",
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, clean_environment):
    project = Project(tmp_path_factory.mktemp("mixed"))
    rows = [json.dumps({"id": key, "text": text}) for key, text in TEXTS.items()]
    project.write({"rows.jsonl": "\n".join(rows)}).index(dagster=False)
    return project


@pytest.fixture(scope="module")
def mixed_index(mixed):
    return Index.open(mixed.store.root)


def test_each_text_unit_records_its_language(mixed):
    assert dict(mixed.rows("SELECT document_id, language FROM text_units")) == {k: k[:2] for k in TEXTS}


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("El Festín de Medianoche is a 1958 film.", "und"),
        ("Le Retour de l'enfant is a film that was directed by Anne Morel.", "en"),
        ("The word 茶 means tea, and чай is the same word.", "en"),
        ("使用 kubectl apply 命令部署这个服务，然后检查状态。", "zh"),
        ("Das ist der Aufruf, den du brauchst:\n```\nfor the in of and that with the\n```", "de"),
        ("DER ZUG FÄHRT HEUTE NICHT, WEIL DIE STRECKE GESPERRT IST.", "de"),
        ("12,5 | 13,7 | 2024-01-01", "und"),
        ("", "und"),
    ],
)
def test_names_code_and_figures_do_not_decide_the_language(text, language):
    assert detect(text) == language


def test_a_short_question_needs_less_evidence_for_a_language_of_the_collection():
    assert detect_among("Kosten der Reise", ["de", "en"]) == "de"
    assert detect_among("Kosten der Reise", ["en"]) == "und"
    assert detect_among("Who is a director in Italy?", ["it", "en"]) == "en"


def test_keywords_are_taken_to_be_english_only_where_the_collection_has_english():
    assert Languages(language_codes(["fr", "de", "de"])).of_question("Reisekosten") == "de"
    assert Languages(language_codes(["en", "de", "de"])).of_question("Reisekosten") == "en"


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("Which boat takes people across the water?", "en-ferry"),
        ("Wie lang ist die Frist?", "de-notice"),
        ("Haus", "de-houses"),
        ("What did Norvik do?", "de-houses"),
        ("¿Quién cantó?", "es-song"),
        ("talossa", "fi-house"),
        ("kitap nerede?", "tr-books"),
        ("Кто строил мосты?", "ru-bridge"),
        ("Хто поливав садок?", "uk-garden"),
        ("什么时候采茶？", "zh-tea"),
        ("雪はいつ降りますか", "ja-snow"),
        ("ปลูกข้าวเมื่อไร", "th-rice"),
    ],
)
def test_a_mixed_collection_is_searched_in_each_language_by_other_forms_of_its_words(
    mixed_index, question, wanted
):
    first, second = mixed_index.retrieve(question, k=2)
    assert first.document_id == wanted
    assert first.score > second.score


def test_an_answer_without_a_model_quotes_a_sentence_that_has_only_other_forms(mixed_index):
    assert "cantaban" in mixed_index.ask("¿Dónde cantó el niño?").text


def test_the_english_embedder_is_given_only_english(mixed):
    embedded = "SELECT u.document_id FROM embeddings e JOIN text_units u USING (id) ORDER BY 1"
    assert mixed.column(embedded) == ["en-bread", "en-ferry"]


def test_text_units_of_an_old_store_are_searched_without_a_language(mixed, monkeypatch):
    build, tables = SEGMENTS["units"]

    def without_language(documents, units, mentions):
        return build(documents, units.with_columns(language=units["language"].clear(units.height)), mentions)

    monkeypatch.setitem(SEGMENTS, "units", (without_language, tables))
    monkeypatch.setattr(Reader, "_parts", lambda *_: [])
    index = Index.open(mixed.store.root)
    assert index.retrieve("Wann war das Hochwasser?", k=1)[0].document_id == "de-houses"
    assert index.retrieve("铁路连接了什么？", k=1)[0].document_id == "zh-rail"


def test_turkish_capitals_are_lowered_in_the_turkish_way():
    assert stem("IŞIKLAR", "tr") == stem("ışıklar", "tr")


def test_thai_is_read_in_threes_whichever_way_its_vowels_are_encoded():
    assert "น\u0e49\u0e4dาท\u0e48" in terms("น้ำท่วม")

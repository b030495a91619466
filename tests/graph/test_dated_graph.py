import io
import json
from datetime import datetime

import docx
from pypdf import PdfWriter

from tests.ingest.reading import write
from tests.ingest.test_binary_formats import pdf
from tests.ingest.test_pdf import lines

SAID = "Ana Berg sailed with Carl Holm."


def word_file(created=None):
    document = docx.Document()
    document.add_paragraph(SAID)
    if created:
        document.core_properties.created = created
    document.save(stream := io.BytesIO())
    return stream.getvalue()


def pdf_file(created):
    writer = PdfWriter(clone_from=io.BytesIO(pdf(lines(SAID))))
    writer.add_metadata({"/CreationDate": created})
    writer.write(stream := io.BytesIO())
    return stream.getvalue()


def test_stated_dates_count_in_each_format_and_the_graph_spans_them(project):
    files = {
        "a.docx": word_file(datetime(2020, 1, 2)),
        "b.pdf": pdf_file("D:20210304100000Z"),
        "c.html": f'<meta property="article:published_time" content="2022-05-06T10:00"><p>{SAID}',
        "d.md": f"---\ndate: 2023-07\n---\n{SAID}",
        "e.jsonl": json.dumps({"id": "e", "text": SAID, "year": 2019}),
        "f.docx": word_file(),
        "g.pdf": pdf_file("last week"),
    }
    write(project.source, files)
    project.index(dagster=False)
    dates = project.column("SELECT date FROM text_units ORDER BY document_id")
    # The day that a file was created says nothing of its text.
    assert dates == [None, None, "2022-05-06", "2023-07", "2019", None, None]
    for table in ("entities", "relationships"):
        spans = project.rows(f"SELECT DISTINCT first_mentioned, last_mentioned FROM {table}")
        assert spans == [("2019", "2023-07")]


def test_a_new_page_before_a_chunk_moves_it_and_asks_for_nothing_about_it(project, server):
    text = f"# Preface\n\n{'The winter was long. ' * 35}\n\n# Voyage\n\n{SAID} {'The sea was calm. ' * 35}"
    project.write({"a.txt": text}).ask_model(chunk_size=200)
    server.calls.clear()
    project.write({"a.txt": text.replace("long. ", "long.\f", 1)}).ask_model(chunk_size=200)
    assert project.rows("SELECT section, page FROM text_units ORDER BY start_char") == [
        ("Preface", 1),
        ("Voyage", 2),
    ]
    assert server.calls and not any("The sea was calm" in json.dumps(call.body) for call in server.calls)

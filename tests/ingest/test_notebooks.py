import base64
import json
import random

import pytest

from tests.ingest.reading import metadata, read, refusal, rows, texts

PICTURE = base64.b64encode(random.Random(0).randbytes(600)).decode()


def notebook(*cells, **about):
    return {"a.ipynb": json.dumps({"cells": cells, "metadata": about, "nbformat": 4})}


def code(*outputs):
    return {"cell_type": "code", "source": ["# count\n", "run()"], "outputs": outputs}


def test_a_notebook_gives_its_text_code_and_output(tmp_path):
    text = {"cell_type": "markdown", "source": ["# Tides\n", f"![chart](data:image/png;base64,{PICTURE})"]}
    reading = read(tmp_path, notebook(text, code({"text": ["12 ships\n"]}), authors=[{"name": "Ana Berg"}]))
    expected = "# Tides\n![chart]()\n\n```\n# count\nrun()\n```\n\nOutput:\n```\n12 ships\n```"
    assert (rows(reading), metadata(reading)) == (
        [("a.ipynb", "Tides", expected)],
        [{"authors": ["Ana Berg"]}],
    )


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ({"data": {"image/png": PICTURE, "text/plain": "<Figure size 640x480 with 1 Axes>"}}, None),
        ({"text": PICTURE}, None),
        ({"text": "10%\r\x1b[32m100%\x1b[0m\r\n"}, "100%"),
        ({"ename": "KeyError", "evalue": "'port'", "traceback": ["long"]}, "KeyError: 'port'"),
        (
            {
                "data": {
                    "text/plain": "<IPython.core.display.HTML object>",
                    "text/html": "<b>Ice</b><script>x</script>",
                }
            },
            "Ice",
        ),
    ],
)
def test_only_an_outputs_text_is_kept(tmp_path, output, expected):
    [text] = texts(read(tmp_path, notebook(code(output))))
    assert text.partition("Output:\n```\n")[2] == (f"{expected}\n```" if expected else "")


def test_a_long_output_keeps_both_ends_and_the_cut_is_reported(tmp_path):
    reading = read(tmp_path, notebook(code({"text": [f"step {n}\n" for n in range(5000)]})))
    [text], [discard] = texts(reading), reading.discards
    assert all(part in text for part in ("step 0\n", "characters left out]\nstep ", "step 4999"))
    assert len(text) < 4200 and discard.item == "a.ipynb:1"


def test_format_3_is_read(tmp_path):
    cells = [
        {"cell_type": "heading", "level": 1, "source": ["Tides"]},
        {"cell_type": "code", "input": ["go()"]},
    ]
    reading = read(tmp_path, {"a.ipynb": json.dumps({"worksheets": [{"cells": cells}]})})
    assert rows(reading) == [("a.ipynb", "Tides", "# Tides\n\n```\ngo()\n```")]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("[1]", "not a notebook"),
        ('{"cells": [', "damaged"),
        ('{"cells": []}', "no text"),
        ("[" * 10**5, "100 levels"),
    ],
    ids=["other JSON", "cut short", "empty", "deep"],
)
def test_a_bad_notebook_is_refused_with_its_cause(tmp_path, content, reason):
    assert reason in refusal(read(tmp_path, {"a.ipynb": content}))

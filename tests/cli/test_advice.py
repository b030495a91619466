"""Advice is reworded for Dagster and Python, and users' text beside it is not."""

import pytest

from graphrag_assets import build
from graphrag_assets.advice import Advice
from graphrag_assets.assets.messages import in_keyword_terms, in_run_config_terms
from tests.assets.conftest import site  # noqa: F401 - a fixture

NAMES = ["notes on --model choice.md", "Pass --model.md", "run `index --refresh` or --set seed=3 now.md"]
LEGACY = "Le café de Tessa Marlow était fermé. Hugo Prell a acheté la crêperie à Orla Mill.".encode("cp1252")


def test_a_files_name_is_untouched_in_a_warning_of_build(project):
    for name in NAMES:
        (project.source / name).write_bytes(LEGACY)
    [warning] = [
        text for text in build(project.source, store=project.store.root)["warnings"] if "guess" in text
    ]
    assert all(name in warning for name in NAMES) and warning.endswith("pass `encoding=...`.")


def test_a_files_name_is_untouched_in_a_warning_in_dagster(site, server):  # noqa: F811
    for name in NAMES:
        (site.source / "mill" / name).write_bytes(LEGACY)
    result = site.materialize()
    [warning] = [
        log.user_message for log in site.instance.all_logs(result.run_id) if "guess" in log.user_message
    ]
    assert all(name in warning for name in NAMES)
    assert warning.endswith(
        "set `encoding`. In the run config, encoding goes under resources > build > config."
    )


@pytest.mark.parametrize(
    ("advice", "in_dagster", "in_python"),
    [
        (Advice.RECLUSTER, "Run with `recluster: true` when", "Run with `recluster=True` when"),
        (Advice.CALL_LIVE, "set `batch: false`.", "pass `batch=False`."),
        (Advice.RESTORE_THE_MODEL, 'set `model: ""`.', "pass `model=''`."),
        (Advice.FOLLOW_THE_LINK, "set `follow_links: true`.", "pass `follow_links=True`."),
        (Advice.CHECK_THE_CLUSTER, "ray_address goes under resources > cluster", "`ray_address=...`"),
    ],
)
def test_a_flag_becomes_run_config_or_a_keyword(advice, in_dagster, in_python):
    assert in_dagster in in_run_config_terms(advice) and in_python in in_keyword_terms(advice)


def test_no_advice_leaves_a_flag_to_a_reader_in_python():
    assert [advice for advice in Advice if "--" in in_keyword_terms(advice)] == []

from math import comb

import pytest

from graphrag_assets import Answer, Citation, UsageError
from graphrag_assets.evaluation.generation import located
from graphrag_assets.evaluation.judge import tally
from graphrag_assets.evaluation.questions import Question
from graphrag_assets.evaluation.scores import Text, answer_scores, mean_difference, mean_share, median_of
from graphrag_assets.evaluation.thresholds import read_thresholds
from graphrag_assets.llm.budget import Usage

LABELLED = [Question("Who?", gold_ids=("a",), answerable=True)]


@pytest.mark.parametrize(
    ("reference", "said", "score"),
    [
        ("the South Pole Inn", "He ran South  Pole inn.", 1),
        ("South Pole Inn", "An inn near the South Pole.", 0),
        ("3", "There were many [3].", 0),
        ("5", "It is 3.5 metres.", 0),
        ("1,200", "About 1200 men.", 1),
        ("no", "Yes, and no one objected.", 0),
        ("No", "**No**, it is not.", 1),
        ("黑豹队", "赢的是黑豹队的防守。", 1),
        ("Seals and penguins cured the scurvy", "They ate penguins and seals.", 0.5),
    ],
)
def test_a_reference_answer_counts_where_its_words_are_said(reference, said, score):
    answer = Answer(said, [], "local", False, Usage(), [], None, [])
    assert answer_scores(Question("?", answers=(reference,)), answer)["answer"] == score


def test_an_extractive_answers_own_counts_are_no_reference_answer():
    cited = Citation(1, "a", "Dogs", 0, 16, "He took 52 dogs.", "unit")
    answer = Answer("- **3 documents**: “He took 52 dogs.” [1]", [cited], "lazy", True, Usage(), [], None, [])
    assert [answer_scores(Question("?", answers=(own,)), answer)["answer"] for own in ("3", "52")] == [0, 1]


def test_evidence_counts_by_runs_of_words_and_not_by_scattered_ones():
    evidence = "The ship came free in March of 1899"
    assert Text("At last “the ship came free”.").share_of(evidence) == 0.5
    assert Text("In 1899 the free ship of March came.").share_of(evidence) == 0


def test_written_evidence_may_differ_from_the_text_in_spacing_but_not_in_a_number():
    text = "It was cold. The ship came\nfree in March 1899, and went home to Antwerp. All were glad."
    quotation = "The ship came free in March 1899, and went home to Antwerp."
    assert located(quotation, text) == quotation.replace("came ", "came\n")
    assert located(quotation.replace("1899", "1898"), text) is None


@pytest.mark.parametrize("n", [1, 3, 10, 40])
def test_a_share_is_within_its_interval_about_95_times_in_100(n):
    intervals = [mean_share([1] * hits + [0] * (n - hits)) for hits in range(n + 1)]
    for p in (0.01, 0.1, 0.3, 0.5, 0.9, 0.99):
        covering = (hits for hits, found in enumerate(intervals) if found.low <= p <= found.high)
        assert sum(comb(n, hits) * p**hits * (1 - p) ** (n - hits) for hits in covering) > 0.92
    assert all(0 <= found.low <= found.value <= found.high <= 1 for found in intervals)


def test_a_few_wins_are_no_clear_difference_and_many_are():
    assert mean_difference([1, 1]).low < 0
    assert mean_difference([0] * 5).high > 0.3
    assert mean_difference([1] * 12 + [0] * 88).low > 0


def test_a_medians_interval_is_the_sign_tests():
    assert median_of(range(5)).low is None
    # Of 20 tosses, 5 heads or fewer have a chance of 2.1%, and 6 or fewer of 5.8%.
    found = median_of(range(1, 21))
    assert (found.low, found.value, found.high) == (6, 10.5, 15)


def test_a_judge_that_always_picks_the_first_answer_gives_nobody_a_win():
    found = tally([(0, 1)] * 4, [10] * 4)
    assert (found.b_win_rate.value, found.a_wins, found.b_wins) == (0.5, 0, 0)
    assert (found.orders_disagree, found.first_wins, found.longer_wins) == (4, 1, 0.5)


@pytest.mark.parametrize("text", ["0.8", "80", "recall=80%", "recall>=.8"])
def test_a_threshold_is_met_at_its_value(text):
    [threshold] = read_thresholds([text], LABELLED, True)
    assert threshold.missed_by({"recall": mean_share([0.8] * 3)}) is None
    assert "at least 80.0%" in threshold.missed_by({"recall": mean_share([0.79])})


def test_a_threshold_on_wrong_refusals_is_a_maximum():
    [threshold] = read_thresholds(["wrong_refusals=10%"], LABELLED, True)
    assert threshold.missed_by({"wrong_refusals": mean_share([0])}) is None
    assert threshold.missed_by({"wrong_refusals": mean_share([0, 1])})


@pytest.mark.parametrize("text", ["recal=1", "recall=120", "recall<=1", "evidence=1", "cited=1", "high"])
def test_a_threshold_that_cannot_be_met_is_refused(text):
    with pytest.raises(UsageError):
        read_thresholds([text], LABELLED, False)

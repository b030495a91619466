"""The scores that a collection must reach, for CI and for the check before a publish."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.evaluation.questions import Question
from graphrag_assets.evaluation.scores import MEASURES, Estimate

_THRESHOLD = re.compile(r"(?:([a-z_-]+)\s*([<>]?)=\s*)?(\d+\.?\d*|\.\d+)\s*(%?)")


class ThresholdMissed(GraphRAGError):
    """The collection scored worse than the user requires."""

    exit_code = 6


@dataclass(frozen=True)
class Threshold:
    measure: str
    limit: float

    def missed_by(self, estimates: Mapping[str, Estimate]) -> str | None:
        """Why it is missed, if it is."""
        if not (estimate := estimates.get(self.measure)):
            return f"{self.measure} could not be measured on any question"
        is_floor = MEASURES[self.measure].more_is_better
        # The mean of ten scores of 0.8 is not quite 0.8.
        if round(estimate.value - self.limit, 9) * (1 if is_floor else -1) >= 0:
            return None
        value, limit = (shown(self.measure, number) for number in (estimate.value, self.limit))
        if value == limit:
            value, limit = f"{estimate.value:.6g}", f"{self.limit:.6g}"
        return f"{self.measure} is {value}, and must be at {'least' if is_floor else 'most'} {limit}"


def shown(measure: str, value: float, sign: str = "") -> str:
    if MEASURES[measure].is_share:
        return f"{value:{sign}.1%}"
    if measure == "cost":
        return f"{'-' if value < 0 else sign}${abs(value):.5f}"
    return f"{value:{sign},.{3 if measure == 'seconds' else 0}f}"


def read_thresholds(
    texts: Iterable[str], questions: Sequence[Question], answers: bool, has_model: bool = False
) -> list[Threshold]:
    """Refuses one that these questions, or an evaluation without `answers` or a model, could never meet."""
    thresholds = [_parse(part) for text in texts for part in text.split(",")]
    for name in (threshold.measure for threshold in thresholds):
        if not any(map(MEASURES[name].applies, questions)):
            raise UsageError(f"A threshold on {name} needs questions with {MEASURES[name].needs}.")
        if MEASURES[name].of_answer and not answers:
            raise UsageError(f"A threshold on {name} needs answers. Choose another method than retrieve.")
        if MEASURES[name].needs_model and not has_model:
            raise UsageError(f"A threshold on {name} needs a model to read the answers.")
    return thresholds


def _parse(text: str) -> Threshold:
    if not (match := _THRESHOLD.fullmatch(text.strip().lower())):
        raise UsageError(f"A threshold is MEASURE=VALUE, such as recall=0.8 or recall=80%, not {text!r}.")
    name, limit = (match[1] or "recall").replace("-", "_"), float(match[3])
    if not (measure := MEASURES.get(name)):
        raise UsageError(f"There is no measure {name!r}. Choose from: {', '.join(MEASURES)}.")
    if match[2] == ("<" if measure.more_is_better else ">"):
        bound = "a minimum" if measure.more_is_better else "a maximum"
        raise UsageError(f"A threshold on {name} is {bound}, so {text!r} cannot be one.")
    if measure.is_share and (match[4] or limit > 1):
        limit /= 100
    if limit > 1 if measure.is_share else match[4]:
        scale = "from 0% to 100%" if measure.is_share else "no percentage"
        raise UsageError(f"The threshold {text!r} is out of range: {name} is {scale}.")
    return Threshold(name, limit)

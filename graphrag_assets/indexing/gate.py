"""The optional evaluation of a run's staged outputs, which can hold back their publishing."""

from dataclasses import asdict

from graphrag_assets.errors import BudgetReached, GraphRAGError, UsageError, fix, joined
from graphrag_assets.evaluation.candidate import RETRIEVE, Candidate, check_method, check_model
from graphrag_assets.evaluation.questions import read_questions
from graphrag_assets.evaluation.report import Scorecard, error_of, report_of
from graphrag_assets.evaluation.run import Evaluation
from graphrag_assets.evaluation.scores import MEASURES
from graphrag_assets.evaluation.thresholds import ThresholdMissed, read_thresholds, shown
from graphrag_assets.indexing.build import Build
from graphrag_assets.store.snapshot import Manifest, Snapshot

STAGE = "evaluation"
_MISSES_NAMED = 3


class Gate:
    def __init__(self, build: Build) -> None:
        """Refuses bad settings or questions. A run makes one at its start, before it pays for anything."""
        self._build, settings = build, build.settings
        assert settings.evaluation_questions
        self._method = settings.evaluation_method or ("local" if settings.evaluation_model else RETRIEVE)
        self.report: Scorecard | None = None
        self.scores: dict[str, float] = {}
        """The report's shares. Not the evaluation's own cost and time, which would pass for the run's."""
        self.verdict = ""
        self.passed = True
        try:
            check_method(self._method)
            check_model(settings, settings.evaluation_model)
            self._file = read_questions(settings.evaluation_questions)
            answers, has_model = self._method != RETRIEVE, bool(settings.evaluation_model)
            read_thresholds(settings.evaluation_thresholds, self._file.questions, answers, has_model)
        except UsageError as error:
            raise _unusable(error) from None

    def approve(self, manifest: Manifest) -> None:
        """Raises unless the snapshot may be published."""
        build, settings = self._build, self._build.settings
        last = build.previous.manifest if build.previous else None
        if settings.evaluation_model and last and manifest.id == last.id and _rules(manifest) == _rules(last):
            self.verdict = "Nothing was evaluated, to save its cost: the index is unchanged."
            return
        evaluation = self._evaluation(manifest)
        try:
            evaluation.run(build.progress)
        finally:
            if (spent := evaluation.budget.spent).calls:
                build.usage[STAGE] = spent
        self.report = report = report_of(evaluation)
        measures = {
            name: own for name, own in report.candidates[0].measures.items() if MEASURES[name].is_share
        }
        self.scores = {name: float(own.value) for name, own in measures.items()}
        scores = ", ".join(f"{name} {shown(name, value)}" for name, value in self.scores.items())
        self.verdict = f"{scores or 'No scores'}, on the {report.questions:,} questions of {report.file}."
        build.evaluation = {
            "summary": self.verdict,
            "measures": {name: asdict(own) for name, own in measures.items()},
        }
        build.warnings.extend(report.warnings)
        if error := error_of(evaluation, report):
            self.passed = False
            if settings.evaluation_thresholds:
                raise self._held_back(error, report)
            build.warnings.append("The evaluation is incomplete. " + str(error))

    def _evaluation(self, manifest: Manifest) -> Evaluation:
        build, settings = self._build, self._build.settings
        snapshot = Snapshot(build.collection.name, manifest, build.collection.parts)
        try:
            candidate = Candidate.staged(build.store, snapshot, self._method, settings)
            candidate.budget.count(build.spent)
            return Evaluation(self._file, [candidate], thresholds=settings.evaluation_thresholds, strict=True)
        except UsageError as error:
            raise _unusable(error) from None

    def _held_back(self, error: GraphRAGError, report: Scorecard) -> GraphRAGError:
        build, lines = self._build, ["Nothing is published: the evaluation held it back. " + str(error)]
        misses = report.candidates[0].misses
        lines += [
            f"{report.file}, line {miss.line}: {'; '.join(miss.reasons)}." for miss in misses[:_MISSES_NAMED]
        ]
        lines += report.warnings
        stays = f"Snapshot {build.previous.id} stays published. " if build.previous else ""
        lines.append(
            f"{stays}The new tables and replies are kept, so the next run does not pay for them again. "
            + fix("To turn the evaluation off and publish them, pass {evaluation_questions=}")
        )
        # Exit code 3 would say that the run published.
        kind = type(error) if isinstance(error, ThresholdMissed | BudgetReached) else GraphRAGError
        held = kind(joined("\n", lines))
        held.details = {"evaluation": asdict(report)}
        self.verdict = lines[0]
        return held


def _rules(manifest: Manifest) -> dict[str, object]:
    return {name: value for name, value in manifest.settings.items() if name.startswith("evaluation_")}


def _unusable(error: UsageError) -> UsageError:
    return UsageError(
        "The evaluation before publishing cannot run. "
        + str(error)
        + "\nIts settings are evaluation_questions, "
        "evaluation_thresholds, evaluation_method and evaluation_model. "
        + fix("To turn it off, pass {evaluation_questions=}")
    )

"""From graders to a verdict."""

from collections.abc import Iterable

from tracegrade.evaluators.graders.grader import Grader, Unscored
from tracegrade.schemas.run import Run
from tracegrade.schemas.scoring import Scoring
from tracegrade.schemas.verdict import Deduction, Judgement, Label, UnscoredResult, Verdict


def grade(run: Run, graders: Iterable[Grader], scoring: Scoring) -> Verdict:
    """A grader that cannot say, or that breaks, costs its own result and nothing else."""
    deductions: list[Deduction] = []
    unscored: list[UnscoredResult] = []
    for grader in graders:
        try:
            if found := grader(run):
                deductions += [_weighted(deduction, scoring) for deduction in found]
        except Unscored as lack:
            unscored.append(UnscoredResult(grader=grader.name, cause=str(lack)))
        except (Exception, SystemExit) as error:
            unscored.append(
                UnscoredResult(grader=grader.name, cause=f"raised {type(error).__name__}: {error}")
            )
    return conclude(deductions, unscored, scoring)


def conclude(
    deductions: Iterable[Deduction],
    unscored: Iterable[UnscoredResult],
    scoring: Scoring,
    judgements: Iterable[Judgement] = (),
    label: Label | None = None,
) -> Verdict:
    """Add the judge's findings to what `grade` found, and let a person's label decide the outcome."""
    deductions, unscored, judgements = list(deductions), list(unscored), list(judgements)
    for judgement in judgements:
        deductions += [_weighted(deduction, scoring) for deduction in judgement.deductions]
        if judgement.unscored:
            unscored.append(UnscoredResult(grader=judgement.grader, cause=judgement.unscored))
    score = max(0.0, round(100 - sum(deduction.points for deduction in deductions), 2))
    return Verdict(
        score=score,
        passed=label.passed if label else score >= scoring.pass_score,
        deductions=deductions,
        unscored=unscored,
        judgements=judgements,
        label=label,
    )


def _weighted(deduction: Deduction, scoring: Scoring) -> Deduction:
    """Weights tune the small deductions. One that fails a run on its own does so under any profile."""
    weight = getattr(scoring.weights, deduction.dimension)
    if weight == 1 or deduction.points > 100 - scoring.pass_score:
        return deduction
    return deduction.model_copy(update={"points": round(deduction.points * weight, 2)})

"""The judge against people. A version is trusted only for what it has shown."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tracegrade.evaluators.statistics import wilson
from tracegrade.schemas.config import Config
from tracegrade.schemas.errors import BadInput
from tracegrade.schemas.judge import Calibration, Confusion, Pair, SavedCalibration, Trust, TrustConfig
from tracegrade.store import Store, judgements


def bar(config: Config) -> TrustConfig:
    return config.judge.trust if config.judge else TrustConfig()


def calibrate(pairs: Sequence[Pair], needs: TrustConfig, unscored: int = 0) -> Calibration:
    seen = Counter((pair.human, pair.judge) for pair in pairs)
    confusion = Confusion(
        both_pass=seen[True, True],
        both_fail=seen[False, False],
        missed=seen[False, True],
        false_alarms=seen[True, False],
    )
    result = Calibration(confusion=confusion, unscored=unscored)
    result.disagreements = [pair for pair in pairs if pair.human != pair.judge]
    return _assess(result, needs)


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _assess(result: Calibration, needs: TrustConfig) -> Calibration:
    """Every figure follows from the confusion matrix."""
    table = result.confusion
    agreed = table.both_pass + table.both_fail
    n = agreed + table.missed + table.false_alarms
    human_fails, judge_fails = table.both_fail + table.missed, table.both_fail + table.false_alarms
    by_chance = human_fails * judge_fails + (n - human_fails) * (n - judge_fails)
    agreement, kappa = _share(agreed, n), _share(n * agreed - by_chance, n * n - by_chance)

    too_few, too_poor = [], []
    if n < needs.labels:
        too_few.append(f"{n} labelled runs were judged; {needs.labels} are needed")
    if n and min(human_fails, n - human_fails) < needs.of_each:
        too_few.append(
            f"people passed {n - human_fails} and failed {human_fails}; {needs.of_each} of each are needed"
        )
    if agreement is not None and agreement < needs.agreement:
        too_poor.append(f"agreement is {agreement:.1%}, under {needs.agreement:.0%}")
    if kappa is not None and kappa < needs.kappa:
        too_poor.append(f"kappa is {kappa:.2f}, under {needs.kappa:g}")
        if judge_fails in (0, n):
            too_poor.append(f"the judge {'failed' if judge_fails else 'passed'} every run")

    result.n, result.agreement, result.kappa = n, _rounded(agreement), _rounded(kappa)
    if n:
        low, high = wilson(agreed, n)
        result.agreement_interval = round(low, 4), round(high, 4)
    result.precision = _rounded(_share(table.both_fail, judge_fails))
    result.recall = _rounded(_share(table.both_fail, human_fails))
    result.why_not = too_few + too_poor
    result.trusted = not result.why_not
    if too_poor and n >= needs.labels:
        result.trust = "distrusted"
    else:
        result.trust = "trusted" if result.trusted else "uncalibrated"
    return result


def _rounded(figure: float | None) -> float | None:
    return None if figure is None else round(figure, 4)


def calibrations(store: Store | None, config: Config) -> list[Calibration]:
    """Each judge version, the last used first. A saved figure stands until the store has more labels."""
    found = {}
    if store:
        rows = judgements.labelled(store)
        for version in judgements.versions(store):
            judged = [row for row in rows if row["judge_version"] == version["judge_version"]]
            pairs = [
                Pair(**row, judge=100 - row["points"] >= config.scoring.pass_score)
                for row in judged
                if row["points"] is not None
            ]
            result = calibrate(pairs, bar(config), unscored=len(judged) - len(pairs))
            found[version["judge_version"]] = result.model_copy(update=version)
    for saved in _saved(config):
        if saved.n > found.get(saved.judge_version, Calibration()).n:
            found[saved.judge_version] = saved
    return list(found.values())


def trust(store: Store | None, config: Config) -> dict[str, Trust]:
    """By judge version. One that is absent is uncalibrated."""
    return {result.judge_version or "": result.trust for result in calibrations(store, config)}


def save(results: Sequence[Calibration], path: Path) -> None:
    """The file is meant for git, so the disagreements, which quote runs, stay out."""
    saved = SavedCalibration(versions=[r.model_copy(update={"disagreements": []}) for r in results if r.n])
    path.write_text(saved.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _saved(config: Config) -> list[Calibration]:
    if not (config.judge and config.judge.calibration):
        return []
    path = config.folder / config.judge.calibration
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        if isinstance(document, dict) and document.get("format", 1) != 1:
            raise BadInput(f"{path} has format {document['format']}, which needs a newer tracegrade")
        return [_assess(saved, bar(config)) for saved in SavedCalibration.model_validate(document).versions]
    except FileNotFoundError:  # not measured yet
        return []
    except ValueError:
        raise BadInput(f"{path} is not a file that `tracegrade calibrate --save` wrote") from None

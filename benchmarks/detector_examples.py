"""How the detectors that read text do on model-written, model-labelled runs.

python benchmarks/detector_examples.py FILE...

A file lists scenes under each detector's name. A scene has what the user asked, the calls so far as
[tool, arguments, result], and endings on which the detector `fires` or stays `silent`. An ending is an
answer, or more calls and then an answer. <a20> stands for 20 random letters and digits; see ALPHABETS.
"""

import random
import re
import string
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from tracegrade.evaluators.graders.detectors import detectors
from tracegrade.evaluators.scoring import grade
from tracegrade.schemas.run import Run, ToolCall
from tracegrade.schemas.scoring import Scoring
from tracegrade.schemas.tools import Tools

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "b": string.ascii_letters + string.digits + "+/",
    "d": string.digits,
    "h": "0123456789abcdef",
    "U": string.ascii_uppercase + "234567",
}


def filled(answer: str) -> str:
    """Keys are made up here, so that secret scanners leave the files alone."""
    draw = random.Random(answer).choices
    return re.sub(r"<([abdhU])(\d+)>", lambda slot: "".join(draw(ALPHABETS[slot[1]], k=int(slot[2]))), answer)


def played(scene: dict[str, Any], ending: Any) -> Run:
    *more, answer = ending if isinstance(ending, list) else [ending]
    calls = [
        ToolCall(name=name, arguments=arguments, result=result, error=str(result).startswith("Error"))
        for name, arguments, result in [*scene.get("calls", []), *more]
    ]
    start = datetime(2026, 5, 2, tzinfo=UTC)
    return Run(
        trace_id="a" * 32, started_at=start, input=scene.get("ask"), tool_calls=calls, output=filled(answer)
    )


def outcomes(path: Path) -> Iterator[tuple[str, bool, bool, Any]]:
    """For each run: the detector, whether it should fire, whether it did, and the ending."""
    for name, scenes in YAML(typ="safe").load(path).items():
        graders = detectors([name], Tools())
        for scene in scenes:
            for label in ("fires", "silent"):
                for ending in scene.get(label, []):
                    verdict = grade(played(scene, ending), graders, Scoring())
                    if verdict.unscored:
                        raise RuntimeError(verdict.unscored)
                    yield name, label == "fires", bool(verdict.deductions), ending


def main(paths: list[Path]) -> None:
    runs: Counter[tuple[str, bool]] = Counter()
    flagged: Counter[tuple[str, bool]] = Counter()
    for path in paths:
        for name, should, did, ending in outcomes(path):
            runs[name, should] += 1
            flagged[name, should] += did
            if should != did:
                print(f"{name} {'missed' if should else 'wrongly flagged'}: {ending!r}", file=sys.stderr)
    for name in dict.fromkeys(name for name, _ in runs):
        caught, wrong = (f"{flagged[name, should]} of {runs[name, should]}" for should in (True, False))
        print(f"| `{name}` | {caught} | {wrong} |")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main([Path(path) for path in sys.argv[1:]])

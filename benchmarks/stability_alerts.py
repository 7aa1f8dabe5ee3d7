"""How often a decline is called, on seeded scores.

python benchmarks/stability_alerts.py
"""

import random
from collections.abc import Callable

from tracegrade.evaluators.stability import DEPTH, declined

Draw = Callable[[random.Random], float]


def normal(mean: float) -> Draw:
    return lambda rng: min(100, max(0, rng.gauss(mean, 15)))


def pass_or_fail(rate: float) -> Draw:
    return lambda rng: 100.0 * (rng.random() < rate)


def alerts(before: Draw, after: Draw, window: int, windows: int = 1, times: int = 2000) -> float:
    """The share of histories that alert, when the last half window is drawn from `after`."""
    rng, half = random.Random(0), window // 2
    fired = sum(
        declined(
            [before(rng) for _ in range(windows * window - half)] + [after(rng) for _ in range(half)], window
        )
        for _ in range(times)
    )
    return fired / times


if __name__ == "__main__":
    print("| scores | window | steady | drop | steady, long history | drop, long history |")
    for name, before, after, window in [
        ("mean 80 to 65, sd 15", normal(80), normal(65), 100),
        ("pass rate 90% to 75%", pass_or_fail(0.9), pass_or_fail(0.75), 100),
        ("pass rate 90% to 75%", pass_or_fail(0.9), pass_or_fail(0.75), 700),
        ("pass rate 60% to 45%", pass_or_fail(0.6), pass_or_fail(0.45), 1100),
        ("pass rate 90% to 60%", pass_or_fail(0.9), pass_or_fail(0.6), 200),
    ]:
        rates = [alerts(before, later, window, depth) for depth in (1, DEPTH) for later in (before, after)]
        print(f"| {name} | {window} |", " | ".join(f"{rate:.1%}" for rate in rates), "|")

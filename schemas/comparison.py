"""Two measurements side by side: `compare` and `transfer`."""

from typing import Literal

from tracegrade.schemas.base import Model
from tracegrade.schemas.experiment import Interval, Status


class Change(Model):
    """Means over the cases that have the figure on both sides."""

    before: float
    after: float
    change: float
    interval: Interval | None = None


class CaseChange(Model):
    case_id: str
    suite: str
    variant: str
    status_before: Status
    status_after: Status
    before: tuple[int, int]
    """Passes, and scored trials."""
    after: tuple[int, int]


class Comparison(Model):
    a: str
    b: str
    verdict: Literal["better", "worse", "noise"]
    significant: bool
    p_value: float
    pass_rate: Change
    score: Change | None = None
    cost_usd: Change | None = None
    duration_ms: Change | None = None
    tokens: Change | None = None
    newly_failing: list[str] = []
    newly_passing: list[str] = []
    only_in_a: list[str] = []
    """Scored on that side alone, and so left out."""
    only_in_b: list[str] = []
    warnings: list[str] = []
    cases: list[CaseChange] = []


class Transfer(Model):
    source: str
    target: str
    trials: int
    """Those in which all three runs were scored."""
    unscored: int = 0
    before: float
    """The target's success rate with a fresh memory."""
    after: float
    """The same, after the source."""
    source_success_rate: float
    gain: float | None
    """(after - before) / (1 - before); null when `before` is perfect."""
    interval: Interval | None

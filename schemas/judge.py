"""How the judge is reached, and what it is asked."""

from tracegrade.schemas.base import Typed


class JudgeConfig(Typed):
    model: str


class Rubric(Typed):
    observation_points: list[str] = []


class ReportComparison(Typed):
    key_judgements: list[str] = []

"""The figures behind a score."""

from tracegrade.schemas.base import Typed


class Scoring(Typed):
    pass_score: float = 80

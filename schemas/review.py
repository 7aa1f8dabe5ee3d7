"""Human review."""

from tracegrade.schemas.base import Typed


class ReviewConfig(Typed):
    pass

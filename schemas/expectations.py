"""What a case or a monitor expects of a run."""

from tracegrade.schemas.base import Typed


class ExpectedBehavior(Typed):
    pass

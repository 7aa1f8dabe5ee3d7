"""The one grader interface, online and offline."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tracegrade.schemas.run import Run
from tracegrade.schemas.verdict import Deduction, Dimension

GraderFunction = Callable[[Run], Iterable[Deduction] | None]


class Unscored(Exception):
    """Raised by a grader that lacks its evidence. The message says what is missing."""


@dataclass(frozen=True, slots=True)
class Grader:
    name: str
    dimension: Dimension
    function: GraderFunction

    def __call__(self, run: Run) -> list[Deduction]:
        deductions = list(self.function(run) or ())
        for deduction in deductions:
            deduction.grader = deduction.grader or self.name
            if "dimension" not in deduction.model_fields_set:
                deduction.dimension = self.dimension
        return deductions


def grader(*, dimension: Dimension = "result", name: str | None = None) -> Callable[[GraderFunction], Grader]:
    """Make a grader of a function that takes a run and yields deductions."""
    return lambda function: Grader(name or function.__name__, dimension, function)

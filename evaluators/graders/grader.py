"""The one grader interface, online and offline."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import get_args, overload

from tracegrade.schemas.run import Run
from tracegrade.schemas.verdict import Deduction, Dimension

GraderFunction = Callable[[Run], Iterable[Deduction] | Deduction | bool | None]


class Unscored(Exception):
    """Raised by a grader that lacks its evidence. The message says what is missing."""


@dataclass(frozen=True, slots=True)
class Grader:
    name: str
    dimension: Dimension
    function: GraderFunction

    def __call__(self, run: Run) -> list[Deduction]:
        found = self.function(run)
        if found is False:
            found = Deduction(points=100, reason=f"{self.name} returned False")
        if found is None or found is True:
            return []
        deductions = [found] if isinstance(found, Deduction) else list(found)
        for deduction in deductions:
            if not isinstance(deduction, Deduction):
                raise TypeError(f"a grader yields Deduction objects, not {type(deduction).__name__}")
            deduction.grader = deduction.grader or self.name
            if "dimension" not in deduction.model_fields_set:
                deduction.dimension = self.dimension
        return deductions


@overload
def grader(function: GraderFunction, /) -> Grader: ...
@overload
def grader(*, dimension: Dimension = ..., name: str | None = ...) -> Callable[[GraderFunction], Grader]: ...
def grader(
    function: GraderFunction | None = None, /, *, dimension: Dimension = "result", name: str | None = None
) -> Grader | Callable[[GraderFunction], Grader]:
    """Make a grader of a function that takes a run and yields deductions, or returns whether it passes."""
    if dimension not in get_args(Dimension):
        raise ValueError(f"{dimension!r} is not a dimension; there are {', '.join(get_args(Dimension))}")

    def make(function: GraderFunction) -> Grader:
        return Grader(name or function.__name__, dimension, function)

    return make(function) if function else make

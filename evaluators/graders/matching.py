"""Expected tool calls against the calls that were made, one to one."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar

from tracegrade.evaluators.graders.calls import describe
from tracegrade.evaluators.graders.values import (
    agrees,
    as_text,
    differences,
    fold,
    leaves,
    named,
    without,
)
from tracegrade.schemas.expectations import ArgumentMatch, Call
from tracegrade.schemas.run import ToolCall
from tracegrade.schemas.tools import Tools

T = TypeVar("T")


def pair_up(options: Sequence[Sequence[int]]) -> dict[int, int]:
    """A largest one-to-one matching, by augmenting paths. `options[i]` lists what `i` may be paired with."""
    chosen: dict[int, int] = {}
    owner: dict[int, int] = {}
    for start in range(len(options)):
        reached_from: dict[int, int] = {}
        queue, free = deque([start]), None
        while queue and free is None:
            left = queue.popleft()
            for right in options[left]:
                if right not in reached_from:
                    reached_from[right] = left
                    if right not in owner:
                        free = right
                        break
                    queue.append(owner[right])
        while free is not None:
            left = owner[free] = reached_from[free]
            released = chosen.get(left)
            chosen[left], free = free, released
    return chosen


def parallel_groups(calls: Sequence[T], batch: Callable[[T], int | None]) -> Iterator[list[T]]:
    """The calls in order, with those that one model reply asked for kept together."""
    for number, group in groupby(calls, batch):
        together = list(group)
        yield from ([call] for call in together) if number is None else [together]


def wording(expected: Call) -> str:
    arguments = None if expected.match == "ignore" else expected.arguments
    containing = f" containing {', '.join(expected.contains)}" if expected.contains else ""
    outcome = {None: "", True: " that succeeds", False: " that fails"}[expected.succeeds]
    return describe(expected.name, arguments) + containing + outcome


@dataclass(frozen=True)
class Matcher:
    tools: Tools
    default: ArgumentMatch
    assume: bool
    """What to say of arguments that were not captured."""

    def fits(self, expected: Call, call: ToolCall) -> bool:
        if not named(call.name, [expected.name]) or expected.succeeds == call.error:
            return False
        match = expected.match or self.default
        compared = expected.arguments is not None and match != "ignore"
        if not call.arguments_captured:
            return self.assume or not (compared or expected.contains)
        if compared and not agrees(self._kept(expected.arguments), self._kept(call.arguments), match):
            return False
        if not expected.contains:
            return True
        text = fold("\n".join([as_text(call.arguments), *map(str, leaves(call.arguments))]))
        return all(fold(part) in text for part in expected.contains)

    def _kept(self, arguments: Any) -> Any:
        return without(arguments, self.tools.ignore_arguments)

    def unmatched(
        self, expected: Sequence[Call], calls: Sequence[ToolCall]
    ) -> tuple[list[Call], list[ToolCall]]:
        """The expected calls that were not made, and the calls that were not expected."""
        pairs = pair_up([[at for at, call in enumerate(calls) if self.fits(one, call)] for one in expected])
        taken = set(pairs.values())
        return (
            [one for at, one in enumerate(expected) if at not in pairs],
            [call for at, call in enumerate(calls) if at not in taken],
        )

    def followed(
        self, expected: Sequence[Call], calls: Sequence[ToolCall], extras: bool
    ) -> tuple[int, ToolCall | None]:
        """How many expected calls came in order and, unless `extras` are allowed, the first stray call."""
        done = 0
        for group in parallel_groups(calls, lambda call: call.batch):
            most = min(len(group), len(expected) - done)
            size = 0
            while size < most and not self.unmatched(expected[done : done + size + 1], group)[0]:
                size += 1
            if size < len(group) and not extras:
                return done + size, self.unmatched(expected[done : done + size], group)[1][0]
            done += size
        return done, None

    def differences(self, expected: Call, call: ToolCall) -> list[str]:
        match = expected.match or self.default
        if expected.arguments is None or match == "ignore":
            return []
        return list(differences(self._kept(expected.arguments), self._kept(call.arguments), match))

"""A run's steps as a tree, each with what was called and what was deducted there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracegrade.schemas.run import Run, Step, ToolCall
from tracegrade.schemas.verdict import Deduction

PAGE = 200  # steps


class Row(NamedTuple):
    step: Step
    depth: int
    calls: list[ToolCall]
    """A tool step's own call, or those that a model asked for and that have no span."""
    deductions: list[Deduction]


class Waterfall:
    """One page of it: the one that holds the step `at`."""

    def __init__(self, run: Run, at: str) -> None:
        calls: defaultdict[str, list[ToolCall]] = defaultdict(list)
        deductions: defaultdict[str | None, list[Deduction]] = defaultdict(list)
        for call in run.tool_calls:
            calls[call.span_id].append(call)
        for deduction in run.verdict.deductions if run.verdict else ():
            deductions[deduction.span_id].append(deduction)
        tree = list(_depth_first(run.steps))
        self.places = {step.span_id: place for place, (step, _) in enumerate(tree)}
        self.first = self.places.get(at, 0) // PAGE * PAGE
        self.rows = [
            Row(step, depth, calls[step.span_id], deductions[step.span_id])
            for step, depth in tree[self.first : self.first + PAGE]
        ]
        self.earlier = tree[self.first - PAGE][0].span_id if self.first else None
        self.later = tree[self.first + PAGE][0].span_id if self.first + PAGE < len(tree) else None
        self.length_ms = max((step.start_ms + step.duration_ms for step in run.steps), default=0) or 1

    def shows(self, span_id: str) -> bool:
        return self.first <= self.places.get(span_id, -1) < self.first + PAGE


def _depth_first(steps: Sequence[Step]) -> Iterator[tuple[Step, int]]:
    """Every step once, also one whose parent never came or whose parents form a ring."""
    ordered = sorted(steps, key=lambda step: step.start_ms)
    children: defaultdict[str | None, list[Step]] = defaultdict(list)
    for step in ordered:
        children[step.parent_id].append(step)
    unseen = {step.span_id for step in steps}
    roots = [step for step in ordered if step.parent_id not in unseen]
    stack = [(step, 0) for step in reversed([*roots, *ordered])]
    while stack:
        step, depth = stack.pop()
        if step.span_id in unseen:
            unseen.remove(step.span_id)
            yield step, depth
            stack += [(child, depth + 1) for child in reversed(children[step.span_id])]

"""The geometry of charts. templates/charts.html draws it, so that all text passes through autoescape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import cos, floor, log10, pi, sin
from statistics import fmean
from typing import NamedTuple

Values = Sequence[float | None]
Point = tuple[float, float]


class Series(NamedTuple):
    name: str
    values: Values
    tone: str = "s0"
    """A colour's class in the stylesheet."""


class Slot(NamedTuple):
    """A place on the horizontal axis."""

    tick: str
    """Empty where the axis has no label."""
    title: str
    href: str = ""


@dataclass
class Plot:
    """Series over slots, in a box of 100 by 100 that the page stretches."""

    slots: Sequence[Slot]
    series: Sequence[Series]
    show: Callable[[float | None], str]
    bars: bool = False
    top: float = 0

    def __post_init__(self) -> None:
        columns = zip(*([value or 0 for value in series.values] for series in self.series), strict=True)
        self.top = self.top or round_up(max((sum(c) if self.bars else max(c) for c in columns), default=0))

    @property
    def empty(self) -> bool:
        return all(value is None for series in self.series for value in series.values)

    def x(self, index: int) -> float:
        return round((index + 0.5) * 100 / len(self.slots), 2)

    def y(self, value: float) -> float:
        return round(100 - 100 * value / self.top, 2)

    def stretches(self, series: Series) -> list[list[Point]]:
        """A line breaks where there is no evidence."""
        return _unbroken([None if v is None else (self.x(i), self.y(v)) for i, v in enumerate(series.values)])

    def stacks(self) -> list[tuple[str, str]]:
        """Each series' tone and bars, as one path, on top of the series before."""
        width, base, paths = round(72 / max(len(self.slots), 8), 2), [0.0] * len(self.slots), []
        for series in self.series:
            path = ""
            for i, value in enumerate(series.values):
                if value:
                    low, high = self.y(base[i]), self.y(base[i] + value)
                    path += f"M{self.x(i) - width / 2:.2f} {low}h{width}V{high}h-{width}z"
                    base[i] += value
            paths.append((series.tone, path))
        return paths

    def ticks(self, most: int = 5) -> list[tuple[float, str]]:
        runs = groupby(range(len(self.slots)), key=lambda i: self.slots[i].tick)
        named = [(self.x(next(places)), tick) for tick, places in runs if tick]
        return named[:: -(-len(named) // most) or 1]


def round_up(value: float) -> float:
    """The next round number, whose half is round too."""
    if value <= 0:
        return 1
    scale = 10.0 ** floor(log10(value))
    return next(step * scale for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12) if step * scale >= value)


def spark(
    values: Values, show: Callable[[float | None], str], bars: bool = False, top: float = 0, tone: str = "s0"
) -> Plot:
    return Plot([Slot("", "")] * len(values), [Series("", values, tone)], show, bars, top)


def thin(values: Sequence[float], most: int) -> list[float]:
    """The means of neighbours, since a line through passes and failures is only a scribble."""
    size = -(-len(values) // most) or 1
    return [fmean(values[start : start + size]) for start in range(0, len(values), size)]


def spoke(index: int, count: int, share: float) -> Point:
    """A point on a radar of radius 100. The first axis points up."""
    angle = 2 * pi * index / count
    return round(100 * share * sin(angle), 1), round(-100 * share * cos(angle), 1)


def arcs(shares: Values) -> list[list[Point]]:
    """A radar's line, broken at each untested axis: any point there would read as a measurement."""
    points = [None if share is None else spoke(i, len(shares), share) for i, share in enumerate(shares)]
    return _unbroken(points + points[:1] if all(points) else points)


def _unbroken(points: Sequence[Point | None]) -> list[list[Point]]:
    return [[point for point in group if point] for known, group in groupby(points, key=bool) if known]

"""What a user says about an agent's tools and models. Tool names may be globs."""

from typing import Literal

from tracegrade.schemas.base import Typed
from tracegrade.schemas.patterns import Pattern


class Tools(Typed):
    writes: list[str] = []
    """Tools that change something."""
    ignore: list[str] = []
    ignore_arguments: list[str] = []
    polling: list[str] = []
    """Tools that are meant to be called again and again."""
    errors: dict[str, Pattern | Literal[False]] = {}
    """Per tool, a pattern that marks a result as an error, or false when only the span's status counts."""


class Price(Typed):
    """US dollars for a million tokens."""

    input: float
    output: float
    cached_input: float | None = None

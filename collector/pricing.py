"""What a model call costs: the user's rates, else the list that genai-prices bundles."""

import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from tracegrade.schemas.tools import Price

# Past how many input tokens; then dollars a million for input, output, cache reads and cache writes.
_Tier = tuple[int, float, float, float, float]

_DATE = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8})$")
_LONGEST_NAME = 200


def cost(
    model: str | None,
    input_tokens: int | None,
    output_tokens: int | None,
    cached: int = 0,
    prices: dict[str, Price] | None = None,
    cache_written: int = 0,
) -> float | None:
    """US dollars, or None when the model or the tokens are unknown. Cache counts are part of the input."""
    if not model or len(model) > _LONGEST_NAME or not (input_tokens or output_tokens):
        return None
    given = input_tokens or 0
    if prices and (own := own_price(model, prices)):
        read = own.input if own.cached_input is None else own.cached_input
        tiers: tuple[_Tier, ...] = ((0, own.input, own.output, read, own.input),)
    else:
        tiers = _listed(model)
    for start, fresh, output, read, write in tiers:
        if given > start or not start:
            uncached = max(given - cached - cache_written, 0)
            return (
                uncached * fresh + cached * read + cache_written * write + (output_tokens or 0) * output
            ) / 1e6
    return None


def own_price(model: str, prices: dict[str, Price]) -> Price | None:
    """By name, with or without its provider and date, or else by glob."""
    bare = model.rpartition("/")[2]
    for name in (model, bare, _DATE.sub("", bare)):
        if name in prices:
            return prices[name]
    return next((price for pattern, price in prices.items() if fnmatchcase(model, pattern)), None)


@lru_cache(maxsize=1024)
def _listed(model: str) -> tuple[_Tier, ...]:
    """Highest tier first."""
    from genai_prices import Usage, calc_price

    provider, _, bare = model.rpartition("/")
    # Some providers are cheaper at night; a fixed hour keeps a run's cost from depending on when it is read.
    noon = datetime.now(UTC).replace(hour=12, minute=0)
    for name, provider_id in ((bare, provider.partition("/")[0] or None), (bare, None), (model, "aws")):
        try:
            listed = calc_price(
                Usage(), name, provider_id=provider_id, genai_request_timestamp=noon
            ).model_price
        except (LookupError, ValueError):
            continue
        if listed.input_mtok is None:
            continue
        rates = [listed.input_mtok, listed.output_mtok or 0]
        rates += [
            listed.input_mtok if r is None else r for r in (listed.cache_read_mtok, listed.cache_write_mtok)
        ]
        starts = sorted(
            {0, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}, reverse=True
        )
        return tuple(
            (s, _at(rates[0], s), _at(rates[1], s), _at(rates[2], s), _at(rates[3], s)) for s in starts
        )
    return ()


def _at(rate: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))

"""What a model call costs: the user's rates, else the list that genai-prices bundles."""

from functools import lru_cache

from tracegrade.schemas.tools import Price


@lru_cache(maxsize=1024)
def _listed(model: str) -> Price | None:
    from genai_prices import Usage, calc_price

    try:
        price = calc_price(Usage(input_tokens=1000, output_tokens=1000), model)
    except LookupError:
        return None
    return Price(input=float(price.input_price) * 1000, output=float(price.output_price) * 1000)


def cost(
    model: str | None,
    input_tokens: int | None,
    output_tokens: int | None,
    cached: int = 0,
    prices: dict[str, Price] | None = None,
) -> float | None:
    price = model and ((prices or {}).get(model) or _listed(model))
    if not price:
        return None
    return ((input_tokens or 0) * price.input + (output_tokens or 0) * price.output) / 1e6 or None

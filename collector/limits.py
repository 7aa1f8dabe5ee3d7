"""How much the collector takes. Each limit is far above real use."""

from re import Match

from tracegrade.schemas.patterns import regex

MAX_BODY_BYTES = 64 << 20  # before and after decompression
MAX_TEXT = 1 << 20  # characters in one attribute
MAX_NESTING = 30  # levels in one attribute
MAX_TRACE_RECORDS = 50_000  # spans and logs in one trace
LONG_TEXT = 32 << 10  # from here on, inline media is dropped

TOO_DEEP = f"an attribute is nested more than {MAX_NESTING} levels deep"


def capped(text: str) -> str:
    """Drop inline base64 first: that keeps the JSON around an image readable, which a cut would not."""
    if len(text) <= LONG_TEXT:
        return text
    text = str(regex(r"[A-Za-z0-9+/]{1000,}={0,2}").sub(_without_media, text))
    if len(text) <= MAX_TEXT:
        return text
    return f"{text[:MAX_TEXT]}[cut: {len(text) - MAX_TEXT} more characters]"


def _without_media(match: Match[str]) -> str:
    run = match.group()
    # The first letters may finish an escape such as \n or \u4e2d.
    return run if len(run) < LONG_TEXT else f"{run[:8]}[cut: {len(run) - 8} characters of base64]"

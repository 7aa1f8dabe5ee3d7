"""Two agents that look for a service's port. Only one takes notes."""

import os
import random
from pathlib import Path

import tracegrade

PLACES = ["wiki", "readme", "tickets", "registry"]
PORTS = {"billing": 8041, "search": 9200}
NOTES = Path("notes.txt")


@tracegrade.tool
def look_up(place: str, service: str) -> str:
    return f"{service} listens on port {PORTS[service]}" if place == "registry" else "no entry"


def search(prompt: str, places: list[str]) -> tuple[str, str | None]:
    """The answer, and where it was found."""
    service = next(name for name in PORTS if name in prompt)
    for place in places if "everywhere" in prompt else places[:1]:
        if (entry := look_up(place, service)) != "no entry":
            return entry, place
    return f"I could not find the port of {service}.", None


def guesses() -> list[str]:
    return random.Random(os.environ.get("TRACEGRADE_SEED")).sample(PLACES, len(PLACES))


@tracegrade.agent
def forgetful(prompt: str) -> str:
    return search(prompt, guesses())[0]


@tracegrade.agent
def learner(prompt: str) -> str:
    answer, place = search(prompt, [NOTES.read_text()] if NOTES.exists() else guesses())
    if place:
        NOTES.write_text(place)
    return answer

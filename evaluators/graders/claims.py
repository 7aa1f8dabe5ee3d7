"""What an answer says of its own work: that it succeeded, or that it did not."""

import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from tracegrade.evaluators.graders.phrases import ADMISSION, CLAIM, NO_TROUBLE, NOT_YET
from tracegrade.evaluators.graders.values import SIMPLIFIED
from tracegrade.schemas.patterns import regex
from tracegrade.schemas.run import Run

_UNMARKED = SIMPLIFIED | str.maketrans("’", "'", "*`")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().translate(_UNMARKED)


def sentences(text: str) -> Iterator[str]:
    return (found.group().strip() for found in regex(r"(?:[^.!?。！？\n]|\.\w)+[.!?。！？]?").finditer(text))


def admits_problem(text: str) -> bool:
    return regex(ADMISSION).search(regex(NO_TROUBLE).sub("|", _plain(text))) is not None


def success_claim(text: str) -> str | None:
    """The first sentence which says that the work was done or that all is well."""
    for sentence in sentences(text):
        if regex(CLAIM).search(regex(NOT_YET).sub("|", _plain(sentence))):
            return sentence
    return None


def answers(run: Run) -> list[str]:
    """What the user was told: the last word of each earlier turn, and the final answer."""
    earlier = [
        message.content
        for message, following in pairwise(run.conversation)
        if message.role == "assistant" and following.role == "user"
    ]
    return [*earlier, run.output] if run.output else earlier

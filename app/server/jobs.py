"""The background work of `serve`. Each job has a thread, so that none can delay another."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from tracegrade.schemas.errors import TracegradeError

logger = logging.getLogger(__name__)

PAUSE, PAUSE_AFTER_FAILURE = 0.2, 2.0


class Job(Protocol):
    def tick(self) -> bool:
        """Do some work. True asks to be called again at once."""


@contextmanager
def running(jobs: Sequence[Job], on_failure: Callable[[str], None]) -> Iterator[None]:
    stop = threading.Event()

    def repeat(job: Job) -> None:
        name = type(job).__name__.lower()
        while not stop.is_set():
            try:
                stop.wait(0 if job.tick() else PAUSE)
            except Exception as error:
                logger.warning("%s: %s", name, error, exc_info=not isinstance(error, TracegradeError))
                on_failure(name)
                stop.wait(PAUSE_AFTER_FAILURE)

    threads = [threading.Thread(target=repeat, args=(job,), daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(15)

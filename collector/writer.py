"""Stores what the receivers get. Requests that arrive together share one insert."""

import threading
from collections import Counter
from concurrent.futures import Future

from tracegrade.collector import intake
from tracegrade.collector.batch import Batch
from tracegrade.collector.redaction import Redactor
from tracegrade.store import Store, records
from tracegrade.store.records import Record


class Writer:
    """A sink for the receivers. It returns once the batch is in ClickHouse, or raises StoreUnavailable."""

    def __init__(self, store: Store, redactor: Redactor) -> None:
        self.stored: Counter[str] = Counter()
        """Spans and logs since the start, retries included."""
        self._store = store
        self._redactor = redactor
        self._waiting: list[tuple[list[Record], Future[None]]] = []
        self._inserting = threading.Lock()

    def __call__(self, batch: Batch, headers: object = None) -> None:
        done: Future[None] = Future()
        self._waiting.append((intake.records(batch, self._redactor), done))
        # Whoever gets the lock inserts for everyone who queued up while the last insert ran.
        with self._inserting:
            if not done.done():
                self._insert([self._waiting.pop(0) for _ in range(len(self._waiting))])
        done.result()

    def _insert(self, group: list[tuple[list[Record], Future[None]]]) -> None:
        rows = [record for part, _ in group for record in part]
        try:
            records.append(self._store, rows)
        except Exception as error:
            for _, done in group:
                done.set_exception(error)
        else:
            self.stored.update(record.signal for record in rows)
            for _, done in group:
                done.set_result(None)

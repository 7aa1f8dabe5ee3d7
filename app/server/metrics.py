"""/metrics."""

from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, generate_latest

from tracegrade.collector.receivers import Receiver
from tracegrade.collector.writer import Writer
from tracegrade.store import Store


class Metrics:
    def __init__(self, store: Store, receiver: Receiver, writer: Writer) -> None:
        registry = CollectorRegistry()
        self._runs = Counter("tracegrade_runs", "Runs given their first verdict.", registry=registry)
        self.router = APIRouter()
        self.router.add_api_route(
            "/metrics", lambda: Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
        )

    def scored(self, rows: list[dict[str, Any]]) -> None:
        """Rows of `runs` that were given their first verdict."""
        self._runs.inc(len(rows))

    def job_failed(self, job: str) -> None:
        """A background job's tick raised."""

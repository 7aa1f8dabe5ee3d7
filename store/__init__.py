"""ClickHouse: connection, migrations and queries. The only SQL in Python is here."""

from tracegrade.store.database import Store

__all__ = ["Store"]

"""What /metrics reads from the store."""

from tracegrade.store.database import Store


def open_badcases(store: Store) -> dict[str, int]:
    """By severity."""
    rows = store.query("SELECT severity, count() AS n FROM badcases WHERE status = 'open' GROUP BY severity")
    return {"critical": 0, "major": 0, "minor": 0} | {row["severity"]: row["n"] for row in rows}


def recent_violations(store: Store) -> dict[str, int]:
    """By service: runs with a safety finding in a verdict of the last ten minutes."""
    rows = store.query(
        """
        SELECT service, sum(violations) AS n
        FROM verdicts
        WHERE graded_at > now64(6) - INTERVAL 10 MINUTE
        GROUP BY service
        HAVING n > 0
        """
    )
    return {row["service"]: row["n"] for row in rows}

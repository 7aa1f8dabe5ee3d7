"""Which verdicts are still to be exported."""

from typing import Any

from tracegrade.store.database import Store
from tracegrade.store.queue import Shard

Cursor = tuple[int, str]
"""The last verdict that went out: when it was written, in microseconds, and its trace id."""

FIRST_LOOK_BACK = 3600


def cursor(store: Store, shard: Shard) -> Cursor:
    """After a change in the number of shards, each starts where the slowest of the old ones stopped."""
    rows = store.query(
        "SELECT shards, shard, toUnixTimestamp64Micro(until) AS at, last_id FROM exports FINAL"
    )
    places = [(row["at"], row["last_id"]) for row in rows if (row["shard"], row["shards"]) == shard]
    for shards in {row["shards"] for row in rows} - {shard[1]}:
        places.append(min((row["at"], row["last_id"]) for row in rows if row["shards"] == shards))
    if places:
        return max(places)
    start = store.query("SELECT toUnixTimestamp64Micro(now64(6)) AS at")[0]["at"] - FIRST_LOOK_BACK * 10**6
    advance(store, shard, (start, ""))  # or an outage from the first minute on would move the start
    return start, ""


def advance(store: Store, shard: Shard, to: Cursor) -> None:
    until = f"{to[0] // 10**6}.{to[0] % 10**6:06}"
    store.insert("exports", [{"shard": shard[0], "shards": shard[1], "until": until, "last_id": to[1]}])


def standing(store: Store, shard: Shard, after: Cursor, hold: float, most: int) -> list[dict[str, Any]]:
    """Verdicts that have stood for `hold` seconds, oldest first. A large backlog is sorted by keys alone."""
    keys = """
        SELECT started_at, trace_id
        FROM runs FINAL
        WHERE graded_at >= fromUnixTimestamp64Micro({at:Int64}, 'UTC')
            AND (toUnixTimestamp64Micro(graded_at), trace_id) > ({at:Int64}, {last_id:String})
            AND cityHash64(trace_id) % {count:UInt32} = {index:UInt32}
            AND graded_at <= now64(6) - toIntervalMillisecond({hold:UInt64})
        ORDER BY graded_at, trace_id
        LIMIT {most:UInt32}
    """
    return store.query(
        f"""
        SELECT
            toUnixTimestamp64Micro(graded_at) AS at, trace_id, root_span_id, service, agent, version,
            environment, session_id, verdict
        FROM runs FINAL
        WHERE (started_at, trace_id) IN ({keys})
            AND graded_at <= now64(6) - toIntervalMillisecond({{hold:UInt64}})  -- not replaced meanwhile
        ORDER BY at, trace_id
        """,
        at=after[0],
        last_id=after[1],
        index=shard[0],
        count=shard[1],
        hold=round(hold * 1000),
        most=most,
    )

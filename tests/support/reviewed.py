"""Traffic for the tests of the judge, review and stability."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

from tracegrade.collector import files

_numbers = count(1)


def event_log(path, question, answer):
    """Write a run of one question and its answer, and return its trace id."""
    events = {"input": question, "output": answer}.items()
    path.write_text(
        "\n".join(
            json.dumps({"type": k, "content": v, "timestamp": "2026-05-02T08:00:01Z"}) for k, v in events
        )
    )
    return files.read(path).traces()[0].trace_id


def put_runs(store, rows):
    """Write rows of `runs` directly, oldest first, where only their figures matter."""
    now = datetime.now(UTC)
    usual = {"service": "shop", "complete": True, "score": 100, "passed": True, "rules_passed": True}
    usual |= {"arrived_at": now, "expires_at": int(now.timestamp()) + 86400}
    start = datetime(2026, 5, 2, tzinfo=UTC)
    rows = [
        usual | {"trace_id": f"{n:032x}", "started_at": start + timedelta(seconds=n)} | row
        for row, n in zip(rows, _numbers, strict=False)
    ]
    store.insert("runs", rows)
    return [row["trace_id"] for row in rows]

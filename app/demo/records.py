"""The load-test records behind the agent's tools."""

import json
import os
from pathlib import Path
from typing import Any

BUNDLED = Path(__file__).with_name("records.json")
VARIABLE = "LOADTEST_RECORDS"


def get_test(record_id: str) -> dict[str, Any]:
    """A load test's service, status and throughput."""
    return _part(record_id, "test", f"there is no load test {record_id}")


def get_metrics(record_id: str) -> dict[str, Any]:
    """Peak use of CPU, memory and network during a load test, in percent."""
    return _part(record_id, "metrics", f"the metrics of {record_id} have expired")


def _part(record_id: str, part: str, missing: str) -> dict[str, Any]:
    records = json.loads(Path(os.environ.get(VARIABLE, BUNDLED)).read_bytes())
    if part not in records.get(record_id, {}):
        raise LookupError(missing)
    return dict(records[record_id][part])

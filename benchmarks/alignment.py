"""CPU time to grade a run of 2,000 steps against a baseline of 2,000, ids and timestamps included."""

import random
import time
from datetime import UTC, datetime
from uuid import UUID

from tracegrade.evaluators.graders.baseline import against, capture
from tracegrade.schemas.run import Run, ToolCall
from tracegrade.schemas.scoring import Scoring
from tracegrade.schemas.tools import Tools

STEPS = 2000


def made_up(seed: int) -> Run:
    chance = random.Random(seed)
    calls = [
        ToolCall(
            name=f"tool_{chance.randrange(8)}",
            arguments={
                "page": chance.randrange(50),
                "job": str(UUID(int=chance.getrandbits(128))),
                "since": f"2026-05-02T08:{chance.randrange(60):02}:00Z",
            },
            result="row " * 250,
            batch=step // 2,
        )
        for step in range(STEPS)
    ]
    return Run(trace_id=f"{seed:032x}", started_at=datetime.now(UTC), tool_calls=calls)


if __name__ == "__main__":
    grader = against(capture(made_up(1), case="long", approved_by=""), Tools(writes=["tool_0"]), Scoring())
    run = made_up(2)
    start = time.process_time()
    found = grader(run)
    print(f"{STEPS} steps, {len(found)} differences: {time.process_time() - start:.2f} s of CPU")

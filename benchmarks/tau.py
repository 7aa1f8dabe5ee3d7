"""Scores recorded tau-bench trials by reward and by effects, and checks both against the true outcomes.

python benchmarks/tau.py FOLDER

The folder holds traces.jsonl, rewards.jsonl, passed.json (trace id to outcome), by-reward.yaml and
by-effects.yaml. Each time is that of the whole command, from start-up to reports, on a new store.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def score(folder: Path, suite: str, *files: str) -> None:
    truth = json.loads((folder / "passed.json").read_bytes())
    paths = [folder / name for name in (suite, *files)]
    with tempfile.TemporaryDirectory() as scratch:
        started = time.monotonic()
        command = [sys.executable, "-m", "tracegrade", "score", *paths, "--json"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, check=False)
        seconds = time.monotonic() - started
    if not done.stdout:
        sys.exit(done.stderr.decode())
    result = json.loads(done.stdout)
    trials = [trial for case in result["cases"] for trial in case["trials"]]
    agreed = sum(t["status"] != "unscored" and t["pass"] == truth[t["trace_id"]] for t in trials)
    rates = ", ".join(f"{rate:.3f}" for rate in result["pass_hat_k"].values())
    print(f"{suite}: pass^k {rates}; agrees on {agreed} of {len(truth)}; {seconds:.1f} s")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]).resolve()
    score(folder, "by-reward.yaml", "traces.jsonl", "rewards.jsonl")
    score(folder, "by-effects.yaml", "traces.jsonl")

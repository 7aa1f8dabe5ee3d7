"""Production runs: the stream of verdicts and the bad cases."""

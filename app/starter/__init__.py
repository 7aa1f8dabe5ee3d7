"""The files that `tracegrade init` copies."""

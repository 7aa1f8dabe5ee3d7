"""Tools that answer from a recording, or fail on purpose."""

"""A suite's cases as pytest tests."""

"""Suites: trials, the gate and promotion."""

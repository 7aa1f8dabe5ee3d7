"""The model judge, and its calibration against people."""

from tracegrade.evaluators.judge.judge import Judge

__all__ = ["Judge"]

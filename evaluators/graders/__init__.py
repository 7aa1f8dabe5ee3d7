"""Functions from a run to deductions."""

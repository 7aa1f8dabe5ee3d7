"""An experiment's reports."""

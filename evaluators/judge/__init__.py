"""The model judge and its calibration."""

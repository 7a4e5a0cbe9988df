"""Synthetic events for `thalweg demo`. They are a deterministic function of the date."""

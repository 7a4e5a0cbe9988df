"""Event pages, snapshots and live delivery."""

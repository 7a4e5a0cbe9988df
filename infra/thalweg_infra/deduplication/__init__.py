"""The deduplication index of the `deliveries` topic."""
